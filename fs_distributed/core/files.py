"""A place on any fsspec file system, and small files written there whole or not at all."""

from __future__ import annotations

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from fs_distributed.core.errors import StorageError


@dataclass(frozen=True)
class Location:
    fs: Any
    path: str

    def __truediv__(self, name: str) -> Location:
        return Location(self.fs, posixpath.join(self.path, name))

    def __str__(self) -> str:
        return self.path if self.is_local else str(self.fs.unstrip_protocol(self.path))

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.fs, "local_file", False))

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return Location(self.fs, posixpath.dirname(self.path))

    def scratch(self, purpose: str) -> Location:
        """A new name beside this one, on the same volume, that table readers pass over."""
        return self.parent / f"_{self.name}.{purpose}-{uuid.uuid4().hex[:12]}"

    def exists(self) -> bool:
        self.fs.invalidate_cache()
        with storage_errors("read", self):
            return bool(self.fs.exists(self.path))

    def read(self) -> bytes:
        with storage_errors("read", self):
            return bytes(self.fs.cat_file(self.path))

    def write(self, content: bytes) -> None:
        draft = self.scratch("draft")
        with storage_errors("write", self):
            if self.fs.isdir(self.path):
                raise StorageError(f"Cannot write the file {self}: it is a folder. Choose another name.")
            self.fs.makedirs(self.parent.path, exist_ok=True)
            try:
                self.fs.pipe_file(draft.path, content)
                self.fs.mv(draft.path, self.path)
            finally:
                draft.remove()

    def remove(self) -> None:
        if self.exists():
            self.fs.rm(self.path, recursive=True)


PathLike: TypeAlias = str | os.PathLike[str] | Location


def locate(path: PathLike, storage_options: dict[str, Any] | None = None) -> Location:
    if isinstance(path, Location):
        return path
    import fsspec

    if not os.fspath(path):
        raise StorageError("A path is empty.")
    try:
        return Location(*fsspec.url_to_fs(os.fspath(path), **(storage_options or {})))
    except (ImportError, ValueError) as error:
        raise StorageError(f"Cannot open {path}: {error}") from error


@contextmanager
def storage_errors(action: str, place: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise StorageError(f"Cannot {action} {place}: no such file or folder.") from error
    except OSError as error:
        raise StorageError(f"Cannot {action} {place}: {error.strerror or error}.") from error
