"""All that an engine has to provide. Everything else is written once, on top of this."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import pyarrow as pa

from fs_distributed._core.counting import count_stream, count_votes
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.provenance import Versions
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.tables import Table
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer

type Step = Callable[[Table], pa.Table]
type Reduce[Result] = Callable[[Iterable[Table]], Result]
type Merge[Result] = Callable[[list[Result]], Result]


class Frame(ABC):
    """A table in partitions. An engine implements `columns` and five operations, and every feature is written on them.

    A `step` is picklable and runs where the partitions are. It is given a pandas frame, an Arrow table or an array,
    which holds at least `columns` and may be empty.

    Attributes
    ----------
    native
        The engine's own frame.
    """

    whole = False
    """Whether the table is a single partition, in this process."""

    def __init__(self, native: Any) -> None:
        self.native = native

    @property
    @abstractmethod
    def columns(self) -> list[Any]:
        """The names of the columns."""

    @abstractmethod
    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        """Run `step` now on each task's iterable of partitions, and `merge` lists of the results as a tree."""

    @abstractmethod
    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        """Lazily add the Arrow table of this `schema` that `step` makes of each partition, row for row."""

    @abstractmethod
    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema, kept: Sequence[Any]) -> Frame:
        """Lazily replace each partition by the Arrow table that `step` makes: the columns `kept`, then `schema`."""

    @abstractmethod
    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        """The same rows, moved so that those with equal `keys` are in one partition, and `in_order` if asked."""

    @abstractmethod
    def select(self, columns: Sequence[Any]) -> Frame:
        """The same rows, with these columns."""

    @cached_property
    def lf_versions(self) -> Versions:
        # Of the LFs that made its columns, where the engine's frame can carry them. A job sets them from its records.
        return {}

    def reduce[Result](self, columns: Sequence[Any], step: Callable[[Table], Result], merge: Merge[Result]) -> Result:
        return self.map_reduce(columns, partial(reduce_parts, step, merge), merge)

    def count(self, columns: VoteColumns, max_work: float) -> VoteCounts:
        return self.map_reduce(columns.needed, partial(_count, columns, max_work, self.whole), merge)

    def label(self, columns: VoteColumns, scorer: Scorer, output: Output) -> Frame:
        return self.with_columns(columns.needed, partial(_label, columns, scorer, output, self.whole), output.schema)


def reduce_parts[Result](step: Callable[[Any], Result], merge: Merge[Result], parts: Iterable[Any]) -> Result:
    """Merges as it goes, so that memory does not grow with the number of parts."""
    return reduce(lambda total, part: merge([total, step(part)]), parts, merge([]))


def merge_lists(parts: list[list[Any]]) -> list[Any]:
    return [result for part in parts for result in part]


def merge_counters[Key](parts: list[Counter[Key]]) -> Counter[Key]:
    return sum(parts, Counter())


def merge_mappings(parts: list[dict[Any, Any]]) -> dict[Any, Any]:
    return {key: result for part in parts for key, result in part.items()}


def _count(columns: VoteColumns, max_work: float, threaded: bool, parts: Iterable[Table]) -> VoteCounts:
    stream = map(columns.read, parts)
    if threaded:
        return count_votes(next(stream), columns.abstain, threaded=True, max_work=max_work)
    return count_stream(stream, columns.abstain, max_work)


def _label(columns: VoteColumns, scorer: Scorer, output: Output, threaded: bool, part: Table) -> pa.Table:
    return output.label(scorer, columns.read(part), threaded=threaded)
