"""Parquet, in splits of whole row groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.split import Description, Split

_SPLIT_ROWS, _SPLIT_BYTES = 1_000_000, 1 << 27
_BATCH_BYTES = 1 << 26


def describe_parquet(file: InputFile, options: InputOptions) -> Description:
    with file.open() as stream:
        parquet = pq.ParquetFile(stream)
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
    return Description(parquet.schema_arrow, splits)


@dataclass(frozen=True)
class ParquetSplit(Split):
    row_groups: tuple[int, ...]
    n_rows: int

    @property
    def estimated_rows(self) -> int:
        return self.n_rows

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        with self.file.open() as stream:
            footer = pq.ParquetFile(stream)
            schema, groups = footer.schema_arrow, [footer.metadata.row_group(index) for index in self.row_groups]
            names = [name for name in schema.names if name in wanted]
            text = [name for name in names if schema.field(name).type in (pa.string(), pa.large_string())]
            # Without a buffer, Arrow holds each column of a row group whole.
            huge = any(group.total_byte_size > _SPLIT_BYTES for group in groups)
            parquet = pq.ParquetFile(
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
