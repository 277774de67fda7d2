"""Parquet, in splits of whole row groups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.nested import with_children
from fs_distributed._jobs.tables.readers.split import Description, Split
from fs_distributed._jobs.tables.where import Predicate, Where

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
        if pa.types.is_nested(field.type):
            return field.with_type(with_children(field.type, zoned))
        return field.with_type(pa.timestamp("us", "UTC")) if next(leaves) == "INT96" else field

    return pa.schema(map(zoned, schema), schema.metadata)


@dataclass(frozen=True)
class ParquetSplit(Split):
    row_groups: tuple[int, ...]
    n_rows: int
    where: Where | None = None

    @property
    def estimated_rows(self) -> int:
        return self.n_rows

    def narrowed(self, where: Where) -> Split:
        return replace(self, where=where)

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            footer = _open(stream)
            stored, ids = footer.schema_arrow, self.file.field_ids
            today = map(ids.renamed, stored) if ids else stored
            fields = {name: own for name, own in zip(stored.names, today, strict=True) if own.name in wanted}
            chosen = self._chosen(footer, {name: wanted[own.name] for name, own in fields.items()})
            if not chosen:
                return
            groups = [footer.metadata.row_group(index) for index in chosen]
            text = [name for name, own in fields.items() if own.type in (pa.string(), pa.large_string())]
            # Without a buffer, Arrow holds each column of a row group whole.
            huge = any(group.total_byte_size > _SPLIT_BYTES for group in groups)
            parquet = _open(
                stream,
                metadata=footer.metadata,
                read_dictionary=text if as_votes else None,  # Parquet already holds text as a dictionary.
                buffer_size=huge * max(_BATCH_BYTES // 4 // len(stored), 1 << 16),
                pre_buffer=not (huge or self.file.location.is_local),
                page_checksum_verification=True,
            )
            row_bytes = len(fields) * (1 + groups[0].total_byte_size / max(groups[0].num_rows, 1) / len(stored))
            n_rows = int(min(max(_BATCH_BYTES / max(row_bytes, 1), 1024), 1 << 20))
            batches = parquet.iter_batches(n_rows, chosen, list(fields), use_threads=False)
            for batch in self._live(batches, footer.metadata, chosen) if self.file.deleted else batches:
                yield pa.Table.from_batches([_renamed(batch, fields) if ids else batch])

    def _chosen(self, footer: pq.ParquetFile, fields: Mapping[str, pa.Field]) -> list[int]:
        """The row groups whose bounds allow a row that `where` wants. `fields` are the table's, by the file's names."""
        if (where := self.where) is None:
            return list(self.row_groups)
        stored = footer.schema_arrow
        same = {name: field for name, field in fields.items() if _has_bounds(stored.field(name).type, field.type)}
        leaves = {same[leaf.path].name: index for index, leaf in enumerate(footer.schema) if leaf.path in same}
        kinds = {field.name: field.type for field in same.values()}

        def may_hold(group: Any, predicate: Predicate) -> bool:
            bounds = predicate.column in leaves and group.column(leaves[predicate.column]).statistics
            if not (bounds and bounds.has_min_max):
                return True
            return predicate.may_hold_between(pa.array([bounds.min, bounds.max], kinds[predicate.column]))

        return [index for index in self.row_groups if where.fold(partial(may_hold, footer.metadata.row_group(index)))]

    def _live(self, batches: Iterable[pa.RecordBatch], metadata: Any, chosen: list[int]) -> Iterator[pa.RecordBatch]:
        """Without the rows that the table's log has deleted."""
        assert self.file.deleted
        starts = np.cumsum([0, *(metadata.row_group(index).num_rows for index in range(metadata.num_row_groups))])
        live = np.ones(starts[-1], bool)
        live[self.file.deleted(self.file.location)] = False
        live = np.concatenate([live[starts[index] : starts[index + 1]] for index in chosen])
        for batch in batches:
            own, live = live[: len(batch)], live[len(batch) :]
            yield batch.filter(own)


def _has_bounds(stored: pa.DataType, read_as: pa.DataType) -> bool:
    """Whether the file's bounds hold for the column as it is read. A datetime has no nanoseconds."""
    if {stored, read_as} <= {pa.string(), pa.large_string()}:
        return True
    return stored == read_as and pa.types.is_primitive(stored) and getattr(stored, "unit", "") != "ns"


def _renamed(batch: pa.RecordBatch, fields: Mapping[str, pa.Field]) -> pa.RecordBatch:
    if not fields:
        return batch
    own = [fields[name] for name in batch.schema.names]
    columns = [c.view(f.type) if pa.types.is_nested(f.type) else c for c, f in zip(batch.columns, own, strict=True)]
    return pa.record_batch(columns, [field.name for field in own])
