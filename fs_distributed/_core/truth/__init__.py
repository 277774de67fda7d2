"""The rows whose true label is known, as the counts keep them."""
