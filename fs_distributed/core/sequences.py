"""Rows in order: counting each beside the next, and labeling by forward-backward."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fs_distributed.core.blocks import Votes
from fs_distributed.core.chain_kernels import forward_backward, transfer
from fs_distributed.core.columns import find_columns
from fs_distributed.core.counting import count_votes
from fs_distributed.core.counts import AFTER, BEFORE, Steps, VoteCounts, merge
from fs_distributed.core.dense import DenseVotes
from fs_distributed.core.distinct import factorize
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.errors import OptionError, VoteError
from fs_distributed.core.evidence import Floats
from fs_distributed.core.labeling import Labels, fill_default, scored
from fs_distributed.core.positions import positions, required
from fs_distributed.core.tables import Table, arrow_column, column_names
from fs_distributed.core.values import Abstain

if TYPE_CHECKING:
    from fs_distributed.core.model import LabelModel


@dataclass(frozen=True, eq=False)
class Chain:
    """How a row's class depends on the previous row's."""

    sequence: str | None
    order_by: str
    transitions: Floats
    weights: Floats
    """By LF: how much of its score counts, given that it repeats its own mistakes from row to row."""


@dataclass(frozen=True)
class OrderedVotes:
    """Whole sequences, one after another, each sorted by position."""

    votes: DenseVotes
    starts: Array
    """The first row of each sequence, and then the number of rows."""
    order: Array | None
    """Which row of the table each row is; None if the table was in order."""

    @classmethod
    def of(cls, table: Table, votes: Votes, sequence: str | None, order_by: str) -> OrderedVotes:
        if not isinstance(votes, DenseVotes):
            raise OptionError("order_by= needs a frame with a column per LF.")
        available = column_names(table)
        (order_by,) = find_columns(available, [order_by], "order_by= names")
        position = positions(table, order_by)
        group = np.zeros(len(position), np.int32)
        if sequence is not None:
            (sequence,) = find_columns(available, [sequence], "sequence= names")
            group = factorize(required(arrow_column(table, sequence), sequence))[0]
        order = None
        if not np.all((group[1:] > group[:-1]) | ((group[1:] == group[:-1]) & (position[1:] > position[:-1]))):
            order = np.argsort(position)
            if sequence is not None:
                narrow = group.astype(np.min_scalar_type(group.max()))  # NumPy radix-sorts 16 bits or fewer.
                order = order[np.argsort(narrow[order], kind="stable")]
            group, position, votes = group[order], position[order], votes.take(order)
            if (repeats := (group[1:] == group[:-1]) & (position[1:] == position[:-1])).any():
                raise _repeated(table, int(order[repeats.argmax()]), sequence, order_by)
        (breaks,) = np.nonzero(group[1:] != group[:-1])
        return cls(votes, np.concatenate([[0], breaks + 1, [len(group)]]), order)


def _repeated(table: Table, row: int, sequence: Any, order_by: Any) -> VoteError:
    where, remedy = "", "name the column that tells sequences apart with sequence="
    if sequence is not None:
        where = f" where {sequence!r} is {arrow_column(table, sequence)[row].as_py()!r}"
        remedy = "order by a column that does not repeat"
    value = arrow_column(table, order_by)[row].as_py()
    return VoteError(f"{order_by!r} holds the duplicate position {value!r}{where}. Drop the repeats, or {remedy}.")


def count_pairs(before: DenseVotes, after: DenseVotes, abstain: Abstain, threaded: bool = False) -> VoteCounts:
    """The counts of each row of `before` beside the same row of `after`."""
    both = before.take(slice(None), BEFORE).beside(after.take(slice(None), AFTER))
    return count_votes(both, abstain, threaded=threaded)


def count_ordered(
    ordered: OrderedVotes, abstain: Abstain, sequence: str | None, order_by: str, threaded: bool = False
) -> VoteCounts:
    votes, breaks = ordered.votes, ordered.starts[1:-1]
    # Slices cost nothing, so count every neighbouring pair and take out those that straddle two sequences.
    steps = count_pairs(votes.take(slice(None, -1)), votes.take(slice(1, None)), abstain, threaded)
    steps = merge([steps, count_pairs(votes.take(breaks - 1), votes.take(breaks), abstain).scaled(-1)])
    return replace(count_votes(votes, abstain, threaded=threaded), steps=Steps(steps, sequence, order_by))


def _likelihoods(model: LabelModel, chain: Chain, votes: Votes) -> tuple[Floats, Array]:
    """(classes, rows): P(a row's votes | class), up to a factor per row. Also the number of votes."""
    likelihoods, n_votes = np.empty((len(model.classes), votes.n_rows)), np.empty(votes.n_rows, np.int32)
    for rows, scores, counted in scored(model, votes, 0, votes.n_rows, chain.weights):
        likelihoods[:, rows], n_votes[rows] = scores, counted
    return likelihoods, n_votes


def stretch_transfer(model: LabelModel, votes: Votes) -> Floats:
    """All that a stretch of a sequence tells the rest of it: P(votes, class after it | first class)."""
    assert model.chain
    return transfer(_likelihoods(model, model.chain, votes)[0], model.chain.transitions)


def label_ordered(model: LabelModel, ordered: OrderedVotes, context: tuple[Floats, Floats] | None = None) -> Labels:
    """Labels in the table's own row order.

    `context` is for one stretch of a longer sequence: the class shares of its first row given all before
    it, and the likelihood of all after it given the class of the row that follows it.
    """
    assert model.chain
    probabilities, n_votes = _likelihoods(model, model.chain, ordered.votes)
    first, after = context or (model.class_balance, np.ones(len(model.classes)))
    forward_backward(probabilities, ordered.starts, model.chain.transitions, first.copy(), after.copy())
    # A row takes a label from its neighbours; only a sequence with no vote at all has none.
    unvoted = np.zeros(len(n_votes), bool)
    if context is None and len(n_votes):
        unvoted = np.repeat(np.maximum.reduceat(n_votes, ordered.starts[:-1]) == 0, np.diff(ordered.starts))
    if ordered.order is not None:
        back = np.empty_like(ordered.order)
        back[ordered.order] = np.arange(len(back))
        probabilities, n_votes, unvoted = probabilities.take(back, axis=1), n_votes[back], unvoted[back]
    fill_default(model, probabilities, ~unvoted)
    labels = Labels(probabilities, np.empty(len(n_votes), np.int16), np.empty(len(n_votes)), n_votes)
    labels.decide(model, probabilities, slice(None), unvoted)
    return labels
