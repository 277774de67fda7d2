"""Replaces the rows of an Iceberg table, in one commit, by Parquet files that the engines wrote."""

import json
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog import Catalog
from pyiceberg.io import pyarrow as iceberg_arrow
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionSpec, partition_record_value
from pyiceberg.schema import Schema
from pyiceberg.table import Table, Transaction
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.typedef import Record

from fs_distributed._core.errors import ColumnError, OptionError, listed
from fs_distributed._core.files import Location, for_each
from fs_distributed._core.votes.columns import normal_name
from fs_distributed._jobs.tables.hive import Partitioner, by_folder, parse_folders
from fs_distributed._jobs.tables.logs.iceberg import table_io
from fs_distributed._jobs.tables.logs.iceberg_folder import FolderIO, folder_table
from fs_distributed._jobs.tables.logs.snapshot import RECORD


@dataclass
class Commit:
    change: Transaction
    io: FolderIO
    table: Table | None = None
    """None for a new one, which starts without columns."""
    whole: bool = True
    """Whether all rows are replaced, or only the partitions that get some."""

    @staticmethod
    def to(table: Table, keys: Sequence[str], storage_options: dict[str, Any] | None = None) -> Commit:
        own = [field.name for _, field in _sources(table.metadata)]
        if keys and set(map(normal_name, keys)) != set(map(normal_name, own)):
            raise OptionError(f"The Iceberg table is partitioned by {listed(own)}, not {listed(keys)}.")
        return Commit(table.transaction(), table_io(table, storage_options), table, not keys)

    @staticmethod
    def creating(catalog: Catalog, name: tuple[str, ...], storage_options: dict[str, Any] | None) -> Commit:
        change = catalog.create_table_transaction(name, Schema())
        return Commit(change, table_io(change._table, storage_options))

    @staticmethod
    def creating_folder(staged: Location, place: Location) -> Commit:
        url = f"file://{place.path}" if place.is_local else str(place)
        table = folder_table(staged, new_table_metadata(Schema(), PartitionSpec(), UNSORTED_SORT_ORDER, url))
        return Commit(table.transaction(), table_io(table))

    def prepare(self, schema: pa.Schema, keys: Sequence[str]) -> pa.Schema:
        """Gives the table the output's columns, and returns the schema for its files, with their ids."""
        held = self.change.table_metadata.schema().as_arrow().names
        dropped = [name for name in held if name not in schema.names]
        if not self.whole and (odd := dropped + [name for name in schema.names if name not in held]):
            raise ColumnError(
                f"The table's other partitions differ from the output in {listed(odd)}. Leave out --partition-by to "
                "replace the whole table, or choose another output."
            )
        if lacking := [field.name for _, field in _sources(self.change.table_metadata) if field.name in dropped]:
            raise ColumnError(f"The table is partitioned by {listed(lacking)}, which the output lacks.")
        with self.change.update_schema() as columns:
            for name in dropped:
                columns.delete_column((name,))
            columns.union_by_name(schema)
        with self.change.update_spec() as spec:
            for key in () if self.table else keys:
                spec.add_identity(key)
        return self.change.table_metadata.schema().as_arrow()

    def partitioner(self) -> Partitioner | None:
        return partial(_partitions, sources) if (sources := _sources(self.change.table_metadata)) else None

    def finish(self, parts: Location, record: str) -> None:
        """The files are moved into the table first, where they are unseen until the commit."""
        metadata, names = self.change.table_metadata, [name for name in parts.files() if name.endswith(".parquet")]
        added = dict(zip(names, for_each(partial(_data_file, metadata, parts), names), strict=True))
        removed = [task.file for task in self.table.scan().plan_files()] if self.table else []
        if not self.whole:
            if any(file.spec_id != metadata.default_spec_id for file in removed):
                raise NotImplementedError("it has files of an earlier partitioning, so it can only be replaced whole")
            written = {file.partition for file in added.values()}
            removed = [file for file in removed if file.partition in written]
        for_each(lambda name: (parts / name).move(self.io.place(added[name].file_path)), names)
        # All summaries are read with the table, and a model can be large. Iceberg's clean-up spares a hidden file.
        (self.io.root / (kept := f"metadata/_{RECORD}-{secrets.token_hex(8)}.json")).write(record.encode())
        with self.change.update_snapshot({RECORD: kept}).overwrite() as snapshot:
            for file in removed:
                snapshot.delete_data_file(file)
            for file in added.values():
                snapshot.append_data_file(file)
        self.change.commit_transaction()


def _sources(metadata: Any) -> list[tuple[Any, Any]]:
    """Each key's transform, such as the day of a time or a bucket, and its column."""
    return [(key.transform, metadata.schema().find_field(key.source_id)) for key in metadata.spec().fields]


def _keys(sources: Sequence[tuple[Any, Any]], rows: pa.Table) -> pa.Table:
    keys = [transform.pyarrow_transform(field.field_type)(rows[field.name]) for transform, field in sources]
    return pa.table(keys, [f"key{index}" for index in range(len(keys))])


def _partitions(sources: Sequence[tuple[Any, Any]], rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """The folders' names only carry the keys to the commit."""
    return by_folder(rows, _keys(sources, rows), lambda key: None if key is None else str(key))


def _data_file(metadata: Any, parts: Location, name: str) -> DataFile:
    schema = metadata.schema()
    with parts.fs.open((parts / name).path, cache_type="none") as part:
        footer, size = pq.read_metadata(part), part.seek(0, 2)
    statistics = iceberg_arrow.data_file_statistics_from_parquet_metadata(
        footer,
        iceberg_arrow.compute_statistics_plan(schema, metadata.properties),
        iceberg_arrow.parquet_path_to_id_mapping(schema),
    )
    kinds = _keys(_sources(metadata), schema.as_arrow().empty_table()).schema.types
    texts = parse_folders(name.split("/")[:-1]).values()
    values = [
        partition_record_value(key, pa.scalar(text, pa.string()).cast(kind).as_py(), schema)
        for key, text, kind in zip(metadata.spec().fields, texts, kinds, strict=True)
    ]
    file = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"{metadata.location}/data/{secrets.token_hex(8)}-{name.rpartition('/')[2]}",
        file_format=FileFormat.PARQUET,
        partition=Record(*values),
        file_size_in_bytes=size,
        **statistics.to_serialized_dict(),
    )
    file.spec_id = metadata.default_spec_id
    return file


def read_record(table: Table) -> dict[str, Any]:
    """That of the newest snapshot that has one."""
    assert isinstance(table.io, FolderIO)
    kept = [name for snapshot in table.snapshots() if snapshot.summary and (name := snapshot.summary[RECORD])]
    return dict(json.loads((table.io.root / kept[-1]).read())) if kept else {}
