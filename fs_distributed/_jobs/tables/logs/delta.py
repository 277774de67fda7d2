"""Delta tables, whose log deltalake reads and writes. The engines read and write the Parquet files."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.errors import ColumnError, StorageError, listed
from fs_distributed._core.files import Location, for_each
from fs_distributed._jobs.tables.hive import as_text, parse_folders
from fs_distributed._jobs.tables.logs.snapshot import RECORD, FieldIds, LiveFile, Snapshot, table_errors
from fs_distributed._jobs.tables.nested import with_children

LOG = "_delta_log"
_READABLE = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}
_OPTIONS = {
    "key": "aws_access_key_id",
    "secret": "aws_secret_access_key",
    "token": "aws_session_token",
    "endpoint_url": "aws_endpoint_url",
    "region_name": "aws_region",
    "account_name": "azure_storage_account_name",
    "account_key": "azure_storage_account_key",
    "sas_token": "azure_storage_sas_token",
}
"""From fsspec's storage options to those of deltalake."""
_RULES = (
    "delta.constraints.",
    "delta.invariants",
    "delta.generationExpression",
    "delta.identity.",
    "delta.columnMapping",
)


def open_table(root: Location) -> Any:
    with table_errors("read", "Delta", root):
        from deltalake import DeltaTable

        return DeltaTable(_url(root), storage_options=_storage_options(root))


def _url(root: Location) -> str:
    return "file://" + quote(root.path) if root.is_local else str(root)


def _storage_options(root: Location) -> dict[str, str]:
    given = root.fs.storage_options | root.fs.storage_options.get("client_kwargs", {})
    options = {_OPTIONS[name]: value for name, value in given.items() if name in _OPTIONS and value}
    if options.get("aws_endpoint_url", os.environ.get("AWS_ENDPOINT_URL", "")).startswith("http:"):
        options["aws_allow_http"] = "true"
    return options


def take_snapshot(root: Location) -> Snapshot:
    table = open_table(root)
    with table_errors("read", "Delta", root):
        if unknown := {name.removesuffix("-preview") for name in table.protocol().reader_features or ()} - _READABLE:
            raise NotImplementedError(f"it needs {listed(sorted(unknown))}, which is not supported")
        deleted = dict(_deleted_rows(table, root))
        files = {}
        for action in _live_files(table):
            path = _path(root, action["path"])
            files[path] = LiveFile(action["size_bytes"], action["partition"], deleted.pop(path, None))
        if deleted:
            raise LookupError(f"no file is found for the deletion vector of {min(deleted)}")
        schema = pa.schema(table.schema().to_arrow())
        mode = table.metadata().configuration.get("delta.columnMapping.mode", "none")
        record = {"format": "delta", "id": table.metadata().id, "version": table.version()}
        ids = None if mode == "none" else _field_ids(schema, mode == "id")
        return Snapshot(
            root, files, schema, record, ids, next((commit.get(RECORD) for commit in table.history(1)), None)
        )


def _path(root: Location, path: str) -> str:
    return root.at_url(path).path if "://" in path else (root / path).path


def _live_files(table: Any) -> Iterator[dict[str, Any]]:
    """A path is one in the table, or a URL."""
    actions = pa.table(table.get_add_actions())
    wanted = {"path", "size_bytes", "partition", "deletion_vector"}
    for action in actions.select(wanted & set(actions.column_names)).to_pylist():
        yield action | {"path": unquote(action["path"]), "partition": action.get("partition") or {}}


def _deleted_rows(table: Any, root: Location) -> Iterator[tuple[str, Any]]:
    if "deletionVectors" in (table.protocol().reader_features or ()):
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
            for url, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                yield _path(root, unquote(url)), partial(_set_bits, np.packbits(~np.asarray(kept.values)))


def _set_bits(packed: Any, file: Location) -> Any:
    return np.flatnonzero(np.unpackbits(packed))


def _field_ids(schema: pa.Schema, in_files: bool) -> FieldIds:
    names, ids = {}, {}

    def note(field: pa.Field, above: tuple[str, ...] = ()) -> pa.Field:
        declared = field.metadata or {}
        path = (*above, declared.get(b"delta.columnMapping.physicalName", field.name.encode()).decode())
        if number := declared.get(b"delta.columnMapping.id"):
            names[int(number)], ids[path] = field.name, int(number)
        with_children(field.type, partial(note, above=path))
        return field

    for field in schema:
        note(field)
    return FieldIds(names, ids, in_files)


def read_record(root: Location) -> dict[str, Any]:
    """That of the newest commit that has one."""
    return next((json.loads(commit[RECORD]) for commit in open_table(root).history() if RECORD in commit), {})


def check_writable(table: Any, root: Location) -> None:
    """Files that are added to the log are not checked against its rules."""
    declared = (
        json.dumps({k: v for k, v in table.metadata().configuration.items() if v != "none"}) + table.schema().to_json()
    )
    if rules := [rule.strip(".") for rule in _RULES if rule in declared]:
        raise StorageError(
            f"The Delta table {root} uses {listed(rules)}. Write it from a Spark catalog, as table:NAME."
        )


def create(staged: Location, schema: pa.Schema, keys: Sequence[str], record: str) -> None:
    """Makes a table of the parts in a folder."""
    with table_errors("write", "Delta", staged):
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import create_table_with_add_actions

        create_table_with_add_actions(
            _url(staged),
            Schema.from_arrow(schema),
            _additions(staged, _parts(staged)),
            partition_by=list(keys),
            storage_options=_storage_options(staged),
            commit_properties=CommitProperties({RECORD: record}),
        )


def overwrite(table: Any, root: Location, staged: Location, schema: pa.Schema, whole: bool, record: str) -> None:
    """One commit replaces the `whole` table, or the partitions that are staged. Until then the new files are unseen."""
    with table_errors("write", "Delta", root):
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import RemoveAction

        parts = _parts(staged)
        actions, keys, now = _additions(staged, parts), table.metadata().partition_columns, int(time.time() * 1000)
        if not whole:
            _check_same_columns(
                root, pa.schema(table.schema().to_arrow()), pa.schema(Schema.from_arrow(schema).to_arrow())
            )
            written = {tuple(action.partition_values[key] for key in keys) for action in actions}
            for old in _live_files(table):
                if tuple((texts := {key: as_text(old["partition"][key]) for key in keys}).values()) in written:
                    if old.get("deletion_vector"):  # The file would stay live, for deltalake cannot name its vector.
                        raise NotImplementedError("a partition has deletion vectors, which REORG or OPTIMIZE removes")
                    actions.append(RemoveAction(old["path"], True, now, old["size_bytes"], texts))
        for_each(lambda name: (staged / name).move(root / name), parts)
        table.create_write_transaction(
            actions,
            "overwrite" if whole else "append",
            Schema.from_arrow(schema) if whole else table.schema(),
            keys,
            commit_properties=CommitProperties({RECORD: record}),
        )


def _check_same_columns(root: Location, held: pa.Schema, made: pa.Schema) -> None:
    held_fields, made_fields = (
        {(field.name, str(field.type), field.nullable) for field in one} for one in (held, made)
    )
    if odd := sorted({name for name, *_ in held_fields ^ made_fields}):
        raise ColumnError(
            f"The other partitions of {root} differ from the output in {listed(odd)}. Leave out --partition-by to "
            "replace the whole table, or choose another output."
        )


def _parts(staged: Location) -> Mapping[str, Any]:
    return {name: info for name, info in staged.files().items() if name.endswith(".parquet")}


def _additions(staged: Location, parts: Mapping[str, Any]) -> list[Any]:
    from deltalake.transaction import AddAction

    def addition(name: str) -> AddAction:
        with staged.fs.open((staged / name).path, cache_type="none") as part:
            figures = json.dumps({"numRecords": pq.read_metadata(part).num_rows})
        partition = parse_folders(name.split("/")[:-1])
        return AddAction(name, parts[name]["size"], partition, int(time.time() * 1000), True, figures)

    return for_each(addition, parts)
