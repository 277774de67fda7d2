"""All that an engine has to provide. Everything else is written once, on top of this."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from fs_distributed.core.counting import count_stream, count_votes
from fs_distributed.core.counts import VoteCounts, merge
from fs_distributed.core.labeling import Output
from fs_distributed.core.model import LabelModel
from fs_distributed.core.tables import Table
from fs_distributed.core.values import Abstain
from fs_distributed.core.votes import read_votes

Result = TypeVar("Result")
Step: TypeAlias = Callable[[Table], pa.Table]
Fold: TypeAlias = Callable[[Iterable[Table]], Result]
Merge: TypeAlias = Callable[[list[Result]], Result]


class Frame(ABC):
    """A table in parts. Steps are picklable, run where the parts are, and may get an empty part."""

    whole = False
    """Whether the table is a single part, in this process."""

    def __init__(self, native: Any) -> None:
        self.native = native

    @property
    @abstractmethod
    def columns(self) -> list[Any]: ...

    @abstractmethod
    def fold(self, columns: Sequence[Any], step: Fold[Result], merge: Merge[Result]) -> Result:
        """Runs `step` now on each task's run of parts, reading only `columns`; merges the results as a tree."""

    @abstractmethod
    def extend(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        """Lazily adds the columns that `step` makes, row for row, from `columns`."""

    @abstractmethod
    def collapse(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        """Lazily replaces each part by what `step` makes of it: the first of `columns`, then `schema`."""

    @abstractmethod
    def regroup(self, key: Any) -> Frame:
        """The same rows, moved so that those with equal `key` are in one part."""

    @abstractmethod
    def select(self, columns: Sequence[Any]) -> Frame: ...

    def reduce(self, columns: Sequence[Any], step: Callable[[Table], Result], merge: Merge[Result]) -> Result:
        """`fold`, for a step that takes one part."""
        return self.fold(columns, partial(fold_parts, step, merge), merge)

    def count(self, columns: Sequence[Any], lfs: Sequence[str], abstain: Abstain) -> VoteCounts:
        return self.fold(columns, partial(_count, columns, lfs, abstain, self.whole), merge)

    def label(self, columns: Sequence[Any], model: LabelModel, output: Output) -> Frame:
        return self.extend(columns, partial(_label, columns, model, output, self.whole), output.schema)


def fold_parts(step: Callable[[Any], Result], merge: Merge[Result], parts: Iterable[Any]) -> Result:
    """Merges as it goes, so that memory does not grow with the number of parts."""
    return reduce(lambda total, part: merge([total, step(part)]), parts, merge([]))


def _count(
    columns: Sequence[Any], lfs: Sequence[str], abstain: Abstain, threaded: bool, parts: Iterable[Table]
) -> VoteCounts:
    stream = (read_votes(part, columns, lfs) for part in parts)
    return count_votes(next(stream), abstain, threaded=True) if threaded else count_stream(stream, abstain)


def _label(columns: Sequence[Any], model: LabelModel, output: Output, threaded: bool, part: Table) -> pa.Table:
    return output.label(model, read_votes(part, columns, model.lfs), threaded=threaded)
