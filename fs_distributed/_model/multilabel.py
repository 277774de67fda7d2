"""Scores every label of a row at once, from a model of two classes with a group for each label."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit

from fs_distributed._core.arrays import Floats
from fs_distributed._core.multilabel import Labelset
from fs_distributed._core.values import Key
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.label_lists import ANSWERED
from fs_distributed._model.scorer import Labels, Scorer


@dataclass(frozen=True, eq=False)
class MultiScorer(Scorer):
    """Its `Labels.chosen` is (labels, rows): 1 or 0, and -1 throughout where a row gets no list."""

    labelset: Labelset = field(kw_only=True)

    @staticmethod
    def of(binary: Scorer, labelset: Labelset) -> MultiScorer:
        return MultiScorer(**{name: getattr(binary, name) for name in Scorer.__dataclass_fields__}, labelset=labelset)

    def log_odds(self, keys: list[Key]) -> tuple[Floats, Any, Floats]:
        """What each key adds to each label's log-odds and to its votes, as (keys, labels); and the labels' biases."""
        votes, n_labels = [(lf, vote) for lf in self.lfs for vote in (0, 1)], len(self.labelset.labels)
        odds = np.tile(np.diff(self.table(votes)[:, :2]), n_labels)
        bias = np.full(n_labels, self.bias[1] - self.bias[0])
        if own := self.grouping:
            (seen,) = np.nonzero((lines := self.lines(votes)) >= 0)
            odds[seen] += np.diff(own.offsets[lines[seen]]) + np.diff(own.slopes[lines[seen]]) * own.shifts.T[seen // 2]
            bias += np.diff(own.bias)[:, 0]
        maps = self.labelset.as_binary(keys, self.lfs)
        table = np.column_stack([one @ odds[:, label] for label, one in enumerate(maps)])
        return table, sparse.csr_array(np.column_stack([one.sum(axis=1) for one in maps])), bias

    def label(self, votes: Votes, *, probabilities: bool = True, decide: bool = True, threaded: bool = False) -> Labels:
        if (wider := self.welcoming(votes.lfs)) is not self:
            return wider.label(votes)
        shares, n_votes, start = (
            np.empty((len(self.labelset.labels), votes.n_rows)),
            np.empty(votes.n_rows, np.int32),
            0,
        )
        for block in votes.blocks(None, 0, votes.n_rows, len(shares)):
            rows, one_hot = slice(start, start := start + block.n_rows), block.one_hot()
            table, counted, bias = self.log_odds(block.keys)
            own = expit(one_hot @ table + bias)
            if self.default_probabilities is not None:
                own[(one_hot @ counted).toarray() == 0] = self.default_probabilities[1]
            shares[:, rows], n_votes[rows] = (
                own.T,
                one_hot @ np.array([value == ANSWERED for _, value in block.keys], np.int32),
            )
        chosen = np.where((n_votes > 0) | (self.default_class is not None), shares > 0.5, -1).astype(np.int8)
        return Labels(shares, chosen, np.maximum(shares, 1 - shares).min(axis=0), n_votes)

    def tallies(self, votes: Votes) -> Floats:
        """(2, labels, rows): the votes against each label, and for it."""
        tallies, start = np.empty((2, len(self.labelset.labels), votes.n_rows)), 0
        for block in votes.blocks(None, 0, votes.n_rows, tallies.shape[1]):
            rows, sides = slice(start, start := start + block.n_rows), np.tile(np.eye(2), (len(votes.lfs), 1))
            for label, one in enumerate(self.labelset.as_binary(block.keys, votes.lfs)):
                tallies[:, label, rows] = (block.one_hot() @ (one @ sides)).T
        return tallies
