"""Wide tables, with a row per item and a column per LF."""

import warnings
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import FlyingSquidWarning, OptionError, listed
from fs_distributed._core.limits import check_lfs
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.columns import Selection, find_columns, is_vote_name, left_out, lf_name, vote_columns
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.soft import soft_lfs
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output


@dataclass(frozen=True)
class Wide:
    lfs: Selection = None
    max_work: float = field(default=inf, kw_only=True)
    """The limit of the method that will solve the counts, so that a job past it is refused before it is counted."""
    truth: TruthSource | None = field(default=None, kw_only=True)
    soft: Any = field(default=None, kw_only=True)
    by: Any = field(default=None, kw_only=True)
    multilabel: bool = field(default=False, kw_only=True)

    def kept_columns(self, frame: Frame) -> list[Any]:
        return frame.columns

    def count(self, frame: Frame, abstain: Abstain) -> VoteCounts:
        columns = self._chosen(frame)._replace(abstain=abstain, multilabel=self.multilabel)
        return replace(frame.count(columns, self.max_work), soft=tuple(columns.soft), multilabel=self.multilabel)

    def label(self, frame: Frame, model: LabelModel, output: Output) -> Frame:
        columns = self.voting_columns(frame, model)
        # Only if they are asked for: a column that the model lacks may have been left out of the fit on purpose.
        named = [] if self.lfs is None else vote_columns(self._available(frame), self.lfs)
        new = {lf_name(column): column for column in named if column not in columns.needed}
        scorer = model.scorer.welcoming(new)
        votes = [*columns.votes, *(new[lf] for lf in scorer.lfs[len(model.lfs) :])]
        return frame.label(columns._replace(votes=votes, lfs=scorer.lfs), scorer, output)

    def _available(self, frame: Frame) -> list[Any]:
        """True labels never vote, whatever they are named."""
        apart = set(self.truth.columns if self.truth else ())
        if named := apart & set([self.lfs] if isinstance(self.lfs, str) else () if self.lfs is None else self.lfs):
            raise OptionError(f"lfs= names {listed(named)}, which is read for the true labels. Leave it out.")
        return [name for name in frame.columns if name not in apart]

    def _chosen(self, frame: Frame) -> VoteColumns:
        by = None if self.by is None else find_columns(frame.columns, [self.by], "by= names")[0]
        soft = soft_lfs(available := [name for name in self._available(frame) if name != by], self.soft)
        taken = find_columns(available, [column for lf in soft for column in lf.columns], "soft= names")
        has_plain = not soft or self.lfs is not None or any(map(is_vote_name, available))
        plain = [name for name in (vote_columns(available, self.lfs) if has_plain else ()) if name not in taken]
        check_lfs(len(lfs := [*map(lf_name, plain), *(lf.name for lf in soft)]))
        if len(set(lfs)) < len(lfs):
            raise OptionError("soft= gives an LF the name of another column of votes. Rename one.")
        if self.lfs is None and (odd := left_out(available, [*plain, *taken])):
            remedy = "To make an LF of it, start its name with lf_, or choose all the LFs with lfs=."
            warnings.warn(f"Left out of the votes: {listed(odd)}. {remedy}", FlyingSquidWarning, 2)
        return VoteColumns([*plain, *taken], lfs, self.truth, soft, by)

    def voting_columns(self, frame: Frame, model: LabelModel) -> VoteColumns:
        available = self._available(frame)
        columns = model.vote_columns(available, self.lfs, self.by)
        if self.lfs is None and (unknown := list(filter(is_vote_name, left_out(available, columns.needed)))):
            remedy = "Fit again, or choose the LFs with lfs= to let a new one vote with the prior."
            warnings.warn(f"The model has no LF {listed(unknown)}. {remedy}", FlyingSquidWarning, 2)
        return columns
