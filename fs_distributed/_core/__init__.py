"""Votes to symbols, the kernels that count and score them, and the counts."""
