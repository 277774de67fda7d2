"""Votes that name any number of labels. A row has a key for each label that an LF names, and one for its answering."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import VoteError
from fs_distributed._core.kernels.encode import for_kernel, look_up
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.symbols import listed_names
from fs_distributed._core.values import (
    MAX_VALUES,
    Abstain,
    NotAVoteError,
    Value,
    as_vote,
    is_missing,
    name_order,
    too_many_values,
    value_order,
)
from fs_distributed._core.votes.blocks import BLOCK_SCORES, ListBlock, Votes
from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.encoding import is_list, lists_as_text
from fs_distributed._core.votes.tables import Column

ANSWERED, LISTED = "", "[]"
"""The values of the keys that say that an LF voted on a row, and that it did so with a list."""
_BLOCK_ROWS = 1 << 16


class LabelLists(Votes):
    def __init__(
        self, lfs: Sequence[str], n_rows: int, cast: Iterable[tuple[str, Array, Any, Column]], abstain: Abstain
    ) -> None:
        """Each of `cast` is a column's name, its cells' rows, their indexes among `lfs`, and the cells."""
        self.columns, self.lfs, self.n_rows = tuple(lfs), tuple(sorted(set(lfs), key=name_order)), n_rows
        parsed = [(row, lf, *_parse(name, cells, abstain)) for name, row, lf, cells in cast]
        values = sorted({value for *_, distinct in parsed for own in distinct for value in own}, key=value_order)
        if len(values) > MAX_VALUES:
            raise VoteError(f"The votes hold {too_many_values(values[-1])}.")
        self._values, slot_of = values, {value: slot for slot, value in enumerate(values)}
        place = {name: index for index, name in enumerate(self.lfs)}
        first_key = np.array([place[name] for name in lfs], np.int64) * len(values)
        tables = []
        for row, lf, indexes, distinct in sorted(parsed, key=lambda one: first_key[one[1]].min(initial=1 << 62)):
            slots = np.array([slot for own in distinct for slot in sorted(map(slot_of.__getitem__, own))], np.int32)
            starts = np.cumsum([0, 0, *map(len, distinct)])  # The first line is that of null.
            tables.append(
                (row.astype(np.int64, copy=False), indexes.astype(np.int32) + 1, starts, slots, first_key[lf])
            )
        offsets = np.zeros(n_rows + 2, np.int64)
        for row, cell, starts, *_ in tables:
            _add_lengths(row, cell, starts, offsets)
        keys = np.empty(np.cumsum(offsets, out=offsets)[-1], np.int32)
        for row, cell, starts, slots, first in tables:
            _list_keys(row, cell, starts, slots, np.atleast_1d(first), offsets, keys)
        listed = sparse.csr_array(
            (np.ones(len(keys), bool), keys, offsets[:-1]), (n_rows, len(place) * len(values) + 1)
        )
        listed.sum_duplicates()  # In a long table, rows come in any order and may repeat a label.
        self._offsets, self._keys = listed.indptr, listed.indices

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[ListBlock]:
        for first in range(start, stop, height := min(_BLOCK_ROWS, BLOCK_SCORES // n_classes)):
            offsets = self._offsets[first : min(first + height, stop) + 1].astype(np.int64)
            own = self._keys[offsets[0] : offsets[-1]]
            (used,) = np.nonzero(counts := np.bincount(own))
            keys = [
                (self.lfs[lf], self._values[slot]) for lf, slot in (divmod(i, len(self._values)) for i in used.tolist())
            ]
            row_keys = look_up(np.cumsum(counts > 0, dtype=np.int32) - 1, for_kernel(own))
            yield ListBlock(len(offsets) - 1, keys, counts[used], False, {}, offsets - offsets[0], row_keys)


@kernel
def _add_lengths(rows: Array, cells: Array, starts: Array, offsets: Array) -> None:
    for at in range(len(rows)):
        offsets[rows[at] + 2] += starts[cells[at] + 1] - starts[cells[at]]


@kernel
def _list_keys(
    rows: Array, cells: Array, starts: Array, slots: Array, first: Array, offsets: Array, keys: Array
) -> None:
    """`first` is the first key of each cell's LF, or of the one LF of them all. Each row's offset moves to its end."""
    for at in range(len(rows)):
        place, own = offsets[rows[at] + 1], first[min(at, len(first) - 1)]
        for index in range(starts[cells[at]], starts[cells[at] + 1]):
            keys[np.uint64(place)] = own + slots[np.uint64(index)]
            place += 1
        offsets[rows[at] + 1] = place


def _parse(name: str, cells: Column, abstain: Abstain) -> tuple[Array, list[set[Value]]]:
    """Each cell's index among the distinct cells, and the values of their keys."""
    try:
        holds_lists, (indexes, distinct) = is_list(cells), factorize(lists_as_text(cells))
        votes = list(map(as_vote, distinct.tolist()))
    except (NotAVoteError, TypeError, pa.ArrowException) as reason:
        raise VoteError(f"{name!r} holds {reason}.") from None

    def values(vote: Value | None) -> set[Value]:
        if vote is None or vote in (abstain, -1) or is_missing(vote):
            return set()
        names = listed_names(int(vote) if isinstance(vote, bool) else vote)
        return {ANSWERED, *names, *[LISTED] * (holds_lists or names != (vote,))}

    return indexes, list(map(values, votes))
