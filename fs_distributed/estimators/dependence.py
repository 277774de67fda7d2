"""LFs that agree more than the true class explains, and what that does to their weight."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fs_distributed.core.evidence import Floats, Ints, Knowledge
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.votes import TINY, Table, Votes

WEAK, STRONG = 0.3, 0.5
"""Excess agreement is ignored below WEAK, however many rows show it, and counts in full from STRONG."""
DOUBTFUL, CERTAIN = 4.0, 6.0
"""The same two marks, in standard errors."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """Arrays by overlap (see `Votes.overlaps`), but for `discount`."""

    excess: Floats
    """The share of the agreement left unexplained that the pair has all the same: 1 for exact copies."""
    belief: Floats
    """From 0 to 1: how far the pair is treated as dependent."""
    discount: Floats
    """By LF: the factor on its scores, 1 / n for each of n copies."""


def declared(votes: Votes, knowledge: Knowledge) -> NDArray[np.bool_]:
    """By overlap: whether the user declared the pair dependent."""
    overlaps = votes.overlaps
    if not knowledge.dependencies:
        return np.zeros(len(overlaps.first), np.bool_)
    wanted = [min(pair) * votes.n_lfs + max(pair) for pair in knowledge.dependencies]
    return np.isin(overlaps.first.astype(np.int64) * votes.n_lfs + overlaps.second, wanted)


def measure(votes: Votes, table: Table, known: NDArray[np.bool_], *, search: bool = True) -> Dependence:
    """Compare each pair's agreement with what `table` predicts.

    A declared pair is discounted by the excess that it shows, so a needless declaration costs little.
    """
    overlaps = votes.overlaps
    key_of = np.full((votes.n_lfs, votes.n_classes), -1)
    key_of[votes.lf, votes.named] = np.arange(len(votes.lf))
    rooted = table.rates * np.sqrt(table.balance)
    excess, belief = _excess(
        (overlaps.first, overlaps.second),
        (overlaps.both, overlaps.agree, votes.shared_rows),
        (votes.coverage, votes.sidedness),
        known,
        search,
        key_of,
        rooted,
        votes.by_lf(rooted),
    )
    tied = np.flatnonzero(belief)
    first, second, shared = overlaps.first[tied], overlaps.second[tied], excess[tied] * belief[tied]
    # Steps toward weights that sum to 1 over what each LF shares, so that a family of copies acts as one.
    discount = np.ones(votes.n_lfs)
    for _ in range(4):
        others = np.bincount(first, shared * discount[second], votes.n_lfs)
        discount /= discount + others + np.bincount(second, shared * discount[first], votes.n_lfs)
    return Dependence(excess, belief, discount)


def dependent_pairs(votes: Votes, belief: Floats, knowledge: Knowledge) -> tuple[tuple[int, int], ...]:
    """The pairs to report: those declared, and those that are more believed than not."""
    strong = belief > 0.5
    found = zip(votes.overlaps.first[strong].tolist(), votes.overlaps.second[strong].tolist(), strict=True)
    return tuple(sorted({*found, *((min(pair), max(pair)) for pair in knowledge.dependencies)}))


@kernel
def _large(excess: float) -> float:
    return min(max((excess - WEAK) / (STRONG - WEAK), 0.0), 1.0)


@kernel
def _excess(
    lfs: tuple[NDArray[np.int32], NDArray[np.int32]],
    counts: tuple[Floats, Floats, Floats],
    by_lf: tuple[Floats, Floats],
    known: NDArray[np.bool_],
    search: bool,
    key_of: Ints,
    rooted: Floats,
    lf_rooted: Floats,
) -> tuple[Floats, Floats]:
    (first, second), (both, agree, rows), (coverage, sidedness) = lfs, counts, by_lf
    n_classes = rooted.shape[1]
    excess, belief, suspect = np.zeros(len(both)), np.zeros(len(both)), np.zeros(len(coverage))
    for pair in range(len(both)):
        i, j = first[pair], second[pair]
        most = max(rows[pair] * np.sqrt(coverage[i] * coverage[j]), both[pair])
        if not known[pair] and (not search or agree[pair] < WEAK / 2 * most):
            continue
        p_agree, p_both = 0.0, TINY
        for named in range(n_classes):
            p_both += lf_rooted[i, named] * lf_rooted[j, named]
            a, b = key_of[i, named], key_of[j, named]
            if a >= 0 and b >= 0:
                for truth in range(n_classes):
                    p_agree += rooted[a, truth] * rooted[b, truth]
        # Two-sided LFs may abstain together and still err apart, so their overlap is taken as it is.
        sided = (sidedness[i] * sidedness[j]) ** 2
        expected = p_agree * (sided * both[pair] / p_both + (1 - sided) * rows[pair])
        expected = min(expected, 0.999 * most)
        excess[pair] = max(agree[pair] - expected, 0.0) / (most - expected)
        errors = (agree[pair] - expected) / np.sqrt(expected * (1 - expected / most) + 1)
        belief[pair] = min(max((errors - DOUBTFUL) / (CERTAIN - DOUBTFUL), 0.0), 1.0)
        for lf in (i, j):
            suspect[lf] = max(suspect[lf], belief[pair] * _large(excess[pair]))
    # Two near copies resemble each other less than their original, so between suspects half the excess will do.
    for pair in range(len(both)):
        size = excess[pair] * (1 + suspect[first[pair]] * suspect[second[pair]])
        belief[pair] = 1.0 if known[pair] else belief[pair] * _large(size)
    return excess, belief
