"""The in-memory engine: arrays, sparse matrices, pandas, Arrow and Polars."""

from collections.abc import Sequence
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, cast

import numpy as np
import pyarrow as pa

from fs_distributed._api.engines import FRAMES
from fs_distributed._api.frame import Frame, Merge, Reduce, Step
from fs_distributed._core.provenance import Versions
from fs_distributed._core.votes.tables import (
    Table,
    append_columns,
    as_table,
    column_names,
    is_from,
    is_matrix,
    to_pandas,
)
from fs_distributed._core.votes.versions import lf_versions


class LocalFrame(Frame):
    whole = True

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        self._polars = is_from(native, "polars", "DataFrame")
        self._table = native if self._polars else as_table(native)

    @property
    def columns(self) -> list[Any]:
        return column_names(self._table)

    @cached_property
    def lf_versions(self) -> Versions:
        return lf_versions(self._table)

    def _part(self, columns: Sequence[Any]) -> Table:
        return as_table(self._table.select(list(columns))) if self._polars else self._table

    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        return step([self._part(columns)])

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        added = step(self._part(columns))
        if self._polars:
            return LocalFrame(self._table.hstack(self._in_kind(added)))
        if is_matrix(self._table):
            return LocalFrame(self._matrix_with(added))
        extended = append_columns(self._table, added)
        return LocalFrame(self._in_kind(extended) if isinstance(extended, pa.Table) else extended)

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema, kept: Sequence[Any]) -> Frame:
        return LocalFrame(self._in_kind(step(self._part(columns))))

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        return self

    def select(self, columns: Sequence[Any]) -> Frame:
        if is_matrix(self._table):
            return self  # Its columns are known by position.
        pandas = is_from(self._table, "pandas", "DataFrame")
        return LocalFrame(self._table[list(columns)] if pandas else self.native.select(list(columns)))

    def _in_kind(self, table: pa.Table) -> Any:
        if self._polars:
            import polars

            return polars.from_arrow(table)
        if isinstance(self.native, pa.RecordBatch):
            return pa.record_batch([column.combine_chunks() for column in table.columns], schema=table.schema)
        return table if isinstance(self.native, pa.Table) else to_pandas(table)

    def _matrix_with(self, added: pa.Table) -> Any:
        """An array has no room for names or nulls, so it comes back as a pandas frame around the same memory."""
        import pandas as pd

        if not isinstance(self._table, np.ndarray):
            return to_pandas(added)  # pandas would take an empty cell of a sparse matrix for a 0.
        return append_columns(pd.DataFrame(self._table, copy=False), added)


def frame_of(data: Any) -> Frame:
    """`data` in the registered engine that takes its type, and else in memory."""
    if isinstance(data, Frame):
        return data
    frame = next((frame for kind, frame in FRAMES.items() if is_from(data, *kind.split(":"))), None)
    return cast(Frame, resolve_name(frame)(data)) if frame else LocalFrame(data)
