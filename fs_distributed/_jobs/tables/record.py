"""The record of what made an output, kept where no table reader trips on it."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.files import Location, for_each, parsing, storage_errors
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.logs import delta
from fs_distributed._jobs.tables.logs.finding import table_format
from fs_distributed._jobs.tables.logs.snapshot import table_errors
from fs_distributed._jobs.tables.readers.parquet import parquet_schema
from fs_distributed._model.model import LabelModel

_JSON, _PARQUET, _KEY = "_fs_distributed.json", "_fs_distributed.parquet", b"fs_distributed"


def write_record(folder: Location, kind: FileKind, record: str) -> None:
    """Beside Parquet it is the footer of a part with no rows, because Polars reads even files that start with _."""
    if kind.format != "parquet":
        return (folder / _JSON).write(record.encode())
    first = folder / min(name for name in folder.files() if name.endswith(".parquet"))
    with storage_errors("write", folder), folder.fs.open(first.path, cache_type="none") as part:
        schema = parquet_schema(part)
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(sink, schema) as writer:
        writer.add_key_value_metadata({_KEY: record})
    return (folder / _PARQUET).write(sink.getvalue().to_pybytes())


def write_sidecar(file: Location, record: str) -> None:
    _sidecar(file).write(record.encode())


def _sidecar(file: Location) -> Location:
    return file.parent / f"_{file.name}{_JSON}"


def _find(output: Location) -> Location | None:
    """Of a partitioned folder, it is the last partition's."""
    for file in (output / _PARQUET, output / _JSON, _sidecar(output)):
        if file.exists():
            return file
    nested = [name for name in output.files() if "=" in name and name.endswith("/" + _PARQUET)]
    return output / max(nested) if nested else None


def read_record(output: Location) -> dict[str, Any]:
    """Empty for anything that a job did not write."""
    if (kind := table_format(output)) == "delta":
        return delta.read_record(output)
    if kind == "iceberg":
        with table_errors("read", "Iceberg", output):
            from fs_distributed._jobs.tables.logs import iceberg_commit, iceberg_folder

            return iceberg_commit.read_record(iceberg_folder.open_folder(output))
    return _read(file) if (file := _find(output)) else {}


def file_records(listing: Listing) -> list[dict[str, Any]]:
    """For each file, the record of the job that wrote it. Those of a table's partitions may be of different jobs."""
    if listing.snapshot:
        record = json.loads(listing.snapshot.made_by or "{}")
        return [{} if record.get("options", {}).get("partition_by") else record] * len(listing.files)
    places, found = [file.location for file in listing.files], listing.others
    if places == [listing.source] and _sidecar(listing.source).exists():
        found = frozenset([_sidecar(listing.source).path])
    beside = [(_sidecar(place), place.parent / _PARQUET, place.parent / _JSON) for place in places if found]
    paths = [next((one.path for one in own if one.path in found), "") for own in beside]
    distinct = sorted(set(paths) - {""})
    records = dict(zip(distinct, for_each(_read, map(listing.source.at, distinct)), strict=True))
    return [records.get(path, {}) for path in paths] or [{}] * len(places)


def _read(file: Location) -> dict[str, Any]:
    with parsing(str(file), "record"):
        content = file.read()
        return dict(
            json.loads(pq.read_metadata(pa.BufferReader(content)).metadata[_KEY] if file.name == _PARQUET else content)
        )


def recorded_model(record: Mapping[str, Any], source: str) -> LabelModel | None:
    document = record.get("model_file")
    return LabelModel.from_bytes(json.dumps(document).encode(), source) if document else None
