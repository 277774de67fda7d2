"""Reads a store of release 0.1, whose intervals lie loose in its folder, as a ledger. Its files stay where they are."""

import hashlib
import json
from urllib.parse import unquote

from fs_distributed._core.files import Location, for_each, parsing
from fs_distributed._core.values import name_order
from fs_distributed._jobs.history.ledger import Entry, Ledger, Verdict
from fs_distributed._jobs.history.replay import History

_COUNTS, _GATE, _CANDIDATE, _MODEL = ".counts.npz", ".gate.json", ".candidate.json", ".model.json"


def ledger_of(store: Location) -> Ledger:
    names = {file.name for file in store.children()} if store.is_folder() else set()
    stems = [name.removesuffix(_COUNTS) for name in names if name.endswith(_COUNTS) and name[0] != "_"]
    entries = for_each(lambda stem: _entry(store, stem, stem + _GATE in names), stems)
    ledger = Ledger(entries=sorted(entries, key=lambda entry: name_order(entry.name)))
    # Their windows were not recorded, so a change to any earlier interval makes these models stale.
    History(store, ledger).settle(len(entries), judge=False)
    for entry in ledger.entries:
        stem = entry.file.removesuffix(_COUNTS)
        entry.candidate, entry.published = (entry.basis * (stem + kind in names) for kind in (_CANDIDATE, _MODEL))
    ledger.n_settled = 0
    return ledger


def _entry(store: Location, stem: str, gated: bool) -> Entry:
    entry = Entry(unquote(stem), stem + _COUNTS, hashlib.sha256((store / (stem + _COUNTS)).read()).hexdigest(), gated)
    if gated:
        with parsing(str(file := store / (stem + _GATE)), "gate"):
            said = json.loads(file.read())
            if said["sha256"] == entry.checksum:
                entry.verdict = Verdict("", ("an LF broke",) * (said["status"] == "rejected"))
                entry.decision = "accept" if said["status"] == "accepted" else ""
    return entry
