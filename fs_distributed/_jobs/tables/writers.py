"""Writes a stream of Arrow tables as one file, and joins text parts into one."""

import shutil
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables.formats import FileKind


def check_flat(nested: Iterable[str], kind: FileKind) -> None:
    if kind.format == "csv" and (name := next(iter(nested), None)):
        raise ColumnError(f"Column {name!r} is nested or binary, which CSV cannot hold. Write Parquet or JSON Lines.")


def write_part(tables: Iterable[pa.Table], schema: pa.Schema, target: Location, kind: FileKind, header: bool) -> None:
    with storage_errors("write", target), _create(target) as sink:
        if kind.format == "jsonl":
            import polars as pl

            for table in tables:
                # A decimal would be written as a string, and these hold the integers past 64 bits.
                sink.write(pl.DataFrame(table).cast({pl.Decimal(38, 0): pl.Int128}).write_ndjson().encode())
            return
        if kind.format == "csv":
            options = pyarrow.csv.WriteOptions(include_header=header, delimiter=kind.delimiter)
            writer = pyarrow.csv.CSVWriter(sink, schema, write_options=options)
        else:
            writer = pq.ParquetWriter(sink, schema)
        with writer:
            for table in tables:
                writer.write_table(table)


def join_parts(folder: Location, names: list[str], target: Location, kind: FileKind) -> None:
    """One text file from parts that have no header. The bytes stream through this process."""
    parts = sorted(
        (path for path in folder.fs.find(folder.path) if "/part-" in path[len(folder.path) :]), key=name_order
    )
    with storage_errors("write", target), pa.output_stream(_create(target), compression=kind.compression) as sink:
        if kind.format == "csv":
            empty = pa.schema([(name, pa.string()) for name in names]).empty_table()
            pyarrow.csv.write_csv(empty, sink, pyarrow.csv.WriteOptions(delimiter=kind.delimiter))
        for part in parts:
            with folder.fs.open(part) as source:
                shutil.copyfileobj(source, sink, 1 << 22)


def _create(target: Location) -> Any:
    return pa.OSFile(target.path, "wb") if target.is_local else target.fs.open(target.path, "wb")
