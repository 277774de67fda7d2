"""Votes held as a list of (row, LF, value): sparse matrices and long tables. Neither is made dense."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import AmbiguousVotesError
from fs_distributed._core.options import UNSET
from fs_distributed._core.values import Abstain, NotAVoteError, name_order
from fs_distributed._core.votes.blocks import BLOCK_SCORES, ListBlock, Votes
from fs_distributed._core.votes.encoding import Dictionary, encode_dictionary
from fs_distributed._core.votes.tables import Column

_BLOCK_VOTES = 1 << 21


class ListedVotes(Votes):
    def __init__(
        self,
        lfs: Sequence[str],
        n_rows: int,
        row: Array,
        lf: Array,
        cells: Column,
        column: str,
        row_name: Callable[[int], str] = "row {}".format,
    ) -> None:
        """`lf` indexes `lfs`, and `column` is what an error calls `cells`."""
        self.columns = tuple(lfs)
        self.lfs = tuple(sorted(set(lfs), key=name_order))
        self.n_rows, self._row_name = n_rows, row_name
        self._rejected: dict[str, str] = {}
        try:
            self._dictionary = encode_dictionary(cells, None)
        except NotAVoteError as reason:
            self._rejected[column] = str(reason)
            self._dictionary = Dictionary(np.zeros(len(row), np.uint8), [], True)
        rank = {name: index for index, name in enumerate(self.lfs)}
        self._n_codes = len(self._dictionary.values) + 1
        self._n_slots = max(len(self.lfs), 1) * self._n_codes
        slot = np.array([rank[name] for name in lfs], np.int64)[lf] * self._n_codes + self._dictionary.codes
        # One sort orders the votes by row, LF and value, and brings repeats together.
        entries = (row.astype(np.int64) * self._n_slots + slot)[self._dictionary.codes > 0]
        entries.sort()
        self._entries = entries[np.diff(entries, prepend=-1) != 0]

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[ListBlock]:
        values = self._dictionary.values
        silent = values.index(abstain) + 1 if abstain in values else 0
        height = min(max(_BLOCK_VOTES * self.n_rows // max(len(self._entries), 1), 1), BLOCK_SCORES // n_classes)
        for first in range(start, stop, height):
            n_rows = min(height, stop - first)
            low, high = np.searchsorted(self._entries, np.array([first, first + n_rows]) * self._n_slots)
            rejected = self._rejected | self._conflicts(self._entries[low:high])
            row, slot = np.divmod(self._entries[low:high], self._n_slots)
            cast = slot % self._n_codes != silent
            row, slot = row[cast], slot[cast]
            per_slot = np.bincount(slot, minlength=self._n_slots)
            (used,) = np.nonzero(per_slot)
            keys = [(self.lfs[s // self._n_codes], values[s % self._n_codes - 1]) for s in used.tolist()]
            offsets = np.concatenate([[0], np.cumsum(np.bincount(row - first, minlength=n_rows))])
            row_keys = (np.cumsum(per_slot > 0, dtype=np.int32) - 1)[slot]
            boolean = self._dictionary.boolean
            yield ListBlock(n_rows, keys, per_slot[used], boolean, rejected, offsets, row_keys)

    def _conflicts(self, entries: Array) -> dict[str, str]:
        (repeats,) = np.nonzero(np.diff(entries // self._n_codes) == 0)
        if not len(repeats):
            return {}
        row, slot = divmod(int(entries[repeats[0]]), self._n_slots)
        one, other = (self._dictionary.values[e % self._n_codes - 1] for e in entries[repeats[0] :][:2])
        return {
            self.lfs[slot // self._n_codes]: f"conflicting votes, {one!r} and {other!r}, for "
            f"{self._row_name(row)}. Keep one vote per item and source, or pass repeats=last"
        }


class MatrixVotes(ListedVotes):
    """A SciPy sparse matrix: what is stored is a vote, an explicit zero included, and the rest abstains."""

    def __init__(self, matrix: Any, columns: Sequence[int], lfs: Sequence[str]) -> None:
        entries = sparse.coo_array(matrix)
        position = np.full(matrix.shape[1], -1)
        position[list(columns)] = np.arange(len(columns))
        kept = position[entries.col] >= 0
        lf = position[entries.col[kept]]
        super().__init__(lfs, matrix.shape[0], entries.row[kept], lf, entries.data[kept], "the sparse matrix")

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[ListBlock]:
        values = self._dictionary.values
        if -1 in values and 0 not in values and (abstain == -1 or (abstain is UNSET and values[-1] not in (-1, 1))):
            raise AmbiguousVotesError(
                "The sparse matrix stores -1 as an abstention, so its votes for class 0 look like empty cells. "
                "Build it from votes + 1, in which 0 abstains, or pass abstain=0 if -1 is a class."
            )
        return super().blocks(abstain, start, stop, n_classes)
