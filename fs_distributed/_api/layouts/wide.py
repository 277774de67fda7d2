"""Wide tables, with a row per item and a column per LF."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import FlyingSquidWarning, OptionError, listed
from fs_distributed._core.limits import check_lfs
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, is_vote_name, left_out, lf_name, vote_columns
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer


@dataclass(frozen=True)
class Wide:
    lfs: Selection = None
    max_work: float = field(default=inf, kw_only=True)
    """The limit of the method that will solve the counts, so that a job past it is refused before it is counted."""
    truth: TruthSource | None = field(default=None, kw_only=True)

    def kept_columns(self, frame: Frame) -> list[Any]:
        return frame.columns

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        return frame.count(*self._chosen(frame), abstain, self.max_work, self.truth)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        columns = self.voting_columns(frame, model)
        # Only if they are asked for: a column that the model lacks may have been left out of the fit on purpose.
        named = [] if self.lfs is None else vote_columns(self._available(frame), self.lfs)
        new = {lf_name(column): column for column in named if column not in columns}
        scorer = with_newcomers(model.scorer, new)
        return frame.label([*columns, *(new[lf] for lf in scorer.lfs[len(columns) :])], scorer, output)

    def _available(self, frame: Frame) -> list[Any]:
        """True labels never vote, whatever they are named."""
        apart = set(self.truth.columns if self.truth else ())
        if named := apart & set([self.lfs] if isinstance(self.lfs, str) else () if self.lfs is None else self.lfs):
            raise OptionError(f"lfs= names {listed(named)}, which is read for the true labels. Leave it out.")
        return [name for name in frame.columns if name not in apart]

    def _chosen(self, frame: Frame) -> tuple[list[Any], list[str]]:
        """The columns that vote, and their LFs' names."""
        columns = vote_columns(available := self._available(frame), self.lfs)
        check_lfs(len(columns))
        if self.lfs is None and (odd := left_out(available, columns)):
            remedy = "To make an LF of it, start its name with lf_, or choose all the LFs with lfs=."
            warnings.warn(f"Left out of the votes: {listed(odd)}. {remedy}", FlyingSquidWarning, 2)
        return columns, [lf_name(column) for column in columns]

    def voting_columns(self, frame: Frame, model: LabelModel) -> list[Any]:
        available = self._available(frame)
        columns = model.vote_columns(available if self.lfs is None else vote_columns(available, self.lfs))
        if self.lfs is None and (unknown := list(filter(is_vote_name, left_out(available, columns)))):
            remedy = "Fit again, or choose the LFs with lfs= to let a new one vote with the prior."
            warnings.warn(f"The model has no LF {listed(unknown)}. {remedy}", FlyingSquidWarning, 2)
        return columns


def with_newcomers(scorer: Scorer, lfs: Iterable[str]) -> Scorer:
    wider = scorer.admitting(lfs)
    if new := wider.lfs[len(scorer.lfs) :]:
        warnings.warn(
            f"These sources are new to the model, and vote with the prior: {listed(new)}.", FlyingSquidWarning, 2
        )
    return wider
