"""Tables whose log says which of their files are live. One snapshot is taken, and both passes read it."""
