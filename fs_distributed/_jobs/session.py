"""What a job needs of an engine beyond frames: to reach paths, and to read and write tables."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import Location, PathLike, locate
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.writers import Writer, Written

_log = logging.getLogger(__name__)
CATALOG = "table:"
"""A source or target that starts with this is a catalog table."""

Progress: TypeAlias = Callable[[str, int, int | None], None]
"""Told what is being done, how many tasks are finished, and how many there are if that is known."""


class Session(ABC):
    def __init__(self, storage_options: dict[str, Any] | None, progress: Progress | None) -> None:
        self._storage_options, self._progress, self._activity = storage_options, progress, ""

    def locate(self, path: PathLike) -> Location:
        return locate(path, self._storage_options)

    def announce(self, activity: str) -> None:
        self._activity = activity
        _log.info(activity)
        self.advance(0, None)

    def advance(self, done: int, total: int | None) -> None:
        if self._progress:
            self._progress(self._activity, done, total)

    @abstractmethod
    def read(self, listing: Listing, options: InputOptions) -> Frame: ...

    @abstractmethod
    def write(self, frame: Frame, folder: Location, writer: Writer) -> Written:
        """Writes part files into a new folder."""

    def read_catalog(self, name: str) -> Frame:
        raise _needs_spark(name)

    def catalog_folders(self, name: str) -> list[Location]:
        """Those that a table or a view reads."""
        raise _needs_spark(name)

    @contextmanager
    def catalog_target(self, name: str, source: str, inputs: Iterable[Location], overwrite: bool) -> Iterator[Target]:
        raise _needs_spark(name)
        yield


class Target(ABC):
    scratch: Location

    def check_size(self, n_rows: float, n_columns: int) -> None:  # noqa: B027
        """Refuses a table that this target cannot hold."""

    @abstractmethod
    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written: ...


def _needs_spark(name: str) -> OptionError:
    return OptionError(f"{CATALOG}{name} is a catalog table, which only Spark reaches. Pass --engine spark.")
