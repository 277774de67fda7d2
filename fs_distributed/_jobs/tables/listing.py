"""The files that an input path stands for: one file, a folder, a glob, or hive partitions."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fs_distributed._core.errors import FlyingSquidError, NoInputError, StorageError, listed
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._core.options import choice
from fs_distributed._core.values import name_order
from fs_distributed._jobs.tables.formats import FORMATS, FileKind

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class InputFile:
    location: Location
    format: str
    partition: dict[str, str | None]
    """The key=value folders between the input path and this file."""

    @contextmanager
    def open(self, decompress: bool = True) -> Iterator[Any]:
        """An Arrow stream. Whatever goes wrong while it is read is reported with this file's name."""
        place = self.location
        compression = FileKind.of(place.name).compression if decompress else None
        try:
            # A native file is read without the GIL.
            with (
                storage_errors("read", place),
                pa.OSFile(place.path) if place.is_local else place.fs.open(place.path) as raw,
            ):
                yield pa.input_stream(raw, compression=compression)
        except FlyingSquidError:
            raise
        except (pa.ArrowException, UnicodeError) as error:
            remedy = "Save it as UTF-8, or pass encoding=." if re.search("UTF-?8|decode", str(error), re.I) else ""
            raise StorageError(f"Cannot read {place} as {self.format}: {str(error)[:300]}. {remedy}") from error


def input_root(source: Location) -> Location:
    """The path itself, or the folder in which its glob starts."""
    if source.exists():
        return source
    return Location(source.fs, "/".join(takewhile(lambda part: not re.search(r"[*?\[]", part), source.path.split("/"))))


def list_files(source: Location, input_format: str | None = None) -> list[InputFile]:
    root = input_root(source)
    with storage_errors("read", source):
        matches = [source.path] if root == source else source.fs.glob(source.path)
        found = {path: info["size"] for match in matches for path, info in _files_in(source.fs, match).items()}
    if not found and not (root == source and source.exists()):
        raise NoInputError(f"Cannot read {source}: no such file or folder.")
    files = []
    for path in sorted((path for path, size in found.items() if size), key=name_order):
        parts = path.removeprefix(root.path).strip("/").split("/")
        if any(part.startswith(("_", ".")) and "=" not in part for part in parts):
            continue
        pairs = [map(unquote, part.split("=", 1)) for part in parts[:-1] if "=" in part]
        partition = {key: None if value == _HIVE_NULL else value for key, value in pairs}
        files.append(InputFile(Location(source.fs, path), FileKind.of(path).format or "", partition))
    if not files:
        raise NoInputError(f"{source} is empty: there are no rows to read.")
    return _of_one_format(source, files, input_format)


def _files_in(fs: Any, path: str) -> dict[str, Any]:
    if not fs.isdir(path):
        return {path: fs.info(path)} if fs.exists(path) else {}
    files = fs.find(path, detail=True)
    for link in [name for name, info in files.items() if info.get("islink")]:
        del files[link]
        files |= _files_in(fs, link)
    return dict(files)


def _of_one_format(source: Location, files: list[InputFile], wanted: str | None) -> list[InputFile]:
    """Notes beside the data are passed over. A file without an ending is taken for data, as Hive writes it."""
    named = sorted({file.format for file in files} - {""})
    if wanted is None and len(named) != 1:
        raise StorageError(
            f"Cannot tell the format of {source} from {listed(file.location.name for file in files[:3])}"
            f"{f', which mixes {listed(named)}' if named else ''}. Pass input_format= as one of {listed(FORMATS)}."
        )
    chosen = choice("input_format", wanted or named[0], FORMATS)
    if chosen in named:
        bare = [f for f in files if "." not in f.location.name and not f.location.name.isupper()]
        files = [file for file in files if file.format == chosen or file in bare]
    return [InputFile(file.location, chosen, file.partition) for file in files]


def partition_schema(files: list[InputFile]) -> pa.Schema:
    """A key is an integer only if no digit would be lost: day=007 stays text."""
    text: dict[str, bool] = {}
    for file in files:
        for key, value in file.partition.items():
            text[key] = text.get(key, False) or not _INTEGER.fullmatch(value or "0")
    return pa.schema({key: pa.string() if is_text else pa.int64() for key, is_text in text.items()})
