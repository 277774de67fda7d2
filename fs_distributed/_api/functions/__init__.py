"""Labeling functions: declaring them, and running them over a frame."""
