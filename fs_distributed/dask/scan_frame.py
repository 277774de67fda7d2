"""A Frame over files: Arrow in and Arrow out, as plain Dask tasks, so that no column is ever converted."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame, Merge, Reduce, Result, Step
from fs_distributed._core.votes.tables import append_columns
from fs_distributed.dask.graphs import tree_reduce
from fs_distributed.dask.scan import Reader, Scan


class ScanFrame(Frame):
    native: Scan

    @property
    def columns(self) -> list[Any]:
        return list(self.native.schema.names)

    def map_reduce(self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        scan = self.native
        return tree_reduce(scan.graph, scan.sources, partial(_reduce, scan.reader, columns, step), merge)

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        scan = self.native
        extended = pa.schema([*scan.schema, *schema], scan.schema.metadata)
        return self._derived(extended, partial(_with_columns, scan.reader, columns, step, schema.names))

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        key = self.native.schema.field(columns[0])
        mapped = schema.insert(0, key.with_type(key.type.value_type) if pa.types.is_dictionary(key.type) else key)
        return self._derived(mapped, partial(_map_partition, self.native.reader, columns, step))

    def select(self, columns: Sequence[Any]) -> Frame:
        return self._derived(pa.schema([self.native.schema.field(name) for name in columns]), self.native.reader)

    def shuffle(self, key: Any) -> Frame:
        from fs_distributed.dask.shuffle import shuffled

        return ScanFrame(shuffled(self.native, key))

    def _derived(self, schema: pa.Schema, reader: Reader) -> Frame:
        return ScanFrame(Scan(schema, self.native.graph, self.native.sources, reader))


def _reduce(reader: Reader, columns: Sequence[str], step: Reduce[Result], source: Any) -> Result:
    return step(reader(source, columns, True))


def _with_columns(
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
        extended = append_columns(table, step(table))
        yield extended if extended.column_names == list(names) else extended.select(names)


def _map_partition(
    reader: Reader, needed: Sequence[str], step: Step, source: Any, names: Sequence[str], as_votes: bool
) -> Iterator[pa.Table]:
    return (step(table).select(names) for table in reader(source, needed, False))
