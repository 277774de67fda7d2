"""Where the true labels of a table's rows are, and reading them beside its votes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError, OptionError, VoteError, listed
from fs_distributed._core.kernels.encode import OFFSET
from fs_distributed._core.values import Abstain, NotAVoteError, Value
from fs_distributed._core.votes.encoding import encode_dictionary, encode_numbers
from fs_distributed._core.votes.tables import Column, Table, arrow_column, get_columns

_SMALL_NUMBERS = range(1 - OFFSET, OFFSET)


class TrueLabels(NamedTuple):
    name: str
    codes: Array
    """By row: 0 for null, and else one more than the index among `values`."""
    values: Sequence[Value]

    @staticmethod
    def of(name: str, column: Column) -> TrueLabels:
        if encode_numbers(column, 0, codes := np.empty(len(column), np.uint8)):
            return TrueLabels(name, codes, _SMALL_NUMBERS)
        try:
            return TrueLabels(name, *encode_dictionary(column, None)[:2])
        except NotAVoteError as reason:
            cell = str(reason).partition(". ")[0]
            raise VoteError(f"{name!r} holds {cell}. A true label is written as the votes are.") from None

    def take(self, rows: Array | slice) -> TrueLabels:
        return self._replace(codes=self.codes[rows])


def marks_unknown(abstain: Abstain) -> bool:
    """Whether a true label of this value is surely unknown. 0 and False may abstain and yet be a class."""
    return isinstance(abstain, int | str) and abstain != 0


@dataclass(frozen=True)
class TruthSource:
    """A column of the table. Its subclasses find the labels elsewhere."""

    name: str
    columns: Sequence[Any]
    """Those of the table that are read for it. None of them votes."""

    def read(self, part: Table) -> TrueLabels:
        return TrueLabels.of(self.name, get_columns(part, self.columns)[0])


@dataclass(frozen=True)
class _Array(TruthSource):
    labels: TrueLabels

    def read(self, part: Table) -> TrueLabels:
        if len(self.labels.codes) != part.shape[0]:
            raise OptionError(f"truth= has {len(self.labels.codes):,} labels, and the votes {part.shape[0]:,} rows.")
        return self.labels


@dataclass(frozen=True)
class _Joined(TruthSource):
    keys: pa.Table
    labels: TrueLabels

    def read(self, part: Table) -> TrueLabels:
        own = [arrow_column(part, name) for name in self.columns]
        if not len(own[0]) or any(column.null_count == len(column) for column in own):
            return self.labels._replace(codes=np.zeros(len(own[0]), np.uint8))
        pairs = map(_alike, own, (keys.combine_chunks() for keys in self.keys.columns), strict=True)
        wanted, known = map(_one_key, zip(*pairs, strict=True))
        first = np.asarray(pc.index_in(known, known))
        if len(twice := np.flatnonzero(self.labels.codes[first] != self.labels.codes)):
            raise VoteError(f"truth_table= gives {self.keys.take(twice[:1]).to_pylist()[0]} two labels. Keep one.")
        found = np.asarray(pc.index_in(wanted, known).fill_null(-1))
        return self.labels._replace(codes=np.append(self.labels.codes, np.uint8(0))[found])


def _alike(own: pa.Array, given: pa.Array) -> tuple[pa.Array, pa.Array]:
    """CSV holds an id as text, and Excel as a float."""
    if pa.types.is_integer(own.type) and given.type in (pa.string(), pa.large_string()):
        given = pc.replace_substring_regex(given, r"\.0+$", "")
    with suppress(pa.ArrowException):
        return own, given.cast(own.type)
    return own.cast(pa.string()), given.cast(pa.string())


def _one_key(columns: Sequence[pa.Array]) -> pa.Array:
    if len(columns) == 1:
        return columns[0]
    return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in columns), "\x1f")


def from_array(labels: Any) -> TruthSource:
    import pandas as pd

    return _Array("truth", [], TrueLabels.of("truth", get_columns(pd.DataFrame({0: labels}), [0])[0]))


def from_table(name: str, columns: Sequence[Any], table: pa.Table) -> TruthSource:
    """`table` has the keys that match the votes' `columns`, and then the labels."""
    labels = TrueLabels.of(name, table.columns[-1])
    (known,) = np.nonzero(labels.codes)
    keys = table.select(range(len(columns))).take(known)
    if any(cells.null_count for cells in keys.columns):
        raise ColumnError(f"truth_table= has a label whose {listed(columns)} is empty. Fill it in, or drop the row.")
    return _Joined(name, columns, keys, labels.take(known))
