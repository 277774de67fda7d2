"""Long tables, with a row per (item, source, vote). They are grouped by item and never pivoted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._core.counting import count_votes
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.errors import OptionError
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, find_columns
from fs_distributed._core.votes.listed import LongVotes
from fs_distributed._core.votes.tables import Table
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer


@dataclass(frozen=True)
class Long:
    lfs: Selection
    names: Sequence[str]

    def kept_columns(self, frame: Frame) -> list[Any]:
        return self._columns(frame)[:1]

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        columns = self._columns(frame)
        return frame.select(columns).shuffle(columns[0]).reduce(columns, partial(self._count, columns, abstain), merge)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        step = partial(self._label, columns := self._columns(frame), model.scorer, output)
        return frame.select(columns).shuffle(columns[0]).map_partitions(columns, step, output.schema)

    def _columns(self, frame: Frame) -> list[Any]:
        if isinstance(self.names, str) or len(self.names) != 3 or len(set(self.names)) != 3:
            raise OptionError(f"long= takes the names of three columns: item, source and vote. It got {self.names!r}.")
        return find_columns(frame.columns, self.names, "long= names")

    def _count(self, columns: Sequence[Any], abstain: Abstain, part: Table) -> VoteCounts:
        return count_votes(LongVotes(part, columns, self.lfs), abstain)

    def _label(self, columns: Sequence[Any], scorer: Scorer, output: Output, part: Table) -> pa.Table:
        votes = LongVotes(part, columns, self.lfs)
        return output.label(scorer, votes).add_column(0, str(columns[0]), votes.items)
