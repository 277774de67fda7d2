"""Wide tables, with a row per item and a column per LF."""

import warnings
from dataclasses import dataclass, field
from math import inf
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import FlyingSquidWarning, listed
from fs_distributed._core.limits import check_lfs
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, is_vote_name, left_out, lf_name, vote_columns
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output


@dataclass(frozen=True)
class Wide:
    lfs: Selection = None
    max_work: float = field(default=inf, kw_only=True)
    """The limit of the method that will solve the counts, so that a job past it is refused before it is counted."""

    def kept_columns(self, frame: Frame) -> list[Any]:
        return frame.columns

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        return frame.count(*self._chosen(frame), abstain, self.max_work)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        return frame.label(self._needed(frame, model), model.scorer, output)

    def _chosen(self, frame: Frame) -> tuple[list[Any], list[str]]:
        """The columns that vote, and their LFs' names."""
        columns = vote_columns(frame.columns, self.lfs)
        check_lfs(len(columns))
        if self.lfs is None and (odd := left_out(frame.columns, columns)):
            remedy = "To make an LF of it, start its name with lf_, or choose all the LFs with lfs=."
            warnings.warn(f"Left out of the votes: {listed(odd)}. {remedy}", FlyingSquidWarning, 2)
        return columns, [lf_name(column) for column in columns]

    def _needed(self, frame: Frame, model: LabelModel) -> list[Any]:
        columns = model.vote_columns(frame.columns if self.lfs is None else vote_columns(frame.columns, self.lfs))
        if self.lfs is None and (unknown := list(filter(is_vote_name, left_out(frame.columns, columns)))):
            warnings.warn(f"The model has no LF {listed(unknown)}. Fit again to let it vote.", FlyingSquidWarning, 2)
        return columns
