"""One sequence too long for a worker, cut by position into stretches that are labeled exactly all the same.

Each stretch reports what it passes on to its neighbours. The driver chains those small reports and hands
each stretch its context. Cuts are values of `order_by`, so they hold however the engine partitions.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fs_distributed.core.blocks import Votes
from fs_distributed.core.counts import VoteCounts, merge
from fs_distributed.core.dense import DenseVotes
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.evidence import Floats
from fs_distributed.core.frame import Frame
from fs_distributed.core.labeling import Output
from fs_distributed.core.model import LabelModel
from fs_distributed.core.positions import positions
from fs_distributed.core.sequences import (
    OrderedVotes,
    count_ordered,
    count_pairs,
    label_ordered,
    stretch_transfer,
)
from fs_distributed.core.tables import Table, arrow_column, take_rows
from fs_distributed.core.values import Abstain
from fs_distributed.core.votes import read_votes

STRETCH_ROWS = 500_000
_SAMPLE = 1 << 16
_STRETCH = "_fs_stretch"


@dataclass(frozen=True)
class Layout:
    """The columns of a table of sequences."""

    votes: Sequence[Any]
    lfs: Sequence[str]
    sequence: Any
    order_by: Any

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys(c for c in (*self.votes, self.sequence, self.order_by) if c is not None))

    def votes_of(self, part: Table) -> Votes:
        return read_votes(part, self.votes, self.lfs)


class _Counted(NamedTuple):
    counts: VoteCounts
    ends: dict[int, DenseVotes]
    """The votes of each stretch's first and last row."""


def count(frame: Frame, layout: Layout, abstain: Abstain) -> VoteCounts:
    step = partial(_count, layout, abstain)
    counts, ends = _cut(frame, layout).reduce([*layout.columns, _STRETCH], step, _merge_counted)
    if counts.steps is None:
        return counts
    edges = [ends[stretch] for stretch in sorted(ends)]
    joins = [
        count_pairs(before.take(slice(1, 2)), after.take(slice(0, 1)), abstain) for before, after in pairwise(edges)
    ]
    return replace(counts, steps=counts.steps._replace(counts=merge([counts.steps.counts, *joins])))


def label(frame: Frame, layout: Layout, model: LabelModel, output: Output) -> Frame:
    cut, columns = _cut(frame, layout), [*layout.columns, _STRETCH]
    transfers = cut.reduce(columns, partial(_transfers, layout, model), _merge_mappings)
    before, after = {}, {}
    forward, backward = model.class_balance, np.ones(len(model.classes))
    for early, late in zip(sorted(transfers), sorted(transfers, reverse=True), strict=True):
        before[early], after[late] = forward, backward
        forward, backward = forward @ transfers[early], transfers[late] @ backward
        forward, backward = forward / forward.sum(), backward / backward.sum()
    contexts = {stretch: (before[stretch], after[stretch]) for stretch in transfers}
    labeled = cut.extend(columns, partial(_label, layout, model, output, contexts), output.schema)
    return labeled.select([*frame.columns, *output.schema.names])


def _cut(frame: Frame, layout: Layout) -> Frame:
    n_rows, sample = frame.reduce([layout.order_by], partial(_sample, layout), _merge_samples)
    n_stretches = max(min(-(-n_rows // STRETCH_ROWS), len(sample)), 1)
    cuts = np.sort(sample)[np.arange(1, n_stretches) * len(sample) // n_stretches]
    schema = pa.schema({_STRETCH: pa.int32()})
    return frame.extend([layout.order_by], partial(_locate, layout, cuts), schema).regroup(_STRETCH)


def _sample(layout: Layout, part: Table) -> tuple[int, Array]:
    position = positions(part, layout.order_by)
    return _merge_samples([(len(position), position)])


def _merge_samples(parts: list[tuple[int, Array]]) -> tuple[int, Array]:
    """Keeps the positions with the lowest hashes: a uniform sample that merges."""
    from pandas.util import hash_array

    pool = np.concatenate([sample for _, sample in parts if len(sample)] or [np.zeros(0, np.int64)])
    if len(pool) > _SAMPLE:
        pool = pool[np.argpartition(hash_array(pool), _SAMPLE)[:_SAMPLE]]
    return sum(n_rows for n_rows, _ in parts), pool


def _locate(layout: Layout, cuts: Array, part: Table) -> pa.Table:
    return pa.table({_STRETCH: np.searchsorted(cuts, positions(part, layout.order_by), "right").astype(np.int32)})


def _stretches(layout: Layout, part: Table) -> Iterator[tuple[int, Array, OrderedVotes]]:
    stretch_of = arrow_column(part, _STRETCH).to_numpy()
    for stretch in np.unique(stretch_of).tolist():
        (rows,) = np.nonzero(stretch_of == stretch)
        table = take_rows(part, rows)
        yield stretch, rows, OrderedVotes.of(table, layout.votes_of(table), None, layout.order_by)


def _count(layout: Layout, abstain: Abstain, part: Table) -> _Counted:
    return _merge_counted(
        [
            _Counted(
                count_ordered(ordered, abstain, None, layout.order_by),
                {stretch: ordered.votes.take(np.array([0, len(rows) - 1]))},
            )
            for stretch, rows, ordered in _stretches(layout, part)
        ]
    )


def _merge_counted(parts: list[_Counted]) -> _Counted:
    return _Counted(merge(part.counts for part in parts), _merge_mappings([part.ends for part in parts]))


def _merge_mappings(parts: list[dict[int, Any]]) -> dict[int, Any]:
    return {stretch: report for part in parts for stretch, report in part.items()}


def _transfers(layout: Layout, model: LabelModel, part: Table) -> dict[int, Floats]:
    return {stretch: stretch_transfer(model, ordered.votes) for stretch, _, ordered in _stretches(layout, part)}


def _label(
    layout: Layout, model: LabelModel, output: Output, contexts: dict[int, tuple[Floats, Floats]], part: Table
) -> pa.Table:
    tables, sources = [output.schema.empty_table()], [np.zeros(0, np.int64)]
    for stretch, rows, ordered in _stretches(layout, part):
        tables.append(output.table(label_ordered(model, ordered, contexts[stretch])))
        sources.append(rows)
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(sources), kind="stable"))
