"""The triplet equations, solved together by least squares: one skill for each two-sided LF.

Skill is (k * accuracy - 1) / (k - 1). Where both vote, two LFs' agreement, on the same scale, is the
product of their skills.
"""

import numpy as np
from numpy.typing import NDArray

from fs_distributed.core.evidence import Floats
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.dependence import Dependence
from fs_distributed.estimators.votes import TINY, Votes, normalised

ROUNDS = 16
MOST_SKILL = 0.99
BIAS_MARGIN = 0.03
"""LFs whose vote shares stray this far from what equal errors imply do not err equally."""


def solve_skills(votes: Votes, prior: Floats, prior_votes: Floats, dependence: Dependence) -> Floats:
    """By LF. Dependent pairs are left out, and any others that agree far too often nearly so."""
    overlaps = votes.overlaps
    chance = 1 / max(int(np.count_nonzero(votes.class_votes)), 2)
    lfs, counts = (overlaps.first, overlaps.second), (overlaps.both, overlaps.agree, dependence.belief)
    return _least_squares(lfs, counts, dependence.discount, votes.sidedness, chance, prior, prior_votes)


def implied_balance(votes: Votes, skills: Floats, weights: Floats) -> tuple[Floats, float]:
    """The class balance behind the vote shares, and how well errors that favour no class explain them.

    Such errors pull each LF's shares toward uniform by its skill, which can be undone. When LFs have
    leanings of their own, undoing it would magnify those, so the skilled LFs' shares stand as they are.
    """
    voted = normalised(np.sign(votes.class_votes))
    lean = votes.mix - voted
    mass = weights * votes.evidence.lf_votes
    pull = (mass * skills) @ lean
    undone = pull / (mass @ skills**2 + TINY)
    noise = weights @ (1 - (votes.mix**2).sum(axis=1))
    stray = max(mass @ ((lean - np.outer(skills, undone)) ** 2).sum(axis=1) - noise, 0) / (mass.sum() + TINY)
    even = 1 / (1 + stray / BIAS_MARGIN**2)
    balance = voted + even * undone + (1 - even) * pull / (mass @ skills + TINY)
    return normalised(np.maximum(balance, 0.02 * normalised(votes.class_votes))), float(even)


@kernel
def _least_squares(
    lfs: tuple[NDArray[np.int32], NDArray[np.int32]],
    counts: tuple[Floats, Floats, Floats],
    discount: Floats,
    sidedness: Floats,
    chance: float,
    prior: Floats,
    prior_votes: Floats,
) -> Floats:
    (first, second), (both, agree, dependent) = lfs, counts
    # An LF that mostly disagrees starts at 0. Otherwise it drags the others down, and can end as the best.
    leaning, met = prior * prior_votes, prior_votes.copy()
    for pair in range(len(both)):
        for this, other in ((first[pair], second[pair]), (second[pair], first[pair])):
            weight = sidedness[this] * sidedness[other] * (1 - dependent[pair]) * discount[other]
            leaning[this] += weight * (agree[pair] - chance * both[pair]) / (1 - chance)
            met[this] += weight * both[pair]
    usual = np.sum(np.abs(leaning)) / met.sum() + TINY
    skills: Floats = prior * np.clip(1 + 2 * leaning / met / usual, 0.0, 1.0)
    for _ in range(ROUNDS):
        top, bottom = prior * prior_votes, prior_votes.copy()
        for pair in range(len(both)):
            i, j = first[pair], second[pair]
            weight = both[pair] * sidedness[i] * sidedness[j] * (1 - dependent[pair])
            if weight == 0:
                continue
            seen, product = (agree[pair] / both[pair] - chance) / (1 - chance), skills[i] * skills[j]
            # Only what noise cannot explain counts as excess, or small overlaps would be biased down.
            excess = max(seen - product - 2 / np.sqrt(both[pair]), 0.0) / (1 - product)
            weight *= (1 - excess) ** 2 / (1 + (excess / 0.2) ** 4)
            for this, other in ((i, j), (j, i)):
                top[this] += weight * discount[other] * skills[other] * seen
                bottom[this] += weight * discount[other] * skills[other] ** 2
        for i in range(len(skills)):
            # Half steps: all LFs move at once, and full steps would swing for ever.
            skills[i] = (skills[i] + min(max(top[i] / bottom[i], 0.0), MOST_SKILL)) / 2
    return skills
