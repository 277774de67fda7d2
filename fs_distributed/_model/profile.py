"""Figures about each LF that come from the counts, kept with the model so that it can describe itself."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Floats, Ints, share
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.scorer import Scorer

_DUPLICATE_SHARE, _DUPLICATE_VOTES = 0.99, 20
_NEAR_CHANCE = 0.1
"""Within this share of the way from chance to perfection, a vote says next to nothing."""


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

    @staticmethod
    def of(stats: SufficientStatistics, accuracies: Floats) -> "Profile":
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
        return Profile(votes, stats.coverage, share(others, votes), conflict, error, duplicate_of)

    def rows(self, scorer: Scorer, estimate: Estimate) -> Iterator[dict[str, Any]]:
        """`model.summary()` as plain data. Unknown figures are NaN."""
        k, accuracies = len(scorer.bias), estimate.accuracies
        low, high = (np.clip(accuracies + z * self.accuracy_error, 0, 1) for z in (-1.96, 1.96))
        for lf, name in enumerate(scorer.lfs):
            (voted,) = np.nonzero(scorer.key_of[lf] >= 0)
            keys = scorer.key_of[lf, voted]
            log_odds = (k * scorer.scores[keys, voted].sum() - scorer.scores[keys].sum()) / (k - 1)
            yield {
                "lf": name,
                "classes": [scorer.label_space.classes[index] for index in voted],
                "coverage": float(self.coverage[lf]),
                "overlap": float(self.overlap[lf]),
                "conflict": float(self.conflict[lf]),
                "accuracy": float(accuracies[lf]),
                "accuracy_low": float(low[lf]),
                "accuracy_high": float(high[lf]),
                "weight": float(share(log_odds, len(keys))),
                "flags": ", ".join(self._flags(scorer.lfs, estimate, lf, voted)),
            }

    def _flags(self, lfs: Sequence[str], estimate: Estimate, lf: int, voted: Ints) -> list[str]:
        if not len(voted):
            return ["silent"]
        if len(voted) == 1 and self.coverage[lf] >= 0.999:
            return ["constant"]
        # Guessing among an LF's own classes is right as often as those classes occur.
        chance = estimate.class_balance[voted].mean()
        skill = (estimate.accuracies[lf] - chance) / (1 - chance)
        flags = ["worse-than-chance"] if skill < -_NEAR_CHANCE else ["near-chance"] if skill <= _NEAR_CHANCE else []
        return flags + [f"duplicate of {lfs[self.duplicate_of[lf]]}"] * (self.duplicate_of[lf] >= 0)
