"""A Dask DataFrame as a Frame."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import make_meta

from fs_distributed._api.frame import Frame, Merge, Reduce, Result, Step
from fs_distributed._core.votes.tables import append_columns, to_pandas
from fs_distributed.dask.graphs import shared, tree_reduce


class DaskFrame(Frame):
    @property
    def columns(self) -> list[Any]:
        return list(self.native.columns)

    def map_reduce(self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        # Selecting first lets the projection reach the Parquet reader.
        parts = self.native[list(columns)].optimize()
        return tree_reduce(parts.__dask_graph__(), parts.__dask_keys__(), partial(_reduce, step), merge)

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        meta = append_columns(make_meta(self.native), schema.empty_table())
        return self._map(_with_columns, step, meta, required_columns=list(columns))

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        meta = append_columns(make_meta(self.native)[[columns[0]]].reset_index(drop=True), schema.empty_table())
        key_type = meta.dtypes.iloc[0]
        key_type = key_type.categories.dtype if isinstance(key_type, pd.CategoricalDtype) else key_type
        meta = meta.astype({columns[0]: key_type})
        return self._map(_map_partition, step, meta, key_type=key_type, clear_divisions=True)

    def shuffle(self, key: Any) -> Frame:
        return DaskFrame(self.native.shuffle(on=key))

    def select(self, columns: Sequence[Any]) -> Frame:
        return DaskFrame(self.native[list(columns)])

    def _map(self, run: Callable[..., pd.DataFrame], step: Step, meta: pd.DataFrame, **options: Any) -> Frame:
        return DaskFrame(self.native.map_partitions(run, shared(step), meta=meta, enforce_metadata=False, **options))


def _reduce(step: Reduce[Result], part: pd.DataFrame) -> Result:
    return step([part])


def _with_columns(part: pd.DataFrame, step: Step) -> pd.DataFrame:
    return append_columns(part, step(part))


def _map_partition(part: pd.DataFrame, step: Step, key_type: Any) -> pd.DataFrame:
    frame = to_pandas(step(part))
    return frame.astype({frame.columns[0]: key_type})
