"""The class balance: where it starts, and the moments that move it.

Two votes for one class covary by s s' (1 / p - 1), and two for different classes by -s s', where s is a key's skill
and p the class's share. So pairs identify three or more shares. With two classes every balance fits the pairs
equally well, and it takes triples. Slopes and steps are in half the log-odds of each class.
"""

import numpy as np
from scipy.special import expit, logit

from fs_distributed.core.evidence import Floats, Ints, share
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.dependence import Dependence
from fs_distributed.estimators.votes import TINY, Votes, normalised

DAMPING = 1.6
"""Both ends of a pair move at once, so a full Newton step would overshoot by up to a factor of 2."""
_MAX_STEP = 0.4
_SYMMETRY_PRECISION = 300.0
"""Where the moments say little, the odds that two-sided LFs imply are taken to be right to about a tenth."""


def vote_shares(votes: Votes, discount: Floats) -> Floats:
    """Each class's share of the votes. If all are for one of two classes, the silent rows stand for the other."""
    if votes.silent_class is None:
        return normalised((discount * votes.evidence.lf_votes) @ votes.mix + 1)
    # The share of the rows that have a vote is at least E[votes]² / E[votes²].
    overlaps, mean = votes.overlaps, discount @ votes.coverage
    together = discount[overlaps.first] * discount[overlaps.second] @ (overlaps.both / votes.shared_rows)
    voted = min(float(mean**2 / (discount**2 @ votes.coverage + 2 * together)), 0.5)
    return np.where(np.arange(2) == votes.silent_class, 1 - voted, voted)


def symmetric_balance(votes: Votes, otherwise: Floats, weight: float = 1.0) -> Floats:
    """`otherwise`, moved toward the balance that gives the vote shares if two-sided LFs err alike on every class."""
    overlaps, k = votes.overlaps, votes.n_classes
    sided = votes.sidedness[overlaps.first] * votes.sidedness[overlaps.second]
    agreement = (sided @ overlaps.agree + 1) / (sided @ overlaps.both + 1)
    skill = np.sqrt(max(k * float(agreement) - 1, 0.01) / (k - 1))
    shares = normalised((votes.sidedness * votes.evidence.lf_votes) @ votes.mix + 1)
    implied = np.maximum(shares - (1 - skill) / k, 0.02 * skill * shares)
    return between(otherwise, implied, weight * _three_two_sided(votes))


def _three_two_sided(votes: Votes) -> float:
    """From 0 to 1: whether there are the three two-sided LFs that it takes to tell their accuracy."""
    return min(float(votes.sidedness.sum()) / 3, 1) ** 2


def between(one: Floats, other: Floats, weight: float) -> Floats:
    return normalised(one ** (1 - weight) * other**weight)


def step_balance(
    votes: Votes, balance: Floats, precision: Floats, prior: Floats, slope: Floats, hessian: Floats
) -> tuple[Floats, Floats]:
    """A Newton step that leaves the shares summing to 1, and the precisions that keep each key's covariances."""
    weight, variance = 1 + _SYMMETRY_PRECISION * _three_two_sided(votes), balance * (1 - balance)
    sides = np.column_stack([slope + weight * (logit(prior) - logit(balance)) / 2, variance])
    free, along = np.linalg.solve(hessian + weight * np.eye(len(balance)), sides).T
    step = free - along * (variance @ free) / (variance @ along)
    step *= min(1, _MAX_STEP / (np.abs(step).max() + TINY))
    moved = normalised(expit(logit(balance) + 2 * step).clip(1e-9))
    stretch = np.sqrt(moved * (1 - moved) / variance)
    return moved, moved[votes.named] + (precision - balance[votes.named]) * stretch[votes.named]


def pair_moments(votes: Votes, skill: Floats, slopes: Floats, curvatures: Floats) -> tuple[Floats, Floats]:
    """The slope and Hessian of the likelihood of the pairs that name different classes."""
    different = 1 - np.eye(votes.n_classes)
    slope = -(votes.by_named(skill[:, None] * slopes) * different).sum(axis=1)
    information = votes.by_named(skill[:, None] ** 2 * curvatures) * different
    return slope, DAMPING * (information + np.diag(information.sum(axis=1)))


def triple_moments(votes: Votes, balance: Floats, precision: Floats, dependence: Dependence) -> tuple[Floats, Floats]:
    """The slope and Hessian of the squared error in the mean product of three votes on a row."""
    existed, signed, unsigned = votes.triples
    loadings, delta = votes.rate * (precision - balance[votes.named]) / np.sqrt(balance.prod()), 1e-4
    # With n relatives that each share r of an LF's mistakes, a pair of them shares r and a triple r^1.5.
    relatives, shared = votes.sum_overlaps(dependence.degree), dependence.family_size - 1
    in_triples = 1 + 3 * shared + relatives * np.maximum(relatives - 1, 0) * share(shared, relatives) ** 1.5
    family = dependence.family_size, in_triples
    here, there = (
        _mean_product(logit(balance[1]) + 2 * shift, votes.rate, loadings, votes.lf, votes.named, existed, family)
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
