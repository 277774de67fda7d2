"""Writes a stream of Arrow tables as one part, and joins parts into one file. Both engines write text through these."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.errors import ColumnError, LimitError
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables import hive
from fs_distributed._jobs.tables.formats import FileKind, compressing
from fs_distributed._jobs.tables.nested import leaves
from fs_distributed._jobs.tables.schemas import conform
from fs_distributed._jobs.tables.writers import delimited, excel, json_lines

_TEXT_BYTES = 1 << 23
_PARQUET = {"write_page_checksum": True, "dictionary_pagesize_limit": 1 << 17}
"""Probabilities are often all distinct, and a small limit gives up their dictionary early."""
_OPEN_FILES, _MAX_PARTITIONS = 100, 10_000


class Written(NamedTuple):
    rows: int = 0
    labeled: int = 0
    guarded: int = 0
    """Cells that a spreadsheet would have run as formulas."""


def merge_written(parts: Iterable[Written]) -> Written:
    return Written(*map(sum, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Writer:
    kind: FileKind
    single: bool = False
    """Whether the parts are to be joined into one file."""
    label: str | None = None
    """The column whose cells are counted as labels."""
    partition_by: Sequence[str] = ()
    stored: pa.Schema | None = None
    """That of the table which the parts are for, where it is not the rows' own."""
    partitioner: hive.Partitioner | None = None
    """In place of Hive's, by `partition_by`."""
    token: str = ""
    """Ends each part's name, where the folder will also hold those of other jobs."""

    @property
    def part_format(self) -> str:
        return self.kind.format if self.kind.format in ("csv", "jsonl") else "parquet"

    def check(self, schema: pa.Schema) -> None:
        hive.check_keys(schema, self.partition_by)
        for field in schema if self.kind.format in ("csv", "jsonl", "xlsx") else ():
            if any(map(_is_binary, leaves(field.type))):
                raise ColumnError(f"Column {field.name!r} is binary, which only Parquet can hold. Write that.")
            if pa.types.is_nested(field.type) and self.kind.format != "jsonl":
                raise ColumnError(
                    f"Column {field.name!r} is nested, which CSV and Excel cannot hold. Write Parquet or JSON Lines."
                )

    def _counted(self, table: pa.Table, guarded: int = 0) -> Written:
        return Written(len(table), len(table) - table[self.label].null_count if self.label else 0, guarded)

    def text(self, tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[tuple[pa.Buffer, Written]]:
        """A text part, some whole lines at a time."""
        if self.kind.format == "csv" and not self.single:
            yield delimited.header(schema.names, self.kind.delimiter), Written()
        for whole in tables:
            height = max(_TEXT_BYTES * len(whole) // max(whole.get_total_buffer_size() + 8 * len(whole), 1), 1)
            for table in (whole.slice(start, height) for start in range(0, len(whole), height)):
                if self.kind.format == "jsonl":
                    yield json_lines.encode(table, schema), self._counted(table)
                else:
                    safe, guarded = delimited.guard_formulas(table) if self.single else (table, 0)
                    yield delimited.encode(safe, self.kind.delimiter), self._counted(table, guarded)

    def write_part(self, tables: Iterable[pa.Table], schema: pa.Schema, folder: Location, name: str) -> Written:
        """`name` has no ending."""
        with storage_errors("write", folder):
            if self.part_format == "parquet":
                return merge_written(self._write_parquet(tables, schema, folder, name + self.token))
            written = []
            with _create(folder / f"{name}{self.token}.{self.part_format}") as sink:
                for lines, counted in self.text(tables, schema):
                    sink.write(lines)
                    written.append(counted)
            return merge_written(written)

    def _write_parquet(
        self, tables: Iterable[pa.Table], schema: pa.Schema, folder: Location, name: str
    ) -> Iterator[Written]:
        stored = schema if self.stored is None else self.stored
        divide = self.partitioner or (partial(hive.partitions, self.partition_by) if self.partition_by else None)
        writers, opened = dict[str, pq.ParquetWriter](), Counter[str]()

        def writer(partition: str, names: list[str]) -> pq.ParquetWriter:
            if partition not in writers:
                if len(writers) == _OPEN_FILES:
                    files.close()
                    writers.clear()
                again, opened[partition] = f"-{opened[partition]}" * (partition in opened), opened[partition] + 1
                if len(opened) > _MAX_PARTITIONS:
                    raise LimitError(f"partition_by= makes over {_MAX_PARTITIONS:,} folders. Choose a coarser column.")
                (folder / partition).make_folder()
                sink = files.enter_context(_create(folder / partition / f"{name}{again}.parquet"))
                own = pa.schema(map(stored.field, names), stored.metadata)
                writers[partition] = files.enter_context(pq.ParquetWriter(sink, own, **_PARQUET))
            return writers[partition]

        with ExitStack() as files:
            for table in filter(len, tables):
                yield self._counted(table := conform(table, stored, {}, {}))
                for partition, rows in divide(table) if divide else [("", table)]:
                    writer(partition, rows.column_names).write_table(rows)

    def join(self, folder: Location, names: list[str], target: Location) -> Written:
        """One file from the parts in `folder`, whose bytes stream through this process. Counts the guarded names."""
        found = [(folder / name).path for name in folder.files() if name.startswith("part-")]
        parts, guarded = map(folder.fs.open, sorted(found, key=name_order)), 0
        with storage_errors("write", target), _create(target) as raw, compressing(raw, self.kind.compression) as sink:
            if self.kind.format == "xlsx":
                excel.write_workbook(parts, names, sink)
                return Written()
            if self.kind.format == "csv":
                safe, guarded = delimited.guard_formulas(pa.table({"name": names}))
                sink.write(delimited.header(safe["name"].to_pylist(), self.kind.delimiter))
            for part in parts:
                with part:
                    shutil.copyfileobj(part, sink, 1 << 22)
        return Written(guarded=guarded)


def _is_binary(kind: pa.DataType) -> bool:
    return "binary" in str(getattr(kind, "storage_type", kind))


def _create(target: Location) -> Any:
    return pa.OSFile(target.path, "wb") if target.is_local else target.fs.open(target.path, "wb")
