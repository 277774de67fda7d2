"""A row of figures for each LF, and what to do about it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logit

from fs_distributed._core.arrays import Floats, normalised, share
from fs_distributed._model.accuracy import DOUBTS, Beta, Clues, Doubts
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.profile import Profile
from fs_distributed._model.scorer import Scorer

CANNOT_TELL = "cannot tell"
_NEAR_CHANCE = 0.35
"""Within these log-odds of guessing, a vote says next to nothing."""
_SURE = 0.8
_CHECKED, _FEW_LABELS, _MANY_LABELS = 0.25, 5, 10


def _two(lines: Floats | None, none: Floats) -> tuple[Floats, Floats]:
    return (none, none) if lines is None else (lines[0], lines[1])


class Summary:
    def __init__(self, profile: Profile, scorer: Scorer, estimate: Estimate, doubts: Doubts = DOUBTS) -> None:
        self._profile, self._scorer, self._estimate, self._doubts = profile, scorer, estimate, doubts
        self._named, self._members, none = scorer.key_of >= 0, scorer.label_space.members, np.zeros(len(scorer.lfs))
        self._guess = share(self._named @ self._members.mean(axis=1), self._named.sum(axis=1))
        """How often its votes would be right if all classes were as common."""
        self._true_votes, self._true_right = _two(profile.truth, none)
        self._labels = self._true_votes * profile.truth_is_fair
        self._agreement, self._checked = _two(profile.agreement, none)
        self._given = np.isin(np.arange(len(none)), profile.given)

    @cached_property
    def clues(self) -> Clues:
        # Guessing among an LF's own classes is right as often as those classes occur.
        chance = share(self._named @ self._members @ self._estimate.class_balance, self._named.sum(axis=1)).clip(
            1e-3, 1 - 1e-3
        )
        trust, one_sided = np.full(len(chance), self._estimate.trust or 0.0), self._named.sum(axis=1) == 1
        own = self._estimate.accuracies, self._profile.accuracy_error
        return Clues(*own, trust, chance, one_sided * 1.0, self._agreement, self._checked)

    @cached_property
    def belief(self) -> Beta:
        prior, right = self.clues.belief(self._doubts), self._true_right * self._profile.truth_is_fair
        return Beta(prior.right + right, prior.wrong + np.maximum(self._labels - right, 0))

    @cached_property
    def accuracies(self) -> Floats:
        """The user's figure stands, as does that of a method which has not tested its model, until labels speak."""
        stands = (self._given | (self._estimate.trust is None)) & (self._labels == 0)
        return np.where(stands | ~self._named.any(axis=1), self._estimate.accuracies, self.belief.mean)

    @cached_property
    def interval(self) -> tuple[Floats, Floats]:
        """For the share of its votes on this table that are right. Of few votes, that is itself a matter of luck."""
        belief, n_votes = self.belief, np.maximum(self._profile.votes, 1)
        weight = belief.right + belief.wrong
        kept = 1 / (1 + weight / n_votes)
        low, high = (Beta(belief.right * kept, belief.wrong * kept).quantile(p) * n_votes for p in (0.025, 0.975))
        ends = np.floor(low) / n_votes, np.minimum(np.ceil(high) / n_votes, 1)
        return np.minimum(ends[0], self.accuracies), np.maximum(ends[1], self.accuracies)

    def rows(self) -> Iterator[dict[str, Any]]:
        """Unknown figures are NaN."""
        profile, scorer, accuracies = self._profile, self._scorer, self.accuracies
        low, high = self.interval
        # A model of format version 1 has no figure of agreement, so there any overlap is taken for a check.
        checked = self._checked >= _CHECKED if profile.agreement is not None else profile.overlap > 0
        told = checked | self._given | ((self.clues.trust > 0.5) & (profile.accuracy_error < 0.2))
        sure = self.belief.chance_above(np.maximum(self.clues.chance, self._guess)) >= _SURE
        for lf, name in enumerate(scorer.lfs):
            (voted,) = np.nonzero(self._named[lf])
            keys, true_votes = scorer.key_of[lf, voted], float(self._true_votes[lf])
            members = self._members[voted]
            log_odds = (scorer.scores[keys] * (normalised(members) - normalised(1 - members))).sum()
            judged = told[lf] or self._labels[lf] >= _FEW_LABELS
            flags, verdict = self._judge(lf, judged, sure[lf])
            yield {
                "lf": name,
                "classes": [scorer.label_space.classes[index] for index in np.flatnonzero(members.any(axis=0))],
                "coverage": float(profile.coverage[lf]),
                "overlap": float(profile.overlap[lf]),
                "conflict": float(profile.conflict[lf]),
                "accuracy": float(accuracies[lf]) if told[lf] or self._labels[lf] else np.nan,
                "accuracy_low": float(low[lf]),
                "accuracy_high": float(high[lf]),
                "true_accuracy": float(self._true_right[lf]) / true_votes if true_votes else np.nan,
                "true_votes": round(true_votes),
                "weight": float(share(log_odds, len(keys))),
                "flags": ", ".join(flags),
                "verdict": verdict,
            }

    def _judge(self, lf: int, judged: bool, sure: bool) -> tuple[list[str], str]:
        if not self._named[lf].any():
            return ["silent"], "fix"
        if self.clues.one_sided[lf] and self._profile.coverage[lf] >= 0.999:
            return ["constant"], "drop"
        accuracy = logit(np.clip(self.accuracies[lf], 1e-6, 1 - 1e-6))
        over_chance = accuracy - logit(self.clues.chance[lf])
        # However the estimate speaks for it, an LF is not kept if it did no better than a guess on enough labels.
        refuted = self._labels[lf] >= max(_MANY_LABELS, self._true_right[lf] / self.clues.chance[lf])
        flags, verdict = list[str](), "keep" if judged and sure else CANNOT_TELL
        if judged and over_chance < -_NEAR_CHANCE:
            flags, verdict = ["worse-than-chance"], "fix"
        elif (judged and over_chance <= _NEAR_CHANCE) or refuted:
            flags, verdict = ["near-chance"], "drop"
        elif judged and accuracy <= logit(self._guess[lf]) + _NEAR_CHANCE / 2:
            flags, verdict = ["mostly-wrong"], "fix"
        if (original := self._profile.duplicate_of[lf]) >= 0:
            return [*flags, f"duplicate of {self._scorer.lfs[original]}"], f"copy of {self._scorer.lfs[original]}"
        return flags, verdict
