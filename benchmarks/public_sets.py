"""The public sets of votes with true labels, and how a label model is scored on them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax

import fs_distributed as fsd

TIE = 1e-6
MAX_GAIN = 10
"""A set's gain is cut to this many points either way, so that no one set decides the mean."""


@dataclass(eq=False)
class VoteSet:
    votes: np.ndarray
    """(rows, LFs); -1 abstains."""
    truth: np.ndarray
    """-1 where unknown."""
    n_classes: int
    metric: str = "accuracy"
    origin: str = ""

    @cached_property
    def stats(self):
        counts = fsd.count(self.votes, abstain=-1)
        return counts.statistics(counts.label_space(range(self.n_classes)))

    @cached_property
    def scored(self):
        """The distinct rows that have a vote and a true label: their keys, and how often each class is theirs."""
        rows = (self.truth >= 0) & (self.votes >= 0).any(axis=1)
        votes = np.ascontiguousarray(self.votes[rows])
        _, first, which = np.unique(votes.view(f"V{votes.shape[1]}").ravel(), return_index=True, return_inverse=True)
        truths = np.zeros((len(first), self.n_classes))
        np.add.at(truths, (which, self.truth[rows]), 1)
        row, lf = np.nonzero(votes[first] >= 0)
        cells = self.stats.key_lf * self.n_classes + self.stats.key_class
        key = np.searchsorted(cells, lf * self.n_classes + votes[first[row], lf])
        return sparse.csr_array((np.ones(len(row)), (row, key)), (len(first), len(cells))), truths

    @cached_property
    def majority(self):
        tallies = self.scored[0] @ np.eye(self.n_classes)[self.stats.key_class]
        return self.score(tallies / tallies.sum(axis=1, keepdims=True))

    @cached_property
    def true_balance(self):
        counts = np.bincount(self.truth[self.truth >= 0], minlength=self.n_classes) + 1
        return counts / counts.sum()

    @cached_property
    def true_accuracies(self):
        """By the index of each LF that votes on a row with a true label."""
        cast = ((self.votes >= 0) & (self.truth >= 0)[:, None]).sum(axis=0)
        right = ((self.votes == self.truth[:, None]) & (self.votes >= 0)).sum(axis=0)
        return {int(lf): (right[lf] + 1) / (cast[lf] + 2) for lf in np.flatnonzero(cast)}

    def probabilities(self, estimate):
        return softmax(estimate.bias + self.scored[0] @ estimate.scores, axis=1)

    def score(self, probabilities):
        """The set's metric in points, and the Brier score. Tied classes share the row."""
        truths = self.scored[1]
        picks = probabilities >= probabilities.max(axis=1, keepdims=True) - TIE
        rows, picks = truths.sum(axis=1), picks / picks.sum(axis=1, keepdims=True)
        hits = (picks * truths).sum(axis=0)
        f1 = 2 * hits[1] / (rows @ picks[:, 1] + truths[:, 1].sum())
        brier = 1 + (rows @ (probabilities**2).sum(axis=1) - 2 * (probabilities * truths).sum()) / rows.sum()
        return np.array([100 * (f1 if self.metric == "f1" else hits.sum() / rows.sum()), brier])

    def skewed(self, seed):
        """The labeled rows, thinned so that some classes are up to four times rarer."""
        rng = np.random.default_rng(seed)
        chances = rng.permutation(np.geomspace(1, 0.25, self.n_classes))
        kept = (self.truth >= 0) & (rng.random(len(self.truth)) < chances[self.truth])
        return VoteSet(self.votes[kept], self.truth[kept], self.n_classes, self.metric, self.origin)

    @property
    def can_be_skewed(self):
        return self.true_balance.max() < 0.7 and self.n_classes <= 10 and (self.truth >= 0).sum() >= 400


def load(folder):
    """`sets.csv`, and the sets by name."""
    listing, sets = pd.read_csv(folder / "sets.csv", index_col="set"), {}
    for name, row in listing.iterrows():
        frame = pd.read_parquet(folder / row["file"])
        votes = frame.filter(like="lf_").to_numpy(np.int8)
        sets[name] = VoteSet(votes, frame["label"].to_numpy(np.int64), row["classes"], row["metric"], row["origin"])
    return listing, sets
