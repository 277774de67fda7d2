"""The ledger: one JSON file that says what a store holds. Every change to a store is a commit of the next one.

Ledgers are numbered and never overwritten, so a killed writer changes nothing, and of two at once the loser tries
again. The counts that they name are immutable too. Version 1 of a store had no ledger.
"""

import re
from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, Literal

import msgspec
from msgspec import Struct

from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location, check_format, parsing
from fs_distributed._core.scratch import is_abandoned
from fs_distributed._core.values import name_order

FORMAT, VERSION = "fs_distributed.store", 2
PUBLISHABLE = ("passed", "accepted")
_FOLDER, _KEPT_LEDGERS, _HOUR = "ledger", 3, 3600
_COUNTS_FILE = re.compile(r"(counts/)?[\w%.~-]+\.npz")


class Settings(Struct, omit_defaults=True, gc=False):
    """The options on which a verdict or a window depends."""

    window: int | None = None
    decay: float | None = None
    classes: list[Any] | None = None
    on_unknown: str = "raise"
    spans: bool = False
    tasks: dict[str, Any] | None = None
    hierarchy: list[tuple[int | str, list[int | str]]] = []


class Verdict(Struct, omit_defaults=True, gc=False):
    basis: str
    """A digest of all that it was reached from. It is empty for a verdict of version 1, which stands."""
    faults: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    readable: bool = True
    new_classes: tuple[str, ...] = ()


class Entry(Struct, omit_defaults=True, gc=False):
    name: str
    file: str
    checksum: str
    gated: bool = False
    settings: Settings | None = None
    verdict: Verdict | None = None
    decision: Literal["", "accept", "once", "reject"] = ""
    """A person's, on these very counts."""
    chain: str = ""
    """A digest of its counts and of all that were admitted before them."""
    basis: str = ""
    """A digest of its window."""
    candidate: str = ""
    published: str = ""
    """These two are the basis, as it was when that model was solved."""

    @property
    def status(self) -> str:
        if self.decision == "reject" or not self.is_readable:
            return "rejected"
        if self.decision:
            return "accepted"
        if not self.verdict:
            return "pending" if self.gated else "ungated"
        return "rejected" if self.verdict.faults else "passed"

    @property
    def reason(self) -> str:
        by_hand = ["by `reject` or `rollback`"] * (self.decision == "reject")
        return "; ".join([*by_hand, *(self.verdict.faults if self.verdict else ())])

    @property
    def is_readable(self) -> bool:
        return not self.verdict or self.verdict.readable

    @property
    def is_admitted(self) -> bool:
        """To later windows."""
        if not self.decision:
            return not (self.verdict and self.verdict.faults)
        return self.decision == "accept" and self.is_readable

    @property
    def is_stale(self) -> bool:
        return bool(self.published) and (self.published != self.basis or self.status not in PUBLISHABLE)

    @property
    def restarts(self) -> tuple[str, ...] | None:
        """The LFs whose history starts again here. None is all of them, after a change in the labels as a whole."""
        if not (self.verdict and self.verdict.faults and self.status == "accepted"):
            return ()
        return self.verdict.broken or None


class Checkpoint(Struct):
    """The sum of all history up to an interval, so that a window without a bound need not be read again."""

    chain: str
    decay: float | None
    file: str


class Ledger(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    settings: Settings | None = None
    """Those of the last gate, for intervals that have none of their own."""
    checkpoint: Checkpoint | None = None
    n_settled: int = 0
    """The verdicts and digests of so many leading entries are up to date."""
    entries: list[Entry] = []

    def position(self, interval: str) -> int:
        """Where it is, or would be."""
        return bisect_left(self.entries, name_order(interval), key=lambda entry: name_order(entry.name))

    def find(self, interval: str) -> Entry | None:
        at = self.position(interval)
        return self.entries[at] if at < len(self.entries) and self.entries[at].name == interval else None

    def unsettle(self, interval: str) -> None:
        self.n_settled = min(self.n_settled, self.position(interval))

    def files(self) -> set[str]:
        return {holder.file for holder in (*self.entries, self.checkpoint) if holder}


def read_newest(store: Location) -> tuple[int, bytes]:
    """Its number and content, or 0 and nothing."""
    while number := _newest(_listing(store)):
        try:
            return number, _file(store, number).read()
        except StorageError:
            if _newest(_listing(store)) == number:
                raise
    return 0, b""


def parse(store: Location, number: int, content: bytes) -> Ledger:
    with parsing(source := str(_file(store, number)), "ledger"):
        try:
            ledger = msgspec.json.decode(content, type=Ledger)
        except msgspec.ValidationError:
            check_format(msgspec.json.decode(content), FORMAT, VERSION, source)
            raise
        check_format({"format": ledger.format, "version": ledger.version}, FORMAT, VERSION, source)
        return ledger


def remove_counts(store: Location, files: Iterable[str]) -> None:
    """Whatever a ledger names, nothing but the store's own counts is removed."""
    for file in filter(_COUNTS_FILE.fullmatch, files):
        (store / file).remove()


def commit(store: Location, number: int, content: bytes) -> bool:
    """Whether it is now the newest. If not, the change may be lost and must be made again."""
    if not _file(store, number).create(content):
        return False
    for file in (files := _listing(store)):
        if 0 < _number(file) <= number - _KEPT_LEDGERS or is_abandoned(file.name, _HOUR):
            file.remove()
    return _newest(files) == number


def _file(store: Location, number: int) -> Location:
    return store / _FOLDER / f"{number:012}.json"


def _listing(store: Location) -> list[Location]:
    return (store / _FOLDER).children() if (store / _FOLDER).is_folder() else []


def _number(file: Location) -> int:
    return int(stem) if (stem := file.name.removesuffix(".json")).isdecimal() else 0


def _newest(files: list[Location]) -> int:
    return max(map(_number, files), default=0)
