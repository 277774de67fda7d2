"""The distinct labeled rows, with how often each occurred: all of them, or past a bound a sample that merges."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array, Floats, Ints
from fs_distributed._core.errors import VoteError
from fs_distributed._core.truth.ranks import ALL, HASH_BITS, N_KINDS, addends, ranks_of, tightened, within
from fs_distributed._core.values import MAX_VALUES, Key, Value, key_order, value_order


@dataclass(frozen=True, eq=False)
class TruthSample:
    name: str
    """That of the column."""
    keys: tuple[Key, ...]
    values: tuple[Value, ...]
    """The true labels, as they were written."""
    votes: sparse.csr_array
    """(rows, keys)."""
    ranks: Ints
    counts: Array
    limits: Ints
    """By cell: the hash below which every row is here."""

    @staticmethod
    def empty(name: str) -> TruthSample:
        none = np.zeros(0, np.int64)
        return TruthSample(name, (), (), sparse.csr_array((0, 0), dtype=np.uint8), none, none, none)

    @property
    def truth(self) -> Ints:
        """By row: the index among `values`."""
        return (self.ranks >> HASH_BITS) // N_KINDS

    @property
    def inflation(self) -> Floats:
        """By row: how many like it each stands for."""
        return np.asarray(ALL / self.limits[self.ranks >> HASH_BITS])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, TruthSample):
            return NotImplemented
        arrays = zip((self.ranks, self.counts, self.limits), (other.ranks, other.counts, other.limits), strict=True)
        return self.values == other.values and all(np.array_equal(*pair) for pair in arrays)

    def checked(self) -> TruthSample:
        """Kernels check no bounds, so a damaged file must not reach them."""
        shaped = len(self.limits) == len(self.values) * N_KINDS and self.counts.shape == self.ranks.shape
        if not (shaped and np.isin(self.truth, range(len(self.values))).all() and (self.counts > 0).all()):
            raise ValueError("a sample that no table could give")
        return self

    def scaled(self, weight: float) -> TruthSample:
        return replace(self, counts=self.counts * weight)

    def with_keys(self, keep: Callable[[Key], bool]) -> TruthSample:
        """Other keys give other ranks, so what a sample stood for goes into its counts."""
        kept = [index for index, key in enumerate(self.keys) if keep(key)]
        if len(kept) == len(self.keys):
            return self
        keys, votes = tuple(self.keys[index] for index in kept), self.votes[:, kept]
        counts = self.counts if (self.limits == ALL).all() else self.counts * self.inflation
        hashes, tallies = addends(keys)
        ranks, limits = ranks_of(votes @ hashes, votes @ tallies, self.truth), np.full_like(self.limits, ALL)
        return merge_samples([TruthSample(self.name, keys, self.values, votes, ranks, counts, limits)])

    def without(self, value: object) -> TruthSample:
        """As if the rows of this label had none."""
        if value not in self.values:
            return self
        return merge_samples([replace(self, counts=self.counts * (self.truth != self.values.index(value)))])

    def _over_keys(self, keys: tuple[Key, ...]) -> sparse.csr_array:
        """`votes`, with a column for each of `keys`, which hold all that occur."""
        if keys == self.keys:
            return self.votes
        slot_of, votes = {key: slot for slot, key in enumerate(keys)}, self.votes
        slots = np.array([slot_of.get(key, 0) for key in self.keys], np.int32)
        return sparse.csr_array((votes.data, slots[votes.indices], votes.indptr), (len(self.ranks), len(keys)))

    def _over_values(self, values: tuple[Value, ...]) -> TruthSample:
        """The same rows, with cells for `values`, which hold all that occur."""
        if values == self.values:
            return self
        slot_of, limits = {value: slot for slot, value in enumerate(values)}, np.full((len(values) + 1, N_KINDS), ALL)
        slots = np.array([slot_of.get(value, -1) for value in self.values], np.int64)
        limits[slots] = self.limits.reshape(-1, N_KINDS)
        ranks = self.ranks + ((slots - np.arange(len(slots))) * N_KINDS << HASH_BITS)[self.truth]
        return replace(self, values=values, ranks=ranks, limits=limits[:-1].ravel())

    def _occurring(self) -> tuple[Value, ...]:
        return tuple(self.values[index] for index in np.flatnonzero(np.bincount(self.truth)))


def merge_samples(parts: Sequence[TruthSample]) -> TruthSample:
    """The sum of the parts, with its rows in the order of their ranks."""
    name = parts[0].name
    values = tuple(sorted({value for part in parts for value in part._occurring()}, key=value_order))
    if not values:
        return TruthSample.empty(name)
    if len(values) > MAX_VALUES + 2:
        raise VoteError(f"{name!r} holds too many distinct values to be true labels, such as {values[-1]!r}.")
    parts = [part._over_values(values) for part in parts]
    ranks, first, which = np.unique(np.concatenate([part.ranks for part in parts]), True, True)
    given = np.concatenate([part.counts for part in parts])
    counts = np.bincount(which, given).astype(given.dtype)
    limits = tightened(np.stack([part.limits for part in parts]).min(axis=0), ranks[counts != 0], len(values))
    kept = within(ranks, limits)
    kept = kept[counts[kept] != 0]
    keys = tuple(sorted({key for part in parts for key in part.keys}, key=key_order))
    votes = sparse.vstack([part._over_keys(keys) for part in parts], "csr")[first[kept]]
    merged = TruthSample(name, keys, values, votes, ranks[kept], counts[kept], limits)
    return merged._over_values(merged._occurring())
