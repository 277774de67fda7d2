"""Votes that name any number of labels. A row has a key for each label that an LF names, and one for its answering."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import VoteError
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
        rows, keys = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
        for row, lf, indexes, distinct in parsed:
            slots = [slot_of[value] for own in distinct for value in own]
            ends = np.cumsum([0, *map(len, distinct), 0])  # The last line is that of null.
            by_cell = sparse.csr_array((np.ones(len(slots), bool), slots, ends), (len(ends) - 1, len(values) + 1))[
                indexes
            ]
            lengths = np.diff(by_cell.indptr)
            rows.append(np.repeat(row, lengths))
            keys.append(np.repeat(np.broadcast_to(first_key[lf], len(row)), lengths) + by_cell.indices)
        cells = np.concatenate(rows), np.concatenate(keys)
        self._keys = sparse.csr_array((np.ones(len(cells[0]), bool), cells), (n_rows, len(place) * len(values) + 1))

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[ListBlock]:
        for first in range(start, stop, height := min(_BLOCK_ROWS, BLOCK_SCORES // n_classes)):
            own = self._keys[first : min(first + height, stop)]
            (used,) = np.nonzero(counts := np.bincount(own.indices))
            keys = [
                (self.lfs[lf], self._values[slot]) for lf, slot in (divmod(i, len(self._values)) for i in used.tolist())
            ]
            row_keys = (np.cumsum(counts > 0, dtype=np.int32) - 1)[own.indices]
            yield ListBlock(own.shape[0], keys, counts[used], False, {}, own.indptr.astype(np.int64), row_keys)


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
