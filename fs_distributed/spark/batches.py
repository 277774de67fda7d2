"""Joins Spark's small Arrow batches into parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from inspect import signature
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql.pandas.types import to_arrow_type

_PART_ROWS = 1 << 17
_PART_BYTES = 1 << 25
type Stage = Callable[[Iterable[pa.Table]], Iterator[pa.RecordBatch]]


def arrow_type(kind: Any) -> pa.DataType:
    """Later releases of Spark must be told a zone, and earlier ones take none."""
    zone = {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
    return to_arrow_type(kind, **zone)  # type: ignore[arg-type]


def parts(
    batches: Iterable[pa.RecordBatch], names: Sequence[str] | None = None, keys: Sequence[str] = ()
) -> Iterator[pa.Table]:
    """Tables under the column names `names`, never cut within a run of equal keys."""
    held: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in batches:
        batch = batch.rename_columns(names) if names else batch
        if len(batch) and (n_rows >= _PART_ROWS or n_bytes >= _PART_BYTES):
            differs = [pc.not_equal(batch[key], held[-1][key][-1]) for key in keys]
            cut = pc.index(reduce(pc.or_, differs), True).as_py() if keys else 0
            if cut >= 0:
                yield pa.Table.from_batches([*held, batch[:cut]])
                held, batch, n_rows, n_bytes = [], batch[cut:], 0, 0
        if len(batch):
            held.append(batch)
            n_rows, n_bytes = n_rows + len(batch), n_bytes + batch.nbytes
    if held:
        yield pa.Table.from_batches(held)
