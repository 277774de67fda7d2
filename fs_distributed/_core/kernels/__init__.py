"""Numba kernels. They release the GIL, and are cached where a folder is writable."""
