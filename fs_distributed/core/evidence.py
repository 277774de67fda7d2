"""What an estimator receives and what it returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Evidence:
    """Counts after the reading is settled: abstentions are gone and values are class indexes.

    A *key* is an (LF, class) pair that occurs; keys are sorted by LF, then class. An LF that never
    votes has no key. A *segment* is a set of rows over which the same LFs existed: there is only one
    unless LFs were added or retired between merged counts. Counts are fractional under decay.
    """

    lfs: tuple[str, ...]
    classes: tuple[Any, ...]
    key_lf: Ints
    key_class: Ints
    pairs: sparse.csr_array
    """(keys, keys), upper triangle: rows on which both keys appear; a key's own count on the diagonal."""
    segment_rows: Floats
    segment_lfs: NDArray[np.bool_]
    """(segments, LFs): whether the LF existed."""
    segment_keys: Floats
    """(segments, keys): rows on which the key appears."""
    segment_triples: Floats | None = None
    """(segments, 2), with two classes voted as -1 and 1: the sum of the products of three different LFs' votes,
    and the number of those products. Both are 0 where triples were not counted."""

    @property
    def n_rows(self) -> float:
        return float(self.segment_rows.sum())

    @cached_property
    def key_counts(self) -> Floats:
        return np.asarray(self.segment_keys.sum(axis=0))

    @cached_property
    def lf_rows(self) -> Floats:
        """Rows on which each LF existed."""
        return np.asarray(self.segment_rows @ self.segment_lfs)

    @cached_property
    def lf_votes(self) -> Floats:
        return np.bincount(self.key_lf, self.key_counts, len(self.lfs)).astype(np.float64)

    @property
    def coverage(self) -> Floats:
        return share(self.lf_votes, self.lf_rows)

    @property
    def silent_class(self) -> int | None:
        """If every vote names one of two classes, the other: it shows only as silence."""
        named = set(self.key_class.tolist())
        return 1 - named.pop() if len(self.classes) == 2 and len(named) == 1 else None

    def sum_coexisting(self, by_lf: Floats) -> Floats:
        """For each LF, the sum of the other LFs' lines of `by_lf`, each times the rows on which both existed."""
        by_segment = self.segment_rows[:, None] * (self.segment_lfs @ by_lf)
        return np.asarray(self.segment_lfs.T @ by_segment - self.lf_rows[:, None] * by_lf)

    def pair_rows(self) -> Floats:
        """(LFs, LFs): rows on which both existed. Read-only, and free of memory for one segment."""
        if len(self.segment_rows) == 1:
            return np.broadcast_to(self.segment_rows[0], (len(self.lfs),) * 2)
        return np.asarray((self.segment_lfs.T * self.segment_rows) @ self.segment_lfs)

    def lf_pairs(self) -> tuple[Floats, Floats]:
        """Two symmetric (LFs, LFs) tables: rows on which both vote, and rows on which they agree."""
        n_lfs = len(self.lfs)
        per_key = np.diff(self.pairs.indptr)
        cell = np.repeat(self.key_lf * n_lfs, per_key) + self.key_lf[self.pairs.indices]
        same = np.repeat(self.key_class, per_key) == self.key_class[self.pairs.indices]

        def table(cells: Ints, counts: Floats) -> Floats:
            upper = np.bincount(cells, counts, n_lfs**2).reshape(n_lfs, n_lfs).astype(np.float64)
            return upper + np.triu(upper, 1).T

        return table(cell, self.pairs.data), table(cell[same], self.pairs.data[same])

    def agreement(self) -> Floats:
        """The paper's N matrix, E[λi λj]. With k classes a disagreement counts -1 / (k - 1)."""
        both, agree = self.lf_pairs()
        return share(agree - (both - agree) / max(len(self.classes) - 1, 1), self.pair_rows())


@dataclass(frozen=True, eq=False)
class Knowledge:
    """What the user knows, checked, and keyed by the indexes of `Evidence`."""

    class_balance: Floats | None = None
    dependencies: tuple[tuple[int, int], ...] = ()
    prior_accuracies: Mapping[int, float] = field(default_factory=dict)
    fixed_accuracies: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A solved model. A row's probabilities are softmax(bias + the scores of its votes)."""

    class_balance: Floats
    accuracies: Floats
    """By LF: P(vote is right | it votes); NaN for an LF that never votes."""
    bias: Floats
    """By class: the log prior, plus whatever it says that every LF abstained."""
    scores: Floats
    """(keys, classes): what the vote adds, relative to that LF abstaining."""
    unseen_weights: Floats
    """By LF: what a vote for a class that the LF never named during the fit adds to that class."""
    dependencies: tuple[tuple[int, int], ...] = ()
    """The pairs of LFs that were treated as dependent, declared or found."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on how far to trust this estimate."""
    vote_shares: bool = False
    """Majority vote: probabilities are the summed scores over their total, with no softmax."""
    trust: float | None = None
    """From 0 to 1: how far the counts bore out independent LFs. None for a method that does not test that."""
    sharpness: float = 1.0
    """The factor that calibrates `bias` and `scores`, and is already in them. Sequences take it out."""


def share(part: Any, whole: Any) -> Floats:
    """part / whole, and 0 where the whole is 0."""
    out = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    return np.asarray(np.divide(part, whole, out=out, where=np.asarray(whole) != 0))
