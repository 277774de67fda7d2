"""`CountsStore`: the counts of each interval, what the gate and people said of them, and the published models."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal, Unpack
from urllib.parse import quote

import msgspec

from fs_distributed._api import steps
from fs_distributed._api.window import Window
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import DriftError, NoInputError, OptionError, StorageError
from fs_distributed._core.files import Location, PathLike, locate
from fs_distributed._core.options import HistoryOptions, SolveOptions, WindowOptions, only, takes
from fs_distributed._core.symbols import as_hierarchy
from fs_distributed._core.values import option_value
from fs_distributed._jobs.drift.change import Drift
from fs_distributed._jobs.history import ledger, version1
from fs_distributed._jobs.history.ledger import Entry, Settings
from fs_distributed._jobs.history.replay import History
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import check_solve_options

if TYPE_CHECKING:
    import pandas as pd

CURRENT_MODEL, PUBLISHED = "current.model.json", ".model.json"


class CountsStore:
    """A folder with the counts of each interval. No result depends on an interval later than the one that is given.

    Intervals are named by text that sorts by time, such as ISO dates. `window` is a number of intervals, and `decay`
    is each one's weight relative to the next; the other options are those of `solve`. Only `put`, `gate`, `accept`,
    `reject` and `rollback` write, each in one step, and several processes may do so at once.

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

    def read(self) -> History:
        return self._history(*ledger.read_newest(self.location))

    def _history(self, number: int, content: bytes) -> History:
        found = ledger.parse(self.location, number, content) if number else version1.ledger_of(self.location)
        return History(self.location, found)

    def change(self, edit: Callable[[History], object]) -> History:
        # Making an edit twice must be the same as making it once.
        while True:
            number, content = ledger.read_newest(self.location)
            files = (history := self._history(number, content)).ledger.files()
            edit(history)
            if (edited := msgspec.json.encode(history.ledger)) == content:
                return history
            if ledger.commit(self.location, number + 1, edited):
                ledger.remove_counts(self.location, files - history.ledger.files())
                return history

    def intervals(self) -> list[str]:
        """The names of the intervals, oldest first, rejected ones included."""
        return [entry.name for entry in self.read().ledger.entries]

    def put(self, interval: object, counts: VoteCounts, *, gated: bool = False) -> None:
        """Store or replace an interval. If `gated`, it enters no later window unless the gate would pass it."""
        if not counts.checked().n_rows:
            raise NoInputError(f"The interval {interval} has no rows, so nothing was stored.")
        name, checksum = str(interval), hashlib.sha256(content := counts.to_bytes()).hexdigest()
        file = "counts/" + self.file(name, f".{checksum[:16]}.npz").name

        def store(history: History) -> None:
            if (entry := history.ledger.find(name)) is None:
                history.ledger.entries.insert(history.ledger.position(name), entry := Entry(name, file, checksum))
            elif _holds(history, entry, counts):
                if entry.gated or not gated:
                    return
            else:  # What was said of the old counts does not hold for these.
                entry.file, entry.checksum, entry.verdict, entry.decision = file, checksum, None, ""
            if entry.file == file:
                (self.location / file).write(content)
            entry.gated |= gated
            history.ledger.unsettle(name)

        self.change(store)

    def get(self, interval: object) -> VoteCounts:
        """The counts of one interval."""
        return (history := self.read()).counts(history.entry(interval))

    @takes(HistoryOptions)
    def window(self, interval: object = None, **options: Unpack[HistoryOptions]) -> VoteCounts:
        """The counts of `interval` (default: the newest not rejected) and of the window that ends with it."""
        history, settings = self.read(), settings_of(options)
        if interval is not None:
            return history.window(history.entry(interval), settings)
        if not (admitted := history.settle(len(history.ledger.entries), settings)):
            raise StorageError(f"The store {self.location} holds no counts that may be used.")
        return history.window(admitted[-1], settings)

    @takes(HistoryOptions)
    def solve(self, interval: object = None, **options: Unpack[HistoryOptions]) -> LabelModel:
        """The model of that window."""
        return steps.solve(self.window(interval, **options), **only(options, SolveOptions))

    @takes(HistoryOptions)
    def drift(self, interval: object, **options: Unpack[HistoryOptions]) -> Drift:
        """Compare the interval with the window before it."""
        history = self.read()
        return history.drift(history.entry(interval), settings_of(options), only(options, SolveOptions))

    @takes(HistoryOptions)
    def gate(self, interval: object, **options: Unpack[HistoryOptions]) -> Drift:
        """Raise DriftError, and keep the interval out of later windows, if something broke and nobody accepted it."""
        history = self.judge(interval, settings := settings_of(options))
        self.check_not_rejected(entry := history.entry(interval))
        return history.drift(entry, settings, only(options, SolveOptions))

    def judge(self, interval: object, settings: Settings) -> History:
        def record(history: History) -> None:
            entry, history.ledger.settings = history.entry(interval), settings
            if entry.settings != settings:
                entry.gated, entry.settings, entry.verdict = True, settings, None
                history.ledger.unsettle(entry.name)
            history.settle_gated()
            if not settings.window:
                history.save_checkpoint(entry, settings)

        return self.change(record)

    def check_not_rejected(self, entry: Entry) -> None:
        if entry.status == "rejected":
            accept = f"fs-distributed accept {self.location} {entry.name}"
            remedy = f" or, if it is as meant, run: {accept}" if entry.is_readable else "."
            raise DriftError(
                f"The interval {entry.name} is rejected: {entry.reason}. Repair the votes and run it again{remedy}"
            )

    def accept(self, interval: object, *, once: bool = False) -> None:
        """Let these counts through the gate. The history of each LF that broke starts again, unless `once`.

        With `once`, the interval may be published, and stays out of later windows.
        """
        self._decide([interval], "once" if once else "accept")

    def reject(self, interval: object) -> None:
        """Keep these counts out of later windows, whatever the gate says, until they are replaced or accepted."""
        self._decide([interval], "reject")

    def rollback(self, interval: object = None) -> str:
        """Make an earlier model current (default: the one before), and return its interval.

        The published intervals after it are rejected, so that the next model does not learn from them either.
        """
        names = [entry.name for entry in _usable(self.settled())]
        target = str(interval) if interval is not None else names[-2] if len(names) > 1 else None
        if target not in names:
            which = "earlier model" if interval is None else f"model of {interval}"
            raise OptionError(f"{self.location} has no {which} that is published and not rejected. See its status.")
        self._decide(names[names.index(target) + 1 :], "reject")
        return target

    def _decide(self, intervals: list[Any], decision: Literal["accept", "once", "reject"]) -> None:
        def record(history: History) -> None:
            for entry in map(history.entry, intervals):
                entry.gated, entry.decision = True, decision
                if decision != "reject":  # It is judged anew, to learn which LFs start again.
                    entry.settings, entry.verdict = entry.settings or history.ledger.settings or Settings(), None
                history.ledger.unsettle(entry.name)
            history.settle_gated()
            if decision != "reject":
                self.check_not_rejected(history.entry(intervals[0]))

        self.change(record)
        self.update_current()

    def update_current(self) -> None:
        # Another process may commit meanwhile, so the ledger is read again afterwards.
        written: list[str] | None = None
        while (newest := [entry.name for entry in _usable(self.settled())[-1:]]) != written:
            if written := newest:
                (self.location / CURRENT_MODEL).write(self.file(newest[0], PUBLISHED).read())

    def settled(self) -> History:
        (history := self.read()).settle_gated()
        return history

    def status(self, interval: object) -> str:
        """What stands for the interval: ungated, pending, passed, rejected or accepted."""
        return self.settled().entry(interval).status

    def stale(self) -> list[str]:
        """The published intervals that a run would now treat otherwise, after a repair or a decision."""
        return [entry.name for entry in self.settled().ledger.entries if entry.is_stale]

    def summary(self) -> pd.DataFrame:
        """A row per interval: its status, its model (current, published or none), whether that is stale, and why."""
        import pandas as pd

        columns = ["interval", "status", "model", "stale", "reason"]
        return pd.DataFrame(self.summary_rows(), columns=columns).set_index("interval")

    def summary_rows(self) -> list[dict[str, Any]]:
        current = _usable(history := self.settled())[-1:]
        return [
            {
                "interval": entry.name,
                "status": entry.status,
                "model": "current" if entry in current else "published" if entry.published else "",
                "stale": entry.is_stale,
                "reason": entry.reason,
            }
            for entry in history.ledger.entries
        ]


def settings_of(options: HistoryOptions) -> Settings:
    check_solve_options(only(options, SolveOptions))
    checked, classes = Window(**only(options, WindowOptions)), options.get("classes")
    return Settings(
        checked.window and int(checked.window),
        checked.decay and float(checked.decay),
        None if classes is None else [option_value("classes", name) for name in classes],
        options.get("on_unknown", "raise"),
        bool(options.get("spans")),
        msgspec.json.decode(msgspec.json.encode(options.get("tasks"))),
        [(parent, list(leaves)) for parent, leaves in as_hierarchy(options.get("hierarchy"))],
    )


def _holds(history: History, entry: Entry, counts: VoteCounts) -> bool:
    """A damaged file holds nothing, so counting again repairs it."""
    with suppress(StorageError):
        return history.counts(entry) == counts
    return False


def _usable(history: History) -> list[Entry]:
    return [entry for entry in history.ledger.entries if entry.published and entry.status != "rejected"]
