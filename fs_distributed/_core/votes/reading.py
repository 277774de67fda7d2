"""Picks the way to read a partition's votes."""

from collections.abc import Sequence
from typing import Any

from scipy import sparse

from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.listed import MatrixVotes
from fs_distributed._core.votes.lists import read_lists
from fs_distributed._core.votes.tables import Table, get_columns
from fs_distributed._core.votes.truth import TruthSource


def read_votes(table: Table, columns: Sequence[Any], lfs: Sequence[str], truth: TruthSource | None = None) -> Votes:
    """The votes in `columns`, under the names `lfs`."""
    votes = _read(table, columns, lfs)
    votes.truth = truth.read(table) if truth else None
    return votes


def _read(table: Table, columns: Sequence[Any], lfs: Sequence[str]) -> Votes:
    if sparse.issparse(table):
        return MatrixVotes(table, columns, lfs)
    if len(columns) == 1 and (listed := read_lists(get_columns(table, columns)[0], lfs)):
        return listed
    return DenseVotes.of(table, columns, lfs)
