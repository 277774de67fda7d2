"""Delta tables, whose log deltalake reads and writes. The engines read and write the Parquet files."""

import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._core.errors import ColumnError, FlyingSquidError, StorageError, listed, require_extra
from fs_distributed._core.files import Location, for_each
from fs_distributed._jobs.tables.hive import as_text, parse_folders

LOG, RECORD = "_delta_log", "fs_distributed"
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


@contextmanager
def delta_errors(action: str, root: Location) -> Iterator[None]:
    require_extra("delta", "deltalake")
    try:
        yield
    except FlyingSquidError:
        raise
    except Exception as error:  # Its errors have no common class.
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise StorageError(f"Cannot {action} the Delta table {root}: {reason}.") from None


def open_table(root: Location) -> Any:
    with delta_errors("read", root):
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


def live_files(table: Any) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each one's path in the table, or its URL; its size; and its partition."""
    actions = pa.table(table.get_add_actions())
    for action in actions.select({"path", "size_bytes", "partition"} & set(actions.column_names)).to_pylist():
        yield unquote(action["path"]), action["size_bytes"], action.get("partition") or {}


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
    with delta_errors("write", staged):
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
    with delta_errors("write", root):
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import RemoveAction

        parts = _parts(staged)
        actions, keys, now = _additions(staged, parts), table.metadata().partition_columns, int(time.time() * 1000)
        if not whole:
            _check_same_columns(
                root, pa.schema(table.schema().to_arrow()), pa.schema(Schema.from_arrow(schema).to_arrow())
            )
            written = {tuple(action.partition_values[key] for key in keys) for action in actions}
            for path, size, partition in live_files(table):
                if tuple((texts := {key: as_text(partition[key]) for key in keys}).values()) in written:
                    actions.append(RemoveAction(path, True, now, size, texts))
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
