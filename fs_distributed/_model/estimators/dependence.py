"""LFs that agree more than the true class explains, and what that does to their weight."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fs_distributed._core.arrays import TINY, Floats, Ints
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.sums import sum_both_ends
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators.conditionals import Conditionals

NEAR_COPY = 0.75
"""The excess agreement from which one LF is a near copy of another."""
_RAMP = 0.2
"""A pair counts as wholly dependent this far above the threshold, so that a model never jumps."""
_CHANCE_AGREEMENTS = 10
"""Two LFs with this few votes may coincide by luck."""


@dataclass(frozen=True, eq=False)
class Dependence:
    degree: Floats
    """By overlap (see `SufficientStatistics.overlaps`): from 0 to 1, how far the pair is treated as dependent."""
    family_size: Floats
    """By LF: 1, and for each LF that it depends on, their excess agreement."""
    discount: Floats
    """By LF: the factor on its weight, 1 / n for each of n copies."""

    def pairs(self, stats: SufficientStatistics, priors: Priors) -> tuple[tuple[int, int], ...]:
        """The pairs to report: those declared, and those that count as more dependent than not."""
        strong = self.degree > 0.5
        found = zip(stats.overlaps.first[strong].tolist(), stats.overlaps.second[strong].tolist(), strict=True)
        return tuple(sorted({*found, *priors.dependencies}))


def declared(stats: SufficientStatistics, priors: Priors) -> NDArray[np.bool_]:
    """By overlap: whether the user declared the pair dependent."""
    overlaps = stats.overlaps
    if not priors.dependencies:
        return np.zeros(len(overlaps.first), np.bool_)
    wanted = [first * stats.n_lfs + second for first, second in priors.dependencies]
    return np.isin(overlaps.first.astype(np.int64) * stats.n_lfs + overlaps.second, wanted)


def measure(
    stats: SufficientStatistics,
    table: Conditionals,
    known: NDArray[np.bool_],
    threshold: float = 1.0,
    doubt: float = 0.0,
) -> Dependence:
    """Compares each pair's agreement with what `table` predicts.

    A pair's excess is the share of the agreement left unexplained that it has all the same: 1 for exact copies.
    A pair is dependent if it is `known` to be, or if its excess is above `threshold`. Either way it is discounted
    by the excess that it shows, so a needless declaration costs little.

    Two LFs that choose among the classes also agree if both are more accurate than `table` says. So as `doubt` in
    it goes from 0 to 1, their threshold rises to that of near copies.
    """
    overlaps, rooted = stats.overlaps, table.rates * np.sqrt(table.balance)
    degree, tied, shared = _excess(
        (overlaps.first, overlaps.second),
        (overlaps.both, overlaps.agree, stats.shared_rows),
        (np.sqrt(stats.coverage), stats.sidedness),
        known,
        (threshold, doubt * (NEAR_COPY - threshold)),
        stats.key_of,
        rooted,
        stats.by_lf(rooted),
    )
    size, discount = np.ones(stats.n_lfs), np.ones(stats.n_lfs)
    if len(tied):
        first, second = overlaps.first[tied], overlaps.second[tied]

        def total(weights: Floats) -> Floats:
            return weights + sum_both_ends(first, second, shared, weights)

        size = total(size)
        # Steps toward weights that sum to 1 over what each LF shares, so that a family of copies acts as one.
        for _ in range(4):
            discount /= total(discount)
    return Dependence(degree, size, discount)


@kernel
def _excess(
    lfs: tuple[NDArray[np.int32], NDArray[np.int32]],
    counts: tuple[Floats, Floats, Floats],
    by_lf: tuple[Floats, Floats],
    known: NDArray[np.bool_],
    thresholds: tuple[float, float],
    key_of: Ints,
    rooted: Floats,
    lf_rooted: Floats,
) -> tuple[Floats, Ints, Floats]:
    """Each overlap's degree of dependence; then those above 0, and their excess times their degree."""
    (first, second), (both, agree, rows), (root_coverage, sidedness) = lfs, counts, by_lf
    n_classes = rooted.shape[1]
    degree, tied, shared = np.zeros(len(both)), np.empty(len(both), np.int64), np.empty(len(both))
    found = 0
    for pair in range(len(both)):
        i, j = first[pair], second[pair]
        most = max(rows[pair] * root_coverage[i] * root_coverage[j], both[pair])
        sided = (sidedness[i] * sidedness[j]) ** 2
        threshold = thresholds[0] + sided * thresholds[1]
        if not known[pair] and agree[pair] <= threshold * most:
            continue
        p_agree, p_both = 0.0, TINY
        for named in range(n_classes):
            p_both += lf_rooted[i, named] * lf_rooted[j, named]
            a, b = key_of[i, named], key_of[j, named]
            if a >= 0 and b >= 0:
                for truth in range(n_classes):
                    p_agree += rooted[a, truth] * rooted[b, truth]
        # Two-sided LFs may abstain together and still err apart, so their overlap is taken as it is.
        expected = min(p_agree * (sided * both[pair] / p_both + (1 - sided) * rows[pair]), 0.999 * most)
        surplus = max(agree[pair] - expected, 0.0)
        above = (surplus / (most - expected + _CHANCE_AGREEMENTS) - threshold) / _RAMP
        degree[pair] = 1.0 if known[pair] else min(max(above, 0.0), 1.0)
        if degree[pair] > 0:
            tied[found], shared[found] = pair, degree[pair] * surplus / (most - expected)
            found += 1
    return degree, tied[:found], shared[:found]
