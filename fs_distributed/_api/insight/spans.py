"""Span F1: an entity counts only if its type and both of its ends are right."""

from functools import partial
from typing import Any

import numpy as np

from fs_distributed._api.frame import Frame
from fs_distributed._core.arrays import Floats, share
from fs_distributed._core.label_space import ABSTAIN
from fs_distributed._core.tags import Tags
from fs_distributed._core.votes.ordered import SequenceColumns
from fs_distributed._core.votes.tables import Table
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.model import LabelModel
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.truth.examples import true_classes


def span_f1(frame: Frame, model: LabelModel, votes: Any, truth: TruthSource, label: Any) -> Floats:
    """The model's and, if there are `votes`, that of majority vote token by token."""
    assert model.chain
    own = (votes.votes, votes.lfs) if votes else ([label], ["label"])
    columns = SequenceColumns.find(frame.columns, own[0], own[1], model.chain.sequence, model.chain.order_by)._replace(
        truth=truth
    )
    needed = list(dict.fromkeys([*columns.needed, label]))
    step = partial(_tally, columns, Scorer.majority(tuple(own[1]), model.label_space), label)
    hits, sizes = frame.select(needed).shuffle([columns.sequence]).reduce(needed, step, _add)
    return share(2 * hits, sizes)[: 1 + bool(votes)]


def _tally(columns: SequenceColumns, majority: Scorer, label: Any, part: Table) -> Floats:
    """Sequences in which some token lacks a true tag are left out."""
    if not part.shape[0]:
        return _add([])
    ordered, space = columns.read(part), majority.label_space
    assert ordered.votes.truth
    truth, chosen = (
        true_classes(space, one) for one in (ordered.votes.truth, TruthSource(str(label), [label]).read(part))
    )
    known = np.repeat(np.minimum.reduceat(truth, ordered.starts[:-1]) != ABSTAIN, np.diff(ordered.starts))
    picks = chosen if ordered.order is None else chosen[ordered.order], majority.label(ordered.votes).chosen
    true, *found = (
        Tags.of(space.classes).spans(np.where(known, one, ABSTAIN), ordered.starts) for one in (truth, *picks)
    )
    return np.array([[np.isin(one, true).sum(), len(one) + len(true)] for one in found], np.float64).T


def _add(parts: list[Floats]) -> Floats:
    return sum(parts, np.zeros((2, 2)))
