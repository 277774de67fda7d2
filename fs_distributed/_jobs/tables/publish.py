"""An output appears whole or not at all, and never at the cost of its input."""

import ctypes
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fs_distributed._core.errors import StorageError, listed
from fs_distributed._core.files import Location, exists_error, storage_errors
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import matching_paths

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_TABLE_FILE = re.compile(
    r"""([^/]+=[^/]*/)*  # Hive's folders.
    ( (part|data_)[-._]?\d[^/]*\.(parquet|csv|jsonl?|txt)(\.(gz|bz2|zst))? | (\d+|[0-9a-f]{32}-\d+)\.parquet
    | _(SUCCESS|(common_)?metadata|fs_distributed\.(json|parquet)|(started|committed)_\d+) | \.[^/]+\.crc | \.DS_Store
    )""",
    re.VERBOSE,
)


def check_target(target: Location, sources: Iterable[Location], overwrite: bool) -> None:
    """Refuses, before any work, a place for a table that would cost the user something."""
    _check_apart(target, sources, may_lie_inside=False)
    if target.exists():
        _check_replaceable(target, overwrite)


def check_file_target(target: Location, sources: Iterable[Location], overwrite: bool) -> None:
    """The same for a model, counts or a report, and tries whether it can be written."""
    _check_apart(target, sources, may_lie_inside=target.name.startswith("_"))
    target.check_writable(overwrite)
    if FileKind.of(target.name.removesuffix(".json")).format and target.exists():
        raise StorageError(f"{target} is a table, which --overwrite replaces only by a table. Choose another name.")


def _check_apart(target: Location, sources: Iterable[Location], may_lie_inside: bool) -> None:
    for source in sources:
        matches = [Location(source.fs, path) for path in matching_paths(source)]
        if any(_holds(target, match) for match in matches):
            raise StorageError(f"Writing {target} would replace the input {source}. Choose another output.")
        if any(_holds(match, target) for match in matches) and not may_lie_inside:
            raise StorageError(f"{target} lies inside the input {source}, and would be read as votes. Put it outside.")
    if target.is_local and _holds(target, Location(target.fs, os.getcwd())):
        raise StorageError(f"{target} holds the working folder. Choose another output.")


def _check_replaceable(target: Location, overwrite: bool) -> None:
    """Only a table is replaced: a file named as one, or a folder with nothing but the parts that engines write."""
    if not overwrite:
        raise exists_error(target)
    with storage_errors("read", target):
        if target.fs.isdir(target.path):
            names = [path.removeprefix(target.path).strip("/") for path in target.fs.find(target.path)]
            others = [name for name in names if name and not _TABLE_FILE.fullmatch(name)]
        else:
            others = [] if FileKind.of(target.name).format else [target.name]
    if others:
        raise StorageError(
            f"--overwrite replaces only a table, and {target} is not one: it would delete {listed(others, 3)}. "
            "Choose another output, or remove it yourself."
        )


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
        _check_replaceable(target, overwrite)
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
        return os.rename(source.path, target.path) if os.path.isdir(source.path) else source.move_to_new(target)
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
