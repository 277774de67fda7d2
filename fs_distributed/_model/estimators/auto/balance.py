"""The class balance: where it starts, and the moments that move it.

Two votes for one class covary by s s' (1 / p - 1), and two for different classes by -s s', where s is a key's skill
and p the class's share. So pairs identify three or more shares. With two classes every balance fits the pairs
equally well, and it takes triples. Slopes and steps are in half the log-odds of each class.
"""

import numpy as np
from scipy.special import expit, logit

from fs_distributed._core.arrays import TINY, Floats, Ints, normalised, share
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.sums import sum_rows
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimators.dependence import Dependence

DAMPING = 1.6
"""Both ends of a pair move at once, so a full Newton step would overshoot by up to a factor of 2."""
_MAX_STEP = 0.4
_SYMMETRY_PRECISION = 300.0
"""Where the moments say little, the odds that two-sided LFs imply are taken to be right to about a tenth."""


def voted_balance(stats: SufficientStatistics, discount: Floats) -> Floats:
    """Each class's share of the votes. If all are for one of two classes, the silent rows stand for the other."""
    if stats.silent_class is None:
        return normalised((discount * stats.lf_votes) @ stats.vote_shares + 1)
    # The share of the rows that have a vote is at least E[votes]² / E[votes²].
    overlaps, mean = stats.overlaps, discount @ stats.coverage
    together = discount[overlaps.first] * discount[overlaps.second] @ (overlaps.both / stats.shared_rows)
    voted = min(float(mean**2 / (discount**2 @ stats.coverage + 2 * together)), 0.5)
    return np.where(np.arange(2) == stats.silent_class, 1 - voted, voted)


def symmetric_balance(stats: SufficientStatistics, otherwise: Floats, weight: float = 1.0) -> Floats:
    """`otherwise`, moved toward the balance that gives the vote shares if two-sided LFs err alike on every class."""
    overlaps, k = stats.overlaps, stats.n_classes
    sided = stats.sidedness[overlaps.first] * stats.sidedness[overlaps.second]
    agreement = (sided @ overlaps.agree + 1) / (sided @ overlaps.both + 1)
    skill = np.sqrt(max(k * float(agreement) - 1, 0.01) / (k - 1))
    shares = normalised((stats.sidedness * stats.lf_votes) @ stats.vote_shares + 1)
    implied = np.maximum(shares - (1 - skill) / k, 0.02 * skill * shares)
    return between(otherwise, implied, weight * _three_two_sided(stats))


def _three_two_sided(stats: SufficientStatistics) -> float:
    """From 0 to 1: whether there are the three two-sided LFs that it takes to tell their accuracy."""
    return min(float(stats.sidedness.sum()) / 3, 1) ** 2


def between(one: Floats, other: Floats, weight: float) -> Floats:
    return normalised(one ** (1 - weight) * other**weight)


def step_balance(
    stats: SufficientStatistics, balance: Floats, precision: Floats, prior: Floats, slope: Floats, hessian: Floats
) -> tuple[Floats, Floats]:
    """A Newton step that leaves the shares summing to 1, and the precisions that keep each key's covariances."""
    weight, variance = 1 + _SYMMETRY_PRECISION * _three_two_sided(stats), balance * (1 - balance)
    sides = np.column_stack([slope + weight * (logit(prior) - logit(balance)) / 2, variance])
    free, along = np.linalg.solve(hessian + weight * np.eye(len(balance)), sides).T
    step = free - along * (variance @ free) / (variance @ along)
    step *= min(1, _MAX_STEP / (np.abs(step).max() + TINY))
    moved = normalised(expit(logit(balance) + 2 * step).clip(1e-9))
    stretch = np.sqrt(moved * (1 - moved) / variance)
    return moved, moved[stats.key_class] + (precision - balance[stats.key_class]) * stretch[stats.key_class]


def pair_moments(
    stats: SufficientStatistics, skill: Floats, slopes: Floats, curvatures: Floats
) -> tuple[Floats, Floats]:
    """The slope and Hessian of the likelihood of the pairs that name different classes."""
    different = 1 - np.eye(stats.n_classes)
    slope = -(sum_rows(skill[:, None] * slopes, stats.key_class, stats.n_classes) * different).sum(axis=1)
    information = sum_rows(skill[:, None] ** 2 * curvatures, stats.key_class, stats.n_classes) * different
    return slope, DAMPING * (information + np.diag(information.sum(axis=1)))


def triple_moments(
    stats: SufficientStatistics, balance: Floats, precision: Floats, dependence: Dependence
) -> tuple[Floats, Floats]:
    """The slope and Hessian of the squared error in the mean product of three votes on a row."""
    segment = (stats.segment_rows * (stats.segment_triples[:, 1] > 0)).argmax()  # The longest that has triples.
    existed, (signed, unsigned) = stats.segment_lfs[segment].astype(np.float64), stats.segment_triples[segment]
    loadings, delta = stats.rate * (precision - balance[stats.key_class]) / np.sqrt(balance.prod()), 1e-4
    # With n relatives that each share r of an LF's mistakes, a pair of them shares r and a triple r^1.5.
    relatives, shared = stats.sum_overlaps(dependence.degree), dependence.family_size - 1
    in_triples = 1 + 3 * shared + relatives * np.maximum(relatives - 1, 0) * share(shared, relatives) ** 1.5
    family = dependence.family_size, in_triples
    here, there = (
        _mean_product(
            logit(balance[1]) + 2 * shift, stats.rate, loadings, stats.key_lf, stats.key_class, existed, family
        )
        for shift in (0, delta)
    )
    # A product is 1 or -1, and each triple is counted in 6 orders.
    change, error, weight = (there - here) / delta, signed / (unsigned + TINY) - here, unsigned / 6
    return np.array([0, weight * change * error]), np.array([[0, 0], [0, weight * change**2]])


@kernel
def _mean_product(
    log_odds: float,
    rate: Floats,
    loadings: Floats,
    lf: Ints,
    named: Ints,
    existed: Floats,
    family: tuple[Floats, Floats],
) -> float:
    """The mean product of three different LFs' votes, as -1 and 1, if the second class has these `log_odds`."""
    signed = unsigned = 0.0
    for truth in (-1, 1):
        means, coverage = np.zeros(len(existed)), np.zeros(len(existed))
        for key in range(len(lf)):
            vote = 2 * named[key] - 1
            chance = (rate[key] + vote * truth * loadings[key] * np.exp(-truth * log_odds / 2)) * existed[lf[key]]
            means[lf[key]] += vote * chance
            coverage[lf[key]] += chance
        prior = 1 / (1 + np.exp(-truth * log_odds))
        signed += prior * _triple_products(means, coverage, *family)
        unsigned += prior * _triple_products(coverage, coverage, *family)
    return signed / (unsigned + TINY)


@kernel
def _triple_products(means: Floats, squares: Floats, in_pairs: Floats, in_triples: Floats) -> float:
    """E[sum of x_i x_j x_l over different LFs], from the cumulants of the sum. A family of copies adds as one."""
    mean = variance = third = count = with_count = 0.0
    for m, square, size, triples in zip(means, squares, in_pairs, in_triples):  # noqa: B905 (Numba has no strict=)
        mean, count = mean + m, count + square
        variance += size * (square - m**2)
        third += triples * (m - 3 * m * square + 2 * m**3)
        with_count += size * m * (1 - square)
    return mean**3 + 3 * mean * variance + third - 3 * (mean * count + with_count) + 2 * mean
