"""One sequence too long for a worker, cut by position into chunks that are labeled exactly all the same.

Each chunk reports what it passes on to its neighbours. The driver chains those small reports and hands
each chunk its context. Cuts are values of `order_by`, so they hold however the engine partitions.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa

from fs_distributed._api.frame import Frame, merge_mappings
from fs_distributed._core.arrays import Array, Floats, normalised
from fs_distributed._core.counting import count_lagged, count_ordered
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.ordered import OrderedVotes, SequenceColumns, positions
from fs_distributed._core.votes.tables import Table, arrow_column, take_rows
from fs_distributed._model.chain import ChainScorer
from fs_distributed._model.output import Output

CHUNK_ROWS = 500_000
_SAMPLE = 1 << 16
_CHUNK = "_fs_chunk"


type _Counted = tuple[VoteCounts, dict[int, DenseVotes]]
"""Counts, and the votes of each chunk's first and last row."""


def count(frame: Frame, columns: SequenceColumns, abstain: Abstain) -> VoteCounts:
    step = partial(_count, columns, abstain)
    counts, ends = _cut(frame, columns).reduce([*columns.needed, _CHUNK], step, _merge_counted)
    if counts.lagged is None:
        return counts
    neighbours = pairwise(ends[chunk] for chunk in sorted(ends))
    joins = [count_lagged(before.take(slice(1, 2)), after.take(slice(0, 1)), abstain) for before, after in neighbours]
    return replace(counts, lagged=counts.lagged._replace(counts=merge([counts.lagged.counts, *joins])))


def label(frame: Frame, columns: SequenceColumns, scorer: ChainScorer, output: Output) -> Frame:
    cut, needed = _cut(frame, columns), [*columns.needed, _CHUNK]
    reports = cut.reduce(needed, partial(_transfers, columns, scorer), merge_mappings)
    transfers = {chunk: transfer for chunk, (transfer, _) in reports.items()}
    before, after = {}, {}
    forward, backward = scorer.balance, np.ones(len(scorer.balance))
    for early, late in zip(sorted(transfers), sorted(transfers, reverse=True), strict=True):
        before[early], after[late] = forward, backward
        forward, backward = forward @ transfers[early], transfers[late] @ backward
        forward, backward = normalised(forward), normalised(backward)
    has_votes = any(voted for _, voted in reports.values())
    contexts = {chunk: (before[chunk], after[chunk]) for chunk in transfers if has_votes}
    labeled = cut.with_columns(needed, partial(_label, columns, scorer, output, contexts), output.schema)
    return labeled.select([*frame.columns, *output.schema.names])


def _cut(frame: Frame, columns: SequenceColumns) -> Frame:
    n_rows, sample = frame.reduce([columns.order_by], partial(_sample, columns), _merge_samples)
    n_chunks = max(min(-(-n_rows // CHUNK_ROWS), len(sample)), 1)
    cuts = np.sort(sample)[np.arange(1, n_chunks) * len(sample) // n_chunks]
    schema = pa.schema({_CHUNK: pa.int32()})
    return frame.with_columns([columns.order_by], partial(_locate, columns, cuts), schema).shuffle([_CHUNK])


def _sample(columns: SequenceColumns, part: Table) -> tuple[int, Array]:
    position = positions(part, columns.order_by)
    return _merge_samples([(len(position), position)])


def _merge_samples(parts: list[tuple[int, Array]]) -> tuple[int, Array]:
    """Keeps the positions with the lowest hashes: a uniform sample that merges."""
    from pandas.util import hash_array

    pool = np.concatenate([sample for _, sample in parts if len(sample)] or [np.zeros(0, np.int64)])
    if len(pool) > _SAMPLE:
        pool = pool[np.argpartition(hash_array(pool), _SAMPLE)[:_SAMPLE]]
    return sum(n_rows for n_rows, _ in parts), pool


def _locate(columns: SequenceColumns, cuts: Array, part: Table) -> pa.Table:
    return pa.table({_CHUNK: np.searchsorted(cuts, positions(part, columns.order_by), "right").astype(np.int32)})


def _chunks(columns: SequenceColumns, part: Table) -> Iterator[tuple[int, Array, OrderedVotes]]:
    chunk_of = arrow_column(part, _CHUNK).to_numpy()
    for chunk in np.unique(chunk_of).tolist():
        (rows,) = np.nonzero(chunk_of == chunk)
        yield chunk, rows, columns.read(take_rows(part, rows))


def _count(columns: SequenceColumns, abstain: Abstain, part: Table) -> _Counted:
    # One chunk at a time, because sorting copies its votes.
    counted = [
        (count_ordered(ordered, abstain), {chunk: ordered.votes.take(np.array([0, len(rows) - 1]))})
        for chunk, rows, ordered in _chunks(columns, part)
    ]
    return _merge_counted(counted)


def _merge_counted(parts: list[_Counted]) -> _Counted:
    return merge(counts for counts, _ in parts), merge_mappings([ends for _, ends in parts])


def _transfers(columns: SequenceColumns, scorer: ChainScorer, part: Table) -> dict[int, tuple[Floats, bool]]:
    return {chunk: scorer.transfer(ordered.votes) for chunk, _, ordered in _chunks(columns, part)}


def _label(
    columns: SequenceColumns,
    scorer: ChainScorer,
    output: Output,
    contexts: dict[int, tuple[Floats, Floats]],
    part: Table,
) -> pa.Table:
    tables, sources = [output.schema.empty_table()], [np.zeros(0, np.int64)]
    for chunk, rows, ordered in _chunks(columns, part):
        tables.append(output.table(scorer.label(ordered, contexts.get(chunk))))
        sources.append(rows)
    return pa.concat_tables(tables).take(np.argsort(np.concatenate(sources), kind="stable"))
