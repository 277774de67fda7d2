"""Figures about each LF that come from the counts, kept with the model so that it can describe itself."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.evidence import Evidence, Floats, share
from fs_distributed.core.jit import kernel

_DUPLICATE_SHARE = 0.99
_DUPLICATE_VOTES = 20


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

    @classmethod
    def of(cls, evidence: Evidence, accuracies: Floats) -> Profile:
        n_classes, votes, pairs = len(evidence.classes), evidence.lf_votes, evidence.pairs
        edge = np.clip(np.nan_to_num((n_classes * accuracies - 1) / (n_classes - 1)), -0.98, 0.98)
        both, agree, signal, duplicate_of = _meetings(
            pairs.indptr.astype(np.int64),
            pairs.indices.astype(np.int32, copy=False),
            pairs.data,
            evidence.key_lf,
            evidence.key_class,
            votes,
            edge**2 / (1 - edge**2),
        )
        # An accuracy is a regression on a truth that only the other votes reveal. Their noise adds to
        # the binomial term, and counts twice, because their own accuracies are estimates too.
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = accuracies * (1 - accuracies) / votes + (1 - 1 / n_classes) / n_classes * 2 / signal
        error = np.sqrt(np.minimum(variance, 1))
        conflict = share(both - agree, both)
        return cls(votes, evidence.coverage, share(both, votes), conflict, error, tuple(duplicate_of.tolist()))


@kernel
def _meetings(
    offsets: Array,
    others: Array,
    counts: Array,
    key_lf: Array,
    key_class: Array,
    votes: Array,
    strength: Array,
) -> tuple[Array, Array, Array, Array]:
    """Per LF: other votes met, those that agree, their summed strength, and its first duplicate."""
    n_lfs = len(votes)
    both, agree, signal = np.zeros(n_lfs), np.zeros(n_lfs), np.zeros(n_lfs)
    duplicate_of = np.full(n_lfs, -1)
    key = 0
    for lf in range(n_lfs):
        met, same = np.zeros(n_lfs), np.zeros(n_lfs)
        while key < len(key_lf) and key_lf[key] == lf:
            for at in range(offsets[key], offsets[key + 1]):
                met[key_lf[others[at]]] += counts[at]
                same[key_lf[others[at]]] += counts[at] * (key_class[others[at]] == key_class[key])
            key += 1
        for other in range(lf + 1, n_lfs):
            for one, partner in ((lf, other), (other, lf)):
                both[one] += met[other]
                agree[one] += same[other]
                signal[one] += met[other] * strength[partner]
            alike = max(_DUPLICATE_VOTES, _DUPLICATE_SHARE * max(votes[lf], votes[other]))
            if duplicate_of[other] < 0 and same[other] >= alike:
                duplicate_of[other] = lf
    return both, agree, signal, duplicate_of
