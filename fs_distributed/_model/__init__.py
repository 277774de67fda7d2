"""Counts to a model: the estimators, the scorer, LabelModel and its file."""
