"""The commands for stored counts: solve, drift, gate and accept."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import fs_distributed as fsd
from fs_distributed._core.errors import OptionError
from fs_distributed._core.options import UNSET, HistoryOptions, SolveOptions, WindowOptions, only
from fs_distributed.cli.app import AsJson, Overwrite, Store, command
from fs_distributed.cli.printing import print_json, print_outcome, print_table, say

if TYPE_CHECKING:
    from fs_distributed._jobs.drift import Drift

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


@command(HistoryOptions)
def drift(store: Store, interval: Interval, as_json: AsJson = False, **options: Any) -> None:
    """Name the LFs that moved in an interval, against the window before it."""
    _print_drift(fsd.CountsStore(store).drift(interval, **options), as_json)


@command(HistoryOptions)
def gate(store: Store, interval: Interval, as_json: AsJson = False, **options: Any) -> None:
    """Fail, and keep the interval out of later windows, if an LF broke in it."""
    _print_drift(fsd.CountsStore(store).gate(interval, **options), as_json)


@command()
def accept(store: Store, interval: Interval) -> None:
    """Let a rejected interval through the gate and into later windows."""
    fsd.CountsStore(store).accept(interval)
    typer.echo(f"Accepted {interval}.")


def _print_drift(found: Drift, as_json: bool) -> None:
    changes = [change._asdict() for change in found.changes]
    lists = {"moved": found.moved, "broken": found.broken, "added": found.added, "retired": found.retired}
    if as_json:
        return print_json({**lists, "changes": changes})
    if changes:
        print_table(changes)
    lines = [f"{name.capitalize()}: {', '.join(lfs)}" for name, lfs in lists.items() if lfs]
    return say("\n".join(lines) or "No LF moved.")
