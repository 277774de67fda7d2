"""The commands that read a table: label, fit, count and apply."""

from typing import Annotated, Any

import typer

import fs_distributed as fsd
from fs_distributed._core.errors import OptionError
from fs_distributed._core.options import CountOptions, FitOptions, InputOptions, LabelOptions, PublishOptions
from fs_distributed.cli.app import AsJson, OutputPath, Overwrite, Source, command, running
from fs_distributed.cli.printing import print_outcome, say


@command(LabelOptions, InputOptions, PublishOptions)
def label(
    source: Source,
    output: OutputPath,
    model: Annotated[str | None, typer.Option(metavar="FILE", help="Use this model, and fit none.")] = None,
    save_model: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the model here.")] = None,
    store: Annotated[
        str | None, typer.Option(metavar="FOLDER", help="Use the model of --interval in this store.")
    ] = None,
    interval: Annotated[str | None, typer.Option(metavar="NAME", help="It must have passed the gate.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit a model on INPUT, and write its rows with labels to OUTPUT."""
    from fs_distributed._jobs.history.scheduled import label_interval

    if (store is None) != (interval is None) or (store and (model or save_model)):
        raise OptionError("--store and --interval go together, in place of --model and --save-model.")
    with running(source, options) as job:
        if store and interval:
            label_interval(job, fsd.CountsStore(job.session.locate(store)), interval, output)
        else:
            job.label(output, model, save_model)
    print_outcome(job.outcome, output, as_json)


@command(FitOptions, InputOptions)
def fit(
    source: Source,
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model file to write.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fit a model on INPUT, and write it to MODEL."""
    with running(source, {**options, "overwrite": overwrite}) as job:
        target = job.file_target(model)
        with job.votes(target) as frame:
            job.write_file(target, job.fit(frame).to_bytes())
    print_outcome(job.outcome, model, as_json)


@command(CountOptions, InputOptions)
def count(
    source: Source,
    counts: Annotated[str, typer.Argument(metavar="COUNTS", help="A counts file or, with --interval, a store.")],
    interval: Annotated[str | None, typer.Option(metavar="NAME", help="Store or replace this interval.")] = None,
    scheduled: Annotated[
        bool, typer.Option("--scheduled", help="Hold the interval for the gate; note missing input, and do not fail.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Count the votes of INPUT, to merge and solve later."""
    from fs_distributed._jobs.history.scheduled import count_interval, missing_input

    if scheduled and interval is None:
        raise OptionError("--scheduled needs --interval.")
    with running(source, {**options, "overwrite": overwrite}) as job:
        store = fsd.CountsStore(job.session.locate(counts))
        if interval is None:
            with job.votes(target := job.file_target(counts)) as frame:
                job.write_file(target, job.count(frame).to_bytes())
        elif not scheduled:
            with job.votes(store.file(interval, "")) as frame:
                store.put(interval, job.count(frame))
        else:
            count_interval(job, store, interval)
            if note := missing_input(store, interval):
                return say(note)
    return print_outcome(job.outcome, counts, as_json)


@command(InputOptions, PublishOptions)
def apply(source: Source, output: OutputPath, as_json: AsJson = False, **options: Any) -> None:
    """Run the labeling functions of --functions, and write INPUT with their votes."""
    with running(source, options) as job:
        job.apply(output)
    print_outcome(job.outcome, output, as_json)
