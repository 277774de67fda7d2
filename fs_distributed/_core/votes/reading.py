"""Picks the way to read a partition's votes."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.label_lists import LabelLists
from fs_distributed._core.votes.listed import MatrixVotes
from fs_distributed._core.votes.nested import read_nested
from fs_distributed._core.votes.row_groups import RowGroups
from fs_distributed._core.votes.soft import SoftLF, as_symbols, check_not_per_class, probabilities
from fs_distributed._core.votes.tables import Table, get_columns
from fs_distributed._core.votes.truth import TruthSource


class VoteColumns(NamedTuple):
    """Where the votes of a wide table are."""

    votes: Sequence[Any]
    """In the order of `lfs`. One of `soft` may have several."""
    lfs: Sequence[str]
    truth: TruthSource | None = None
    soft: Sequence[SoftLF] = ()
    by: Any = None
    abstain: Abstain = None
    multilabel: bool = False

    @property
    def needed(self) -> list[Any]:
        named = (*self.votes, self.by, *(self.truth.columns if self.truth else ()))
        return list(dict.fromkeys(column for column in named if column is not None))

    @property
    def is_plain(self) -> bool:
        """Whether each column is one LF's votes, and nothing else bears on them, which an engine may exploit."""
        return len(self.votes) > 1 and not (self.soft or self.multilabel) and self.by is None

    def read(self, table: Table) -> Votes:
        votes = self._read(table)
        votes.truth = self.truth.read(table) if self.truth else None
        votes.groups = None if self.by is None else RowGroups.read(table, self.by)
        return votes

    def _read(self, table: Table) -> Votes:
        if self.soft:
            return self._with_soft(table)
        if self.multilabel:
            rows, cells = np.arange(table.shape[0]), get_columns(table, self.votes)
            return LabelLists(
                self.lfs, len(rows), [(lf, rows, i, cells[i]) for i, lf in enumerate(self.lfs)], self.abstain
            )
        if sparse.issparse(table):
            return MatrixVotes(table, self.votes, self.lfs)
        if len(self.votes) == 1 and (nested := read_nested(get_columns(table, self.votes)[0], self.lfs)):
            return nested
        return DenseVotes.of(table, self.votes, self.lfs)

    def _with_soft(self, table: Table) -> Votes:
        soft, columns, cells, heads = {lf.name: lf for lf in self.soft}, iter(self.votes), [], dict[str, Any]()
        for name in self.lfs:
            if lf := soft.get(name):
                own = [probabilities(table, column) for column in islice(columns, len(lf.columns))]
                cells.append(as_symbols(lf, own, self.abstain))
                heads |= {name: own[0][:100].copy()} if len(own) == 1 else {}
            else:
                cells += get_columns(table, [next(columns)])
        check_not_per_class(heads)
        return DenseVotes(self.lfs, cells)
