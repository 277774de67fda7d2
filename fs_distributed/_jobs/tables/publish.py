"""An output appears whole or not at all, and never at the cost of its input."""

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location, storage_errors
from fs_distributed._jobs.tables.listing import input_root

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def check_target(target: Location, sources: Iterable[Location], overwrite: bool, *, is_table: bool = True) -> None:
    """Refuses, before any work, a target that would cost the user something."""
    for source in sources:
        root = input_root(source)
        matches = [source] if root == source else [Location(source.fs, p) for p in source.fs.glob(source.path)]
        if any(_holds(target, match) for match in matches):
            raise StorageError(f"Writing {target} would replace the input {source}. Choose another output.")
        if any(_holds(match, target) for match in matches) and (is_table or not target.name.startswith("_")):
            raise StorageError(f"{target} lies inside the input {source}, and would be read as votes. Put it outside.")
    if target.is_local and _holds(target, Location(target.fs, os.getcwd())):
        raise StorageError(f"{target} holds the working folder. Choose another output.")
    if not overwrite and target.exists():
        raise exists_error(target)


def exists_error(target: object) -> StorageError:
    return StorageError(f"{target} exists. Pass --overwrite to replace it, or choose another output.")


def _holds(outer: Location, inner: Location) -> bool:
    outside, inside = (
        (os.path.realpath(place.path) if place.is_local else str(place)).rstrip("/") + "/" for place in (outer, inner)
    )
    return inside.startswith(outside)


@contextmanager
def scratch_folder(beside: Location) -> Iterator[Location]:
    folder = beside.scratch("staging")
    try:
        with storage_errors("write", beside):
            folder.fs.makedirs(folder.path, exist_ok=True)
        yield folder
    finally:
        folder.remove()


def resolved(target: Location) -> Location:
    """Through any symbolic link, so that staging lands on the volume that the output does."""
    return Location(target.fs, os.path.realpath(target.path)) if target.is_local else target


def publish(staged: Location, target: Location, overwrite: bool) -> None:
    """Moves a finished file or folder into place. What it replaces ends up at `staged`, or is gone."""
    with storage_errors("write", target):
        if not target.exists():
            try:
                return _rename(staged, target)
            except OSError:
                if not (target.is_local and target.exists()):  # Unless another writer got there first.
                    raise
        if not overwrite:
            raise exists_error(target)
        if target.is_local and _exchange(staged.path, target.path):
            return None
        previous = target.scratch("previous")
        _rename(target, previous)
        try:
            _rename(staged, target)
        except BaseException:
            _rename(previous, target)
            raise
        return previous.remove()


def _rename(source: Location, target: Location) -> None:
    if source.is_local:
        return os.rename(source.path, target.path)
    if hasattr(source.fs, "rename_tree"):
        source.fs.rename_tree(source.path, target.path)
        return None
    # An object store only copies. The source stays whole until the copy is, and a broken copy is removed.
    try:
        source.fs.copy(source.path, target.path, recursive=True, on_error="raise")
    except BaseException:
        target.remove()
        raise
    return source.remove()


def _exchange(one: str, other: str) -> bool:
    """Swaps two paths in one step, where the system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return swap is not None and not swap(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE)
