"""The label step: look-up, sum and softmax, and the columns that come of it."""

from __future__ import annotations

from collections.abc import Sequence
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


def label_votes(model: LabelModel, votes: Votes, *, probabilities: bool = True, threaded: bool = False) -> Labels:
    n_classes, bias, vote_shares = len(model.classes), model.estimate.bias, model.estimate.vote_shares
    labels = Labels.empty(n_classes, votes.n_rows, probabilities)

    def label_range(start: int, stop: int) -> None:
        for block in votes.blocks(model.abstain, start, stop, n_classes):
            rows = slice(start, start := start + block.n_rows)
            scores = np.empty((n_classes, block.n_rows))
            block.check()
            block.score(model.score_table(block.keys), bias, scores, labels.n_votes[rows], relative=not vote_shares)
            normalise(scores, vote_shares)
            labels.decide(model, scores, rows, labels.n_votes[rows] == 0)
            if probabilities:
                labels.probabilities[:, rows] = scores

    over_rows(votes, label_range, threaded)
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
        index = pa.Array.from_buffers(pa.int16(), len(decided), [validity, pa.py_buffer(labels.index)])
        columns = [pa.array(self.classes).take(index), labels.confidence, labels.n_votes]
        return pa.table([*columns, *(labels.probabilities if self.probabilities else ())], schema=self.schema)
