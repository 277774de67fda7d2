"""Finds the engine of a frame. An engine is imported only when one of its frames turns up."""

from typing import Any

from fs_distributed.core.frame import Frame
from fs_distributed.core.tables import is_from
from fs_distributed.local import LocalFrame


def frame_of(data: Any) -> Frame:
    if isinstance(data, Frame):
        return data
    if is_from(data, "dask.dataframe", "DataFrame"):
        from fs_distributed.dask.frame import DaskFrame

        return DaskFrame(data)
    if any(is_from(data, module, "DataFrame") for module in ("pyspark.sql", "pyspark.sql.connect.dataframe")):
        from fs_distributed.spark.frame import SparkFrame

        return SparkFrame(data)
    return LocalFrame(data)
