"""A place on any fsspec file system, small files written there whole or not at all, and errors in reading them."""

import os
import posixpath
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from glob import has_magic
from itertools import takewhile
from operator import eq
from pathlib import PurePosixPath
from typing import Any
from zipfile import BadZipFile

from fs_distributed._core.errors import FlyingSquidError, StorageError
from fs_distributed._core.scratch import new_owner, scratch_stem


@dataclass(frozen=True)
class Location:
    fs: Any
    path: str
    spelling: tuple[str, str] | None = field(default=None, compare=False)
    """How paths start, and how the user's URL did. fsspec's paths lose a scheme's spelling, an account or a host."""

    def at(self, path: str) -> Location:
        return replace(self, path=path)

    def at_url(self, url: str) -> Location:
        """Another place on this file system."""
        return self.at(self.fs._strip_protocol(url))

    def __truediv__(self, name: str) -> Location:
        return self.at(posixpath.join(self.path, name))

    def __str__(self) -> str:
        if self.spelling and self.path.startswith(self.spelling[0]):
            return self.spelling[1] + self.path.removeprefix(self.spelling[0])
        return self.path if self.is_local else str(self.fs.unstrip_protocol(self.path))

    @property
    def is_local(self) -> bool:
        return bool(getattr(self.fs, "local_file", False))

    @property
    def has_buckets(self) -> bool:
        """As S3, GCS and Azure do. They have no folders, and fsspec answers a request for one with a new bucket."""
        return hasattr(self.fs, "split_path")

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> Location:
        return self.at(posixpath.dirname(self.path))

    def scratch(self, purpose: str) -> Location:
        """A new name beside this one, on the same volume, that table readers pass over."""
        return self.parent / f"{scratch_stem(self.name)}{purpose}-{new_owner()}"

    def info(self) -> dict[str, Any] | None:
        """None only if nothing is there. fsspec's `exists` says so also when access is denied."""
        self.fs.invalidate_cache(self.path)
        with storage_errors("read", self), suppress(FileNotFoundError, NotADirectoryError):
            return dict(self.fs.info(self.path))
        return None

    def exists(self) -> bool:
        return self.info() is not None

    def is_folder(self) -> bool:
        return (self.info() or {}).get("type") == "directory"

    def files(self) -> dict[str, Any]:
        """The details of every file below this folder, by its path from here."""
        if not self.is_folder():
            return {}
        with storage_errors("read", self):
            found = self.fs.find(self.path, detail=True) if self.has_buckets else dict(self._walk())
        return {name: info for path, info in found.items() if (name := path.removeprefix(self.path).lstrip("/"))}

    def children(self) -> list[Location]:
        """What lies directly in this folder."""
        with storage_errors("read", self):
            inside = [self.at(path.rstrip("/")) for path in self.fs.ls(self.path, detail=False)]
        return [place for place in inside if place != self]

    def _walk(self) -> Iterator[tuple[str, Any]]:
        """fsspec's own walk passes over any folder that it cannot read, below the first even if told not to."""
        for info in self.fs.ls(self.path, detail=True):
            if info["type"] != "directory" or info.get("islink"):
                yield info["name"], info
            elif (path := info["name"].rstrip("/")) != self.path:
                with suppress(FileNotFoundError):  # Another job's staging can go at any moment.
                    yield from self.at(path)._walk()

    def matches(self) -> list[Location]:
        """This place if it exists, and else those that it matches as a glob."""
        if self.exists():
            return [self]
        if not has_magic(self.path) or self.path == self.parent.path:
            return []
        found = []
        for folder in filter(Location.is_folder, self.parent.matches()):
            if self.name == "**":
                below = {str(above) for name in folder.files() for above in PurePosixPath(name).parents}
                found += [folder if name == "." else folder / name for name in sorted(below)]
            elif has_magic(self.name):
                found += [place for place in folder.children() if fnmatchcase(place.name, self.name)]
            else:
                found += [folder / self.name] * (folder / self.name).exists()
        return found

    def make_folder(self) -> None:
        if not self.has_buckets:
            self.fs.makedirs(self.path, exist_ok=True)

    def read(self) -> bytes:
        with storage_errors("read", self):
            return bytes(self.fs.cat_file(self.path))

    def write(self, content: bytes, overwrite: bool = True) -> None:
        with self.drafted(content, overwrite):
            pass

    def create(self, content: bytes) -> bool:
        """Writes the file unless it exists, and says whether it did. Of writers that race, only one does."""
        if self.has_buckets:
            with storage_errors("write", self), suppress(FileExistsError):
                self.fs.pipe_file(self.path, content, mode="create")
                return True
            return False
        draft = self._draft(content, overwrite=True)
        try:
            with storage_errors("write", self), suppress(FileExistsError):
                draft.move_to_new(self)
                return True
            return False
        finally:
            draft.remove()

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
                    draft.move(self) if overwrite else draft.move_to_new(self)
                except FileExistsError:
                    raise exists_error(self) from None
        finally:
            draft.remove()

    def _draft(self, content: bytes, overwrite: bool) -> Location:
        draft = self.scratch("draft")
        with storage_errors("write", self):
            if self.is_folder():
                raise StorageError(f"Cannot write the file {self}: it is a folder. Choose another name.")
            if not overwrite and self.exists():
                raise exists_error(self)
            self.parent.make_folder()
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
        return self.move(target)

    def move(self, target: Location) -> None:
        """Moves a file, over any other."""
        if target.parent != self.parent:
            target.parent.make_folder()
        if self.has_buckets or type(self.fs).mv.__module__.startswith("fsspec.spec"):
            # This is what fsspec's own would do, after taking the names for globs.
            self.fs.cp_file(self.path, target.path)
            self.fs.rm_file(self.path)
        else:
            self.fs.mv(self.path, target.path)

    def remove(self) -> None:
        if not (info := self.info()):
            return
        with storage_errors("remove", self), suppress(FileNotFoundError):
            if info["type"] != "directory":
                self.fs.rm_file(self.path)
            elif self.has_buckets:
                for_each(self.fs.rm_file, [posixpath.join(self.path, name) for name in self.files()])
            else:
                self.fs.rm(self.path, recursive=True)


def for_each(request: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Requests to a store, several at a time. None is still under way when this ends, even by an error."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(request, items))


type PathLike = str | os.PathLike[str] | Location


def locate(path: PathLike, storage_options: dict[str, Any] | None = None) -> Location:
    if isinstance(path, Location):
        return path
    import fsspec

    if not os.fspath(path):
        raise StorageError("A path is empty.")
    try:
        place = Location(*fsspec.url_to_fs(os.fspath(path), **(storage_options or {})))
    except Exception as error:  # Some file systems connect at once.
        raise StorageError(f"Cannot open {path}: {error}") from None
    url = os.fspath(path).rstrip("/")
    shared = sum(1 for _ in takewhile(bool, map(eq, reversed(url), reversed(place.path), strict=False)))
    starts = place.path[: len(place.path) - shared], url[: len(url) - shared]
    return place if place.is_local else replace(place, spelling=starts)


def exists_error(target: object) -> StorageError:
    return StorageError(f"{target} exists. Pass --overwrite to replace it, or choose another output.")


@contextmanager
def storage_errors(action: str, place: object) -> Iterator[None]:
    """The cause is told and not chained, because its traceback would print a URL with its secrets."""
    try:
        yield
    except FileNotFoundError as error:
        missing = "bucket" if "bucket does not exist" in str(error) else "file or folder"
        raise StorageError(f"Cannot {action} {place}: no such {missing}.") from None
    except OSError as error:
        inner = f" ({error.filename})" if error.filename and str(error.filename) not in str(place) else ""
        raise StorageError(f"Cannot {action} {place}: {error.strerror or error}{inner}.") from None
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
