"""A Dask DataFrame as a Frame."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.dataframe.dispatch import make_meta

from fs_distributed._api.frame import Frame, Merge, Reduce, Step
from fs_distributed._core.provenance import Versions
from fs_distributed._core.votes.tables import append_columns, to_pandas
from fs_distributed._core.votes.versions import lf_versions
from fs_distributed.dask.graphs import shared, tree_reduce

_ORDER = "_fs_order"


class DaskFrame(Frame):
    @property
    def columns(self) -> list[Any]:
        return list(self.native.columns)

    @cached_property
    def lf_versions(self) -> Versions:
        return lf_versions(make_meta(self.native))

    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        # Selecting first lets the projection reach the Parquet reader.
        parts = self.native[list(columns)].optimize()
        return tree_reduce(parts.__dask_graph__(), parts.__dask_keys__(), partial(_reduce, step), merge)

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        meta = append_columns(make_meta(self.native), schema.empty_table())
        return self._map(_with_columns, step, meta, required_columns=list(columns))

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema, kept: Sequence[Any]) -> Frame:
        meta = make_meta(self.native)[list(kept)].reset_index(drop=True)
        kinds = [kind.categories.dtype if isinstance(kind, pd.CategoricalDtype) else kind for kind in meta.dtypes]
        meta = append_columns(meta.astype(dict(zip(kept, kinds, strict=True))), schema.empty_table())
        return self._map(_map_partition, step, meta, kinds=kinds, clear_divisions=True)

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        if not in_order:
            return DaskFrame(self.native.shuffle(on=list(keys)))
        numbered = self.native.map_partitions(_numbered, meta=_numbered(make_meta(self.native)))
        return DaskFrame(numbered.shuffle(on=list(keys)).map_partitions(_sorted, meta=make_meta(self.native)))

    def select(self, columns: Sequence[Any]) -> Frame:
        return DaskFrame(self.native[list(columns)])

    def _map(self, run: Callable[..., pd.DataFrame], step: Step, meta: pd.DataFrame, **options: Any) -> Frame:
        return DaskFrame(self.native.map_partitions(run, shared(step), meta=meta, enforce_metadata=False, **options))


def _reduce[Result](step: Reduce[Result], part: pd.DataFrame) -> Result:
    return step([part])


def _with_columns(part: pd.DataFrame, step: Step) -> pd.DataFrame:
    return append_columns(part, step(part))


def _map_partition(part: pd.DataFrame, step: Step, kinds: Sequence[Any]) -> pd.DataFrame:
    frame = to_pandas(step(part))
    return frame.astype(dict(zip(frame.columns, kinds, strict=False)))


def _numbered(part: pd.DataFrame, partition_info: dict[str, Any] | None = None) -> pd.DataFrame:
    return part.assign(**{_ORDER: ((partition_info or {"number": 0})["number"] << 32) + np.arange(len(part))})


def _sorted(part: pd.DataFrame) -> pd.DataFrame:
    return part.sort_values(_ORDER).drop(columns=_ORDER)
