"""A number for each labeled row, from its votes and its label alone, by which a sample of them is drawn.

Equal rows have equal ranks, and the lowest ranks of each cell are kept. So the sample is the same however the rows
are partitioned. A cell is a true label and a kind of row. Rows with few or unanimous votes have cells of their own,
because one of them can stand for much of the table, and must not be left to chance.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from zlib import crc32

import numpy as np

from fs_distributed._core.arrays import Array, Ints
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.values import Key

HASH_BITS = 48
"""A rank is a cell, above a hash of this many bits."""
ALL = 1 << HASH_BITS
"""The limit on the hash in a cell from which nothing was dropped."""
_SHARES = np.array([1, 1, 1, 1, 1, 0.25])
"""The room for each kind of row: one vote or none; two; unanimous; one dissenter; more; and very many votes."""
N_KINDS = len(_SHARES)
_ROOM, _LEAST_ROOM = 1 << 12, 256
"""Distinct rows of each kind, shared among the true labels."""


@lru_cache(maxsize=1 << 16)
def _addends(key: Key) -> tuple[int, int]:
    value = key[1]
    side = (value if isinstance(value, int) else crc32(value.encode(errors="replace"))) & 1
    return int.from_bytes(blake2b(ascii(key).encode(), digest_size=8).digest()), (value != -1) << 16 * side


def addends(keys: Sequence[Key]) -> tuple[Array, Array]:
    """What each key adds to a row's hash, and to its two tallies, which are the halves of one integer."""
    found = [_addends(key) for key in keys]
    return np.array([one for one, _ in found], np.uint64), np.array([other for _, other in found], np.int32)


@kernel
def ranks_of(hashes: Array, tallies: Array, truth: Array) -> Ints:
    ranks = np.empty(len(truth), np.int64)
    for row in range(len(truth)):
        one, other = tallies[row] & 0xFFFF, tallies[row] >> 16
        n_votes = one + other
        kind = 5 if n_votes > 255 else max(n_votes - 1, 0) if n_votes < 3 else 2 + min(one, other, 2)
        ranks[row] = (np.int64(truth[row]) * N_KINDS + kind) << HASH_BITS | np.int64(hashes[row] >> np.uint64(16))
    return ranks


def tightened(limits: Ints, distinct: Ints, n_values: int) -> Ints:
    """By cell: the first hash among the sorted ranks `distinct` for which there is no room."""
    cells = np.arange(len(limits))
    starts = np.searchsorted(distinct, np.append(cells, len(cells)) << HASH_BITS)
    first_out = starts[:-1] + (max(_ROOM // n_values, _LEAST_ROOM) * _SHARES[cells % N_KINDS]).astype(np.int64)
    (full,) = np.nonzero(first_out < starts[1:])
    limits = limits.copy()
    limits[full] = np.minimum(limits[full], distinct[first_out[full]] & (ALL - 1))
    return limits


@kernel
def within(ranks: Ints, limits: Ints) -> Ints:
    """The positions of the ranks that their cells keep."""
    kept, n_kept = np.empty(len(ranks), np.int64), 0
    for index in range(len(ranks)):
        kept[n_kept] = index
        n_kept += ranks[index] & (ALL - 1) < limits[ranks[index] >> HASH_BITS]
    return kept[:n_kept]


@kernel
def distinct_within(ranks: Ints, limits: Ints) -> tuple[Ints, Ints]:
    """The first position of each rank that its cell keeps, and how often it occurs. A rank is its own hash."""
    kept = within(ranks, limits)
    mask = (1 << int(np.log2(len(kept) + 1)) + 2) - 1
    slots, counts, n_found = np.full(mask + 1, -1, np.int32), np.zeros(len(kept), np.int64), 0
    for index in kept:
        at = (ranks[index] + (ranks[index] >> HASH_BITS)) & mask
        while slots[at] >= 0 and ranks[kept[slots[at]]] != ranks[index]:
            at = (at + 1) & mask
        if slots[at] < 0:
            slots[at], kept[n_found] = n_found, index
            n_found += 1
        counts[slots[at]] += 1
    return kept[:n_found], counts[:n_found]
