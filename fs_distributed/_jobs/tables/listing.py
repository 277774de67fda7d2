"""The files that an input path stands for: one file, a folder, a glob, or hive partitions."""

import lzma
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fs_distributed._core.errors import FlyingSquidError, NoInputError, StorageError, listed
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._core.options import choice
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables.formats import FORMATS, FileKind, decompressing

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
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
    partition: dict[str, str | None]
    """The key=value folders between the input path and this file."""

    @contextmanager
    def open(self) -> Iterator[Any]:
        """An Arrow stream. Whatever goes wrong while it is read is reported with this file's name."""
        place = self.location
        try:
            # A native file is read without the GIL.
            with (
                storage_errors("read", self.url),
                pa.OSFile(place.path) if place.is_local else place.fs.open(place.path) as raw,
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

    @property
    def format(self) -> str:
        return self.files[0].format

    def check_unchanged(self) -> None:
        """Files that arrive later are no concern: no pass reads them."""
        found = _find(self.source)
        for file in self.files:
            if _version(found.get(file.location.path, {})) != self.versions[file.location.path]:
                raise StorageError(f"{file.url} changed while the job read it, so nothing was written. Run it again.")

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
    return Location(source.fs, "/".join(takewhile(lambda part: not re.search(r"[*?\[]", part), source.path.split("/"))))


def list_files(source: Location, input_format: str | None = None) -> Listing:
    root, found = input_root(source), _find(source)
    if not found and not (root == source and source.exists()):
        raise NoInputError(f"Cannot read {source}: no such file or folder.")
    files = []
    for path in sorted(found, key=name_order):
        parts, kind = path.removeprefix(root.path).strip("/").split("/"), FileKind.of(path)
        if any(part.startswith(("_", ".")) and "=" not in part for part in parts):
            continue
        place, size = Location(source.fs, path), found[path]["size"]
        if size == 0 and kind.format == "parquet":
            raise StorageError(f"{place} has no bytes, as a failed write leaves a file. Write it again, or remove it.")
        pairs = [map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part]
        partition = {key: None if value == _HIVE_NULL else value for key, value in pairs}
        if size != 0 and not _NOTES.fullmatch(parts[-1]):
            files.append(InputFile(place, str(place), kind.format or "", kind.compression, size or 0, partition))
    if not files:
        raise NoInputError(f"{source} is empty: there are no rows to read.")
    versions = {path: _version(info) for path, info in found.items()}
    return Listing(source, _of_one_format(source, files, input_format), versions)


def _version(info: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(map(info.get, _VERSION))


def matching_paths(source: Location) -> list[str]:
    with storage_errors("read", source):
        return [source.path] if input_root(source) == source else list(source.fs.glob(source.path))


def _find(source: Location) -> dict[str, Any]:
    with storage_errors("read", source):
        return {path: info for match in matching_paths(source) for path, info in _files_in(source.fs, match).items()}


def _files_in(fs: Any, path: str) -> dict[str, Any]:
    if fs.isfile(path) or not fs.isdir(path):
        return {path: fs.info(path)} if fs.exists(path) else {}
    files = fs.find(path, detail=True)
    for link in [name for name, info in files.items() if info.get("islink")]:
        del files[link]
        files |= _files_in(fs, link)
    return dict(files)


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
