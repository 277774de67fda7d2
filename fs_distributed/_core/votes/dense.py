"""Votes held as a column per LF."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.encode import OFFSET, for_kernel, narrow_rows, tally
from fs_distributed._core.kernels.simd import LANES
from fs_distributed._core.values import Abstain, Key, NotAVoteError, name_order
from fs_distributed._core.votes.blocks import BLOCK_SCORES, CodeBlock, Votes
from fs_distributed._core.votes.encoding import (
    Dictionary,
    abstain_code,
    encode_dictionary,
    encode_numbers,
    is_boolean,
    is_numeric,
)
from fs_distributed._core.votes.tables import Column, Table, get_columns

_BLOCK_BYTES = 1 << 22


class DenseVotes(Votes):
    def __init__(self, lfs: Sequence[str], cells: Sequence[Column], rows: Array | None = None) -> None:
        """`rows` is the same data as one row-major array, where it is one: that is read in a single sweep."""
        self._order = sorted(range(len(lfs)), key=lambda i: name_order(lfs[i]))
        self.columns = tuple(lfs)
        self.lfs = tuple(lfs[i] for i in self._order)
        self.n_rows = len(cells[0])
        self._cells = [cells[i] for i in self._order]
        self._rows = rows

    @classmethod
    def of(cls, table: Table, columns: Sequence[Any], lfs: Sequence[str]) -> DenseVotes:
        cells = get_columns(table, columns)
        strided = all(isinstance(c, np.ndarray) and not c.flags.contiguous for c in cells)
        if strided and all(c.dtype == cells[0].dtype for c in cells) and is_numeric(cells[0]):
            if not isinstance(table, np.ndarray):
                return cls(lfs, cells, table[list(columns)].to_numpy())
            if list(columns) == list(range(table.shape[1])):
                return cls(lfs, cells, table)
        return cls(lfs, cells)

    def take(self, rows: Array | slice, prefix: str = "") -> DenseVotes:
        cells = [c[rows] if isinstance(rows, slice) else c.take(rows) for c in self._cells]
        taken = DenseVotes([prefix + lf for lf in self.lfs], cells)
        taken.columns = tuple(prefix + lf for lf in self.columns)
        taken.truth = None if prefix or not self.truth else self.truth.take(rows)
        return taken

    def beside(self, other: DenseVotes) -> DenseVotes:
        return DenseVotes(self.lfs + other.lfs, self._cells + other._cells)

    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[CodeBlock]:
        # Long enough that the Python work per column vanishes, short enough to stay in cache.
        height = min(max(_BLOCK_BYTES // len(self.lfs) >> 14, 1) << 14, 1 << 17, BLOCK_SCORES // n_classes)
        # One buffer serves every block, because fresh pages cost more than the work done on them.
        buffer = np.empty(_padded(len(self.lfs), min(height, stop - start)), np.uint8).reshape(-1)
        for first in range(start, stop, height):
            yield self._block(abstain, first, min(first + height, stop), buffer)

    def _block(self, abstain: Abstain, start: int, stop: int, buffer: Array) -> CodeBlock:
        n_lfs, n_rows, silent = len(self.lfs), stop - start, abstain_code(abstain)
        shape = _padded(n_lfs, n_rows)
        codes = buffer[: shape[0] * shape[1]].reshape(shape)
        general: dict[int, Column] = {}
        if self._rows is not None and narrow_rows(for_kernel(self._rows[start:stop]), silent, codes):
            codes = codes[:n_lfs] if self.lfs == self.columns else codes[self._order]
        else:
            codes = codes[:n_lfs]
            for line, column in enumerate(self._cells):
                if not encode_numbers(cells := column[start:stop], silent, codes[line]):
                    general[line] = cells
        codes[:, n_rows:] = 0

        dictionaries: dict[int, Dictionary] = {}
        rejected: dict[str, str] = {}
        for line, cells in general.items():
            try:
                dictionary = encode_dictionary(cells, abstain)
            except NotAVoteError as reason:
                rejected[self.lfs[line]], codes[line] = str(reason), 0
            else:
                codes = codes.astype(np.promote_types(codes.dtype, dictionary.codes.dtype), copy=False)
                codes[line, :n_rows], dictionaries[line] = dictionary.codes, dictionary

        n_codes = max([256, *(len(d.values) + 1 for d in dictionaries.values())])
        key_line, key_code, key_counts = tally(codes, n_codes)
        keys: list[Key] = [
            (self.lfs[line], dictionaries[line].values[code - 1] if line in dictionaries else code - OFFSET)
            for line, code in zip(key_line.tolist(), key_code.tolist(), strict=True)
        ]
        boolean = all(
            dictionaries[line].boolean if line in dictionaries else is_boolean(self._cells[line])
            for line in key_line.tolist()
        )
        return CodeBlock(n_rows, keys, key_counts, boolean, rejected, codes, key_line, key_code)


def _padded(n_lfs: int, n_rows: int) -> tuple[int, int]:
    """An odd number of words keeps the lines from competing for the same cache sets."""
    return -(-n_lfs // 16) * 16, (-(-n_rows // LANES) | 1) * LANES
