"""Tables of sequences. With `sequence`, each one is brought into one part."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed.core.columns import find_columns
from fs_distributed.core.counts import VoteCounts, merge
from fs_distributed.core.frame import Frame
from fs_distributed.core.labeling import Output
from fs_distributed.core.model import LabelModel
from fs_distributed.core.sequences import OrderedVotes, count_ordered, label_ordered
from fs_distributed.core.tables import Table
from fs_distributed.core.values import Abstain
from fs_distributed.shapes import stretches
from fs_distributed.shapes.stretches import Layout


def layout_of(frame: Frame, votes: Sequence[Any], lfs: Sequence[str], sequence: str | None, order_by: str) -> Layout:
    (position,) = find_columns(frame.columns, [order_by], "order_by= names")
    group = None if sequence is None else find_columns(frame.columns, [sequence], "sequence= names")[0]
    return Layout(votes, lfs, group, position)


def count(frame: Frame, layout: Layout, abstain: Abstain) -> VoteCounts:
    frame = frame.select(layout.columns)
    if layout.sequence is None and not frame.whole:
        return stretches.count(frame, layout, abstain)
    step = partial(_count, layout, abstain, frame.whole)
    return frame.regroup(layout.sequence).reduce(layout.columns, step, merge)


def label(frame: Frame, layout: Layout, model: LabelModel, output: Output) -> Frame:
    if layout.sequence is None and not frame.whole:
        return stretches.label(frame, layout, model, output)
    return frame.regroup(layout.sequence).extend(layout.columns, partial(_label, layout, model, output), output.schema)


def _count(layout: Layout, abstain: Abstain, threaded: bool, part: Table) -> VoteCounts:
    return count_ordered(_ordered(layout, part), abstain, layout.sequence, layout.order_by, threaded)


def _label(layout: Layout, model: LabelModel, output: Output, part: Table) -> pa.Table:
    return output.table(label_ordered(model, _ordered(layout, part)))


def _ordered(layout: Layout, part: Table) -> OrderedVotes:
    return OrderedVotes.of(part, layout.votes_of(part), layout.sequence, layout.order_by)
