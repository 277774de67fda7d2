"""The commands that explain: demo, report, evaluate and show."""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

import fs_distributed as fsd
from fs_distributed._core.errors import OptionError
from fs_distributed._core.options import (
    PREFIX,
    FitOptions,
    HistoryOptions,
    InputOptions,
    LabelOptions,
    WindowOptions,
    only,
)
from fs_distributed.cli.app import AsJson, Overwrite, command, running
from fs_distributed.cli.printing import model_figures, print_json, print_model, print_outcome, print_table, say

if TYPE_CHECKING:
    from fs_distributed._api.evaluation import Evaluation

_DEMO_ACCURACIES = (0.95, 0.9, 0.8, 0.7, 0.65, 0.6, 0.58, 0.55, 0.55, 0.52)


@command()
def demo(
    rows: Annotated[int, typer.Option(min=100, max=20_000_000, help="How many rows to make.")] = 200_000,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Make votes whose truth is known, label them, and compare."""
    from fs_distributed.synthetic import make_votes

    votes = make_votes(rows, _DEMO_ACCURACIES, coverage=0.6, class_balance=(0.65, 0.35), seed=seed)
    model = fsd.fit(votes, abstain=-1)
    evaluation = fsd.evaluate(fsd.label(votes, model=model), truth="truth", model=model)
    _print_evaluation(evaluation, as_json)
    if not as_json:
        gain = 100 * (evaluation.scores["accuracy"].iloc[0] - evaluation.scores["accuracy"].iloc[1])
        say(f"The model never saw the truth. Its gain over majority vote is {gain:.1f} points of accuracy.")


@command(FitOptions, InputOptions)
def evaluate(
    source: Annotated[str, typer.Argument(metavar="LABELED", help="An output of the label command.")],
    truth: Annotated[str, typer.Option(metavar="COLUMN", help="The column of true classes.")],
    model: Annotated[str | None, typer.Option(metavar="FILE", help="The model. Default: fit again.")] = None,
    prefix: Annotated[str, typer.Option(help="The prefix that label was given.")] = PREFIX,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score labels, beside majority vote, on the rows whose true class is known."""
    with running(source, options) as job:
        fitted = None if model is None else fsd.LabelModel.load(job.session.locate(model))
        result = fsd.evaluate(job.read(), truth=truth, model=fitted, prefix=prefix, **only(options, FitOptions))
    _print_evaluation(result, as_json)


def _print_evaluation(evaluation: "Evaluation", as_json: bool) -> None:
    tables = {
        "lfs": evaluation.lfs.reset_index().to_dict("records"),
        "scores": evaluation.scores.reset_index(names="labels").to_dict("records"),
    }
    if as_json:
        return print_json(
            {"rows": evaluation.n_rows, **tables, "calibration": evaluation.calibration.to_dict("records")}
        )
    say(f"{evaluation.n_rows:,} rows with a true class")
    for rows in filter(None, tables.values()):
        print_table(rows)
    return None


@command(FitOptions, InputOptions, WindowOptions)
def report(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table of votes, a .npz counts file or a store.")],
    page: Annotated[str, typer.Argument(metavar="PAGE", help="The HTML file to write.")] = "report.html",
    store: Annotated[str | None, typer.Option(metavar="FOLDER", help="A counts store whose drift to show.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write one self-contained HTML page on the LFs."""
    from fs_distributed._jobs.report.job import write_report

    history = only(options, HistoryOptions)
    with running(source, {**only(options, LabelOptions, InputOptions), "overwrite": overwrite}) as job:
        write_report(job, page, store, history)
    print_outcome(job.outcome, page, as_json)


@command()
def show(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A model file, or an output of label.")],
    save_model: Annotated[str | None, typer.Option(metavar="FILE", help="Write the model to this new file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a model, or the record of what made an output."""
    from fs_distributed._core.files import locate
    from fs_distributed._jobs.tables.publish import check_file_target
    from fs_distributed._jobs.tables.record import read_record

    place = locate(path)
    record = read_record(place)
    content = json.dumps(record.pop("model_file")).encode() if record else place.read()
    model = None if content == b"null" else fsd.LabelModel.from_bytes(content, path)
    if save_model is not None:
        if model is None:
            raise OptionError(f"{path} holds votes alone, and no model.")
        check_file_target(target := locate(save_model), [place], overwrite=False)
        target.write(model.to_bytes(), overwrite=False)
    if as_json:
        return print_json(record | (model_figures(model) if model else {}))
    for name, value in record.items():
        say(f"{name}: {value}")
    return print_model(model) if model else None
