"""Votes, counts and models: the mathematics that every engine shares."""
