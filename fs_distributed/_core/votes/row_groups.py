"""Which group each row of a partition is in."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError
from fs_distributed._core.values import as_name, as_truth
from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.tables import Table, get_columns


class RowGroups(NamedTuple):
    column: str
    codes: Array
    """By row: the index among `names`, or -1 for null."""
    names: list[str]

    @staticmethod
    def read(table: Table, column: Any) -> RowGroups:
        """1, 1.0 and "1" are one group, because files and Dask blur them."""
        try:
            codes, distinct = factorize(get_columns(table, [column])[0])
            names = pa.array(distinct, from_pandas=True).cast(pa.string()).fill_null("").to_pylist()
        except TypeError, pa.ArrowException:
            raise ColumnError(f"by={column!r} is nested, or mixes types. Group by text, numbers or dates.") from None
        return RowGroups(str(column), codes.astype(np.int32, copy=False), list(map(_group_name, names)))

    def among(self, slots: dict[str, int]) -> Array:
        """By row: its group's slot, or -1."""
        return np.array([*(slots.get(name, -1) for name in self.names), -1], np.int32)[self.codes]


def _group_name(text: str) -> str:
    """A date is the same group with or without its midnight."""
    return "" if (name := as_name(re.sub(r"[ T]00:00:00(\.0+)?$", "", text))) is None else str(as_truth(name))
