"""The commands that trace a label back, or hand a model on: show, diff, explain and sql."""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from fs_distributed._core.errors import OptionError, listed
from fs_distributed._core.options import EngineOptions, OutputOptions, ReadOptions
from fs_distributed._jobs.arguments import parse
from fs_distributed.cli.app import AsJson, command, running
from fs_distributed.cli.printing import model_figures, print_json, print_model, print_table, say

_STORED = "A model file, a store, or an output of label."


@command(EngineOptions)
def show(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A model, counts, a store or an output.")],
    save_model: Annotated[str | None, typer.Option(metavar="FILE", help="Write the model to this new file.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Print what made a model, counts, a store or an output, and its model."""
    from fs_distributed._jobs.tracing.stored import counted_in, open_stored

    with running(path, options) as job:
        kind, figures, model = open_stored(job.source)
        if kind == "store":
            figures["counted"] = counted_in(job.session.locate(path))
        if save_model is not None:
            if model is None:
                raise OptionError(f"{path} holds no model.")
            job.write_file(job.file_target(save_model), model.to_bytes())
    if as_json:
        return print_json(figures | (model_figures(model) if model else {}))
    for spell in figures.pop("counted", ()):
        _print_fields("Counted", spell)
    _print_fields("Made", figures)
    if model:
        _print_fields("The model was fitted", model.provenance.figures())
        print_model(model)
    return None


def _print_fields(heading: str, fields: Mapping[str, Any]) -> None:
    if lines := [f"  {name}: {_brief(value)}" for name, value in fields.items() if value]:
        say("\n".join([f"{heading} with:", *lines]))


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return listed(value.items(), 40, lambda pair: f"{pair[0]}={_brief(pair[1])}")
    if isinstance(value, list | tuple):
        shown = [*value[:2], f"({len(value) - 4:,} more)", *value[-2:]] if len(value) > 8 else value
        return f"[{'; '.join(map(_brief, shown))}]"
    return str(value)[:200] + "…" * (len(str(value)) > 200)


@command(ReadOptions)
def diff(
    a: Annotated[str, typer.Argument(metavar="A", help=_STORED)],
    b: Annotated[str, typer.Argument(metavar="B", help=_STORED)],
    votes: Annotated[str | None, typer.Option(metavar="INPUT", help="Label these rows with both models.")] = None,
    key: Annotated[str | None, typer.Option(metavar="A,B", help="The columns that identify a row.")] = None,
    scratch: Annotated[str | None, typer.Option(metavar="FOLDER", help="One that the workers can write to.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Compare two models or two outputs: which LFs moved, and which labels changed."""
    from fs_distributed._jobs.tracing.jobs import diff as compare

    with running(b, options) as job:
        found = compare(job, [a, b], votes, key and parse("key", "A,B", key), scratch)
    if as_json:
        return print_json(found)
    for name, (before, after) in found["settings"].items():
        say(f"{name}: {_brief(before)} -> {_brief(after)}")
    print_table(found["lfs"]) if found["lfs"] else say("No LF moved.")
    return (
        _print_changes(found["labels"]) if "labels" in found else say("Pass --votes to count the labels that change.")
    )


def _print_changes(labels: Mapping[str, Any]) -> None:
    say(f"{labels['changed']:,} of {labels['matched']:,} labels changed. Rows are matched by {listed(labels['key'])}.")
    if labels["only_in_a"] or labels["only_in_b"]:
        say(f"{labels['only_in_a']:,} rows are only in A, and {labels['only_in_b']:,} only in B.")
    if labels["ambiguous"]:
        say(f"{labels['ambiguous']:,} rows cannot be told apart so, and more may have changed. Pass --key.")
    if labels["changes"]:
        print_table(labels["changes"])
    for example in labels["examples"]:
        votes = "".join(f", {lf} {before} -> {after}" for lf, (before, after) in example["votes"].items())
        say(f"{_brief(example['row'])}: label {example['labels'][0]} -> {example['labels'][1]}{votes}")


@command(ReadOptions)
def explain(
    output: Annotated[str, typer.Argument(metavar="LABELED", help="An output of the label command.")],
    n: Annotated[int, typer.Option("--n", "-n", min=1, max=1000, help="How many of the rows to explain.")] = 1,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show what each vote added to the label of a row, chosen with --where."""
    from fs_distributed._jobs.tracing.jobs import explain_rows

    with running(output, options) as job:
        rows = explain_rows(job, n)
    if as_json:
        return print_json(rows)
    for row in rows:
        say(f"{_brief(row['row'])}\nLabel {row['label']}, with confidence {row['confidence']:.3f}.")
        print_table(row["scores"])
        _print_fields("Labeled", row["made"] | {"notes": row["notes"]})
    return None


@command(OutputOptions)
def sql(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_STORED)],
    dialect: Annotated[str, typer.Option(help="duckdb, spark, postgres, bigquery or snowflake.")] = "duckdb",
    table: Annotated[str, typer.Option(metavar="NAME", help="The table of votes.")] = "votes",
    columns: Annotated[str | None, typer.Option(metavar="A,B", help="The columns to keep. Default: all.")] = None,
    **options: Any,
) -> None:
    """Print one SELECT that labels a table of votes."""
    from fs_distributed._jobs.tracing.stored import open_stored

    with running(model, {}) as job:
        if (found := open_stored(job.source).model) is None:
            raise OptionError(f"{model} holds no model.")
    print(found.to_sql(dialect, table=table, columns=columns and parse("columns", "A,B", columns), **options))
