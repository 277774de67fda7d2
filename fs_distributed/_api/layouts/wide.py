"""Wide tables, with a row per item and a column per LF."""

from dataclasses import dataclass
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, lf_name, vote_columns
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output


@dataclass(frozen=True)
class Wide:
    lfs: Selection = None

    def kept_columns(self, frame: Frame) -> list[Any]:
        return frame.columns

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        return frame.count(*self._chosen(frame), abstain)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        return frame.label(self._needed(frame, model), model.scorer, output)

    def _chosen(self, frame: Frame) -> tuple[list[Any], list[str]]:
        """The columns that vote, and their LFs' names."""
        columns = vote_columns(frame.columns, self.lfs)
        return columns, [lf_name(column) for column in columns]

    def _needed(self, frame: Frame, model: LabelModel) -> list[Any]:
        return model.vote_columns(frame.columns if self.lfs is None else vote_columns(frame.columns, self.lfs))
