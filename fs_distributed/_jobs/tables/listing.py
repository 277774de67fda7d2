"""The files that an input path stands for: one file, a folder, a glob, or hive partitions."""

import lzma
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from glob import has_magic
from itertools import compress, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from fs_distributed._core.errors import FlyingSquidError, NoInputError, StorageError, listed
from fs_distributed._core.files import Location, for_each, storage_errors
from fs_distributed._core.options import choice
from fs_distributed._core.scratch import SCRATCH
from fs_distributed._core.values import name_order
from fs_distributed._core.votes.columns import normal_name
from fs_distributed._jobs.tables.formats import FORMATS, FileKind, decompressing
from fs_distributed._jobs.tables.hive import parse_folders
from fs_distributed._jobs.tables.logs.finding import take_snapshot
from fs_distributed._jobs.tables.logs.snapshot import FieldIds, LiveFile, Snapshot
from fs_distributed._jobs.tables.object_store import JOURNAL, busy_error
from fs_distributed._jobs.tables.where import Predicate, Where

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NOTES = re.compile(
    r"(readme|licen[cs]e|notes?|changelog|thumbs|desktop)(\.(txt|db|ini))?|~\$.*|.*_\$folder\$"
    r"|.*\.(md|rst|pdf|html?|docx?|png|jpe?g|svg|ya?ml|toml|log|crc|md5|sha\d+|py|ipynb|sql|sh|dvc)",
    re.IGNORECASE,
)
"""Names that people and tools leave beside data."""
_VERSION = ("size", "mtime", "created", "ino", "ETag", "etag", "generation", "last_modified")
"""What file systems report of a file that changes when it is replaced."""


@dataclass(frozen=True)
class InputFile:
    location: Location
    url: str
    """What messages call it, even where a copy is read."""
    format: str
    compression: str | None
    size: int
    partition: dict[str, Any]
    """The key=value folders between the input path and this file, or what a table's log gives in their place."""
    deleted: Callable[[Location], Any] | None = None
    field_ids: FieldIds | None = None

    @contextmanager
    def open(self) -> Iterator[Any]:
        """An Arrow stream. Whatever goes wrong while it is read is reported with this file's name."""
        place, seeking = self.location, {"cache_type": "none"} if self.format in ("parquet", "npy") else {}
        try:
            # A native file is read without the GIL.
            with (
                storage_errors("read", self.url),
                pa.OSFile(place.path) if place.is_local else place.fs.open(place.path, **seeking) as raw,
            ):
                yield decompressing(raw, self.compression)
        except FlyingSquidError:
            raise
        except (pa.ArrowException, UnicodeError, EOFError, lzma.LZMAError) as error:
            remedy = "Save it as UTF-8, or pass encoding=." if isinstance(error, UnicodeError) else ""
            raise self.error(f"{str(error)[:300]}. {remedy}".strip()) from error

    def error(self, reason: str) -> StorageError:
        return StorageError(f"Cannot read {self.url} as {self.format}: {reason}")


@dataclass(frozen=True)
class Listing:
    source: Location
    files: list[InputFile]
    versions: dict[str, tuple[Any, ...]]
    snapshot: Snapshot | None
    keys: pa.Schema
    """Those of the partitions."""
    where: Where | None
    """The rows to read. Partitions without any are left out of `files`."""
    others: frozenset[str] = frozenset()
    """The paths that were found and hold no data."""

    @property
    def format(self) -> str:
        return self.files[0].format

    @property
    def schema(self) -> pa.Schema | None:
        """That of the table's log, which overrules its files'."""
        return self.snapshot and self.snapshot.schema

    def check_unchanged(self) -> None:
        """Files that arrive later are no concern: no pass reads them."""
        found = _find(self.source) if self.versions else {}
        for path, version in self.versions.items():
            if _version(found.get(path, {})) != version:
                raise StorageError(
                    f"{self.source.at(path)} changed while the job read it, so nothing was written. Run it again."
                )


def input_root(source: Location) -> Location:
    """The path itself, or the folder in which its glob starts."""
    if source.exists():
        return source
    return source.at("/".join(takewhile(lambda part: not has_magic(part), source.path.split("/"))))


def list_files(source: Location, input_format: str | None = None, where: Where | None = None) -> Listing:
    root, found = input_root(source), _find(source)
    if not found and not source.exists():
        if source.has_buckets and not (bucket := source.at(source.path.partition("/")[0])).exists():
            raise StorageError(f"Cannot read {source}: there is no bucket {bucket.name!r}.")
        raise NoInputError(f"Cannot read {source}: no such file or folder.")
    if any(JOURNAL.fullmatch(posixpath.basename(path)) for path in found):
        raise busy_error(source)
    if snapshot := take_snapshot(root, found, where):
        if source != snapshot.root and source.path not in found:
            # A file that is in the log and not on the store is an error when it is read.
            live = {path: file for path, file in snapshot.files.items() if path in found or _is_within(path, source)}
            snapshot = snapshot._replace(files=live)
        return list_snapshot(snapshot, where, root)
    loose = {path: LiveFile(info["size"]) for path, info in found.items() if _is_data(path.removeprefix(root.path))}
    files = _of_one_format(source, _input_files(root, loose, None, where), input_format)
    files = _in_partitions(source, files, keys := _partition_schema(files), where)
    versions = {file.location.path: _version(found[file.location.path]) for file in files}
    return Listing(source, files, versions, None, keys, where, frozenset(found.keys() - loose.keys()))


def list_snapshot(snapshot: Snapshot, where: Where | None, root: Location | None = None) -> Listing:
    """A log's files never change, and its table may move on while the job runs, so no versions are kept."""
    source = root or snapshot.root
    files = _input_files(source, snapshot.files, snapshot.field_ids, where)
    files = [replace(f, format="parquet") for f in files] if snapshot.schema else _of_one_format(source, files, None)
    keys = snapshot.schema or _partition_schema(files)
    return Listing(source, _in_partitions(source, files, keys, where), {}, snapshot, keys, where)


def no_rows_error(source: object, where: object) -> NoInputError:
    return NoInputError(f"{source} has no rows{' that pass where=' if where else ': it is empty'}.")


def _input_files(
    root: Location, live: Mapping[str, LiveFile], field_ids: FieldIds | None, where: Where | None
) -> list[InputFile]:
    files = []
    for path in sorted(live, key=name_order):
        place, kind, (size, partition, deleted) = root.at(path), FileKind.of(path), live[path]
        if size == 0 and kind.format == "parquet":
            raise StorageError(f"{place} has no bytes, as a failed write leaves a file. Write it again, or remove it.")
        if size != 0:
            keys = parse_folders(path.removeprefix(root.path).split("/")[:-1]) if partition is None else partition
            named = kind.format or "", kind.compression
            files.append(InputFile(place, str(place), *named, size or 0, keys, deleted, field_ids))
    if not files:
        raise no_rows_error(root, where)
    return files


def _partition_schema(files: list[InputFile]) -> pa.Schema:
    """A key is an integer only if no digit would be lost: day=007 stays text."""
    text: dict[str, bool] = {}
    for file in files:
        for key, value in file.partition.items():
            text[key] = text.get(key, False) or not _INTEGER.fullmatch(value or "0")
    return pa.schema({key: pa.string() if is_text else pa.int64() for key, is_text in text.items()})


def _in_partitions(source: Location, files: list[InputFile], keys: pa.Schema, where: Where | None) -> list[InputFile]:
    """Those whose partitions can hold a row that `where` wants."""

    def may_hold(predicate: Predicate) -> Any:
        named = [key for key in keys if normal_name(key.name) == normal_name(predicate.column)]
        if len(named) != 1:
            return np.ones(len(files), bool)
        values = pa.array([file.partition.get(named[0].name) for file in files]).cast(named[0].type)
        return predicate.mask(values) | [named[0].name not in file.partition for file in files]

    if where and not (files := list(compress(files, where.fold(may_hold)))):
        raise no_rows_error(source, where)
    return files


def _is_data(path: str) -> bool:
    """`path` is one from the input's folder, and empty for a file that was named itself."""
    *folders, name = path.split("/")
    return not (any(map(is_hidden, folders)) or name.startswith(("_", ".")) or _NOTES.fullmatch(name))


def _is_within(path: str, source: Location) -> bool:
    return path.startswith(source.path + "/")


def is_hidden(folder: str) -> bool:
    """A partition's key may start with _."""
    return folder.startswith(("_", ".")) and ("=" not in folder or bool(SCRATCH.fullmatch(folder)))


def _version(info: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(map(info.get, _VERSION))


def _find(source: Location) -> dict[str, Any]:
    return {path: info for found in for_each(_files_in, source.matches()) for path, info in found.items()}


def _files_in(place: Location) -> dict[str, Any]:
    """Through symbolic links."""
    if (info := place.info()) is None:
        raise StorageError(f"Cannot read {place}: it links to nothing, or was removed just now.")
    if info["type"] != "directory":
        return {place.path: info}
    files: dict[str, Any] = {}
    for name, info in place.files().items():
        files |= _files_in(place / name) if info.get("islink") else {(place / name).path: info}
    return files


def _of_one_format(source: Location, files: list[InputFile], wanted: str | None) -> list[InputFile]:
    """A file without an ending is taken for data, as Hive writes it. One with an unknown ending is never left out."""
    tables = [file for file in files if not file.url.lower().endswith(".txt")]
    if wanted != "csv" and {file.format for file in tables} - {"csv", ""}:
        files = tables  # Beside another format, text is a note.
    named = sorted({file.format for file in files} - {""})
    if wanted is None and len(named) != 1:
        raise StorageError(
            f"Cannot tell the format of {source} from {listed(file.location.name for file in files[:3])}"
            f"{f', which mixes {listed(named)}' if named else ''}. Pass input_format= as one of {listed(FORMATS)}."
        )
    chosen = choice("input_format", wanted or named[0], FORMATS)
    if chosen in named:
        files = [file for file in files if file.format == chosen or not (file.format or file.location.name.isupper())]
        if odd := [file.url for file in files if not file.format and "." in file.location.name]:
            raise StorageError(
                f"{odd[0]} lies among {chosen} files, and its name does not say that it is one. Unpack it, move it, "
                "start its name with _, or give a glob that leaves it out."
            )
    # Parquet is compressed within, whatever its name says.
    plain = chosen == "parquet"
    return [replace(file, format=chosen, compression=None if plain else file.compression) for file in files]
