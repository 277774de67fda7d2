"""Opens Iceberg tables. PyIceberg plans the scan, and the engines read the Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pyiceberg import expressions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.io.fsspec import FsspecFileIO
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import DataFile, FileFormat
from pyiceberg.schema import index_by_id
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform
from pyiceberg.utils.config import Config

from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import Location, locate, storage_errors
from fs_distributed._jobs.tables.logs.iceberg_folder import FolderIO
from fs_distributed._jobs.tables.logs.snapshot import RECORD, FieldIds, LiveFile, Snapshot
from fs_distributed._jobs.tables.where import Predicate, Where

_ORDERS = {
    "<": expressions.LessThan,
    "<=": expressions.LessThanOrEqual,
    ">": expressions.GreaterThan,
    ">=": expressions.GreaterThanOrEqual,
}


def find_catalog(name: str) -> tuple[Catalog, tuple[str, ...]]:
    """The catalog that the name starts with, or else the default one; and the table's name there."""
    first, *rest = (part.strip("`") for part in name.split("."))
    if len(rest) > 1 and Config().get_catalog_config(first):
        return load_catalog(first), tuple(rest)
    if not Config().get_catalog_config(Config().get_default_catalog_name()):
        raise OptionError(
            f"table:{name} is a catalog table, and PyIceberg is set up for no such catalog. Describe it in "
            ".pyiceberg.yaml, or pass --engine spark for one of Spark's."
        )
    return load_catalog(), (first, *rest)


def table_io(table: Table, storage_options: dict[str, Any] | None = None) -> FolderIO:
    """Reaches the table's files through fsspec, as workers will: with its catalog's credentials, if it has one."""
    if isinstance(table.io, FolderIO):
        return table.io
    if not storage_options and (scheme := table.location().partition(":")[0]) in ("s3", "s3a", "gs", "gcs"):
        storage_options = FsspecFileIO(table.io.properties).get_fs(scheme).storage_options
    return FolderIO(locate(table.location(), storage_options), table.location())


def take_snapshot(table: Table, io: FolderIO, where: Where | None) -> Snapshot:
    fields = index_by_id(table.schema())
    if defaulted := [field.name for field in fields.values() if field.initial_default is not None]:
        raise NotImplementedError(f"its column {defaulted[0]!r} has a default value, which is not supported")
    schema = schema_to_pyarrow(table.schema(), include_field_ids=False)
    wanted = where.bind(schema.names).fold(partial(_expression, schema)) if where else expressions.AlwaysTrue()
    files = {}
    for task in table.scan(wanted).plan_files():
        if odd := {file.file_format for file in (task.file, *task.delete_files)} & {FileFormat.AVRO, FileFormat.ORC}:
            raise NotImplementedError(f"it has {odd.pop().name} files, and only Parquet is supported")
        place, partition = io.place(task.file.file_path), dict(_identities(table, schema, task.file))
        files[place.path] = LiveFile(task.file.file_size_in_bytes, partition, _deleted(io, task))
    mapping = table.name_mapping() or table.schema().name_mapping
    field_ids = FieldIds({number: field.name for number, field in fields.items()}, dict(_paths(mapping)), True)
    record = {"format": "iceberg", "id": str(table.metadata.table_uuid), "version": table.metadata.current_snapshot_id}
    kept = (current := table.current_snapshot()) and current.summary and current.summary[RECORD]
    return Snapshot(io.root, files, schema, record, field_ids, (io.root / kept).read().decode() if kept else None)


def _expression(schema: pa.Schema, predicate: Predicate) -> Any:
    """It may pass more files than hold such rows, and never fewer."""
    kind, scalars = predicate.operands(own := schema.field(predicate.column).type)
    plain = pa.types.is_integer(own) or pa.types.is_temporal(own) or own in (pa.large_string(), pa.bool_())
    exact = plain and kind == own and all(scalar.type == own for scalar in scalars)
    if not exact or predicate.negated or predicate.operator in ("like", "null"):
        return expressions.AlwaysTrue()
    values = [scalar.as_py() for scalar in scalars]
    if predicate.operator == "in":
        return expressions.In(predicate.column, values)  # type: ignore[arg-type, call-arg]
    return _ORDERS[predicate.operator](predicate.column, values[0])


def _identities(table: Table, schema: pa.Schema, file: DataFile) -> Iterator[tuple[str, Any]]:
    """The files of a table that was migrated from Hive do not hold these columns."""
    for index, key in enumerate(table.specs()[file.spec_id].fields):
        name = table.schema().find_column_name(key.source_id)
        if isinstance(key.transform, IdentityTransform) and name and name in schema.names:
            yield name, pa.scalar(file.partition[index], schema.field(name).type).as_py()


def _paths(mapping: Iterable[Any], above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], int]]:
    for field in mapping:
        for name in field.names:
            yield (*above, name), field.field_id
            yield from _paths(field.fields, (*above, name))


def _deleted(io: FolderIO, task: FileScanTask) -> Any:
    deletes = [(str(io.place(file.file_path)), file.file_format == FileFormat.PUFFIN) for file in task.delete_files]
    return partial(_read_deleted, task.file.file_path, deletes) if deletes else None


def _read_deleted(data_url: str, deletes: Sequence[tuple[str, bool]], data: Location) -> NDArray[Any]:
    positions = [np.empty(0, np.int64)]
    for url, is_vector in deletes:
        place = data.at_url(url)
        if is_vector:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(place.read()))
            positions += [one.to_vector().to_numpy() for one in vectors if one.referenced_data_file == data_url]
        else:
            with storage_errors("read", place), place.fs.open(place.path) as file:
                rows = pq.read_table(file, columns=["pos"], filters=[("file_path", "=", data_url)])
            positions.append(rows["pos"].to_numpy())
    return np.concatenate(positions)
