"""A place on any fsspec file system, small files written there whole or not at all, and errors in reading them."""

from __future__ import annotations

import os
import posixpath
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeAlias
from zipfile import BadZipFile

from fs_distributed._core.errors import FlyingSquidError, StorageError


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

    def write(self, content: bytes, overwrite: bool = True) -> None:
        with self.drafted(content, overwrite):
            pass

    def check_writable(self, overwrite: bool) -> None:
        self._draft(b"", overwrite).remove()

    @contextmanager
    def drafted(self, content: bytes, overwrite: bool) -> Iterator[None]:
        """Writes the file under another name now, and gives it this one if the block ends well."""
        draft = self._draft(content, overwrite)
        try:
            yield
            with storage_errors("write", self):
                try:
                    self.fs.mv(draft.path, self.path) if overwrite else draft.move_to_new(self)
                except FileExistsError:
                    raise exists_error(self) from None
        finally:
            draft.remove()

    def _draft(self, content: bytes, overwrite: bool) -> Location:
        draft = self.scratch("draft")
        with storage_errors("write", self):
            if self.fs.isdir(self.path):
                raise StorageError(f"Cannot write the file {self}: it is a folder. Choose another name.")
            if not overwrite and self.exists():
                raise exists_error(self)
            self.fs.makedirs(self.parent.path, exist_ok=True)
            try:
                self.fs.pipe_file(draft.path, content)
            except BaseException:
                draft.remove()
                raise
        return draft

    def move_to_new(self, target: Location) -> None:
        """Moves a file, or raises FileExistsError. On a local disk, only one of two writers can succeed."""
        if self.is_local:
            with suppress(OSError):  # The target exists, or this disk has no hard links.
                os.link(self.path, target.path)
                return os.remove(self.path)
        if target.exists():
            raise FileExistsError(target.path)
        self.fs.mv(self.path, target.path)
        return None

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
    except Exception as error:  # Some file systems connect at once.
        raise StorageError(f"Cannot open {path}: {error}") from None


def exists_error(target: object) -> StorageError:
    return StorageError(f"{target} exists. Pass --overwrite to replace it, or choose another output.")


@contextmanager
def storage_errors(action: str, place: object) -> Iterator[None]:
    """The cause is told and not chained, because its traceback would print a URL with its secrets."""
    try:
        yield
    except FileNotFoundError:
        raise StorageError(f"Cannot {action} {place}: no such file or folder.") from None
    except OSError as error:
        raise StorageError(f"Cannot {action} {place}: {error.strerror or error}.") from None
    except Exception as error:
        # Each store's client has errors of its own, and they quote the URL.
        if isinstance(error, FlyingSquidError) or "://" not in str(error):
            raise
        raise StorageError(f"Cannot {action} {place}: {type(error).__name__}: {error}.") from None


@contextmanager
def parsing(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, TypeError, OSError, EOFError, RuntimeError, BadZipFile, zlib.error) as error:
        raise StorageError(
            f"{source} is damaged, or is not a {kind} file. Restore it, or make it again from the votes."
        ) from error


def check_format(header: Any, name: str, version: int, source: str) -> None:
    """Comes before the schema, which a later release's file may not match."""
    if header["format"] != name or header["version"] < 1:
        raise ValueError(header["format"])
    if header["version"] > version:
        raise StorageError(
            f"{source} has format version {header['version']}, and this release reads versions up to {version}. "
            "Upgrade fs-distributed."
        )
