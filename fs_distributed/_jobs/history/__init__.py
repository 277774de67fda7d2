"""Counts over time: the store, its ledger, and the steps of a scheduled interval."""
