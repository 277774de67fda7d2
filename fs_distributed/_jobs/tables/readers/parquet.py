"""Parquet, in splits of whole row groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.split import Description, Split

_SPLIT_ROWS, _SPLIT_BYTES = 1_000_000, 1 << 27
_BATCH_BYTES = 1 << 26


def describe_parquet(file: InputFile, options: InputOptions) -> Description:
    with file.open() as stream:
        parquet = _open(stream)
    groups: list[list[int]] = [[]]
    n_rows = n_bytes = 0
    for index in range(parquet.num_row_groups):
        if n_rows >= _SPLIT_ROWS or n_bytes >= _SPLIT_BYTES:
            groups.append([])
            n_rows = n_bytes = 0
        group = parquet.metadata.row_group(index)
        n_rows, n_bytes = n_rows + group.num_rows, n_bytes + group.total_byte_size
        groups[-1].append(index)
    heights = [sum(parquet.metadata.row_group(index).num_rows for index in group) for group in groups]
    splits: list[Split] = [ParquetSplit(file, tuple(g), n) for g, n in zip(groups, heights, strict=True) if n]
    return Description(_schema(parquet), splits)


def parquet_schema(stream: Any) -> pa.Schema:
    return _schema(_open(stream))


def _open(stream: Any, metadata: Any = None, **options: Any) -> pq.ParquetFile:
    """Spark and Hive write times as INT96. Arrow would read nanoseconds, which wrap round past the year 2262."""
    metadata = metadata or pq.read_metadata(stream)
    unit = "ns" if _is_arrows(metadata) else "us"
    return pq.ParquetFile(stream, metadata=metadata, coerce_int96_timestamp_unit=unit, **options)


def _is_arrows(metadata: Any) -> bool:
    return b"ARROW:schema" in (metadata.metadata or {})


def _schema(parquet: pq.ParquetFile) -> pa.Schema:
    """An INT96 is an instant, and without a zone Spark would read the output's column as another type."""
    schema, stored = parquet.schema_arrow, [column.physical_type for column in parquet.schema]
    if "INT96" not in stored or _is_arrows(parquet.metadata):
        return schema
    leaves = iter(stored)

    def zoned(field: pa.Field) -> pa.Field:
        if pa.types.is_struct(kind := field.type):
            return field.with_type(pa.struct(map(zoned, kind)))
        if pa.types.is_map(kind):
            return field.with_type(pa.map_(zoned(kind.key_field), zoned(kind.item_field)))
        if pa.types.is_list(kind):
            return field.with_type(pa.list_(zoned(kind.value_field)))
        return field.with_type(pa.timestamp("us", "UTC")) if next(leaves) == "INT96" else field

    return pa.schema(map(zoned, schema), schema.metadata)


@dataclass(frozen=True)
class ParquetSplit(Split):
    row_groups: tuple[int, ...]
    n_rows: int

    @property
    def estimated_rows(self) -> int:
        return self.n_rows

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            footer = _open(stream)
            schema, groups = footer.schema_arrow, [footer.metadata.row_group(index) for index in self.row_groups]
            names = [name for name in schema.names if name in wanted]
            text = [name for name in names if schema.field(name).type in (pa.string(), pa.large_string())]
            # Without a buffer, Arrow holds each column of a row group whole.
            huge = any(group.total_byte_size > _SPLIT_BYTES for group in groups)
            parquet = _open(
                stream,
                metadata=footer.metadata,
                read_dictionary=text if as_votes else None,  # Parquet already holds text as a dictionary.
                buffer_size=huge * max(_BATCH_BYTES // 4 // len(schema), 1 << 16),
                pre_buffer=not (huge or self.file.location.is_local),
                page_checksum_verification=True,
            )
            row_bytes = len(names) * (1 + groups[0].total_byte_size / max(groups[0].num_rows, 1) / len(schema))
            n_rows = int(min(max(_BATCH_BYTES / max(row_bytes, 1), 1024), 1 << 20))
            for batch in parquet.iter_batches(n_rows, self.row_groups, names, use_threads=False):
                yield pa.Table.from_batches([batch])
