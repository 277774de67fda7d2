"""An output appears whole or not at all, and never at the cost of its input."""

import ctypes
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from fs_distributed._core.errors import StorageError, listed
from fs_distributed._core.files import Location, exists_error, storage_errors
from fs_distributed._core.scratch import SCRATCH, is_abandoned, scratch_stem
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.object_store import JOURNAL, busy_error, move_in, recover

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_CLAIM, _PATIENCE = "_claimed", 2 * 24 * 3600
_TABLE_FILE = re.compile(
    r"""([^/]+=[^/]*/)*  # Hive's folders.
    ( (part|data_)[-._]?\d[^/]*\.(parquet|csv|jsonl?|txt)(\.(gz|bz2|zst))? | (\d+|[0-9a-f]{32}-\d+)\.parquet
    | _(SUCCESS|(common_)?metadata|fs_distributed\.(json|parquet)|(started|committed)_\d+) | \.[^/]+\.crc | \.DS_Store
    )""",
    re.VERBOSE,
)


def check_file_target(target: Location, sources: Iterable[Location], overwrite: bool) -> None:
    """Refuses, before any work, a place for a model, counts or a report that is taken or cannot be written."""
    check_apart(target, sources, may_lie_inside=target.name.startswith("_"))
    target.check_writable(overwrite)
    clean_up(target)
    if FileKind.of(target.name.removesuffix(".json")).format and target.exists():
        raise StorageError(f"{target} is a table, which --overwrite replaces only by a table. Choose another name.")


def check_apart(target: Location, sources: Iterable[Location], may_lie_inside: bool = False) -> None:
    for source in sources:
        matches = source.matches() or [source]
        if any(holds(target, match) for match in matches):
            raise StorageError(f"Writing {target} would replace the input {source}. Choose another output.")
        if any(holds(match, target) for match in matches) and not may_lie_inside:
            raise StorageError(f"{target} lies inside the input {source}, and would be read as votes. Put it outside.")
    if target.is_local and holds(target, target.at(os.getcwd())):
        raise StorageError(f"{target} holds the working folder. Choose another output.")


def check_replaceable(target: Location, overwrite: bool) -> None:
    """Only a table is replaced: a file named as one, or a folder with nothing but the parts that engines write."""
    if not target.exists():
        return
    if not overwrite:
        raise exists_error(target)
    if target.is_folder():
        _check_parts(target, list(target.files()), overwrite)
    elif not FileKind.of(target.name).format:
        _check_parts(target, [target.name], overwrite)


def _check_parts(target: Location, names: list[str], overwrite: bool) -> None:
    if any(map(JOURNAL.fullmatch, names)):
        raise busy_error(target)
    if names and not overwrite:
        raise exists_error(target)
    if others := [name for name in names if not _TABLE_FILE.fullmatch(name) and not name.endswith("/")]:
        raise StorageError(
            f"--overwrite replaces only a table of plain parts, and {target} is not one: it would delete "
            f"{listed(others, 3)}. Choose another output, or remove it yourself."
        )


def holds(outer: Location, inner: Location) -> bool:
    outside, inside = (
        (os.path.realpath(place.path) if place.is_local else _plain_url(place)).rstrip("/") + "/"
        for place in (outer, inner)
    )
    return inside.startswith(outside)


def _plain_url(place: Location) -> str:
    """The same for s3:// and s3a://."""
    return str(place.fs.unstrip_protocol(place.path))


@contextmanager
def scratch_folder(beside: Location) -> Iterator[Location]:
    folder = beside.scratch("staging")
    try:
        with storage_errors("write", beside):
            folder.make_folder()
            folder.fs.pipe_file((folder / _CLAIM).path, b"")  # This finds a missing bucket or right before any work.
        yield folder
    finally:
        folder.remove()


def check_claim(scratch: Location) -> None:
    """Had someone taken it for a killed job's, later parts would have made it anew, without the earlier ones."""
    if not (scratch / _CLAIM).exists():
        raise StorageError(f"{scratch} was removed while the job wrote to it, so nothing was published.")


def clean_up(*targets: Location) -> None:
    """Puts right what killed jobs left at these places, and removes their scratch."""
    # Thousands of partitions can share a folder, which is listed once.
    abandoned = {folder.path: _abandoned_in(folder) for folder in {t.parent.path: t.parent for t in targets}.values()}
    for target in targets:
        with storage_errors("write", target):
            if not renames_folders(target):
                recover(target)
            for left, purpose in abandoned[target.parent.path][scratch_stem(target.name)]:
                if purpose == "previous" and not target.exists():
                    _rename(left, target)
                else:
                    left.remove()


def _abandoned_in(folder: Location) -> defaultdict[str, list[tuple[Location, str]]]:
    """The scratch of jobs that have ended, with its purpose, by its stem."""
    by_stem = defaultdict(list)
    for left in folder.children() if folder.is_folder() else ():
        if (found := SCRATCH.fullmatch(left.name)) and is_abandoned(left.name, _PATIENCE):
            by_stem[left.name[: found.start("purpose")]].append((left, found["purpose"]))
    return by_stem


def resolved(target: Location) -> Location:
    """Through any symbolic link, so that staging lands on the volume that the output does."""
    return target.at(os.path.realpath(target.path)) if target.is_local else target


def publish(staged: Location, target: Location, overwrite: bool) -> None:
    """Moves a finished file or folder into place. What it replaces ends up at `staged`, or is gone."""
    with storage_errors("write", target):
        if not renames_folders(target):
            return _publish_by_file(staged, target, overwrite)
        if not target.exists():
            try:
                return _rename(staged, target)
            except OSError:
                if not target.exists():  # Unless another writer got there first.
                    raise
        check_replaceable(target, overwrite)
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


def _publish_by_file(staged: Location, target: Location, overwrite: bool) -> None:
    if target.exists() and staged.is_folder() != target.is_folder():
        raise StorageError(f"On this store a file and a folder cannot replace each other. Remove {target} first.")
    if staged.is_folder():
        return move_in(staged, target, lambda names: _check_parts(target, names, overwrite))
    check_replaceable(target, overwrite)
    return staged.move(target)


def renames_folders(place: Location) -> bool:
    return place.is_local or getattr(place.fs, "renames_folders", False)


def _rename(source: Location, target: Location) -> None:
    if not source.is_local:
        source.fs.rename_tree(source.path, target.path)
    elif os.path.isdir(source.path):
        os.rename(source.path, target.path)
    else:
        source.move_to_new(target)


def _exchange(one: str, other: str) -> bool:
    """Swaps two paths in one step, where the system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return swap is not None and not swap(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE)
