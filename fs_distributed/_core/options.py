"""Every option, defined once for Python, the command line, Spark ML and Airflow.

Only the standard library is imported here, so that `--help` and DAG parsing stay instant.
"""

import enum
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import wraps
from typing import Annotated, Any, NamedTuple, TypedDict

from fs_distributed._core.errors import OptionError, listed

PREFIX = "fs_"


class Unset(enum.Enum):
    """An option was not given, where None has a meaning of its own."""

    UNSET = "unset"

    def __repr__(self) -> str:
        return "UNSET"


UNSET = Unset.UNSET


class Option(NamedTuple):
    kind: str
    """The type, as a docstring words it."""
    text: str
    form: str = "TEXT"
    """How the command line spells the value."""
    default: Any = None


class LayoutOptions(TypedDict, total=False):
    lfs: Annotated[
        str | Sequence[Any] | None,
        Option("str or list", "The columns that vote, as names or a glob. Default: `lf_*` and `lf<digit>*`.", "A,B"),
    ]
    abstain: Annotated[
        int | str | Unset | None,
        Option("int or str", "No vote: -1 in Snorkel, 0 in FlyingSquid, None or '' if only nulls.", "VALUE", UNSET),
    ]
    long: Annotated[
        Sequence[str] | None,
        Option("list", "The item's columns, then the source and the vote, of a table with a row per vote.", "A,B"),
    ]
    repeats: Annotated[
        str, Option("str", "If a source answers an item twice: raise, or keep the last.", default="raise")
    ]
    sequence: Annotated[Any, Option("str", "The column that says which sequence a row belongs to.", default=UNSET)]
    order_by: Annotated[Any, Option("str", "The column that orders a sequence, or a source's repeats.", default=UNSET)]
    soft: Annotated[
        str | Sequence[Any] | Mapping[str, Any] | None,
        Option(
            "str, list or dict", "Columns of probabilities: `lf_*` of two classes, `lf_*_*` with one a class.", "A,B"
        ),
    ]
    multilabel: Annotated[bool, Option("bool", "Whether a row may have any number of labels.", "FLAG", False)]
    by: Annotated[Any, Option("str", "A column of groups, between which the LFs' accuracies may differ.", "COLUMN")]


class TruthOptions(TypedDict, total=False):
    truth: Annotated[
        Any, Option("str or array", "The column of true labels, null where unknown. It never votes.", "COLUMN")
    ]
    truth_table: Annotated[Any, Option("frame", "A small table that holds that column in place of the input.", "PATH")]
    truth_key: Annotated[
        str | Sequence[Any] | None, Option("str or list", "The columns by which that table is joined.", "A,B")
    ]


class CountOptions(LayoutOptions, TruthOptions, total=False): ...


class GoalOptions(TypedDict, total=False):
    optimize: Annotated[str | None, Option("str", "f1 moves the threshold for a rare class, by the true labels.")]
    min_precision: Annotated[
        float | None, Option("float", "Label only the rows on which the true labels support this precision.", "FLOAT")
    ]


class MethodOptions(TypedDict, total=False):
    method: Annotated[
        str | Callable[..., Any],
        Option("str or Estimator", "auto, triplet_mean, triplet_median, majority, or module:name.", default="auto"),
    ]
    classes: Annotated[Sequence[Any] | None, Option("list", "All classes, if some get no vote.", "A,B")]
    hierarchy: Annotated[
        Mapping[Any, Sequence[Any]] | None,
        Option("dict", "The classes below each parent that LFs vote for.", "P=A|B,..."),
    ]
    tasks: Annotated[
        Mapping[str, Any] | None,
        Option("dict", "Related tasks, each with the names or the glob of its LFs.", "P=A|B,..."),
    ]
    spans: Annotated[bool, Option("bool", "Whether the votes are entity tags, in BIO or IO form.", "FLAG", False)]
    on_unknown: Annotated[str, Option("str", "What a vote outside `classes` does: raise or abstain.", default="raise")]
    class_balance: Annotated[
        Sequence[float] | Mapping[Any, float] | None,
        Option("list or dict", "The known shares of the classes, in sorted order or by class.", "SHARES"),
    ]
    dependencies: Annotated[
        Sequence[tuple[Any, Any]] | None, Option("list of pairs", "Pairs of LFs that share their mistakes.", "A:B,C:D")
    ]
    prior_accuracies: Annotated[
        Mapping[Any, float] | None, Option("dict or Series", "Accuracies of LFs, for the votes to correct.", "LF=P,...")
    ]
    fixed_accuracies: Annotated[
        Mapping[Any, float] | None, Option("dict or Series", "Accuracies of LFs, to use as given.", "LF=P,...")
    ]
    default_class: Annotated[int | str | None, Option("int or str", "The label of rows on which no LF votes.")]


class SolveOptions(MethodOptions, GoalOptions, total=False): ...


class OutputOptions(TypedDict, total=False):
    prefix: Annotated[str, Option("str", "The start of the added columns' names.", default=PREFIX)]
    probabilities: Annotated[bool, Option("bool", "Whether each class gets a column of probabilities.", "FLAG", True)]


class EngineOptions(TypedDict, total=False):
    engine: Annotated[str, Option("str", "dask or spark.", default="dask")]
    scheduler: Annotated[str | None, Option("str", "A Dask scheduler's address. Default: threads in this process.")]


class ReadOptions(EngineOptions, total=False):
    input_format: Annotated[str | None, Option("str", "parquet, csv, jsonl, xlsx or npy, if the names do not say.")]
    delimiter: Annotated[str | None, Option("str", "The CSV separator, if it cannot be told from the file.")]
    quoting: Annotated[str | None, Option("str", "How CSV writes a quote in a cell: double, backslash or none.")]
    header_row: Annotated[int | None, Option("int", "The line that holds the column names; 0 for none.", "INTEGER")]
    encoding: Annotated[str | None, Option("str", "The encoding of text files. Default: UTF-8, or marked UTF-16.")]
    sheet: Annotated[str | None, Option("str", "The sheet of a workbook, if several could hold the votes.")]
    where: Annotated[str | None, Option("str", "The rows to read, in SQL, such as \"day = '2027-01-01'\".", "EXPR")]


class InputOptions(ReadOptions, total=False):
    functions: Annotated[str | None, Option("str", "A Python file of labeling functions to apply first.", "FILE")]
    on_error: Annotated[str, Option("str", "What a failing labeling function does: raise or abstain.", default="raise")]


class PublishOptions(TypedDict, total=False):
    output_format: Annotated[str | None, Option("str", "parquet (default), delta, iceberg, csv or jsonl.")]
    columns: Annotated[
        str | Sequence[str] | None,
        Option("list", "The input's columns to keep, as names or a glob. Default: all.", "A,B"),
    ]
    partition_by: Annotated[
        str | Sequence[str] | None,
        Option("list", "Columns to partition by. Only the partitions written are replaced.", "A,B"),
    ]
    overwrite: Annotated[bool, Option("bool", "Whether to replace an existing output.", "FLAG", False)]


class WindowOptions(TypedDict, total=False):
    window: Annotated[int | None, Option("int", "How many of the last intervals to use. Default: all.", "INTEGER")]
    decay: Annotated[float | None, Option("float", "Each interval's weight, relative to the next one's.", "FLOAT")]


class FitOptions(CountOptions, SolveOptions, total=False): ...


class LabelOptions(FitOptions, OutputOptions, total=False): ...


class HistoryOptions(WindowOptions, SolveOptions, total=False): ...


class ScheduleOptions(LabelOptions, InputOptions, PublishOptions, WindowOptions, total=False): ...


def described(*groups: type) -> dict[str, Option]:
    return {name: hint.__metadata__[0] for group in groups for name, hint in group.__annotations__.items()}


def only(options: Mapping[str, Any], *groups: type) -> Any:
    """The options that belong to these groups."""
    return {name: value for name, value in options.items() if any(name in g.__annotations__ for g in groups)}


def check_options(options: Mapping[str, Any], known: Collection[str]) -> None:
    """Refuses a misspelt option, which would otherwise be ignored."""
    if unknown := options.keys() - set(known):
        raise OptionError(f"Unknown option {listed(sorted(unknown))}. The options are {listed(known, 40)}.")


def choice(option: str, value: str, allowed: Collection[str]) -> str:
    if value not in allowed:
        raise OptionError(f"{option}={value!r} is not one of {listed(allowed)}.")
    return value


def takes[Public: Callable[..., Any]](*groups: type) -> Callable[[Public], Public]:
    """Marks a public function or class that takes these options, and refuses any other by name.

    They replace `**options` in its signature, and their descriptions replace `{options}` in its docstring.
    """
    options = described(*groups)
    entries = "\n".join(f"{name} : {option.kind}\n    {option.text}" for name, option in options.items())

    def decorate(public: Any) -> Any:
        function = public.__init__ if isinstance(public, type) else public  # type: ignore[misc]
        declared = inspect.signature(function)
        parameters = {name: p for name, p in declared.parameters.items() if p.kind is not p.VAR_KEYWORD}
        for name, option in options.items():
            parameters.setdefault(name, inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default))
        known = [name for name in parameters if name != "self"]

        @wraps(function)
        def checked(*arguments: Any, **given: Any) -> Any:
            check_options(given, known)
            return function(*arguments, **given)

        vars(checked)["__signature__"] = declared.replace(parameters=list(parameters.values()))
        checked.__doc__ = public.__doc__ = (inspect.getdoc(public) or "").replace("{options}", entries)
        if function is public:
            return checked
        public.__init__, checked.__doc__ = checked, None
        return public

    return decorate
