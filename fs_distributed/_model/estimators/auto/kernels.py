"""Sums over the pairs that occur. Each visits an upper triangle once, and adds to both ends of a pair."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fs_distributed._core.arrays import Floats, Ints
from fs_distributed._core.kernels.jit import kernel, summing_kernel
from fs_distributed._core.statistics import SufficientStatistics


class Pairs(NamedTuple):
    """The counts by pair of keys and by pair of LFs, both as compressed rows."""

    key_starts: NDArray[np.int32]
    other_key: NDArray[np.int32]
    counts: Floats
    lf_starts: Ints
    other_lf: NDArray[np.int32]
    both: Floats
    shared_rows: Floats
    key_lf: NDArray[np.uint32]
    key_class: NDArray[np.uint32]

    @staticmethod
    def of(stats: SufficientStatistics) -> Pairs:
        counts, overlaps = stats.pairs, stats.overlaps
        return Pairs(
            counts.indptr.astype(np.int32, copy=False),
            counts.indices.astype(np.int32, copy=False),
            counts.data,
            overlaps.starts,
            overlaps.second,
            overlaps.both,
            stats.shared_rows,
            stats.key_lf.astype(np.uint32),
            stats.key_class.astype(np.uint32),
        )


@kernel
def _unpack(pairs: Pairs, by_overlap: Floats, key: int, by_lf: Floats) -> None:
    """On the first key of an LF, fills `by_lf` with the LF's row of `by_overlap`."""
    lf = pairs.key_lf[key]
    if key == 0 or pairs.key_lf[key - 1] != lf:
        by_lf[lf] = 0.0
        for overlap in range(pairs.lf_starts[lf], pairs.lf_starts[lf + 1]):
            by_lf[np.uint32(pairs.other_lf[overlap])] = by_overlap[overlap]


@summing_kernel
def weigh_overlaps(
    pairs: Pairs, independence: Floats, discount: Floats, informative: Floats, coverage: Floats, balance: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """By overlap: its weight, P(both vote), and its share of the exposure. By LF: its weighted overlaps.

    `coverage` is (LFs, classes). An overlap's size is left free, but for the product of its LFs' `informative`.
    """
    n_overlaps = len(pairs.both)
    weights, p_both, exposure = np.empty(n_overlaps), np.empty(n_overlaps), np.empty(n_overlaps)
    overlaps = np.zeros(len(discount))
    for i in range(len(discount)):
        for overlap in range(np.uint64(pairs.lf_starts[i]), np.uint64(pairs.lf_starts[i + 1])):
            j, total = np.uint32(pairs.other_lf[overlap]), 0.0
            for y in range(len(balance)):
                total += balance[y] * coverage[i, y] * coverage[j, y]
            full, fixed = discount[i] * discount[j], informative[i] * informative[j]
            weight, both = full * independence[overlap], pairs.both[overlap]
            weights[overlap], p_both[overlap] = weight, total
            exposure[overlap] = (
                weight * (1 - fixed) * both / total + (weight - full) * fixed * pairs.shared_rows[overlap]
            )
            overlaps[i] += weight * both
            overlaps[j] += weight * both
    return weights, p_both, exposure, overlaps


@summing_kernel
def sum_partners(pairs: Pairs, by_overlap: Floats, values: Floats) -> Floats:
    """(LFs, columns): for each LF, the weighted sum of the `values` of the LFs that it overlaps."""
    columns = np.ascontiguousarray(values.T)
    sums = np.zeros(columns.shape)
    for y in range(len(columns)):
        column, total = columns[y], sums[y]
        for i in range(len(column)):
            own = 0.0
            for overlap in range(np.uint64(pairs.lf_starts[i]), np.uint64(pairs.lf_starts[i + 1])):
                j = np.uint32(pairs.other_lf[overlap])
                own += by_overlap[overlap] * column[j]
                total[j] += by_overlap[overlap] * column[i]
            total[i] += own
    return sums.T


@summing_kernel
def skill_derivatives(pairs: Pairs, weights: Floats, skill: Floats, balance: Floats) -> tuple[Floats, Floats]:
    """(keys, classes): with T a pair's lift, the sums of N s / T and N (s / T)² over a key's partners of each class."""
    n_keys, n_classes = len(skill), len(balance)
    sums, own, by_lf = np.zeros((n_classes, n_keys, 2)), np.empty((n_classes, 2)), np.zeros(len(pairs.lf_starts))
    for a in range(n_keys):
        _unpack(pairs, weights, a, by_lf)
        named, mine = pairs.key_class[a], skill[a]
        others, odds = sums[named], 1 / balance[named] - 1
        own[:] = 0.0
        for entry in range(np.uint64(pairs.key_starts[a]), np.uint64(pairs.key_starts[a + 1])):
            b = np.uint32(pairs.other_key[entry])
            theirs, c = skill[b], pairs.key_class[b]
            inverse = 1 / (1 + mine * theirs * (odds if c == named else -1.0))
            first = pairs.counts[entry] * by_lf[pairs.key_lf[b]] * inverse
            second = first * inverse
            own[c, 0] += first * theirs
            own[c, 1] += second * theirs * theirs
            others[b, 0] += first * mine
            others[b, 1] += second * mine * mine
        sums[:, a] += own
    return sums[:, :, 0].T, sums[:, :, 1].T


@summing_kernel
def expected_classes(pairs: Pairs, weights: Floats, lift: Floats, balance: Floats) -> Floats:
    """(keys, classes): the pairs that a key is in, each split by P(class | the two votes)."""
    n_keys, n_classes = lift.shape
    sums, mine, own = np.zeros(lift.shape), np.empty(n_classes), np.empty(n_classes)
    by_lf = np.zeros(len(pairs.lf_starts))
    for a in range(n_keys):
        _unpack(pairs, weights, a, by_lf)
        for y in range(n_classes):
            mine[y], own[y] = lift[a, y] * balance[y], 0.0
        for entry in range(np.uint64(pairs.key_starts[a]), np.uint64(pairs.key_starts[a + 1])):
            b, total = np.uint32(pairs.other_key[entry]), 0.0
            for y in range(n_classes):
                total += mine[y] * lift[b, y]
            scale = pairs.counts[entry] * by_lf[pairs.key_lf[b]] / total
            # Each key's own factor is left out here and applied once, at the end.
            for y in range(n_classes):
                own[y] += lift[b, y] * scale
                sums[b, y] += lift[a, y] * scale
        for y in range(n_classes):
            sums[a, y] = (sums[a, y] + own[y]) * mine[y]
    return sums


@summing_kernel
def squares_over_chance(pairs: Pairs, weights: Floats, rooted: Floats) -> float:
    """The weighted sum of N² / P(both keys), where P is the product of two lines of `rooted`."""
    by_lf, result = np.zeros(len(pairs.lf_starts)), 0.0
    for a in range(len(rooted)):
        _unpack(pairs, weights, a, by_lf)
        for entry in range(np.uint64(pairs.key_starts[a]), np.uint64(pairs.key_starts[a + 1])):
            b, total = np.uint32(pairs.other_key[entry]), 0.0
            for y in range(rooted.shape[1]):
                total += rooted[a, y] * rooted[b, y]
            result += by_lf[pairs.key_lf[b]] * pairs.counts[entry] ** 2 / total
    return result
