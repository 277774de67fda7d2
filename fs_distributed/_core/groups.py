"""The pairs of votes within each group of rows, for `by`. They add, as the counts of the whole table do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import LimitError, OptionError
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.simd import LANES, popcount
from fs_distributed._core.values import Key, key_order
from fs_distributed._core.votes.blocks import Block
from fs_distributed._core.votes.row_groups import RowGroups

MAX_GROUPS, MAX_CELLS = 100_000, 64_000_000


@dataclass(frozen=True, eq=False)
class GroupCounts:
    column: str
    names: tuple[str, ...]
    """Sorted. Rows whose group is null or empty are in none."""
    keys: tuple[Key, ...]
    n_rows: Array
    pairs: Array
    """(groups, the upper triangle of keys by keys, line by line), with each key's own count on the diagonal."""

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, GroupCounts) or (self.names, self.keys) != (other.names, other.keys):
            return False
        return np.array_equal(self.n_rows, other.n_rows) and np.array_equal(self.pairs, other.pairs)

    @property
    def singles(self) -> Array:
        own = np.arange(len(self.keys))
        return self.pairs[:, cell_of(own, own, len(own))]

    def checked(self) -> GroupCounts:
        """Kernels check no bounds, so a damaged file must not reach them."""
        n_groups, n_keys = len(self.names), len(self.keys)
        if (self.n_rows.shape, self.pairs.shape) != ((n_groups,), (n_groups, n_keys * (n_keys + 1) // 2)):
            raise ValueError("groups that no table could give")
        return self

    def scaled(self, weight: float) -> GroupCounts:
        return replace(self, n_rows=self.n_rows * weight, pairs=self.pairs * weight)

    def with_keys(self, keep: Callable[[Key], bool]) -> GroupCounts:
        if len(kept := np.flatnonzero([keep(key) for key in self.keys])) == len(self.keys):
            return self
        return replace(self, keys=tuple(self.keys[i] for i in kept), pairs=self.pairs[:, _cells(kept, len(self.keys))])

    def without_faded(self, least: float) -> GroupCounts:
        present = dict(zip(self.keys, (np.abs(self.singles) >= least).any(axis=0), strict=True))
        counts, (kept,) = self.with_keys(present.__getitem__), np.nonzero(np.abs(self.n_rows) >= least)
        if len(kept) == len(self.names):
            return counts
        return replace(
            counts, names=tuple(self.names[i] for i in kept), n_rows=self.n_rows[kept], pairs=counts.pairs[kept]
        )


def cell_of(first: Any, second: Any, n_keys: int) -> Any:
    return first * (2 * n_keys - first - 1) // 2 + second


def _cells(slots: Array, n_keys: int) -> Array:
    """Where the triangle of the keys at these ascending slots lies in the whole one."""
    first, second = np.triu_indices(len(slots))
    return np.asarray(cell_of(slots[first], slots[second], n_keys))


def empty_table(n_groups: int, n_keys: int, kind: Any) -> Array:
    if n_groups > MAX_GROUPS or n_groups * (n_cells := n_keys * (n_keys + 1) // 2) > MAX_CELLS:
        raise LimitError(
            f"by= takes at most {MAX_GROUPS:,} groups, and {MAX_CELLS:,} groups times pairs of votes. These votes have "
            f"{n_groups:,} groups or more, and {n_keys:,} (LF, value) pairs. Merge groups, or choose fewer LFs."
        )
    return np.zeros((n_groups, n_cells), kind)


def merge_groups(parts: Sequence[GroupCounts]) -> GroupCounts:
    if len({part.column for part in parts}) > 1:
        raise OptionError("These counts differ in by=. Count them again with one setting.")
    names = tuple(sorted({name for part in parts for name in part.names}))
    keys = tuple(sorted({key for part in parts for key in part.keys}, key=key_order))
    most = sum(np.abs(part.n_rows).max(initial=0) for part in parts)
    kind = np.result_type(np.int32 if most < 1 << 31 else np.int64, *(part.pairs for part in parts))
    n_rows, pairs = np.zeros(len(names), np.promote_types(kind, np.int64)), empty_table(len(names), len(keys), kind)
    line_of, slot_of = ({one: index for index, one in enumerate(group)} for group in (names, keys))
    for part in parts:
        lines = np.array([line_of[name] for name in part.names], np.int64)
        n_rows[lines] += part.n_rows
        _add(pairs, lines, _cells(np.array([slot_of[key] for key in part.keys], np.int64), len(keys)), part.pairs)
    return GroupCounts(parts[0].column, names, keys, n_rows, pairs).without_faded(1e-300)


@kernel
def _add(total: Array, lines: Array, cells: Array, part: Array) -> None:
    for line in range(len(lines)):
        for cell in range(len(cells)):
            total[lines[line], cells[cell]] += part[line, cell]


class GroupCounter:
    """Counts block after block into one table, which starts afresh when a new key appears."""

    def __init__(self, column: str) -> None:
        self._column, self._slots = column, dict[str, int]()
        self._done: list[GroupCounts] = []
        self._keys: dict[Key, int] = {}
        self._n_rows, self._pairs = np.zeros(0, np.int64), empty_table(0, 0, np.int32)

    def slots(self, groups: RowGroups) -> Array:
        for name in filter(None, groups.names):
            self._slots.setdefault(name, len(self._slots))
        return groups.among(self._slots)

    def add(self, block: Block, slots: Array) -> None:
        keys, is_full = block.keys, self._n_rows.max(initial=0) > 1 << 30
        if is_full or len(self._slots) > len(self._n_rows) or not all(key in self._keys for key in keys):
            self._done = [self.result()] if self._n_rows.any() else self._done
            self._keys = {key: slot for slot, key in enumerate(sorted({*self._keys, *keys}, key=key_order))}
            self._n_rows, self._pairs = (
                np.zeros(len(self._slots), np.int64),
                empty_table(len(self._slots), len(self._keys), np.int32),
            )
        word, bit, owners = _deal(slots, self._n_rows)
        words = np.zeros((len(owners) + 1, len(self._keys) + 1), np.uint64)
        block.set_bits(np.array([self._keys[key] + 1 for key in keys], np.uint32), word, bit, words)
        _count(words, owners, self._pairs)

    def result(self) -> GroupCounts:
        names = tuple(self._slots)[: len(self._n_rows)]
        return merge_groups(
            [*self._done, GroupCounts(self._column, names, tuple(self._keys), self._n_rows, self._pairs)]
        )


@kernel
def _deal(groups: Array, n_rows: Array) -> tuple[Array, Array, Array]:
    """Gives each row a bit in a word of its group, and counts the rows. Word 0 takes those without a group."""
    word, bit = np.zeros(len(groups), np.uint32), np.zeros(len(groups), np.uint64)
    filling, n_held = np.zeros(len(n_rows), np.uint32), np.zeros(len(n_rows), np.int64)
    owners, n_words = np.empty(len(groups), np.int32), 0
    for row in range(len(groups)):
        group = groups[row]
        if group >= 0:
            if n_held[group] % LANES == 0:
                owners[n_words], n_words = group, n_words + 1
                filling[group] = n_words
            word[row], bit[row] = filling[group], np.uint64(1) << np.uint64(n_held[group] % LANES)
            n_held[group] += 1
    n_rows += n_held
    return word, bit, owners[:n_words]


@kernel
def _count(words: Array, owners: Array, pairs: Array) -> None:
    for index in range(len(owners)):
        own, triangle, start = words[index + 1, 1:], pairs[owners[index]], 0
        for key in range(len(own)):
            word, others = own[key], own[key:]
            line = triangle[start : start + len(others)]
            for other in range(len(others) if word else 0):
                line[other] += popcount(word & others[other])
            start += len(others)
