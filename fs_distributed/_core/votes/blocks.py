"""A bounded stretch of encoded rows: the unit that is counted and labeled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.count import (
    count_listed,
    count_listed_planes,
    count_planes,
    count_rows,
    list_votes,
    set_bits,
    set_listed_bits,
    tally_rows,
)
from fs_distributed._core.kernels.label import add_by_key, add_scores
from fs_distributed._core.kernels.simd import LANES
from fs_distributed._core.values import Abstain, Key, value_order
from fs_distributed._core.votes.row_groups import RowGroups
from fs_distributed._core.votes.triples import MAX_TRIPLE_VALUES, Triples, count_triples
from fs_distributed._core.votes.truth import TrueLabels

BLOCK_SCORES = 1 << 19
_PLANE_PAIR_COST = 1 / 1200
_LISTED_VOTE_COST = 8
"""Costs per row, in units of one enumerated pair. They choose a kernel and never change a count."""


@dataclass
class Block(ABC):
    n_rows: int
    keys: list[Key]
    """The votes that occur, in canonical order."""
    key_counts: Array
    boolean: bool
    rejected: dict[str, str]
    """By LF, why its column is not votes. Such a column counts as silent."""

    def _is_dense(self, n_keys: int) -> bool:
        per_row = self.key_counts.sum() / self.n_rows
        return bool(n_keys**2 / 2 * _PLANE_PAIR_COST < per_row * (per_row / 2 + _LISTED_VOTE_COST))

    def triples(self) -> Triples:
        values = sorted({value for _, value in self.keys}, key=value_order)
        if len(values) > MAX_TRIPLE_VALUES:
            return {}
        slot_of = {value: slot for slot, value in enumerate(values)}
        return count_triples(values, self._tallies(np.array([slot_of[value] for _, value in self.keys], np.int64)))

    @abstractmethod
    def _tallies(self, key_slot: Array) -> Array:
        """(3, rows): how many of a row's keys have each slot."""

    @abstractmethod
    def add_pairs(self, slots: Array, pairs: Array) -> None:
        """Adds co-occurrences to the upper triangle of `pairs`, in which key i is slots[i]."""

    @abstractmethod
    def one_hot(self) -> sparse.csr_array:
        """(rows, keys)."""

    @abstractmethod
    def take(self, rows: Array) -> Block:
        """These rows, for `one_hot` and `sums`. `keys` and `key_counts` stay the whole block's."""

    def sums(self, wide: Array, narrow: Array) -> tuple[Array, Array]:
        """By row, the sums of two numbers for each key: one of 64 bits, and an int32."""
        one_hot = self.one_hot().astype(np.uint8)
        return one_hot @ wide, one_hot @ narrow

    def set_bits(self, slots: Array, word: Array, bit: Array, words: Array) -> None:
        """For each key of a row, sets the row's `bit` in words[its `word`, the key's slot]. Slot 0 is spare."""
        listed = self.one_hot()
        set_listed_bits(listed.indptr, listed.indices, slots, word, bit, words)

    @abstractmethod
    def score(self, table: Array, bias: Array, scores: Array, n_votes: Array, relative: bool = True) -> None:
        """Writes bias + the table's line for each vote into (classes, rows); if `relative`, up to a constant per row.

        `table` has a last column more than there are classes: 1 where the key is a vote, else 0.
        """


class Votes(ABC):
    """The votes of one partition."""

    lfs: tuple[str, ...]
    """In canonical order."""
    columns: tuple[str, ...]
    """The same names, in the order in which they came."""
    n_rows: int
    long = False
    """Whether an LF that is not listed abstains, rather than does not exist."""
    truth: TrueLabels | None = None
    groups: RowGroups | None = None

    @abstractmethod
    def blocks(self, abstain: Abstain, start: int, stop: int, n_classes: int = 1) -> Iterator[Block]:
        """The rows start:stop, in blocks small enough to hold a score for each of `n_classes` too.

        A block is valid until the next one is asked for.
        """


@dataclass
class CodeBlock(Block):
    """A line of codes per LF."""

    codes: Array
    key_line: Array
    key_code: Array

    def add_pairs(self, slots: Array, pairs: Array) -> None:
        if self._is_dense(len(pairs)):
            # A key that this block lacks gets the code -1, and an empty plane.
            line, code = np.zeros(len(pairs), np.int64), np.full(len(pairs), -1, np.int64)
            line[slots], code[slots] = self.key_line, self.key_code
            count_planes(self.codes, line, code, pairs)
        else:
            count_rows(self.codes, self._by_code(slots), pairs)

    def one_hot(self) -> sparse.csr_array:
        slots = self._by_code(np.arange(len(self.keys)))
        offsets, keys = list_votes(self.codes, slots, 0, self.codes.shape[1])
        ones = np.ones(len(keys), np.int64)
        return sparse.csr_array((ones, keys, offsets[: self.n_rows + 1]), (self.n_rows, len(self.keys)))

    def take(self, rows: Array) -> Block:
        codes = np.zeros((len(self.codes), -(-len(rows) // LANES) * LANES), self.codes.dtype)
        codes[:, : len(rows)] = self.codes.take(rows, axis=1)
        return replace(self, n_rows=len(rows), codes=codes)

    def sums(self, wide: Array, narrow: Array) -> tuple[Array, Array]:
        sums = np.zeros(self.n_rows, wide.dtype), np.empty(self.n_rows, np.int32)
        add_by_key(self.codes, self.key_line, self.key_code, wide, narrow, *sums)
        return sums

    def set_bits(self, slots: Array, word: Array, bit: Array, words: Array) -> None:
        set_bits(self.codes, self._by_code(slots), word, bit, words)

    def score(self, table: Array, bias: Array, scores: Array, n_votes: Array, relative: bool = True) -> None:
        if relative and len(bias) == 2:
            odds, counted = table[:, 1] - table[:, 0], table[:, 2].astype(np.int32)
            scores[0], scores[1] = bias
            add_by_key(self.codes, self.key_line, self.key_code, odds, counted, scores[1], n_votes)
        else:
            add_scores(self.codes, self._by_code(np.arange(len(table))), table, bias, scores, n_votes)

    def _tallies(self, key_slot: Array) -> Array:
        tallies = np.zeros((MAX_TRIPLE_VALUES, self.n_rows), np.uint16)
        tally_rows(self.codes, self.key_line, self.key_code, key_slot, tallies)
        return tallies

    def _by_code(self, slots: Array) -> Array:
        table = np.zeros((len(self.codes), self.key_code.max(initial=0) + 1), np.uint32)
        table[self.key_line, self.key_code] = slots
        return table


@dataclass
class ListBlock(Block):
    """The keys of each row, listed: for sparse matrices and long tables."""

    offsets: Array
    row_keys: Array

    def _tallies(self, key_slot: Array) -> Array:
        return np.ascontiguousarray((self.one_hot() @ np.eye(MAX_TRIPLE_VALUES, dtype=int)[key_slot]).T, np.uint16)

    def add_pairs(self, slots: Array, pairs: Array) -> None:
        if self._is_dense(len(pairs)):
            count_listed_planes(self.offsets, self.row_keys, slots, pairs)
        else:
            count_listed(self.offsets, slots.astype(np.int32)[self.row_keys], pairs)

    def one_hot(self) -> sparse.csr_array:
        ones = np.ones(len(self.row_keys), np.int64)
        return sparse.csr_array((ones, self.row_keys, self.offsets), (self.n_rows, len(self.keys)))

    def take(self, rows: Array) -> Block:
        taken = self.one_hot()[rows]
        return replace(self, n_rows=len(rows), offsets=taken.indptr, row_keys=taken.indices)

    def score(self, table: Array, bias: Array, scores: Array, n_votes: Array, relative: bool = True) -> None:
        summed = self.one_hot() @ table
        scores[:], n_votes[:] = (summed[:, :-1] + bias).T, summed[:, -1]
