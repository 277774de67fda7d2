"""Tables whose log says which of their files are live. One snapshot is taken, and both passes read it."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location, locate, parsing
from fs_distributed._jobs.tables import delta

_LOGS = {"_delta_log": "Delta", "_spark_metadata": "Spark streaming", ".hoodie": "Hudi", "metadata": "Iceberg"}
_IN_LOG = re.compile(r"(?:^|/)(_delta_log|_spark_metadata|\.hoodie|metadata(?=/[^/]*\.metadata\.json(\.gz)?$))/")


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
        f"{table} is a table of {kind}, whose log alone says which files are live. Read it from a Spark catalog as "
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
    table, files = delta.open_table(root), {}
    with delta.delta_errors("read", root):
        table.to_pyarrow_dataset()  # It refuses the features under which the files do not hold the rows as they are.
        for path, size, partition in delta.live_files(table):
            files[locate(path).path if "://" in path else (root / path).path] = LiveFile(size, partition)
        record = {"format": "delta", "id": table.metadata().id, "version": table.version()}
        return Snapshot(root, files, pa.schema(table.schema().to_arrow()), record)
