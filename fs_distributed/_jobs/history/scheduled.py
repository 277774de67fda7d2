"""The steps of a scheduled interval. Each can be killed or run again, and leaves the same result."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import msgspec

from fs_distributed._api import steps
from fs_distributed._core.errors import DriftError, NoInputError, StorageError, without_secrets
from fs_distributed._core.files import Location, parsing
from fs_distributed._core.options import (
    CountOptions,
    HistoryOptions,
    InputOptions,
    OutputOptions,
    PublishOptions,
    SolveOptions,
    only,
)
from fs_distributed._core.values import name_order
from fs_distributed._jobs.drift.change import Drift
from fs_distributed._jobs.history.ledger import PUBLISHABLE, Entry
from fs_distributed._jobs.history.replay import History
from fs_distributed._jobs.history.store import PUBLISHED, CountsStore, settings_of
from fs_distributed._jobs.job import Job
from fs_distributed._model.model import LabelModel

_NO_INPUT, _VOTES, _CANDIDATE, _FIGURES = ".no-input.txt", ".votes", ".candidate.json", ".figures.json"
UNFINISHED = ".unfinished.txt"
"""Left by whoever submits a step to a cluster, and removed by that step as its last act."""


def for_interval(options: Mapping[str, Any], interval: str) -> dict[str, Any]:
    """With the interval's name in place of `{interval}`."""
    names = {"where": interval.replace("'", "''"), "truth_table": interval}
    return {**options, **{key: options[key].replace("{interval}", names[key]) for key in names if options.get(key)}}


def count_interval(job: Job, store: CountsStore, interval: str) -> None:
    """Counts for the gate. The votes of `functions` are kept for the label step, so that each LF runs once.

    An interval without input is noted in the store, and is no failure: `spark-submit` could not say why it failed.
    """
    note = store.file(interval, _NO_INPUT)
    try:
        if job.options.get("functions") is None:
            frame = job.read()
        else:
            replace(job, options={**job.options, "overwrite": True}).apply(votes_path(store, interval))
            frame = job.read_votes(votes_path(store, interval))
        store.put(interval, job.count(frame), gated=True)
    except NoInputError as error:
        note.write(f"The interval {interval} has no input, so nothing is published. {error}".encode())
    else:
        note.remove()
    store.file(interval, UNFINISHED).remove()


def missing_input(store: CountsStore, interval: str) -> str | None:
    note = store.file(interval, _NO_INPUT)
    return note.read().decode() if note.exists() else None


def votes_path(store: CountsStore, interval: str) -> Location:
    return store.file(interval, _VOTES)


def solve_interval(store: CountsStore, interval: str, options: HistoryOptions) -> Location:
    """Writes the window's model as a candidate. It replaces no published model, and a rejected interval gets none."""
    history = store.judge(interval, settings := settings_of(options))
    if (entry := history.entry(interval)).status != "rejected":
        model = steps.solve(history.window(entry, settings), **only(options, SolveOptions))
        model.save(store.file(interval, _CANDIDATE))
        store.change(lambda now: setattr(now.entry(interval), "candidate", entry.basis))
    return store.file(interval, _CANDIDATE)


def gate_interval(store: CountsStore, interval: str, options: HistoryOptions) -> Drift:
    """An `accept` or a repair since the solve step changes the window, so the candidate is then solved again."""
    history = store.judge(interval, settings := settings_of(options))
    entry = history.entry(interval)
    found = history.drift(entry, settings, only(options, SolveOptions))
    counted = {
        "interval": interval,
        "status": entry.status,
        "reason": entry.reason,
        "rows": history.counts(entry).n_rows,
    }
    _write_figures(store, interval, counted | found.figures())
    store.check_not_rejected(entry)
    if entry.candidate != entry.basis:
        solve_interval(store, interval, options)
    return found


def label_input(
    store: CountsStore, interval: str, source: str, options: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    """What the label step reads, and with which options."""
    chosen = only(options, CountOptions, OutputOptions, PublishOptions) | {"overwrite": True}
    if options.get("functions") is None:
        return source, chosen | only(options, InputOptions)
    engine = {name: options[name] for name in ("engine", "scheduler") if name in options}
    return str(votes_path(store, interval)), chosen | engine


def label_interval(job: Job, store: CountsStore, interval: str, output: str) -> None:
    history = store.settled()
    # The job checks that it labels as many rows.
    counted = (counts := history.counts(require_passed(history, interval))).provenance
    job.outcome.counts = counts
    job.noted.update(model=without_secrets(str(store.file(interval, PUBLISHED))), interval=interval)
    if job.source.path == str(votes_path(store, interval)):  # These go once the interval is published.
        job.noted.update(*counted.inputs[:1], options=counted.options)
    written = job.label(output, store.file(interval, _CANDIDATE)).written
    assert written
    _write_figures(store, interval, figures(store, interval) | {"labeled_rows": written.labeled})
    store.file(interval, UNFINISHED).remove()


def publish_interval(store: CountsStore, interval: str) -> Location:
    """Makes the candidate the interval's model, and the newest interval's model the current one."""
    basis = require_passed(store.settled(), interval).candidate
    (model := LabelModel.load(store.file(interval, _CANDIDATE))).save(store.file(interval, PUBLISHED))
    store.change(lambda now: setattr(now.entry(interval), "published", basis))
    store.update_current()
    votes_path(store, interval).remove()
    solved = {"fitted_rows": model.n_rows, "classes": model.classes, "class_balance": model.class_balance.tolist()}
    solved["accuracies"] = {row["lf"]: row["accuracy"] for row in model.summary_rows()}
    _write_figures(store, interval, figures(store, interval) | solved | {"stale": store.stale()})
    return store.file(interval, PUBLISHED)


def require_passed(history: History, interval: str) -> Entry:
    """So that running a later step by itself cannot get round the gate."""
    if (entry := history.entry(interval)).status not in PUBLISHABLE:
        raise DriftError(f"The interval {interval} is {entry.status}, and only one that passed the gate is published.")
    if not entry.candidate:
        raise StorageError(f"The interval {interval} has no model yet. Run its solve step first.")
    return entry


def figures(store: CountsStore, interval: str) -> dict[str, Any]:
    """Those of the interval's last run, as far as it got."""
    with parsing(str(file := store.file(interval, _FIGURES)), "figures"):
        return dict(json.loads(file.read())) if file.exists() else {}


def _write_figures(store: CountsStore, interval: str, found: dict[str, Any]) -> None:
    store.file(interval, _FIGURES).write(msgspec.json.format(msgspec.json.encode(found)))


def status_rows(store: CountsStore) -> list[dict[str, Any]]:
    """The store's summary, with the intervals that had no input."""
    rows = {row["interval"]: row for row in store.summary_rows()}
    for file in store.location.children() if store.location.is_folder() else ():
        if (name := unquote(file.name.removesuffix(_NO_INPUT))) not in rows and file.name.endswith(_NO_INPUT):
            rows[name] = {"interval": name, "status": "no input", "model": "", "stale": False, "reason": ""}
    if not rows:
        raise StorageError(f"{store.location} is not a counts store: it holds no interval.")
    return [rows[name] for name in sorted(rows, key=name_order)]
