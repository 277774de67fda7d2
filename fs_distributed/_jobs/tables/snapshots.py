"""Tables whose log says which of their files are live. One snapshot is taken, and both passes read it."""

import json
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fs_distributed._core.errors import FlyingSquidError, StorageError, require_extra
from fs_distributed._core.files import Location, locate, parsing

_LOGS = {"_delta_log": "Delta", "_spark_metadata": "Spark streaming", ".hoodie": "Hudi", "metadata": "Iceberg"}
_IN_LOG = re.compile(r"(?:^|/)(_delta_log|_spark_metadata|\.hoodie|metadata(?=/[^/]*\.metadata\.json(\.gz)?$))/")
_DELTA_OPTIONS = {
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


class LiveFile(NamedTuple):
    size: int
    partition: dict[str, Any]


class Snapshot(NamedTuple):
    root: Location
    files: dict[str, LiveFile]
    """By path."""
    schema: pa.Schema | None = None
    record: dict[str, Any] | None = None
    """What tells this snapshot from the table's others."""


def take_snapshot(root: Location, found: Collection[str]) -> Snapshot | None:
    """Of the table that the folder `root` is, or is a partition of. None for loose files, which are `found`."""
    if (log := _find_log(root, found)) is None:
        return None
    kind, table = _LOGS[log.name], log.parent
    if len(table.path) > len(root.path):
        raise StorageError(f"{root} holds the {kind} table {table}, whose files cannot be read loose. Give that table.")
    if kind == "Delta":
        return _delta(table)
    if kind == "Spark streaming":
        return _stream(log)
    raise StorageError(
        f"{table} is a {kind} table, and only its log says which files are live. Read it from a Spark catalog as "
        "table:NAME, or load it as a frame and call fsd.label."
    )


def _find_log(root: Location, found: Collection[str]) -> Location | None:
    for path in found:
        if log := _IN_LOG.search(path, len(root.path)):
            return root.at(path[: log.end(1)])
    while True:
        with suppress(StorageError):  # The right to read a folder need not reach those above it.
            for name in _LOGS:
                if (root / name).exists() and any(_IN_LOG.search(f"{name}/{file}") for file in (root / name).files()):
                    return root / name
        if "=" not in root.name and root.name != "data":
            return None
        root = root.parent


def _stream(log: Location) -> Snapshot:
    """A batch's files are listed when all of them are written. Paths are absolute, and the folder may have moved."""
    batches = {int(found[1]): name for name in log.files() if (found := re.fullmatch(r"([0-9]+)(\.compact)?", name))}
    first = max((number for number, name in batches.items() if name.endswith(".compact")), default=0)
    with parsing(str(log), "stream's log"):
        contents = [(log / name).read() for number, name in batches.items() if number >= first]
        entries = [json.loads(line) for content in contents for line in content.splitlines()[1:]]
        paths = {re.sub(r".*?/((?:[^/]*=[^/]*/)*[^/]*)$", r"\1", unquote(e["path"])): e["size"] for e in entries}
    return Snapshot(log.parent, {(log.parent / name).path: LiveFile(size, {}) for name, size in paths.items()})


def _delta(root: Location) -> Snapshot:
    require_extra("delta", "deltalake")
    from deltalake import DeltaTable

    given = root.fs.storage_options | root.fs.storage_options.get("client_kwargs", {})
    options = {_DELTA_OPTIONS[name]: value for name, value in given.items() if name in _DELTA_OPTIONS and value}
    if options.get("aws_endpoint_url", os.environ.get("AWS_ENDPOINT_URL", "")).startswith("http:"):
        options["aws_allow_http"] = "true"
    with _library_errors(root):
        table = DeltaTable(str(root), storage_options=options)
        table.to_pyarrow_dataset()  # It refuses the features under which the files do not hold the rows as they are.
        schema, actions = pa.schema(table.schema().to_arrow()), pa.table(table.get_add_actions())
    files = {}
    for action in actions.select({"path", "size_bytes", "partition"} & set(actions.column_names)).to_pylist():
        path = unquote(action["path"])
        path = locate(path).path if "://" in path else posixpath.join(root.path, path)
        files[path] = LiveFile(action["size_bytes"], action.get("partition") or {})
    return Snapshot(root, files, schema, {"format": "delta", "id": table.metadata().id, "version": table.version()})


@contextmanager
def _library_errors(root: Location) -> Iterator[None]:
    try:
        yield
    except FlyingSquidError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise StorageError(f"Cannot read the Delta table {root}: {reason} On Spark, read it as table:NAME.") from None
