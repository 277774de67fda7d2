"""The commands for stored counts: solve, status, backfill, drift, gate, accept, reject and rollback."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import fs_distributed as fsd
from fs_distributed._core.errors import FlyingSquidError, NoInputError, OptionError, listed
from fs_distributed._core.options import UNSET, HistoryOptions, ScheduleOptions, SolveOptions, WindowOptions, only
from fs_distributed.cli.app import AsJson, Overwrite, Store, command
from fs_distributed.cli.printing import print_json, print_outcome, print_table, say

if TYPE_CHECKING:
    from fs_distributed._jobs.drift.change import Drift
    from fs_distributed._jobs.history.store import CountsStore

Interval = Annotated[str, typer.Argument(metavar="INTERVAL", help="The interval's name, such as 2027-01-31.")]


@command(HistoryOptions)
def solve(
    counts: Annotated[str, typer.Argument(metavar="COUNTS", help="A counts file, or a counts store.")],
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model file to write.")],
    interval: Annotated[str | None, typer.Option(metavar="NAME", help="The window's end. Default: the newest.")] = None,
    abstain: Annotated[str | None, typer.Option(metavar="VALUE", help="For counts made without it.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Solve stored counts, or a window of a store, into MODEL."""
    from fs_distributed._core.files import locate
    from fs_distributed._core.values import as_abstain
    from fs_distributed._jobs.job import Outcome
    from fs_distributed._jobs.tables.publish import check_file_target
    from fs_distributed._model.solving import solve_quietly

    source, target = locate(counts), locate(model)
    is_store = source.is_folder()
    check_file_target(target, [] if is_store else [source], overwrite)
    if not is_store and (interval or only(options, WindowOptions)):
        raise OptionError(f"--interval, --window and --decay need a counts store, and {counts} is not a folder.")
    total = fsd.CountsStore(source).window(interval, **options) if is_store else fsd.VoteCounts.load(source)
    total = total.abstaining(as_abstain(UNSET if abstain is None else abstain))
    fitted = solve_quietly(total, only(options, SolveOptions))
    target.write(fitted.to_bytes(), overwrite)
    print_outcome(Outcome(total, fitted), model, as_json)


@command()
def status(
    store: Store,
    interval: Annotated[str | None, typer.Argument(metavar="[INTERVAL]", help="Default: all.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the intervals with their verdicts and models, newest first. Of one, print its last run's figures."""
    from fs_distributed._jobs.history.scheduled import figures, status_rows

    rows = status_rows(opened := fsd.CountsStore(store))
    if interval is not None:
        if not (own := [row for row in rows if row["interval"] == interval]):
            raise NoInputError(f"The store {store} has no interval {interval}.")
        return print_json(own[0] | {"run": figures(opened, interval)})
    if as_json:
        return print_json(rows)
    print_table([row | {"stale": "stale" * row["stale"]} for row in reversed(rows)])
    return _print_stale(opened)


@command(ScheduleOptions)
def backfill(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="The day's rows; {interval} stands for the day.")],
    labels: Annotated[str, typer.Argument(metavar="OUTPUT", help="The day's labels, which are replaced.")],
    store: Store,
    first: Annotated[str, typer.Option("--from", metavar="DAY", help="The first day, such as 2027-01-01.")],
    last: Annotated[str, typer.Option("--to", metavar="DAY", help="The last day, which is included.")],
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Count, solve, gate, label and publish each day of a range, as the DAGs do."""
    from fs_distributed._jobs.history.backfill import Backfill, days_between

    opened, days = fsd.CountsStore(store), []
    for day in Backfill(source, labels, opened, options).run(days_between(first, last)):
        days.append(day)
        if not as_json:
            say(f"{day['interval']} {day['status']}. {day['reason']}".strip())
    print_json({"intervals": days, "stale": opened.stale()}) if as_json else _print_stale(opened)
    if failed := [day["interval"] for day in days if day["status"] == "failed"]:
        raise FlyingSquidError(f"These days were not published: {listed(failed, show=str)}.")
    if all(day["status"] == "no input" for day in days):
        raise NoInputError(f"None of these days has rows at {source}.")


@command(HistoryOptions)
def drift(store: Store, interval: Interval, as_json: AsJson = False, **options: Any) -> None:
    """Name the LFs that moved in an interval, against the window before it."""
    _print_drift(fsd.CountsStore(store).drift(interval, **options), as_json)


@command(HistoryOptions)
def gate(store: Store, interval: Interval, as_json: AsJson = False, **options: Any) -> None:
    """Fail, and keep the interval out of later windows, if an LF broke in it or its labels jumped."""
    _print_drift((opened := fsd.CountsStore(store)).gate(interval, **options), as_json)
    if not as_json:
        _print_stale(opened)


@command()
def accept(
    store: Store,
    interval: Interval,
    once: Annotated[bool, typer.Option("--once", help="It will not last: keep it out of later windows.")] = False,
) -> None:
    """Let a rejected interval through the gate. The history of each LF that broke starts again."""
    (opened := fsd.CountsStore(store)).accept(interval, once=once)
    say(f"Accepted {interval}.")
    _print_stale(opened)


@command()
def reject(store: Store, interval: Interval) -> None:
    """Keep an interval out of later windows, whatever the gate says."""
    (opened := fsd.CountsStore(store)).reject(interval)
    say(f"Rejected {interval}.")
    _print_stale(opened)


@command()
def rollback(
    store: Store,
    interval: Annotated[str | None, typer.Argument(metavar="[INTERVAL]", help="Default: the one before.")] = None,
) -> None:
    """Make an earlier interval's model the current one, and reject the published intervals after it."""
    say(f"The current model is that of {(opened := fsd.CountsStore(store)).rollback(interval)}.")
    _print_stale(opened)


def _print_stale(store: CountsStore) -> None:
    if stale := store.stale():
        say(f"These published intervals are stale, and need another run: {listed(stale, 40, str)}.")


def _print_drift(found: Drift, as_json: bool) -> None:
    figures = found.figures()
    if as_json:
        return print_json(figures)
    if changes := figures.pop("changes"):
        print_table(changes)
    lines = [f"{name.capitalize()}: {', '.join(lfs)}" for name, lfs in figures.items() if lfs]
    return say("\n".join(lines) or "No LF moved.")
