"""Each format's reader. A split is the share of one file that one task streams through, as Arrow tables."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from io import BufferedReader
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from fs_distributed._core.errors import StorageError
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.csv_dialect import CsvDialect, csv_dialect
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.schemas import spellings, unify

_SPLIT_ROWS = 1_000_000
_BATCH_BYTES = 1 << 26
_TEXT_BYTES = 1 << 24


@dataclass(frozen=True)
class Split(ABC):
    file: InputFile

    @abstractmethod
    def read(self, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
        """At least the columns `names`. `as_votes` allows any type that holds the same values."""


@dataclass(frozen=True)
class Description:
    schema: pa.Schema
    splits: list[Split]


def describe(options: InputOptions, file: InputFile) -> Description:
    if file.format == "parquet":
        return _describe_parquet(file)
    if file.format == "jsonl":
        schemas = [table.schema for table in JsonSplit(file).read((), False)]
        return Description(unify(schemas, spellings(schema.names for schema in schemas)), [JsonSplit(file)])
    if (layout := csv_dialect(file, options)) is None:
        return Description(pa.schema([]), [])
    return Description(pa.schema([(name, pa.string()) for name in layout.names]), [CsvSplit(file, layout)])


def _describe_parquet(file: InputFile) -> Description:
    with file.open(decompress=False) as stream:
        parquet = pq.ParquetFile(stream)
    groups: list[list[int]] = [[]]
    n_rows = n_bytes = 0
    for index in range(parquet.num_row_groups):
        if n_rows >= _SPLIT_ROWS or n_bytes >= 2 * _BATCH_BYTES:
            groups.append([])
            n_rows = n_bytes = 0
        group = parquet.metadata.row_group(index)
        n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
        groups[-1].append(index)
    return Description(parquet.schema_arrow, [ParquetSplit(file, tuple(group)) for group in groups if group])


@dataclass(frozen=True)
class ParquetSplit(Split):
    row_groups: tuple[int, ...]

    def read(self, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
        with self.file.open(decompress=False) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=not self.file.location.is_local)
            schema, wanted = parquet.schema_arrow, set(names)
            names = [name for name in schema.names if name in wanted]
            text = [name for name in names if schema.field(name).type in (pa.string(), pa.large_string())]
            if as_votes and text:  # Parquet already holds text as a dictionary.
                parquet = pq.ParquetFile(stream, metadata=parquet.metadata, read_dictionary=text)
            first = parquet.metadata.row_group(self.row_groups[0])
            row_bytes = len(names) + first.total_byte_size / max(first.num_rows, 1) * len(names) / len(schema)
            n_rows = int(min(max(_BATCH_BYTES / max(row_bytes, 1), 1024), 1 << 20))
            for batch in parquet.iter_batches(n_rows, self.row_groups, names, use_threads=False):
                yield pa.Table.from_batches([batch])


@dataclass(frozen=True)
class CsvSplit(Split):
    """Every column is read as text, so that nothing is reinterpreted. A file is one split, because a quoted
    line break cannot be told from the end of a row without reading from the start."""

    layout: CsvDialect

    def read(self, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
        layout = self.layout
        with self.file.open() as stream:
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=layout.names,
                    skip_rows=layout.header_lines,
                    encoding=layout.encoding,
                    block_size=_TEXT_BYTES,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=self._uneven
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(layout.names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            ):
                table = pa.Table.from_batches([batch])
                if not layout.keeps_blank_rows and all(column.null_count for column in table.columns):
                    table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
                yield table

    def _uneven(self, row: Any) -> str:
        return "error" if row.text.replace(self.layout.delimiter, "").strip() else "skip"


@dataclass(frozen=True)
class JsonSplit(Split):
    """Read by Polars, which unlike Arrow leaves dates as text and accepts a column of mixed types."""

    def read(self, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
        import polars as pl

        with self.file.open() as stream:
            reader = BufferedReader(stream)
            while lines := reader.read(_TEXT_BYTES) + reader.readline():
                if not (lines := lines.removeprefix(b"\xef\xbb\xbf").strip()):
                    continue
                try:
                    frame = pl.read_ndjson(lines, infer_schema_length=None)
                except pl.exceptions.PolarsError as error:
                    raise StorageError(
                        f"Cannot read {self.file.location} as JSON Lines, which is one UTF-8 object a line, "
                        f"with null for NaN. At fault: {_first_bad_line(lines) or str(error)[:200]}"
                    ) from error
                yield frame.cast({pl.Int128: pl.Decimal(38, 0)}).to_arrow()


def _first_bad_line(lines: bytes) -> str:
    """Polars gives no line."""
    for line in filter(bytes.strip, lines.split(b"\n")):
        with suppress(ValueError):
            if isinstance(json.loads(line, parse_constant=int), dict):
                continue
        return repr(line[:200])[1:]
    return ""
