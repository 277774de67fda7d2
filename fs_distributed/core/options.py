"""Every option, defined once for Python, the command line and Airflow.

Only the standard library is imported here, so that `--help` and DAG parsing stay instant.
"""

import enum
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

from fs_distributed.core.errors import OptionError, listed


class Unset(enum.Enum):
    """`abstain` was not given, which differs from None (only nulls abstain)."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"


UNSET = Unset.UNSET


class Help(NamedTuple):
    text: str
    form: str = "TEXT"
    """How the command line spells the value."""


class CountOptions(TypedDict, total=False):
    lfs: Annotated[
        str | Sequence[Any] | None,
        Help("The columns that vote: names or a glob. Default: lf_* and lf<digit>*.", "A,B"),
    ]
    abstain: Annotated[
        int | str | Unset | None,
        Help("The value that means no vote: -1 in Snorkel, 0 in FlyingSquid; '' if only nulls do.", "VALUE"),
    ]
    long: Annotated[
        Sequence[str] | None, Help("The item, source and vote columns of a table with a row per vote.", "A,B")
    ]
    sequence: Annotated[str | None, Help("The column that says which sequence a row belongs to.")]
    order_by: Annotated[str | None, Help("The column that orders the rows of a sequence.")]


class SolveOptions(TypedDict, total=False):
    method: Annotated[str, Help("auto (default), triplet_mean, triplet_median or majority.")]
    classes: Annotated[Sequence[Any] | None, Help("All classes, if some get no vote.", "A,B")]
    class_balance: Annotated[
        Sequence[float] | Mapping[Any, float] | None,
        Help("Known class shares: 0.9,0.1 in sorted class order, or ham=0.9,spam=0.1.", "SHARES"),
    ]
    dependencies: Annotated[
        Sequence[tuple[Any, Any]] | None, Help("Pairs of LFs that share their mistakes.", "A:B,C:D")
    ]
    prior_accuracies: Annotated[Mapping[Any, float] | None, Help("Accuracies to start from.", "LF=P,...")]
    fixed_accuracies: Annotated[Mapping[Any, float] | None, Help("Accuracies to use as given.", "LF=P,...")]
    default_class: Annotated[int | str | None, Help("The label of rows on which no LF votes.")]


class OutputOptions(TypedDict, total=False):
    prefix: Annotated[str, Help("The start of the added columns' names. Default: fs_.")]
    probabilities: Annotated[bool, Help("Add a probability column for each class (default).", "FLAG")]


class FitOptions(CountOptions, SolveOptions, total=False):
    pass


class LabelOptions(FitOptions, OutputOptions, total=False):
    pass


class InputOptions(TypedDict, total=False):
    engine: Annotated[str, Help("dask (default) or spark.")]
    scheduler: Annotated[str | None, Help("The address of a Dask scheduler. Default: threads in this process.")]
    input_format: Annotated[str | None, Help("parquet, csv or jsonl, if the file names do not say.")]
    delimiter: Annotated[str | None, Help("The CSV separator, if it cannot be told from the file.")]
    header_row: Annotated[int | None, Help("The line of a CSV file that holds the column names.", "INTEGER")]
    encoding: Annotated[str, Help("The encoding of CSV files. Default: utf-8.")]
    functions: Annotated[str | None, Help("A Python file of labeling functions to apply first.", "FILE")]
    on_error: Annotated[str, Help("What a failing labeling function does: raise (default) or abstain.")]


class PublishOptions(TypedDict, total=False):
    output_format: Annotated[str | None, Help("parquet (default), csv or jsonl, for an output folder.")]
    overwrite: Annotated[bool, Help("Replace an existing output.", "FLAG")]


class WindowOptions(TypedDict, total=False):
    window: Annotated[int | None, Help("Use the last N intervals. Default: all.", "INTEGER")]
    decay: Annotated[float | None, Help("Weigh each interval by this times the next one's weight.", "FLOAT")]


class HistoryOptions(WindowOptions, SolveOptions, total=False):
    pass


def helps(*groups: type) -> dict[str, Help]:
    return {name: hint.__metadata__[0] for group in groups for name, hint in group.__annotations__.items()}


def only(options: Mapping[str, Any], *groups: type) -> Any:
    """The options that belong to these groups."""
    return {name: value for name, value in options.items() if any(name in g.__annotations__ for g in groups)}


def check_options(options: Mapping[str, Any], *groups: type) -> None:
    """Refuses a misspelt option, which would otherwise be ignored."""
    if unknown := options.keys() - only(options, *groups).keys():
        known = [name for group in groups for name in group.__annotations__]
        raise OptionError(f"Unknown option {listed(sorted(unknown))}. The options are {listed(known, 40)}.")


def choice(option: str, value: str, allowed: Sequence[str]) -> str:
    if value not in allowed:
        raise OptionError(f"{option}={value!r} is not one of {listed(allowed)}.")
    return value
