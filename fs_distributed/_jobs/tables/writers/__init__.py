"""Writes a stream of Arrow tables as one part, and joins parts into one file. Both engines write text through these."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables.formats import FileKind, compressing
from fs_distributed._jobs.tables.writers import delimited, excel, json_lines

_TEXT_BYTES = 1 << 23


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

    @property
    def part_format(self) -> str:
        return self.kind.format if self.kind.format in ("csv", "jsonl") else "parquet"

    def check(self, schema: pa.Schema) -> None:
        for field in schema if self.kind.format != "parquet" else ():
            if "binary" in str(field.type):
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

    def write_part(self, tables: Iterable[pa.Table], schema: pa.Schema, target: Location) -> Written:
        written = []
        with storage_errors("write", target), _create(target) as sink:
            if self.part_format != "parquet":
                for lines, counted in self.text(tables, schema):
                    sink.write(lines)
                    written.append(counted)
            else:
                with pq.ParquetWriter(sink, schema, write_page_checksum=True) as writer:
                    for table in tables:
                        writer.write_table(table if table.schema == schema else table.cast(schema))
                        written.append(self._counted(table))
        return merge_written(written)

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


def _create(target: Location) -> Any:
    return pa.OSFile(target.path, "wb") if target.is_local else target.fs.open(target.path, "wb")
