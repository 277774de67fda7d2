"""The engine for files on Dask's schedulers: Arrow in and Arrow out, so that no column is ever converted."""
