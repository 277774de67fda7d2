"""A Frame whose parts are streams of Arrow tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from fs_distributed.core.frame import Fold, Frame, Merge, Result, Step
from fs_distributed.core.tables import with_columns
from fs_distributed.graphs import tree_reduce

Reader: TypeAlias = Callable[[Any, Sequence[str], bool], Iterable[pa.Table]]
"""Given a source, column names, and whether they are only read as votes: the source's tables."""


@dataclass(frozen=True)
class Scan:
    schema: pa.Schema
    graph: Mapping[Any, Any]
    sources: Sequence[Any]
    """The keys in `graph` of what each task reads."""
    reader: Reader


class ScanFrame(Frame):
    native: Scan

    @property
    def columns(self) -> list[Any]:
        return list(self.native.schema.names)

    def fold(self, columns: Sequence[Any], step: Fold[Result], merge: Merge[Result]) -> Result:
        scan = self.native
        return tree_reduce(scan.graph, scan.sources, partial(_fold, scan.reader, columns, step), merge)

    def extend(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        scan = self.native
        extended = pa.schema([*scan.schema, *schema], scan.schema.metadata)
        return self._derived(extended, partial(_extend, scan.reader, columns, step, schema.names))

    def collapse(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        key = self.native.schema.field(columns[0])
        collapsed = schema.insert(0, key.with_type(key.type.value_type) if pa.types.is_dictionary(key.type) else key)
        return self._derived(collapsed, partial(_collapse, self.native.reader, columns, step))

    def select(self, columns: Sequence[Any]) -> Frame:
        return self._derived(pa.schema([self.native.schema.field(name) for name in columns]), self.native.reader)

    def regroup(self, key: Any) -> Frame:
        from fs_distributed.scan.shuffle import shuffled

        return ScanFrame(shuffled(self.native, key))

    def _derived(self, schema: pa.Schema, reader: Reader) -> Frame:
        return ScanFrame(Scan(schema, self.native.graph, self.native.sources, reader))


def _fold(reader: Reader, columns: Sequence[str], step: Fold[Result], source: Any) -> Result:
    return step(reader(source, columns, True))


def _extend(
    reader: Reader,
    needed: Sequence[str],
    step: Step,
    added: Sequence[str],
    source: Any,
    names: Sequence[str],
    as_votes: bool,
) -> Iterator[pa.Table]:
    passed = [name for name in names if name not in added]
    for table in reader(source, list(dict.fromkeys([*passed, *needed])), False):
        extended = with_columns(table, step(table))
        yield extended if extended.column_names == list(names) else extended.select(names)


def _collapse(
    reader: Reader, needed: Sequence[str], step: Step, source: Any, names: Sequence[str], as_votes: bool
) -> Iterator[pa.Table]:
    return (step(table).select(names) for table in reader(source, needed, False))
