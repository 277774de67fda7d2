"""Progress on standard error, and results on standard output as tables or JSON."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fs_distributed._core.errors import listed, printable, without_secrets

if TYPE_CHECKING:
    from fs_distributed._api.insight.scores import Evaluation
    from fs_distributed._jobs.job import Outcome
    from fs_distributed._jobs.session import Progress
    from fs_distributed._model.model import LabelModel

_MAX_ROWS = 25


def say(message: Any) -> None:
    """Names from users' files stay text: nothing is read as markup."""
    from rich.console import Console

    message = printable(message) if isinstance(message, str) else message
    width = None if sys.stdout.isatty() else 200
    Console(markup=False, emoji=False, highlight=False, width=width).print(message, soft_wrap=isinstance(message, str))


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    from rich import console, progress

    if not (terminal := console.Console(stderr=True)).is_terminal:
        yield None
        return
    columns = *progress.Progress.get_default_columns()[:3], progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=terminal, transient=True) as bar:

        def advance(activity: str, done: int, total: int | None) -> None:
            if total is None or not bar.task_ids:
                for task in bar.task_ids:
                    bar.remove_task(task)
                bar.add_task(activity, total=None)
            bar.update(bar.task_ids[0], completed=done, total=total)

        yield advance


def print_json(figures: Any) -> None:
    # NaN is not JSON.
    print(json.dumps(json.loads(json.dumps(figures, default=str), parse_constant=lambda name: None), indent=2))


def print_table(rows: Sequence[Mapping[str, Any]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD)
    names = [name for name in rows[0] if any(row[name] != "" for row in rows)]
    for name in names:
        numeric = not isinstance(rows[0][name], str)
        table.add_column(name.replace("_", " "), justify="right" if numeric else "left", overflow="fold")
    for row in rows[:_MAX_ROWS]:
        table.add_row(*(_cell(row[name]) for name in names))
    say(table)
    if len(rows) > _MAX_ROWS:
        say(f"{len(rows) - _MAX_ROWS:,} more rows; --json prints them all.")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.3f}"
    return "".join(character if character.isprintable() else " " for character in str(value))


def model_figures(model: LabelModel) -> dict[str, Any]:
    kept, goal = model.supervision, model.decision
    return {
        "method": model.method,
        "fitted_rows": model.n_rows,
        "classes": model.classes,
        "class_balance": model.class_balance.tolist(),
        "abstain": model.abstain,
        "lfs": model.summary_rows(),
        "dependencies": model.dependencies,
        "transitions": model.chain and model.chain.transitions.tolist(),
        "true_labels": kept and {"column": kept.column, "rows": kept.n_rows, "chosen": kept.chosen},
        "decision": goal and {"min_confidence": goal.min_confidence, "coverage": goal.coverage},
        "notes": model.notes,
        "provenance": model.provenance.figures(),
    }


def print_model(model: LabelModel) -> None:
    known = ["true_accuracy", "true_votes"] * bool(model.supervision)
    shown = "lf", "coverage", "accuracy", *known, "verdict", "flags"
    print_table([{name: row[name] for name in shown} for row in model.summary_rows()])
    say(f"Read as {'any number of labels a row' if model.labelset else model.label_space}.")
    shares = [f"{name!r} {share:.3f}" for name, share in zip(model.classes, model.class_balance, strict=True)]
    say(f"Class balance: {listed(shares, show=str)}.")
    if model.dependencies:
        say(f"Dependent LFs: {listed(model.dependencies, show=' ~ '.join)}.")
    if kept := model.supervision:
        say(f"Fitted with {kept.n_rows:,.0f} true labels from {kept.column!r}.")
    if (goal := model.decision) and 0 < goal.min_confidence <= 1:
        say(f"A label takes a confidence of {goal.min_confidence:.3f}, which {goal.coverage:.0%} of those rows reach.")
    for note in model.notes:
        say(f"Note: {note}")


def evaluation_figures(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "rows": evaluation.n_rows,
        "out_of_fold": evaluation.out_of_fold,
        "lfs": evaluation.lfs.reset_index().to_dict("records"),
        "scores": evaluation.scores.reset_index(names="labels").to_dict("records"),
        "comparison": evaluation.comparison.reset_index(names="score").to_dict("records"),
        "calibration": evaluation.calibration.to_dict("records"),
        "notes": evaluation.notes,
    }


def print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    figures = evaluation_figures(evaluation)
    if as_json:
        return print_json(figures)
    say(evaluation.heading)
    for rows in filter(None, (figures["lfs"], evaluation.score_rows())):
        print_table(rows)
    return None


def outcome_figures(outcome: Outcome, output: str) -> dict[str, Any]:
    counts, written = outcome.counts, outcome.written
    figures: dict[str, Any] = {"output": without_secrets(output), "lf_failures": outcome.failures}
    figures |= {"reused_lfs": outcome.reused}
    figures |= {"rows": counts.n_rows, "lfs": [{"lf": lf} for lf in counts.lfs]} if counts else {}
    if written:
        figures |= {"rows": written.rows, "labeled_rows": written.labeled, "guarded_cells": written.guarded}
    return figures | (model_figures(outcome.model) if outcome.model else {})


def print_outcome(outcome: Outcome, output: str, as_json: bool) -> None:
    counts, model, written = outcome.counts, outcome.model, outcome.written
    if as_json:
        return print_json(outcome_figures(outcome, output))
    if model:
        print_model(model)
    if outcome.reused:
        say(f"Kept the stored votes of {len(outcome.reused):,} LFs whose code has not changed.")
    if outcome.failures:
        from fs_distributed._api.functions.applying import failure_note

        say(failure_note(outcome.failures))
    if written and written.guarded:
        say(f"Guarded {written.guarded:,} cells that a spreadsheet would run as formulas, with a ' before each.")
    if written:
        return say(f"Wrote {written.rows:,} rows{f', {written.labeled:,} with a label,' if model else ''} to {output}")
    return say(f"Wrote {output}" + (f" from {counts.n_rows:,} rows and {len(counts.lfs):,} LFs" if counts else ""))
