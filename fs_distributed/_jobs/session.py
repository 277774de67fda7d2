"""What a job needs of an engine beyond frames: to reach paths, and to read and write tables."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.files import Location, PathLike, locate
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.where import Where
from fs_distributed._jobs.tables.writers import Writer, Written

_log = logging.getLogger(__name__)
CATALOG = "table:"
"""A source or target that starts with this is a catalog table."""

type Progress = Callable[[str, int, int | None], None]
"""Told what is being done, how many tasks are finished, and how many there are if that is known."""
type Record = Callable[[Written], str]
"""Makes the last checks before an output appears, and the record of what made it."""


class Session(ABC):
    catalog: Catalog | None = None
    """Without one, a table's name is looked up by PyIceberg."""

    def __init__(self, storage_options: dict[str, Any] | None, progress: Progress | None) -> None:
        self.storage_options, self._progress, self._activity = storage_options, progress, ""

    def locate(self, path: PathLike) -> Location:
        return locate(path, self.storage_options)

    def announce(self, activity: str) -> None:
        self._activity = activity
        _log.info(activity)
        self.advance(0, None)

    def advance(self, done: int, total: int | None) -> None:
        if self._progress:
            self._progress(self._activity, done, total)

    def on_workers(self, check: Callable[[], object]) -> None:
        """Raises here what `check` raises where the tasks will run."""
        check()

    @abstractmethod
    def read(self, listing: Listing, options: InputOptions) -> Frame: ...

    def for_target(self, frame: Frame, target: Target) -> Frame:
        """The same rows, read in the way that suits this output."""
        return frame

    @abstractmethod
    def write(self, frame: Frame, folder: Location, writer: Writer) -> Written:
        """Writes part files into a new folder."""


class Catalog(ABC):
    """An engine's own."""

    @abstractmethod
    def read(self, name: str, where: Where | None) -> Frame: ...

    @abstractmethod
    def record(self, name: str) -> dict[str, Any]:
        """Empty for a table that no job wrote."""

    @abstractmethod
    def folders(self, name: str) -> list[Location]:
        """Those that a table or a view reads."""

    @abstractmethod
    def target(self, name: str, source: str, inputs: Iterable[Location], overwrite: bool) -> Target: ...


class Target(ABC):
    place: Location
    scratch: Location

    def check_size(self, n_rows: float, n_columns: int) -> None:  # noqa: B027
        """Refuses a table that this target cannot hold."""

    @abstractmethod
    def publish(self, frame: Frame, label: str | None, record: Record) -> Written: ...
