"""Map and tree-reduce through mapInArrow, since Spark Connect has no RDD."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import inf
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Merge, reduce_parts
from fs_distributed._core.errors import FlyingSquidError, OptionError
from fs_distributed.spark.errors import typed_errors
from fs_distributed.spark.packing import UnpackableVote

_FAN_IN, _ON_DRIVER = 64, 4
_CARRIED = (FlyingSquidError, UnpackableVote)
"""Errors that travel to the driver as results, because one raised in a worker loses its type."""


def require_batch(frame: Any) -> None:
    if frame.isStreaming:
        raise OptionError(
            "A stream can only be labeled row by row, with model=. Fit on a batch, and use foreachBatch for "
            "long tables and sequences."
        )


def map_reduce[Result](
    frame: Any, step: Callable[[Iterable[pa.RecordBatch]], Result], merge: Merge[Result], n_tasks: float = inf
) -> Result:
    """A result per partition, merged in groups and then once more on executors. The driver gets a few rows at most."""
    require_batch(frame)

    def stage(source: Any, work: Callable[[Iterable[pa.RecordBatch]], Result]) -> Any:
        return source.mapInArrow(partial(_pickled, work), "result binary")

    merging = partial(_merge_pickled, merge)
    results = stage(frame, step)
    if n_tasks > _FAN_IN:
        results = results.selectExpr("result", f"spark_partition_id() div {_FAN_IN} AS bucket")
        results = stage(results.repartition("bucket"), merging)
    if n_tasks > _ON_DRIVER:
        results = stage(results.repartition(1), merging)
    with typed_errors():
        return reduce_parts(_unpickled, merge, [bytes(row.result) for row in results.collect()])


def _pickled(
    work: Callable[[Iterable[pa.RecordBatch]], Any], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    try:
        result = work(batches)
    except _CARRIED as error:
        result = error
        for _ in batches:  # Spark reuses a worker only if it read all of its input.
            pass
    yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})


def _unpickled(payload: bytes) -> Any:
    result = pickle.loads(payload)
    if isinstance(result, _CARRIED):
        raise result
    return result


def _merge_pickled[Result](merge: Merge[Result], batches: Iterable[pa.RecordBatch]) -> Result:
    return reduce_parts(_unpickled, merge, (cell.as_py() for batch in batches for cell in batch["result"]))
