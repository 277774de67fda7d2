"""Finds the log of the table that a path belongs to, and takes a snapshot by it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location, parsing
from fs_distributed._jobs.tables.logs import delta
from fs_distributed._jobs.tables.logs.snapshot import LiveFile, Snapshot, table_errors
from fs_distributed._jobs.tables.where import Where

_LOGS = {"_delta_log": "Delta", "_spark_metadata": "Spark streaming", ".hoodie": "Hudi", "metadata": "Iceberg"}
_IN_LOG = re.compile(r"(?:^|/)(_delta_log|_spark_metadata|\.hoodie|metadata(?=/[^/]*\.metadata\.json(\.gz)?$))/")


def take_snapshot(root: Location, found: Collection[str], where: Where | None) -> Snapshot | None:
    """Of the table that `root` is, or is a partition or a version of. None for loose files, which are `found`."""
    if root.path in found:
        is_version = root.parent.name == "metadata" and ".metadata.json" in root.name
        return _iceberg(root.parent.parent, where, root.name) if is_version else None
    if (log := _find_log(root, found)) is None:
        return None
    kind, table = _LOGS[log.name], log.parent
    if len(table.path) > len(root.path):
        raise StorageError(f"{root} holds the {kind} table {table}, whose files cannot be read loose. Give that table.")
    if kind == "Delta":
        return delta.take_snapshot(table)
    if kind == "Spark streaming":
        return _stream(log)
    if kind == "Iceberg" and root == table:
        return _iceberg(table, where)
    if kind == "Iceberg":
        raise StorageError(f"{root} is part of the Iceberg table {table}. Give that, and choose rows with --where.")
    raise StorageError(
        f"{table} is a table of {kind}, whose log alone says which files are live. Read it from a Spark catalog as "
        "table:NAME, or load it as a frame and call fsd.label."
    )


def table_format(place: Location) -> str | None:
    return "delta" if (place / delta.LOG).exists() else "iceberg" if _has_log(place, "metadata") else None


def catalog_snapshot(name: str, storage_options: dict[str, Any] | None, where: Where | None) -> Snapshot:
    """Of a table in one of PyIceberg's catalogs."""
    with table_errors("read", "Iceberg", name):
        from fs_distributed._jobs.tables.logs import iceberg

        catalog, identifier = iceberg.find_catalog(name)
        table = catalog.load_table(identifier)
        return iceberg.take_snapshot(table, iceberg.table_io(table, storage_options), where)


def _has_log(root: Location, name: str) -> bool:
    return any(_IN_LOG.search(f"{name}/{file}") for file in (root / name).files())


def _find_log(root: Location, found: Collection[str]) -> Location | None:
    for path in found:
        if log := _IN_LOG.search(path, len(root.path)):
            return root.at(path[: log.end(1)])
    while True:
        with suppress(StorageError):  # The right to read a folder need not reach those above it.
            for name in _LOGS:
                if _has_log(root, name):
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
    return Snapshot(log.parent, {(log.parent / name).path: LiveFile(size) for name, size in paths.items()})


def _iceberg(root: Location, where: Where | None, version: str | None = None) -> Snapshot:
    with table_errors("read", "Iceberg", root):
        from fs_distributed._jobs.tables.logs import iceberg, iceberg_folder

        table = iceberg_folder.open_folder(root, version)
        return iceberg.take_snapshot(table, iceberg.table_io(table), where)
