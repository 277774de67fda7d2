"""Scoring the labels, and choosing the rows to label by hand."""
