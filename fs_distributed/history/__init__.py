"""Counts over time: windows, the counts store, drift and online learning."""
