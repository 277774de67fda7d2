"""Kernels that sum the counts by LF, and by pair of LFs."""

import numpy as np
from numpy.typing import NDArray

from fs_distributed._core.arrays import Floats, Ints
from fs_distributed._core.kernels.jit import kernel


@kernel
def sum_rows(values: Floats, groups: Ints, n_groups: int) -> Floats:
    sums = np.zeros((n_groups, values.shape[1]))
    for row in range(len(groups)):
        for column in range(values.shape[1]):
            sums[groups[row], column] += values[row, column]
    return sums


@kernel
def sum_by_lf_pair(
    indptr: Ints, indices: Ints, counts: Floats, lf: Ints, named: Ints, starts: Ints
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats, Floats, Ints]:
    """The fields of `Overlaps`. `starts` holds each LF's first key."""
    n_lfs = len(starts) - 1
    most = min(len(counts), n_lfs * (n_lfs - 1) // 2)
    first, second = np.empty(most, np.int32), np.empty(most, np.int32)
    both, agree = np.empty(most), np.empty(most)
    together, agreed = np.zeros(n_lfs), np.zeros(n_lfs)
    found, offsets = 0, np.zeros(n_lfs + 1, np.int64)
    for i in range(n_lfs):
        for key in range(starts[i], starts[i + 1]):
            for entry in range(indptr[key], indptr[key + 1]):
                other = indices[entry]
                together[lf[other]] += counts[entry]
                agreed[lf[other]] += counts[entry] * (named[other] == named[key])
        for j in range(i + 1, n_lfs):
            if together[j] > 0:
                first[found], second[found], both[found], agree[found] = i, j, together[j], agreed[j]
                together[j] = agreed[j] = 0.0
                found += 1
        offsets[i + 1] = found
    return first[:found], second[:found], both[:found], agree[:found], offsets


@kernel
def sum_both_ends(first: NDArray[np.int32], second: NDArray[np.int32], by_pair: Floats, by_partner: Floats) -> Floats:
    sums = np.zeros(len(by_partner))
    for pair in range(len(by_pair)):
        sums[first[pair]] += by_pair[pair] * by_partner[second[pair]]
        sums[second[pair]] += by_pair[pair] * by_partner[first[pair]]
    return sums
