"""The public steps, written once on the Frame and Layout protocols."""
