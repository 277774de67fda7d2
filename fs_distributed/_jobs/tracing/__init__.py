"""Where a label came from: what made a stored thing, how two differ, and how one row was decided."""
