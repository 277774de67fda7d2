"""The votes of a table with a row per vote."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError, VoteError
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.blocks import Block, Votes
from fs_distributed._core.votes.columns import Selection, lf_name, matching
from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.label_lists import LabelLists
from fs_distributed._core.votes.listed import ListedVotes
from fs_distributed._core.votes.ordered import positions
from fs_distributed._core.votes.row_groups import RowGroups
from fs_distributed._core.votes.soft import SoftLF, as_symbols, probabilities
from fs_distributed._core.votes.tables import Table, arrow_column, get_columns, take_rows
from fs_distributed._core.votes.truth import TruthSource


class LongColumns(NamedTuple):
    item: Sequence[Any]
    source: Any
    vote: Any
    order_by: Any = None
    truth: TruthSource | None = None
    soft: SoftLF | None = None
    by: Any = None
    abstain: Abstain = None
    multilabel: bool = False

    @property
    def needed(self) -> list[Any]:
        named = (
            *self.item,
            self.source,
            self.vote,
            self.order_by,
            self.by,
            *(self.truth.columns if self.truth else ()),
        )
        return list(dict.fromkeys(name for name in named if name is not None))


class LongVotes(Votes):
    """The table must hold all the votes of each of its items."""

    long = True

    def __init__(self, table: Table, columns: LongColumns, lfs: Selection, keep_last: bool) -> None:
        row, self.items = _items(table, columns.item)
        if columns.truth:
            truth = columns.truth.read(table)
            self.truth = truth._replace(codes=self._by_item(truth.codes, row, repr(truth.name), "true labels"))
        if columns.by is not None:
            groups = RowGroups.read(table, columns.by)
            self.groups = groups._replace(codes=self._by_item(groups.codes + 1, row, f"{columns.by!r}", "groups") - 1)
        source, sources = _distinct(table, columns.source)
        spelled = [lf_name(int(s) if isinstance(s, float) and s.is_integer() else s) for s in sources.tolist()]
        named = np.array([*map(bool, spelled), False])[source]
        (cells,) = get_columns(table, [columns.vote])
        if columns.soft:
            cells = as_symbols(columns.soft, [probabilities(table, columns.vote)], columns.abstain)
        if not named.all() and any(
            map(_is_filled, _distinct(take_rows(table, np.flatnonzero(~named)), columns.vote)[1])
        ):
            raise VoteError(f"Column {columns.source!r} is empty on some rows that have a vote. Fill or drop them.")
        names = list(filter(None, dict.fromkeys(spelled if lfs is None else matching(spelled, lfs))))
        index = {name: position for position, name in enumerate(names)}
        lf = np.array([*(index.get(name, -1) for name in spelled), -1], np.int32)[source]
        if keep_last or (lf < 0).any():
            (kept,) = np.nonzero(lf >= 0)
            if keep_last:
                kept = _last_answers(table, kept, row.astype(np.int64) * len(names) + lf, columns.order_by)
            row, lf, cells = row[kept], lf[kept], cells.take(kept)
        name, self.n_rows = str(columns.vote), len(self.items)
        self._votes: Votes = (
            LabelLists(names, self.n_rows, [(name, row, lf, cells)], columns.abstain)
            if columns.multilabel
            else ListedVotes(names, self.n_rows, row, lf, cells, name, self._row_name)
        )
        self.lfs, self.columns = self._votes.lfs, self._votes.columns

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[Block]:
        return self._votes.blocks(abstain, start, stop, n_classes)

    def _by_item(self, by_row: Array, item: Array, column: str, what: str) -> Array:
        """Any of an item's rows may hold its code, and the others 0."""
        (known,), codes = np.nonzero(by_row), np.zeros(len(self.items), by_row.dtype)
        codes[item[known]] = by_row[known]
        if len(odd := known[codes[item[known]] != by_row[known]]):
            raise VoteError(f"{column} gives {self._row_name(item[odd[0]])} two {what}. Keep one.")
        return codes

    def _row_name(self, row: int) -> str:
        return "item " + ", ".join(repr(column[row].as_py()) for column in self.items.columns)


def _last_answers(table: Table, rows: Array, item_and_source: Array, order_by: Any) -> Array:
    """Of `rows`, the last for each item and source."""
    if order_by is not None:
        rows = rows[np.argsort(positions(take_rows(table, rows), order_by), kind="stable")]
    backwards = rows[::-1]
    return backwards[np.unique(item_and_source[backwards], return_index=True)[1]]


def _items(table: Table, names: Sequence[Any]) -> tuple[Array, pa.Table]:
    """Each row's item, and the items."""
    row, columns = np.zeros(0, np.int64), list[pa.Array]()
    for name in names:
        own, distinct = _distinct(table, name)
        if (own < 0).any():
            raise VoteError(f"Column {name!r} is empty on some rows. Each vote needs an item; drop them.")
        if columns:
            pairs, own = np.unique(row.astype(np.int64) * len(distinct) + own, return_inverse=True)
            before, last = np.divmod(pairs, max(len(distinct), 1))
            columns, distinct = [column.take(before) for column in columns], distinct.take(last)
        row, columns = own, [*columns, distinct]
    return row, pa.table(columns, list(map(str, names)))


def _distinct(table: Table, name: Any) -> tuple[Array, pa.Array]:
    column = arrow_column(table, name)
    if pa.types.is_nested(column.type):
        raise ColumnError(f"Column {name!r} is nested. Items, sources and votes are numbers or text.")
    return factorize(column)


def _is_filled(cell: pa.Scalar) -> bool:
    return cell.is_valid and str(cell).strip() not in ("", "nan")
