"""Figures about each LF that come from the counts, kept with the model so that it can describe itself."""

from dataclasses import dataclass

import numpy as np

from fs_distributed._core.arrays import Floats, share
from fs_distributed._core.statistics import SufficientStatistics

_DUPLICATE_SHARE, _DUPLICATE_VOTES = 0.99, 20
_CHECKING_VOTES, _FAINT = 3, 0.03
"""Agreement says half of what it can at so many overlaps with perfect LFs, or where the usual kappa is this faint."""


@dataclass(frozen=True, eq=False)
class Profile:
    votes: Floats
    coverage: Floats
    overlap: Floats
    """How many other LFs vote, on average, where this one does."""
    conflict: Floats
    """The share of those other votes that differ from this LF's."""
    accuracy_error: Floats
    """The standard error of the estimated accuracy, from sampling alone."""
    duplicate_of: tuple[int, ...]
    """An earlier LF that casts nearly the same votes, or -1."""
    agreement: Floats | None = None
    """(2, LFs), as `_agreement` gives it."""
    given: tuple[int, ...] = ()
    """The LFs whose accuracy the user gave."""
    truth: Floats | None = None
    """(2, LFs): the votes on rows with a true label, and those that are right."""
    truth_is_fair: bool = False
    """Whether those rows can stand for the table."""

    @staticmethod
    def of(stats: SufficientStatistics, accuracies: Floats, given: tuple[int, ...]) -> Profile:
        k, votes, (first, second, both, agree, _) = stats.n_classes, stats.lf_votes, stats.overlaps
        skill = np.clip(np.nan_to_num((k * accuracies - 1) / (k - 1)), -0.98, 0.98)
        # An accuracy is a regression on a truth that only the other votes reveal. Their noise adds to
        # the binomial term, and counts twice, because their own accuracies are estimates too.
        with np.errstate(divide="ignore", invalid="ignore"):
            signal = stats.sum_overlaps(both, skill**2 / (1 - skill**2))
            error = np.sqrt(np.minimum(accuracies * (1 - accuracies) / votes + (1 - 1 / k) / k * 2 / signal, 1))
        enough = np.maximum(_DUPLICATE_SHARE * votes, _DUPLICATE_VOTES)
        alike = np.flatnonzero((agree >= enough[first]) & (agree >= enough[second]))[::-1]
        originals = dict(zip(second[alike].tolist(), first[alike].tolist(), strict=True))
        others, duplicate_of = stats.sum_overlaps(both), tuple(originals.get(lf, -1) for lf in range(stats.n_lfs))
        conflict = share(others - stats.sum_overlaps(agree), others)
        return Profile(
            votes, stats.coverage, share(others, votes), conflict, error, duplicate_of, _agreement(stats), given
        )


def _agreement(stats: SufficientStatistics) -> Floats:
    """Cohen's kappa of each LF with the others' votes, over that of all LFs; and how much it says, from 0 to 1."""
    (_, _, both, agree, _), by_class = stats.overlaps, stats.by_class(stats.key_counts)
    others = by_class.sum(axis=0) - by_class
    by_chance = (stats.vote_shares * share(others, others.sum(axis=1, keepdims=True))).sum(axis=1)
    met = stats.sum_overlaps(both)
    excess, room = stats.sum_overlaps(agree) - met * by_chance, met * (1 - by_chance)
    # The LF itself is left out of the yardstick, or two LFs would always be as good as each other.
    usual = share(excess.sum() - 2 * excess, room.sum() - 2 * room).clip(0)
    signal = np.minimum(room, stats.lf_votes * 3) * usual**2
    return np.array([share(share(excess, room), usual), signal / (signal + _CHECKING_VOTES) * usual / (usual + _FAINT)])
