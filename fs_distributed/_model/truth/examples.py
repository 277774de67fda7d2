"""The labeled rows as a model reads them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array, Floats, Ints
from fs_distributed._core.errors import VoteError, listed
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.truth.ranks import addends
from fs_distributed._core.truth.sample import TruthSample
from fs_distributed._core.values import Key, is_missing
from fs_distributed._core.votes.truth import TrueLabels
from fs_distributed._model.scorer import Labels, Scorer

N_FOLDS = 10


def true_classes(space: LabelSpace, labels: TrueLabels) -> Ints:
    """By row: the index of the class that its label names, or -1 where that means unknown."""
    indexes = np.full(len(labels.values) + 1, ABSTAIN)
    for code in (np.flatnonzero(np.bincount(labels.codes)[1:]) + 1).tolist():
        index = space.class_named(value := labels.values[code - 1])
        if index is None and value != -1 and not is_missing(value):
            raise VoteError(
                f"{labels.name!r} holds {value!r}, but the classes are {listed(space.classes)}. Write the truth as the "
                "votes are written, and null where it is unknown. Name with classes= any class that gets no vote."
            )
        indexes[code] = ABSTAIN if index is None else index
    return indexes[labels.codes]


def key_map(scorer: Scorer, keys: Sequence[Key]) -> sparse.csr_array:
    """(keys, the scorer's keys). An abstention has none, and nor has a vote that the model never saw."""
    (cast,) = np.nonzero((lines := scorer.lines(keys)) >= 0)
    cells = cast, lines[cast]
    return sparse.csr_array((np.ones(len(cast)), cells), (len(keys), len(scorer.scores)))


@dataclass(frozen=True, eq=False)
class Examples:
    """Distinct rows, sorted by class and then as if at random."""

    votes: sparse.csr_array
    """(rows, the model's keys)."""
    truth: Ints
    counts: Floats
    importance: Floats
    """How much each row must count, beside the others, for them to stand for the table."""
    fingerprints: Ints

    @staticmethod
    def of(sample: TruthSample, scorer: Scorer) -> Examples:
        truth = true_classes(scorer.label_space, TrueLabels(sample.name, sample.truth + 1, sample.values))
        (known,) = np.nonzero(truth != ABSTAIN)
        votes, keys = sample.votes[known] @ key_map(scorer, sample.keys), np.nonzero(scorer.key_of >= 0)
        hashes, _ = addends([(scorer.lfs[lf], int(voted)) for lf, voted in zip(*keys, strict=True)])
        prints = truth[known] << 40 | (votes.astype(np.uint8) @ hashes >> np.uint64(24)).astype(np.int64)
        prints, first, which = np.unique(prints, return_index=True, return_inverse=True)
        counts = np.bincount(which, sample.counts[known]).astype(float)
        stood_for = np.bincount(which, (sample.counts * sample.inflation)[known])
        return Examples(votes[first].sorted_indices(), truth[known][first], counts, stood_for / counts, prints)

    @property
    def weights(self) -> Floats:
        """They sum to the number of rows."""
        weights = self.counts * self.importance
        return weights * (self.counts.sum() / weights.sum()) if len(weights) else weights

    @property
    def n_votes(self) -> Array:
        return np.asarray(np.diff(self.votes.indptr))

    def with_counts(self, counts: Floats) -> Examples:
        (rows,) = np.nonzero(counts > 1e-9)
        own = self.truth[rows], counts[rows], self.importance[rows], self.fingerprints[rows]
        return Examples(self.votes[rows], *own)

    def reweighted(self, by_class: Floats) -> Examples:
        return replace(self, importance=self.importance * by_class[self.truth])

    def folds(self) -> Iterator[tuple[Examples, Examples]]:
        """The rows to fit on, and those held out. Copies of a row are dealt out in turn, like any other rows."""
        copies = np.ceil(self.counts - 1e-9).astype(np.int64)
        before = np.cumsum(copies) - copies
        for fold in range(min(N_FOLDS, int(copies.sum()))):
            held = (copies // N_FOLDS + ((fold - before) % N_FOLDS < copies % N_FOLDS)) * self.counts / copies
            yield self.with_counts(self.counts - held), self.with_counts(held)

    def label(self, scorer: Scorer) -> Labels:
        """`scorer` has the keys of the one that these rows were read with."""
        return scorer.from_scores(self.votes @ scorer.scores + scorer.bias, self.n_votes)
