"""The commands that explain: demo, report, evaluate and suggest."""

from typing import Annotated, Any

import typer

import fs_distributed as fsd
from fs_distributed._core.options import (
    FitOptions,
    HistoryOptions,
    InputOptions,
    LabelOptions,
    PublishOptions,
    WindowOptions,
    only,
)
from fs_distributed.cli.app import AsJson, OutputPath, Overwrite, Source, command, running
from fs_distributed.cli.printing import (
    evaluation_figures,
    outcome_figures,
    print_evaluation,
    print_json,
    print_outcome,
    say,
)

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
    print_evaluation(evaluation, as_json)
    if not as_json:
        gain = 100 * (evaluation.scores["accuracy"].iloc[0] - evaluation.scores["accuracy"].iloc[1])
        say(f"The model never saw the truth. Its gain over majority vote is {gain:.1f} points of accuracy.")


@command(FitOptions, InputOptions)
def evaluate(
    source: Annotated[str, typer.Argument(metavar="LABELED", help="An output of the label command.")],
    model: Annotated[str | None, typer.Option(metavar="FILE", help="Default: the model recorded in LABELED.")] = None,
    prefix: Annotated[str | None, typer.Option(help="That of the labels' columns. Default: as recorded.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Score labels, beside majority vote, on the rows whose true class is known."""
    from fs_distributed._jobs.insight import evaluate_output

    with running(source, options) as job:
        result = evaluate_output(job, model, prefix)
    print_evaluation(result, as_json)


@command(FitOptions, InputOptions, PublishOptions)
def suggest(
    source: Source,
    output: OutputPath,
    n: Annotated[int, typer.Option("--n", "-n", help="How many rows.")] = 100,
    model: Annotated[str | None, typer.Option(metavar="FILE", help="Use this model, and fit none.")] = None,
    seed: Annotated[int, typer.Option(help="Another gives other rows.")] = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write to OUTPUT the rows of INPUT to label by hand next."""
    from fs_distributed._jobs.insight import write_suggestions

    with running(source, options) as job:
        write_suggestions(job, output, model, n, seed)
    print_outcome(job.outcome, output, as_json)


@command(FitOptions, InputOptions, WindowOptions)
def report(
    source: Annotated[str, typer.Argument(metavar="INPUT", help="A table of votes, a .npz counts file or a store.")],
    page: Annotated[str, typer.Argument(metavar="PAGE", help="The HTML file to write.")] = "report.html",
    store: Annotated[str | None, typer.Option(metavar="FOLDER", help="A counts store whose drift to show.")] = None,
    examples: Annotated[int, typer.Option(min=0, max=20, help="Rows of INPUT to show for each conflict.")] = 3,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Write one self-contained HTML page on the LFs."""
    from fs_distributed._jobs.report.job import write_report

    history = only(options, HistoryOptions)
    with running(source, {**only(options, LabelOptions, InputOptions), "overwrite": overwrite}) as job:
        findings = write_report(job, page, store, history, examples)
    if as_json:
        figures = {"lfs": findings.lfs, "by_class": findings.classes}
        scores = evaluation_figures(findings.evaluation) if findings.evaluation else None
        return print_json(outcome_figures(job.outcome, page) | figures | {"evaluation": scores})
    if findings.evaluation:
        print_evaluation(findings.evaluation, as_json)
    return print_outcome(job.outcome, page, as_json)
