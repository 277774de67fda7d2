"""Reads the votes of one partition, of any type, as blocks of codes."""
