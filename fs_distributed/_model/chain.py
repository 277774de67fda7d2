"""Labels sequences by forward-backward over a Markov chain of classes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Array, Floats
from fs_distributed._core.kernels.chain import best_legal_path, forward_backward, transfer
from fs_distributed._core.tags import Tags
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.ordered import OrderedVotes
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.scorer import Labels, Scorer


@dataclass(frozen=True, eq=False)
class Chain:
    """How a row's class depends on the previous row's."""

    sequence: Any
    order_by: Any
    transitions: Floats
    weights: Floats
    """By LF: how much of its score counts, given that it repeats its own mistakes from row to row."""
    spans: bool = False
    """Whether the classes are entity tags, of which only legal sequences are given."""


class ChainScorer:
    def __init__(self, scorer: Scorer, estimate: Estimate, chain: Chain) -> None:
        self._scorer, self._transitions, self.balance = scorer, chain.transitions, estimate.class_balance
        self._tags = Tags.of(scorer.label_space.classes) if chain.spans else None
        weights, key_lf = chain.weights / estimate.sharpness, np.nonzero(scorer.key_of >= 0)[0]
        bias = (estimate.bias / estimate.sharpness - np.log(self.balance)) * chain.weights.mean()
        scores, unseen = scorer.scores * weights[key_lf, None], scorer.unseen_weights * weights
        self._emissions = Scorer(scorer.lfs, scorer.label_space, scorer.key_of, scores, unseen, bias)
        """Its probabilities are P(a row's votes | class), up to a factor per row."""

    def _likelihoods(self, votes: Votes) -> tuple[Floats, Array]:
        likelihoods, n_votes = np.empty((len(self.balance), votes.n_rows)), np.empty(votes.n_rows, np.int32)
        for rows, _, scores, counted in self._emissions.blocks(votes, 0, votes.n_rows):
            likelihoods[:, rows], n_votes[rows] = scores, counted
        return likelihoods, n_votes

    def transfer(self, votes: Votes) -> tuple[Floats, bool]:
        """All that a chunk tells the rest of it: P(votes, class after it | first class), and if it has votes."""
        likelihoods, n_votes = self._likelihoods(votes)
        return transfer(likelihoods, self._transitions), bool(n_votes.any())

    def label(self, ordered: OrderedVotes, context: tuple[Floats, Floats] | None = None) -> Labels:
        """Labels in the table's own row order.

        `context` is for one chunk of a longer sequence that has votes: the class shares of its first row given all
        before it, and the likelihood of all after it given the class of the row that follows it.
        """
        probabilities, n_votes = self._likelihoods(ordered.votes)
        start = self._transitions[self._tags.types.argmin()] if self._tags else self.balance  # As if after an O.
        first, after = context or (start, np.ones(len(self.balance)))
        forward_backward(probabilities, ordered.starts, self._transitions, first.copy(), after.copy())
        # A row takes a label from its neighbours; only a sequence with no vote at all has none.
        unvoted = np.zeros(len(n_votes), bool)
        if context is None and len(n_votes):
            unvoted = np.repeat(np.maximum.reduceat(n_votes, ordered.starts[:-1]) == 0, np.diff(ordered.starts))
        self._scorer.fill_default(probabilities, ~unvoted)
        labels = Labels(probabilities, np.empty(len(n_votes), np.int16), np.empty(len(n_votes)), n_votes)
        if self._tags:
            # Doubt over where a span begins must not count against its type.
            gains = (self._tags.same_type + np.eye(len(probabilities)) / 10) @ probabilities
            best_legal_path(gains, ordered.starts, self._tags.may_start, self._tags.may_follow, labels.chosen)
            labels.confidence[:] = np.take_along_axis(probabilities, labels.chosen[None], axis=0)[0]
        else:
            self._scorer.decide(probabilities, unvoted, labels.chosen, labels.confidence)
        if ordered.order is None:
            return labels
        back = np.empty_like(ordered.order)
        back[ordered.order] = np.arange(len(back))
        return Labels(*(by_row.take(back, axis=-1) for by_row in labels))
