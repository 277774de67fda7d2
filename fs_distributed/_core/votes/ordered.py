"""The votes of sequences, in the order of their `order_by` column."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError, OptionError, VoteError
from fs_distributed._core.votes.columns import find_columns
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.tables import Table, arrow_column
from fs_distributed._core.votes.truth import TruthSource

_TEXT_FORMS = (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def required(column: pa.Array, name: Any) -> pa.Array:
    if column.null_count or (pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()):
        raise VoteError(f"{name!r} is null on some rows, so their place in a sequence is unknown. Fill or drop them.")
    return column


def positions(table: Table, name: Any) -> Array:
    column = arrow_column(table, name)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        column = _parsed(column.cast(pa.large_string()), name)
    kind = required(column, name).type
    if pa.types.is_temporal(kind):
        column = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    elif pa.types.is_decimal(kind):
        column = column.cast(pa.int64() if kind.scale == 0 else pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise ColumnError(f"order_by={name!r} has the type {kind}. Order by numbers or times.")
    numbers: Array = column.to_numpy()
    return numbers


def _parsed(text: pa.Array, name: Any) -> pa.Array:
    """CSV columns arrive as text, in which 10 would sort before 2."""
    for kind in _TEXT_FORMS:
        with suppress(pa.ArrowInvalid):
            return pc.utf8_trim_whitespace(text).cast(kind)
    raise ColumnError(f"order_by={name!r} holds text such as {text[0].as_py()!r}. Order by numbers or ISO times.")


class OrderedVotes(NamedTuple):
    """Whole sequences, one after another, each sorted by position."""

    votes: DenseVotes
    starts: Array
    """The first row of each sequence, and then the number of rows."""
    order: Array | None
    """Which row of the table each row is; None if the table was in order."""
    columns: SequenceColumns


class SequenceColumns(NamedTuple):
    votes: Sequence[Any]
    lfs: Sequence[str]
    sequence: Any
    order_by: Any
    truth: TruthSource | None = None

    @staticmethod
    def find(
        available: Sequence[Any], votes: Sequence[Any], lfs: Sequence[str], sequence: Any, order_by: Any
    ) -> SequenceColumns:
        group = None if sequence is None else find_columns(available, [sequence], "sequence= names")[0]
        return SequenceColumns(votes, lfs, group, find_columns(available, [order_by], "order_by= names")[0])

    @property
    def needed(self) -> list[Any]:
        named = (*self.votes, self.sequence, self.order_by, *(self.truth.columns if self.truth else ()))
        return list(dict.fromkeys(column for column in named if column is not None))

    def read(self, table: Table) -> OrderedVotes:
        votes, sequence, order_by = (
            VoteColumns(self.votes, self.lfs, self.truth).read(table),
            self.sequence,
            self.order_by,
        )
        if not isinstance(votes, DenseVotes):
            raise OptionError("order_by= needs a frame with a column per LF.")
        position = positions(table, order_by)
        group = np.zeros(len(position), np.int32)
        if sequence is not None:
            group = factorize(required(arrow_column(table, sequence), sequence))[0]
        order = None
        if not np.all((group[1:] > group[:-1]) | ((group[1:] == group[:-1]) & (position[1:] > position[:-1]))):
            order = np.argsort(position)
            if sequence is not None:
                narrow = group.astype(np.min_scalar_type(group.max()))  # NumPy radix-sorts 16 bits or fewer.
                order = order[np.argsort(narrow[order], kind="stable")]
            group, position, votes = group[order], position[order], votes.take(order)
            if (repeats := (group[1:] == group[:-1]) & (position[1:] == position[:-1])).any():
                raise _repeated(table, int(order[repeats.argmax()]), sequence, order_by)
        (breaks,) = np.nonzero(group[1:] != group[:-1])
        return OrderedVotes(votes, np.concatenate([[0], breaks + 1, [len(group)]]), order, self)


def _repeated(table: Table, row: int, sequence: Any, order_by: Any) -> VoteError:
    where, remedy = "", "name the column that tells sequences apart with sequence="
    if sequence is not None:
        where = f" where {sequence!r} is {arrow_column(table, sequence)[row].as_py()!r}"
        remedy = "order by a column that does not repeat"
    value = arrow_column(table, order_by)[row].as_py()
    return VoteError(f"{order_by!r} holds the duplicate position {value!r}{where}. Drop the repeats, or {remedy}.")
