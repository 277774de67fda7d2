"""The summaries of the counts that every estimator starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fs_distributed.core.evidence import Evidence, Floats, Ints, share
from fs_distributed.core.jit import kernel

TINY = 1e-12
EDGE = 1e-6
"""How near a probability may come to 0 or 1."""


@dataclass(frozen=True, eq=False)
class Overlaps:
    """The pairs of LFs that vote on a common row, `first` < `second`."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    both: Floats
    agree: Floats
    starts: Ints
    """By LF, and one more: where the overlaps begin in which it is `first`."""


@dataclass(frozen=True, eq=False)
class Table:
    """A model of the votes. `rates` is (keys, classes): P(the key appears | the true class)."""

    balance: Floats
    rates: Floats


class Votes:
    """Margins by key and by LF, and overlaps by pair of LFs. Nothing here is quadratic in the keys."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.lf, self.named = evidence.key_lf, evidence.key_class
        self.n_lfs, self.n_classes = len(evidence.lfs), len(evidence.classes)
        self.starts = np.searchsorted(self.lf, np.arange(self.n_lfs + 1))
        self.voting = evidence.lf_votes > 0
        self.coverage, self.silent_class = evidence.coverage, evidence.silent_class
        self.rate = share(evidence.key_counts, evidence.lf_rows[self.lf])
        self.one_hot = np.equal.outer(self.named, np.arange(self.n_classes)).astype(np.float64)
        self.mix = self.by_lf(share(evidence.key_counts, evidence.lf_votes[self.lf])[:, None] * self.one_hot)
        """(LFs, classes): the share of the LF's votes that name each class."""
        self.class_votes = evidence.key_counts @ self.one_hot

    def by_lf(self, by_key: Floats) -> Floats:
        """Sum a (keys, classes) array over the keys of each LF."""
        return _sum_rows(by_key, self.lf, self.n_lfs)

    def by_named(self, by_key: Floats) -> Floats:
        """The same over the keys that name each class."""
        return _sum_rows(by_key, self.named, self.n_classes)

    def by_class(self, by_key: Floats) -> Floats:
        """Lay a figure for each key out as (LFs, classes), with 0 where an LF never names a class."""
        return np.append(by_key, 0.0)[self.key_of]

    def mean_by_lf(self, by_key: Floats) -> Floats:
        """Average a figure for each key over the votes of each LF."""
        return np.asarray((self.by_class(by_key) * self.mix).sum(axis=1))

    def own(self, by_key_and_class: Floats) -> Floats:
        """From a (keys, classes) array, each key's entry for the class that it names."""
        return by_key_and_class[np.arange(len(self.lf)), self.named]

    def even_posterior(self, balance: Floats, precision: Floats) -> Floats:
        """(keys, classes): P(class | the key), if its mistakes are spread as the classes are."""
        mistakes = (1 - precision) / (1 - balance[self.named])
        return np.where(self.one_hot, precision[:, None], mistakes[:, None] * balance)

    def table(self, balance: Floats, posterior: Floats) -> Table:
        return Table(balance, posterior / balance * self.rate[:, None])

    @cached_property
    def key_of(self) -> Ints:
        """(LFs, classes): the key's index, or -1."""
        keys = np.full((self.n_lfs, self.n_classes), -1)
        keys[self.lf, self.named] = np.arange(len(self.lf))
        return keys

    @cached_property
    def triples(self) -> tuple[Floats, float, float]:
        """Of the longest segment whose triples were counted: its LFs as 0 or 1, and its two totals."""
        evidence = self.evidence
        totals = np.zeros((1, 2)) if evidence.segment_triples is None else evidence.segment_triples
        segment = int((evidence.segment_rows * (totals[:, 1] > 0)).argmax())
        return evidence.segment_lfs[segment].astype(np.float64), *totals[segment]

    @cached_property
    def sidedness(self) -> Floats:
        """By LF: 0 if it names one class, 1 if its votes vary at least a third as much as all votes do."""
        overall = self.class_votes / self.class_votes.sum()
        variety = (1 - (self.mix**2).sum(axis=1)) * self.voting
        return np.asarray(np.clip(3 * variety / max(1 - overall @ overall, TINY), 0, 1))

    @cached_property
    def overlaps(self) -> Overlaps:
        pairs = self.evidence.pairs
        return Overlaps(*_overlaps(pairs.indptr, pairs.indices, pairs.data, self.lf, self.named, self.starts))

    @cached_property
    def shared_rows(self) -> Floats:
        """By overlap: the rows on which both LFs existed."""
        if len(self.evidence.segment_rows) == 1:
            return np.full(len(self.overlaps.first), self.evidence.n_rows)
        return self.evidence.pair_rows()[self.overlaps.first, self.overlaps.second]

    def sum_overlaps(self, by_overlap: Floats) -> Floats:
        """By LF: the sum over the overlaps that it is part of."""
        first, second = self.overlaps.first, self.overlaps.second
        total = np.bincount(first, by_overlap, self.n_lfs) + np.bincount(second, by_overlap, self.n_lfs)
        return total.astype(np.float64)


def normalised(weights: Floats) -> Floats:
    """Scale the last axis to sum to 1."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def usual_accuracy(n_classes: int) -> float:
    """The accuracy assumed of an LF that nothing can check: right half the time, and else a blind guess."""
    return 0.5 + 0.5 / n_classes


def vote_weights(accuracies: Floats, n_classes: int) -> Floats:
    """The log-odds that a vote of each accuracy adds to its class, if errors favour no class."""
    capped = np.clip(accuracies, 1e-3, 1 - 1e-3)
    return np.log((n_classes - 1) * capped / (1 - capped))


def ramp(value: float, start: float, end: float) -> float:
    """0 at `start`, 1 at `end`, and straight between: a threshold with no jump."""
    return min(max((value - start) / (end - start), 0.0), 1.0)


@kernel
def _sum_rows(values: Floats, groups: Ints, n_groups: int) -> Floats:
    sums = np.zeros((n_groups, values.shape[1]))
    for row in range(len(groups)):
        for column in range(values.shape[1]):
            sums[groups[row], column] += values[row, column]
    return sums


@kernel
def _overlaps(
    indptr: Ints, indices: Ints, counts: Floats, lf: Ints, named: Ints, starts: Ints
) -> tuple[NDArray[np.int32], NDArray[np.int32], Floats, Floats, Ints]:
    n_lfs = len(starts) - 1
    most = min(len(counts), n_lfs * (n_lfs - 1) // 2)
    first, second = np.empty(most, np.int32), np.empty(most, np.int32)
    both, agree = np.empty(most), np.empty(most)
    met, agreed = np.zeros(n_lfs), np.zeros(n_lfs)
    found, offsets = 0, np.zeros(n_lfs + 1, np.int64)
    for i in range(n_lfs):
        for key in range(starts[i], starts[i + 1]):
            for entry in range(indptr[key], indptr[key + 1]):
                other = indices[entry]
                met[lf[other]] += counts[entry]
                agreed[lf[other]] += counts[entry] * (named[other] == named[key])
        for j in range(i + 1, n_lfs):
            if met[j] > 0:
                first[found], second[found], both[found], agree[found] = i, j, met[j], agreed[j]
                met[j] = agreed[j] = 0.0
                found += 1
        offsets[i + 1] = found
    return first[:found], second[:found], both[:found], agree[:found], offsets
