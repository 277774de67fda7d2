"""The label step: look-up, sum and softmax, and the columns that come of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fs_distributed.core.blocks import Votes
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.evidence import share
from fs_distributed.core.label_kernels import decide
from fs_distributed.core.threads import over_rows

if TYPE_CHECKING:
    from fs_distributed.core.model import LabelModel


@dataclass
class Labels:
    probabilities: Array
    """(classes, rows), or no rows if they were not asked for."""
    index: Array
    """The chosen class, or -1 for none."""
    confidence: Array
    n_votes: Array

    @classmethod
    def empty(cls, n_classes: int, n_rows: int, probabilities: bool = True) -> Labels:
        kept = np.empty((n_classes, n_rows if probabilities else 0))
        return cls(kept, np.empty(n_rows, np.int16), np.empty(n_rows), np.empty(n_rows, np.int32))

    def decide(self, model: LabelModel, probabilities: Array, rows: slice, unvoted: Array) -> None:
        index, confidence = self.index[rows], self.confidence[rows]
        decide(probabilities, index, confidence)
        if model.default_class is None:
            index |= -unvoted.view(np.int8)
        else:
            default = model.classes.index(model.default_class)
            index[unvoted], confidence[unvoted] = default, probabilities[default][unvoted]


def normalise(scores: Array, vote_shares: bool) -> None:
    """Turns (classes, rows) of scores into probabilities, in place."""
    if vote_shares:
        total = scores.sum(axis=0)
        scores[:] = share(scores, total) + (total == 0) / len(scores)
    else:
        scores -= scores.max(axis=0)
        np.exp(scores, out=scores)
        scores /= scores.sum(axis=0)


def fill_default(model: LabelModel, probabilities: Array, n_votes: Array) -> None:
    """Gives the rows that take the default class its probabilities, in place."""
    if model.default_probabilities is not None:
        np.copyto(probabilities, model.default_probabilities[:, None], where=n_votes == 0)


def scored(
    model: LabelModel, votes: Votes, start: int, stop: int, weights: Array | None = None
) -> Iterator[tuple[slice, Array, Array]]:
    """Block by block: its rows, their probabilities as (classes, rows), and their numbers of votes.

    The arrays are reused for the next block. With `weights` by LF, they are likelihoods, without the prior.
    """
    n_classes, bias, vote_shares = len(model.classes), model.estimate.bias, model.estimate.vote_shares
    if weights is not None:
        bias = (bias / model.estimate.sharpness - np.log(model.class_balance)) * weights.mean()
        weight_of = dict(zip(model.lfs, (weights / model.estimate.sharpness).tolist(), strict=True))
    scores, n_votes = np.empty((n_classes, 0)), np.empty(0, np.int32)
    for block in votes.blocks(model.abstain, start, stop, n_classes):
        block.check()
        table = model.score_table(block.keys)
        if weights is not None:
            table = np.c_[table[:, :-1] * np.array([weight_of[lf] for lf, _ in block.keys])[:, None], table[:, -1]]
        if len(n_votes) != block.n_rows:
            scores, n_votes = np.empty((n_classes, block.n_rows)), np.empty(block.n_rows, np.int32)
        block.score(table, bias, scores, n_votes, relative=not vote_shares)
        normalise(scores, vote_shares)
        if weights is None:
            fill_default(model, scores, n_votes)
        yield slice(start, start := start + block.n_rows), scores, n_votes


def probabilities_of(model: LabelModel, votes: Votes) -> Array:
    """(classes, rows), and nothing else of the labels."""
    probabilities = np.empty((len(model.classes), votes.n_rows))

    def fill(start: int, stop: int) -> None:
        for rows, scores, _ in scored(model, votes, start, stop):
            probabilities[:, rows] = scores

    over_rows(votes, fill, threaded=True)
    return probabilities


def label_votes(model: LabelModel, votes: Votes, *, probabilities: bool = True, threaded: bool = False) -> Labels:
    labels = Labels.empty(len(model.classes), votes.n_rows, probabilities)

    def fill(start: int, stop: int) -> None:
        for rows, scores, n_votes in scored(model, votes, start, stop):
            labels.n_votes[rows] = n_votes
            labels.decide(model, scores, rows, n_votes == 0)
            if probabilities:
                labels.probabilities[:, rows] = scores

    over_rows(votes, fill, threaded)
    return labels


@dataclass(frozen=True)
class Output:
    """The columns that labeling adds."""

    classes: Sequence[Any]
    prefix: str = "fs_"
    probabilities: bool = True

    @property
    def schema(self) -> pa.Schema:
        label_type = pa.array(self.classes).type
        fields = [("label", label_type), ("confidence", pa.float64()), ("n_votes", pa.int32())]
        fields += [(f"proba_{name}", pa.float64()) for name in self.classes if self.probabilities]
        return pa.schema([(self.prefix + name, kind) for name, kind in fields])

    def label(self, model: LabelModel, votes: Votes, *, threaded: bool = False) -> pa.Table:
        return self.table(label_votes(model, votes, probabilities=self.probabilities, threaded=threaded))

    def table(self, labels: Labels) -> pa.Table:
        decided = labels.index >= 0
        validity = None if decided.all() else pa.py_buffer(np.packbits(decided, bitorder="little"))
        # Nulls are put on afterwards, because Arrow takes several times slower around them.
        names = pa.array(self.classes).take(np.maximum(labels.index, 0))
        label = pa.Array.from_buffers(names.type, len(names), [validity, *names.buffers()[1:]])
        columns = [label, labels.confidence, labels.n_votes]
        return pa.table([*columns, *(labels.probabilities if self.probabilities else ())], schema=self.schema)
