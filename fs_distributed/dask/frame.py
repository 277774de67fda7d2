"""A Dask DataFrame as a Frame."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa

from fs_distributed.core.frame import Fold, Frame, Merge, Result, Step
from fs_distributed.core.tables import to_pandas, with_columns
from fs_distributed.graphs import shared, tree_reduce


class DaskFrame(Frame):
    @property
    def columns(self) -> list[Any]:
        return list(self.native.columns)

    def fold(self, columns: Sequence[Any], step: Fold[Result], merge: Merge[Result]) -> Result:
        # Selecting first lets the projection reach the Parquet reader.
        parts = self.native[list(columns)].optimize()
        return tree_reduce(parts.__dask_graph__(), parts.__dask_keys__(), partial(_fold, step), merge)

    def extend(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        meta = with_columns(self.native._meta, schema.empty_table())
        return self._map(_extend, step, meta, required_columns=list(columns))

    def collapse(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        meta = with_columns(self.native._meta[[columns[0]]].reset_index(drop=True), schema.empty_table())
        key_type = meta.dtypes.iloc[0]
        key_type = key_type.categories.dtype if isinstance(key_type, pd.CategoricalDtype) else key_type
        meta = meta.astype({columns[0]: key_type})
        return self._map(_collapse, step, meta, key_type=key_type, clear_divisions=True)

    def regroup(self, key: Any) -> Frame:
        return DaskFrame(self.native.shuffle(on=key))

    def select(self, columns: Sequence[Any]) -> Frame:
        return DaskFrame(self.native[list(columns)])

    def _map(self, run: Callable[..., pd.DataFrame], step: Step, meta: pd.DataFrame, **options: Any) -> Frame:
        return DaskFrame(self.native.map_partitions(run, shared(step), meta=meta, enforce_metadata=False, **options))


def _fold(step: Fold[Result], part: pd.DataFrame) -> Result:
    return step([part])


def _extend(part: pd.DataFrame, step: Step) -> pd.DataFrame:
    return with_columns(part, step(part))


def _collapse(part: pd.DataFrame, step: Step, key_type: Any) -> pd.DataFrame:
    frame = to_pandas(step(part))
    return frame.astype({frame.columns[0]: key_type})
