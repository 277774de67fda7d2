"""Verdicts and windows, as daily runs in order would have left them.

They follow from the counts, the settings and people's decisions alone. The ledger keeps each with a digest of what it
followed from, so that after a repair only those that it touches are worked out again.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from math import nan

import msgspec

from fs_distributed._api.window import Window
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import LimitError, NoInputError, NotEnoughDataError, StorageError, VoteError
from fs_distributed._core.files import Location
from fs_distributed._core.options import SolveOptions, WindowOptions, described
from fs_distributed._core.provenance import given_options
from fs_distributed._jobs.drift import Past, compare
from fs_distributed._jobs.drift.change import Change, Drift
from fs_distributed._jobs.history.ledger import Checkpoint, Entry, Ledger, Settings, Verdict

_COMPARED = 7
"""Without `window`, an interval is compared with this many before it."""
_KEPT_FAULTS = 10
_UNREADABLE = VoteError, NotEnoughDataError, LimitError


class History:
    """A ledger in memory. What is worked out here is stored only if the ledger is then committed."""

    def __init__(self, store: Location, ledger: Ledger) -> None:
        self.store, self.ledger = store, ledger
        self._load = lru_cache(2 * _COMPARED)(lambda file: VoteCounts.load(store / file))

    def entry(self, interval: object) -> Entry:
        if (entry := self.ledger.find(str(interval))) is None:
            raise NoInputError(f"The store {self.store} has no counts for the interval {interval}. Count it first.")
        return entry

    def counts(self, entry: Entry) -> VoteCounts:
        return self._load(entry.file)

    def settle(self, stop: int, fallback: Settings | None = None, judge: bool = True) -> list[Entry]:
        """Brings the entries before `stop` up to date, and returns those that are admitted."""
        ledger = self.ledger
        admitted = [entry for entry in ledger.entries[: min(ledger.n_settled, stop)] if entry.is_admitted]
        known = _known_classes(admitted)
        for entry in ledger.entries[ledger.n_settled : stop]:
            if judge and entry.gated and (not entry.verdict or entry.verdict.basis):
                entry.settings = entry.settings or ledger.settings or fallback or Settings()
                self._judge(entry, admitted, known, entry.settings)
            entry.chain = _digest(admitted[-1].chain if admitted else "", _parts([entry]))
            entry.basis = entry.chain
            if window := entry.settings and entry.settings.window:
                entry.basis = _digest(_parts([*admitted[-window:], entry][-window:]))
            if entry.is_admitted:
                admitted.append(entry)
                known |= _known_classes([entry])
        ledger.n_settled = max(ledger.n_settled, stop)
        return admitted

    def settle_gated(self) -> None:
        """As far as the gate has been, and so past every published interval."""
        entries = self.ledger.entries
        if ends := [
            at + 1 for at in range(self.ledger.n_settled, len(entries)) if entries[at].settings or entries[at].verdict
        ]:
            self.settle(ends[-1])

    def before(self, entry: Entry, fallback: Settings | None = None) -> list[Entry]:
        return self.settle(self.ledger.position(entry.name), fallback)

    def _judge(self, entry: Entry, admitted: list[Entry], known: set[str], settings: Settings) -> None:
        compared = _compared(admitted, settings)
        basis = _digest(entry.checksum, _parts(compared), sorted(known), settings)
        if entry.verdict and entry.verdict.basis == basis:
            return
        options: SolveOptions = {"classes": settings.classes, "on_unknown": settings.on_unknown}
        options |= {"hierarchy": dict(settings.hierarchy), "spans": settings.spans, "tasks": settings.tasks}
        try:
            found, voted = self._compare(entry, compared, known, options, thorough=False)
        except _UNREADABLE as error:
            entry.verdict = Verdict(basis, (str(error).removesuffix("."),), readable=False)
        else:
            faults, classes = tuple(map(str, found.faults[:_KEPT_FAULTS])), sorted({*map(str, voted)} - known)
            entry.verdict = Verdict(basis, faults, tuple(found.broken), True, tuple(classes))

    def drift(self, entry: Entry, settings: Settings, options: SolveOptions) -> Drift:
        compared = _compared(admitted := self.before(entry, settings), settings)
        try:
            return self._compare(entry, compared, _known_classes(admitted), options, thorough=True)[0]
        except _UNREADABLE as error:
            return Drift((Change("", str(error), nan, nan, "cannot be made"),))

    def _compare(
        self, entry: Entry, compared: Sequence[Entry], known: set[str], options: SolveOptions, thorough: bool
    ) -> tuple[Drift, Sequence[object]]:
        compared = _since_restart(compared)
        return compare(self.counts(entry), self._sum(compared, Window()), options, Past(known, len(compared)), thorough)

    def window(self, entry: Entry, settings: Settings) -> VoteCounts:
        total = Window.current(self._total(entry, settings), self.counts(entry))
        members = _since_restart([*self.before(entry, settings), entry][-(settings.window or 0) :])
        given = total.provenance.options | given_options(msgspec.to_builtins(settings), described(WindowOptions))
        intervals = tuple(member.name for member in members)
        return replace(total, provenance=replace(total.provenance, intervals=intervals, options=given))

    def _total(self, entry: Entry, settings: Settings) -> VoteCounts:
        members, total = [*self.before(entry, settings), entry], Window(decay=settings.decay)
        self.settle(self.ledger.position(entry.name) + 1, settings)
        if settings.window:
            return self._sum(members[-settings.window :], total)
        if n_summed := self._n_in_checkpoint(members, settings):
            assert self.ledger.checkpoint
            with suppress(StorageError):  # A later gate has replaced it.
                total.total, members = self._load(self.ledger.checkpoint.file), members[n_summed:]
        return self._sum(members, total)

    def _sum(self, members: Sequence[Entry], window: Window) -> VoteCounts:
        for entry in _since_restart(members):
            window.forget(entry.restarts)
            window.push(self.counts(entry))
        return window.total

    def _n_in_checkpoint(self, members: Sequence[Entry], settings: Settings) -> int:
        if (saved := self.ledger.checkpoint) is None or saved.decay != settings.decay:
            return 0
        return next((at + 1 for at in reversed(range(len(members))) if members[at].chain == saved.chain), 0)

    def save_checkpoint(self, entry: Entry, settings: Settings) -> None:
        """Unless there is a later one that still holds."""
        later = self.ledger.entries[self.ledger.position(entry.name) : self.ledger.n_settled]
        if entry.is_admitted and not self._n_in_checkpoint([one for one in later if one.is_admitted], settings):
            file = f"counts/total-{_digest(entry.chain, settings.decay)}.npz"
            self._total(entry, settings).save(self.store / file)
            self.ledger.checkpoint = Checkpoint(entry.chain, settings.decay, file)


def _known_classes(admitted: Sequence[Entry]) -> set[str]:
    return {name for entry in admitted if entry.verdict for name in entry.verdict.new_classes}


def _compared(admitted: Sequence[Entry], settings: Settings) -> Sequence[Entry]:
    return admitted[-(settings.window or _COMPARED) :]


def _since_restart(members: Sequence[Entry]) -> Sequence[Entry]:
    return members[max((at for at, entry in enumerate(members) if entry.restarts is None), default=0) :]


def _parts(entries: Sequence[Entry]) -> list[object]:
    return [(entry.checksum, entry.restarts) for entry in entries]


def _digest(*parts: object) -> str:
    return hashlib.blake2b(msgspec.json.encode(parts), digest_size=8).hexdigest()
