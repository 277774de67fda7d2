"""Long tables, with a row per (item, source, vote). They are grouped by item and never pivoted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._core.counting import count_votes
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.errors import OptionError
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, find_columns, lf_name
from fs_distributed._core.votes.long import LongColumns, LongVotes
from fs_distributed._core.votes.soft import SoftLF, soft_lfs
from fs_distributed._core.votes.tables import Table, append_columns
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer


@dataclass(frozen=True)
class Long:
    lfs: Selection
    names: Sequence[Any]
    keep_last: bool = False
    order_by: Any = None
    truth: TruthSource | None = None
    soft: Any = None
    by: Any = None
    multilabel: bool = False

    def kept_columns(self, frame: Frame) -> list[Any]:
        return list(self.columns(frame).item)

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        columns = self._with_forms(frame, soft := soft_lfs(frame.columns, self.soft), self.by, abstain)
        columns = columns._replace(truth=self.truth, multilabel=self.multilabel)
        counts = self._grouped(frame, columns).reduce(columns.needed, partial(self._count, columns, abstain), merge)
        return replace(counts, soft=soft, multilabel=self.multilabel)

    def columns_for(self, frame: Frame, model: LabelModel) -> LongColumns:
        columns = self._with_forms(frame, model.soft, self.by or model.by, model.abstain)
        return columns._replace(multilabel=bool(model.labelset))

    def _with_forms(self, frame: Frame, soft: Sequence[SoftLF], by: Any, abstain: Abstain) -> LongColumns:
        columns = self.columns(frame)
        if soft and [lf.columns for lf in soft] != [(lf_name(columns.vote),)]:
            raise OptionError(f"In a long table, soft= names the column of votes, {columns.vote!r}, and no other.")
        by = None if by is None else find_columns(frame.columns, [by], "by= names")[0]
        return columns._replace(soft=soft[0] if soft else None, by=by, abstain=abstain)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        step = partial(self._label, columns := self.columns_for(frame, model), model.scorer, output)
        return self._grouped(frame, columns).map_partitions(columns.needed, step, output.schema, columns.item)

    def _grouped(self, frame: Frame, columns: LongColumns) -> Frame:
        return frame.select(columns.needed).shuffle(columns.item, in_order=self.keep_last)

    def columns(self, frame: Frame) -> LongColumns:
        groups = [] if isinstance(self.names, str) else [n if isinstance(n, list | tuple) else [n] for n in self.names]
        names = [name for group in groups for name in group]
        if len(names) < 3 or len(set(names)) < len(names):
            raise OptionError(
                f"long= takes the names of three columns: item, source and vote. An item may have several. "
                f"It got {self.names!r}."
            )
        *item, source, vote = find_columns(frame.columns, names, "long= names")
        order = None if self.order_by is None else find_columns(frame.columns, [self.order_by], "order_by= names")[0]
        return LongColumns(item, source, vote, order)

    def votes(self, columns: LongColumns, part: Table) -> LongVotes:
        return LongVotes(part, columns, self.lfs, self.keep_last)

    def _count(self, columns: LongColumns, abstain: Abstain, part: Table) -> VoteCounts:
        return count_votes(self.votes(columns, part), abstain)

    def _label(self, columns: LongColumns, scorer: Scorer, output: Output, part: Table) -> pa.Table:
        votes = self.votes(columns, part)
        return append_columns(votes.items, output.label(scorer, votes))
