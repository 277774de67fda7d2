"""How each shape of table is counted and labeled, on any engine: wide, long, or in sequences."""
