"""A year of days resampled from real votes, with seeded faults: what the gate catches, and what it stops wrongly.

python benchmarks/year.py DATA [--write]
"""

import argparse
import itertools
import json
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd
from harness import publish
from public_sets import load
from tuning import FOLDS

import fs_distributed as fsd
from fs_distributed._core.files import Location
from fs_distributed._jobs.history import scheduled
from fs_distributed._jobs.history.ledger import Settings
from fs_distributed._jobs.job import Job

WINDOW, FAULTY_SHARE = 7, 0.25
LF_FAULTS = ("silent", "flipped", "shuffled", "flooding")
OTHER_FAULTS = ("a new class", "a stray cell", "doubled rows")
EVENTS = ("good", "broken", "late", "missing", "twice", "killed")
DAYS = pd.date_range("2027-01-01", periods=365).strftime("%F").tolist()


def with_fault(votes, fault, n_classes, rng):
    """The more an LF votes, the likelier it is to be the one that breaks."""
    votes, cast = votes.astype(np.int16), (votes >= 0).sum(axis=0)
    own = votes[:, rng.choice(len(cast), p=cast / cast.sum())]
    voted, draws = np.flatnonzero(own >= 0), rng.random(len(own))
    match fault:
        case "silent":
            own[:] = -1
        case "flipped":
            own[voted] = (own[voted] + 1) % n_classes
        case "shuffled":
            rng.shuffle(own)
        case "flooding":
            own[draws < 0.5] = np.bincount(own[voted]).argmax()
        case "a new class":
            own[rng.choice(voted, len(voted) // 5 + 1)] = n_classes
        case "a stray cell":
            own[voted[0]] = 9999
        case "doubled rows":
            return np.tile(votes, (2, 1))
    return votes


def points(one, model, votes, rows):
    """On the rows that have a true label and, before the fault, a vote."""
    scored = (one.truth[rows] >= 0) & (one.votes[rows] >= 0).any(axis=1)
    truth, picks = one.truth[rows][scored], np.array(model.classes)[model.predict_proba(votes[scored]).argmax(axis=1)]
    if one.metric == "accuracy":
        return 100 * (picks == truth).mean()
    return 200 * ((picks == 1) & (truth == 1)).sum() / max((picks == 1).sum() + (truth == 1).sum(), 1)


def gate_year(one, n_rows, days=DAYS, seed=0):
    """For each day: its fault, whether it was stopped, and the points that the fault costs if it is not."""
    rng, found = np.random.default_rng(seed), []
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=fsd.FlyingSquidWarning):
        store = fsd.CountsStore(folder)
        for index, day in enumerate(days):
            votes = clean = one.votes[rows := rng.integers(len(one.votes), size=n_rows)]
            fault, cost = "none", 0.0
            if index >= WINDOW and rng.random() < FAULTY_SHARE:
                fault = str(rng.choice(3 * LF_FAULTS + OTHER_FAULTS))
                votes = with_fault(clean, fault, one.n_classes, rng)
            if fault in LF_FAULTS:
                before = store.window(window=WINDOW - 1)
                models = [(fsd.solve(before + fsd.count(v, abstain=-1)), v) for v in (clean, votes)]
                cost = np.subtract(*(points(one, *pair, rows) for pair in models))
            store.put(day, fsd.count(votes, abstain=-1), gated=True)
            reason = store.judge(day, Settings(WINDOW)).entry(day).reason
            if reason and fault == "none":
                store.accept(day)
            found.append({"day": day, "fault": fault, "stopped": bool(reason), "cost": cost, "reason": reason})
    return pd.DataFrame(found)


class Killed(BaseException):
    pass


@contextmanager
def killed_after(n_writes):
    """Like a killed process, it writes and removes nothing more, not even to clean up."""

    def guarded(method):
        def call(*arguments, **options):
            if next(writes) >= n_writes:
                raise Killed
            return method(*arguments, **options)

        return call

    writes, names = itertools.count(), ("_draft", "move", "move_to_new", "remove")
    with patch.multiple(Location, **{name: guarded(getattr(Location, name)) for name in names}), suppress(Killed):
        yield


def run_day(root, day, kill=None):
    """The five steps of the DAGs. With `kill`, each is first run and killed after so many writes."""
    store, source, history = fsd.CountsStore(root / "store"), root.parent / "votes" / day, {"window": WINDOW}

    def with_job(step, *arguments):
        with Job.open(source, {"abstain": -1, "overwrite": True}) as job:
            step(job, store, day, *arguments)

    steps = [
        lambda: with_job(scheduled.count_interval),
        lambda: scheduled.solve_interval(store, day, history),
        lambda: scheduled.gate_interval(store, day, history),
        lambda: with_job(scheduled.label_interval, str(root / "labels" / day)),
        lambda: scheduled.publish_interval(store, day),
    ]
    with suppress(fsd.DriftError):
        for step in steps:
            if kill:
                with killed_after(kill()):
                    step()
            step()
            if scheduled.missing_input(store, day):
                return


def pipeline_year(one, n_rows, folder, days=DAYS, seed=0):
    """Days come broken, late, twice or never, and steps are killed. In the end the stale days are run again.

    The outcome is compared with that of running each day once, in order, on the votes as they finally stood.
    """
    rng, later, seen = np.random.default_rng(seed), defaultdict(list), dict.fromkeys(EVENTS, 0)
    nursed, clean = folder / "nursed", folder / "clean"

    def deliver(day, votes):
        (source := folder / "votes" / day).mkdir(parents=True, exist_ok=True)
        pd.DataFrame(votes).add_prefix("lf_").to_parquet(source / "votes.parquet")

    for index, day in enumerate(days):
        votes = one.votes[rng.integers(len(one.votes), size=n_rows)]
        seen[event := rng.choice(EVENTS, p=[0.5] + [0.1] * 5) if index else "good"] += 1
        if event == "late" or (event == "broken" and rng.random() < 0.7):
            later[min(index + rng.integers(1, 10), len(days) - 1)].append((day, votes))
        if event == "broken":
            votes = with_fault(votes, rng.choice(LF_FAULTS + OTHER_FAULTS), one.n_classes, rng)
        if event not in ("late", "missing"):
            deliver(day, votes)
        for _ in range(1 + (event == "twice")):
            run_day(nursed, day, partial(rng.integers, 8) if event == "killed" else None)
        for repaired in later.pop(index, []):
            deliver(*repaired)
            run_day(nursed, repaired[0])
    for day in (stale := fsd.CountsStore(nursed / "store").stale()):
        run_day(nursed, day)
    for day in days:
        run_day(clean, day)
    ours, theirs = (_published(root) for root in (nursed, clean))
    differing = [day for day in ours.keys() | theirs.keys() if ours.get(day) != theirs.get(day)]
    return {**seen, "stale": len(stale), "published": len(theirs) - 1, "lost, doubled or different": len(differing)}


def _published(root):
    store = fsd.CountsStore(root / "store")
    found = {"current": (root / "store" / "current.model.json").read_bytes()}
    for day in store.summary().query("model != '' and status != 'rejected'").index:
        labels = pd.read_parquet(root / "labels" / day)
        found[day] = (root / "store" / f"{day}.model.json").read_bytes(), len(labels), labels.fs_confidence.sum()
    return found


@cache
def _sets(data):
    return load(data)[1]


def _year(data, n_rows, name):
    return gate_year(_sets(data)[name], n_rows, seed=1).assign(set=name)


def _pipeline(data, name):
    with TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=fsd.FlyingSquidWarning):
        return {"set": name, **pipeline_year(_sets(data)[name], 2000, Path(folder))}


def figures(years):
    costly, false = years[years.cost >= 1], years[years.fault == "none"].groupby("set").stopped.sum()
    others = {fault: years[years.fault == fault] for fault in OTHER_FAULTS}
    return {
        "sets": len(false),
        "broken LFs that cost a point": len(costly),
        "caught that day": f"{costly.stopped.mean():.1%}",
        **{fault: f"{costly[costly.fault == fault].stopped.mean():.0%}" for fault in LF_FAULTS},
        **{fault: f"{days.stopped.mean():.0%}" for fault, days in others.items()},
        "false stops a year": f"{false.mean():.2f}",
        "most": false.max(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    options, rows = parser.parse_args(), []
    held_out = {origin for fold in json.loads(FOLDS.read_text())[2:] for origin in fold["left_out"]}
    names = [name for name, one in _sets(options.data).items() if one.origin in held_out]
    with ProcessPoolExecutor(2) as pool:
        for n_rows in (2000, 20_000):
            years = pd.concat(pool.map(partial(_year, options.data, n_rows), names))
            rows.append({"rows a day": f"{n_rows:,}", **figures(years)})
        pipelines = list(pool.map(partial(_pipeline, options.data), ["youtube", "trec"]))
    publish((("year", rows), ("nursing", pipelines)), options.write)


if __name__ == "__main__":
    main()
