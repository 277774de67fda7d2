"""A folder with one file of counts per interval, and what the gate said of each."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any, Unpack
from urllib.parse import quote, unquote

from fs_distributed._api import steps
from fs_distributed._api.window import Window
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import DriftError, NoInputError, OptionError, StorageError
from fs_distributed._core.files import Location, PathLike, locate, parsing
from fs_distributed._core.options import HistoryOptions, SolveOptions, WindowOptions, only, takes
from fs_distributed._core.values import name_order
from fs_distributed._jobs.drift import Drift, drift
from fs_distributed._model.model import LabelModel

_COUNTS, _GATE = ".counts.npz", ".gate.json"


class CountsStore:
    """A folder with one file of counts per interval. No method looks at an interval later than the one it is given.

    Intervals are named by text that sorts by time, such as ISO dates. `window` is a number of intervals, and `decay`
    is each one's weight relative to the next; the other options are those of `solve`.

    Parameters
    ----------
    path : path or URL
        The folder, which is made when it is first written to.
    storage_options : dict, optional
        Passed to fsspec.

    Examples
    --------
    >>> store = fsd.CountsStore("memory://store")
    >>> for day in (1, 2, 3):
    ...     store.put(f"2027-01-0{day}", fsd.count(make_votes(1000, [0.8] * 3, seed=day), abstain=-1))
    >>> store.solve("2027-01-03", window=2).n_rows
    2000
    """

    def __init__(self, path: PathLike, storage_options: dict[str, Any] | None = None) -> None:
        self.location = locate(path, storage_options)

    def file(self, interval: object, suffix: str) -> Location:
        if not str(interval)[:1].isalnum():
            raise OptionError(f"An interval's name starts with a letter or a digit, like 2027-01-31; not {interval!r}.")
        return self.location / (quote(str(interval), safe="") + suffix)

    def intervals(self) -> list[str]:
        """The names of the intervals, oldest first, rejected ones included."""
        if not self.location.exists():
            return []
        names = [file.name for file in self.location.children()]
        stored = [unquote(name.removesuffix(_COUNTS)) for name in names if name.endswith(_COUNTS) and name[0] != "_"]
        return sorted(stored, key=name_order)

    def put(self, interval: object, counts: VoteCounts, *, gated: bool = False) -> None:
        """Store or replace an interval. If `gated`, it enters no later window until the gate has passed it."""
        if not counts.checked().n_rows:
            raise NoInputError(f"The interval {interval} has no rows, so nothing was stored.")
        # A verdict names the counts that it judged. New counts outdate it, and equal ones keep it.
        if gated and not self.file(interval, _GATE).exists():
            self.file(interval, _GATE).write(json.dumps({"status": "pending", "sha256": None}).encode())
        self.file(interval, _COUNTS).write(counts.to_bytes())

    def get(self, interval: object) -> VoteCounts:
        """The counts of one interval."""
        return VoteCounts.from_bytes(self._content(interval), str(self.file(interval, _COUNTS)))

    def _content(self, interval: object) -> bytes:
        if not self.file(interval, _COUNTS).exists():
            raise NoInputError(f"The store {self.location} has no counts for the interval {interval}. Count it first.")
        return self.file(interval, _COUNTS).read()

    def status(self, interval: object) -> str:
        """What the gate said: ungated, pending, passed, rejected or accepted."""
        if not (file := self.file(interval, _GATE)).exists():
            return "ungated"
        with parsing(str(file), "gate"):
            verdict = json.loads(file.read())
            return str(verdict["status"]) if verdict["sha256"] == self._checksum(interval) else "pending"

    def _checksum(self, interval: object) -> str:
        return hashlib.sha256(self._content(interval)).hexdigest()

    def _record(self, interval: object, status: str, checksum: str) -> None:
        self.file(interval, _GATE).write(json.dumps({"status": status, "sha256": checksum}).encode())

    @takes(HistoryOptions)
    def window(self, interval: object = None, **options: Unpack[HistoryOptions]) -> VoteCounts:
        """The counts of `interval` (default: the newest not rejected) and of the window that ends with it."""
        if interval is None:
            interval = next(self._admitted(None, options), None)
        if interval is None:
            raise StorageError(f"The store {self.location} holds no counts that may be used.")
        newest, rolling = self.get(interval), self._before(interval, options, spare=1)
        rolling.push(newest)
        return Window.current(rolling.total, newest)

    @takes(HistoryOptions)
    def solve(self, interval: object = None, **options: Unpack[HistoryOptions]) -> LabelModel:
        """The model of that window."""
        return steps.solve(self.window(interval, **options), **only(options, SolveOptions))

    @takes(HistoryOptions)
    def drift(self, interval: object, **options: Unpack[HistoryOptions]) -> Drift:
        """Compare the interval with the window before it, and record no verdict on it."""
        return drift(self.get(interval), self._before(interval, options).total, **only(options, SolveOptions))

    @takes(HistoryOptions)
    def gate(self, interval: object, **options: Unpack[HistoryOptions]) -> Drift:
        """Raise DriftError, and keep the interval out of later windows, if an LF broke and nobody accepted it."""
        found = self._judge(interval, options)
        if self.status(interval) == "rejected":
            faults = "; ".join([str(change) for change in found.changes if change.fault][:10])
            raise DriftError(
                f"The interval {interval} is rejected. {faults}. Repair the votes and run it again or, if the "
                f"change is meant, run: fs-distributed accept {self.location} {interval}"
            )
        return found

    def accept(self, interval: object) -> None:
        """Let these counts through the gate and into later windows, whatever they show."""
        self._record(interval, "accepted", self._checksum(interval))

    def _judge(self, interval: object, options: HistoryOptions) -> Drift:
        checksum, found = self._checksum(interval), self.drift(interval, **options)
        if self.status(interval) != "accepted":
            self._record(interval, "rejected" if found.broken else "passed", checksum)
        return found

    def _admitted(self, before: object, options: HistoryOptions) -> Iterator[str]:
        """The intervals before this one that windows may use, newest first."""
        earlier = [name for name in self.intervals() if before is None or name_order(name) < name_order(str(before))]
        for position in reversed(range(len(earlier))):
            if self.status(earlier[position]) == "pending":
                # Judged oldest first, as daily runs would have, so that the order of counting leaves no trace.
                first = position
                while first and self.status(earlier[first - 1]) == "pending":
                    first -= 1
                for name in earlier[first : position + 1]:
                    self._judge(name, options)
            if self.status(earlier[position]) != "rejected":
                yield earlier[position]

    def _before(self, interval: object, options: HistoryOptions, spare: int = 0) -> Window:
        rolling, names = Window(**only(options, WindowOptions)), list[str]()
        admitted = self._admitted(interval, options)
        while len(names) + spare < rolling.reach and (name := next(admitted, None)) is not None:
            names.append(name)
        for name in reversed(names):
            rolling.push(self.get(name))
        return rolling
