"""The Dask engine, for DataFrames and for files as tasks. Importing it registers `ddf.flyingsquid`."""

from wrapt import register_post_import_hook

# Not before dask.dataframe is imported, which takes half a second that a job on files need not spend.
register_post_import_hook("fs_distributed.dask.accessor:register", "dask.dataframe")
