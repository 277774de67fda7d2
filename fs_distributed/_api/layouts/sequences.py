"""Wide tables whose rows are in sequences. With `sequence`, each one is brought into one partition."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._api.layouts import chunks
from fs_distributed._api.layouts.wide import Wide
from fs_distributed._core.counting import count_ordered
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.ordered import SequenceColumns
from fs_distributed._core.votes.tables import Table
from fs_distributed._model.chain import ChainScorer
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output


@dataclass(frozen=True)
class Sequences(Wide):
    sequence: Any = None
    order_by: Any = None

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        columns = SequenceColumns.find(frame.columns, *self._chosen(frame)[:2], self.sequence, self.order_by)
        columns = columns._replace(truth=self.truth)
        frame = frame.select(columns.needed)
        if self.sequence is None and not frame.whole:
            return chunks.count(frame, columns, abstain)
        step = partial(_count, columns, abstain, frame.whole)
        return frame.shuffle([columns.sequence]).reduce(columns.needed, step, merge)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        scorer, votes = model.chain_scorer(), self.voting_columns(frame, model).votes
        columns = SequenceColumns.find(frame.columns, votes, model.lfs, self.sequence, self.order_by)
        if self.sequence is None and not frame.whole:
            return chunks.label(frame, columns, scorer, output)
        step = partial(_label, columns, scorer, output)
        return frame.shuffle([columns.sequence]).with_columns(columns.needed, step, output.schema)


def _count(columns: SequenceColumns, abstain: Abstain, threaded: bool, part: Table) -> VoteCounts:
    return count_ordered(columns.read(part), abstain, threaded)


def _label(columns: SequenceColumns, scorer: ChainScorer, output: Output, part: Table) -> pa.Table:
    return output.table(scorer.label(columns.read(part)))
