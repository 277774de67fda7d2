"""The Dask engine. Importing it registers `ddf.flyingsquid`."""

from fs_distributed.dask import accessor

__all__ = ["accessor"]
