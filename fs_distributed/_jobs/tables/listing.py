"""The files that an input path stands for: one file, a folder, a glob, or hive partitions."""

import lzma
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from glob import has_magic
from itertools import takewhile
from typing import Any

import pyarrow as pa

from fs_distributed._core.errors import FlyingSquidError, NoInputError, StorageError, listed
from fs_distributed._core.files import Location, for_each, storage_errors
from fs_distributed._core.options import choice
from fs_distributed._core.scratch import SCRATCH
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables.formats import FORMATS, FileKind, decompressing
from fs_distributed._jobs.tables.hive import parse_folders
from fs_distributed._jobs.tables.object_store import JOURNAL, busy_error
from fs_distributed._jobs.tables.snapshots import LiveFile, Snapshot, take_snapshot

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

    def partition_schema(self) -> pa.Schema:
        """A key is an integer only if no digit would be lost: day=007 stays text."""
        text: dict[str, bool] = {}
        for file in self.files:
            for key, value in file.partition.items():
                text[key] = text.get(key, False) or not _INTEGER.fullmatch(value or "0")
        return pa.schema({key: pa.string() if is_text else pa.int64() for key, is_text in text.items()})


def input_root(source: Location) -> Location:
    """The path itself, or the folder in which its glob starts."""
    if source.exists():
        return source
    return source.at("/".join(takewhile(lambda part: not has_magic(part), source.path.split("/"))))


def list_files(source: Location, input_format: str | None = None) -> Listing:
    root, found = input_root(source), _find(source)
    if not found and not source.exists():
        if source.has_buckets and not (bucket := source.at(source.path.partition("/")[0])).exists():
            raise StorageError(f"Cannot read {source}: there is no bucket {bucket.name!r}.")
        raise NoInputError(f"Cannot read {source}: no such file or folder.")
    if any(JOURNAL.fullmatch(posixpath.basename(path)) for path in found):
        raise busy_error(source)
    snapshot = None if source.path in found else take_snapshot(root, found)
    live = {path: LiveFile(info["size"], {}) for path, info in found.items()}
    if snapshot:
        # A file that is in the log and not on the store is an error when it is read.
        live = {path: file for path, file in snapshot.files.items() if path in found or _is_within(path, source)}
        live = snapshot.files if source == snapshot.root else live
    files = []
    for path in sorted(live, key=name_order):
        *folders, name = path.removeprefix(root.path).strip("/").split("/")
        if not snapshot and (any(map(_is_hidden, folders)) or name.startswith(("_", ".")) or _NOTES.fullmatch(name)):
            continue
        place, kind, (size, partition) = source.at(path), FileKind.of(path), live[path]
        if size == 0 and kind.format == "parquet":
            raise StorageError(f"{place} has no bytes, as a failed write leaves a file. Write it again, or remove it.")
        partition = partition or parse_folders(folders)
        if size != 0:
            files.append(InputFile(place, str(place), kind.format or "", kind.compression, size or 0, partition))
    if not files:
        raise NoInputError(f"{source} is empty: there are no rows to read.")
    # A log's files never change, and its table may move on while the job runs.
    versions = {} if snapshot else {file.location.path: _version(found[file.location.path]) for file in files}
    return Listing(source, _of_one_format(source, files, input_format), versions, snapshot)


def _is_within(path: str, source: Location) -> bool:
    return path.startswith(source.path + "/")


def _is_hidden(folder: str) -> bool:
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
