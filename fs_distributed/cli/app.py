"""The Typer application, and how a command gets the shared options."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fs_distributed import __version__
from fs_distributed._core.errors import FlyingSquidWarning, printable
from fs_distributed._core.options import Option, described
from fs_distributed._jobs.arguments import flag, parse
from fs_distributed.cli.printing import progress_bar

if TYPE_CHECKING:
    from fs_distributed._jobs.job import Job

Command = Callable[..., None]
Source = Annotated[str, typer.Argument(metavar="INPUT", help="A file, folder, glob or URL; table:NAME on Spark.")]
OutputPath = Annotated[str, typer.Argument(metavar="OUTPUT", help="A folder, a .csv, .jsonl or .xlsx, or table:NAME.")]
Store = Annotated[str, typer.Argument(metavar="STORE", help="The folder of a counts store.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]

_ORDER = (
    "label fit count apply demo report evaluate suggest show explain diff sql "
    "solve status backfill drift gate accept reject rollback"
)
_TYPES = {"FLAG": bool, "INTEGER": int, "FLOAT": float}

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log each step on standard error.")] = False,
) -> None:
    """Turns the votes of noisy labeling functions (LFs) into labels with probabilities, on Dask or Spark."""
    if verbose:
        import logging

        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("fs_distributed").setLevel(logging.INFO)


def command(*groups: type) -> Callable[[Command], Command]:
    """Registers a command. Those of the groups' options that the user gives arrive as **options."""
    shared = described(*groups)

    def register(function: Command) -> Command:
        def run(context: typer.Context, **given: Any) -> None:
            options = {name: value for name, value in context.obj.items() if name in shared}
            for name, option in shared.items():
                if (text := given.pop(name)) is not None:
                    options[name] = parse(name, option.form, text)
            with warnings.catch_warnings():
                warnings.simplefilter("default", FlyingSquidWarning)
                warnings.showwarning = lambda message, *where: typer.echo(f"Note: {printable(str(message))}", err=True)
                warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
                function(**given, **options)

        own = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
        context = inspect.Parameter("context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context)
        parameters = [context, *own, *(_parameter(name, option) for name, option in shared.items())]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {}
        app.command(function.__name__, help=function.__doc__)(run)
        app.registered_commands.sort(key=lambda registered: _ORDER.split().index(registered.name or ""))
        return function

    return register


def _parameter(name: str, option: Option) -> inspect.Parameter:
    is_flag = option.form == "FLAG"
    spelled = f"{flag(name)}/{flag('no_' + name)}" if is_flag else flag(name)
    text = option.text.replace("`", "") + (f" Default: {option.default}." if isinstance(option.default, str) else "")
    declared = typer.Option(spelled, help=text, metavar=None if is_flag else option.form, show_default=False)
    annotation = Annotated[_TYPES.get(option.form, str) | None, declared]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@contextmanager
def running(source: str, options: Mapping[str, Any]) -> Iterator[Job]:
    from fs_distributed._jobs.job import Job

    with progress_bar() as progress, Job.open(source, options, progress=progress) as job:
        yield job
