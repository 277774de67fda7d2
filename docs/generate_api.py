"""Writes docs/api.md from the docstrings: python docs/generate_api.py"""

import inspect
import re
import textwrap
from pathlib import Path
from pkgutil import resolve_name

import fs_distributed as fsd
from fs_distributed._core.options import ScheduleOptions, described

PAGE = Path(__file__).with_name("api.md")
SECTIONS = {
    "Steps": ["label", "fit", "count", "solve", "evaluate", "suggest"],
    "Results": ["LabelModel", "VoteCounts", "LabelSpace", "Provenance"],
    "Labeling functions": ["apply", "failures", "labeling_function", "preprocessor", "resource", "load_functions"],
    "Counts over time": ["CountsStore", "drift", "OnlineModel"],
    "Other ways in": [
        "dask.accessor:FlyingSquidAccessor",
        "spark.ml:FlyingSquid",
        "spark.ml:LabelingFunctions",
        "sklearn:FlyingSquid",
        "sklearn:LabelingFunctions",
        "airflow:labeling_tasks",
        "airflow:daily_dag",
        "torch:FlyingSquidLoss",
    ],
    "Extending": [
        *("Estimator", "SufficientStatistics", "Priors", "Estimate", "Layout", "Frame", "Scorer"),
        *("infer_label_space", "register_engine"),
    ],
    "Made-up votes": ["synthetic:make_votes", "synthetic:make_sequences"],
}
INTRODUCTION = """# API

This page is written by `docs/generate_api.py` from the docstrings. Its examples take `fs_distributed` as `fsd`, NumPy
as `np`, pandas as `pd`, and `make_votes` from `fs_distributed.synthetic`.

## Options

Options are keyword-only, and spelled alike in Python, Spark ML, Airflow and on the [command line](commands.md), where
`class_balance=` is `--class-balance`. Each function below takes those that its signature shows. The options from
`engine` to `overwrite` are for jobs on files.
"""
ERRORS = """## Errors

Every error derives from `FlyingSquidError`, and names the cause and the remedy.
"""


def find(name):
    return resolve_name(f"fs_distributed.{name}") if ":" in name else getattr(fsd, name)


def signature(name, function):
    parameters = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    shown = inspect.Signature([p for p in parameters if p.name != "self"])
    return name + re.sub(r'"\{\{.*\}\}"', "…", str(shown))


def members(owner):
    """The documented methods and properties. Those without a docstring are the package's own."""
    for name in vars(owner) if inspect.isclass(owner) else ():
        member = getattr(owner, name, None)
        is_property = hasattr(member, "fget") or hasattr(member, "attrname")
        if name[0] != "_" and (is_property or inspect.isfunction(member)) and member.__doc__:
            call = name if is_property else signature(name, member)
            call = re.sub(r"\*, (?:.*, )?(?:lfs|window)=None, .*", "**options)", call)
            yield f"- `{call}`: {' '.join(member.__doc__.split(chr(10) * 2)[0].split())}"


def entry(name):
    public, options = find(name), {option.text for option in described(ScheduleOptions).values()}
    summary, *sections = re.split(r"(?m)^(\w+)\n-+\n", inspect.getdoc(public))
    parts = [f"### {name.replace(':', '.')}"]
    if not inspect.isclass(public) or "Parameters" in sections:
        parts.append(
            textwrap.fill(signature(public.__name__, public), 116, initial_indent="    ", subsequent_indent=" " * 8)
        )
    parts.append(summary.strip())
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title == "Examples":
            parts.append(f"```pycon\n{body.strip()}\n```")
            continue
        items = [(head, " ".join(text.split())) for head, text in re.findall(r"(?m)^(\S.*)\n?((?: .*\n?)*)", body)]
        if title == "Returns":
            parts.append(f"Returns: {items[0][0]}. {items[0][1]}".strip())
        elif own := [(head.partition(" : "), text) for head, text in items if text not in options]:
            parts.append("\n".join(f"- `{n}`{f' ({kind})' * bool(kind)}: {text}" for (n, _, kind), text in own))
    return "\n\n".join(filter(None, [*parts, "\n".join(members(public))]))


def page():
    options = [f"| `{name}` | {o.kind} | {o.text} |" for name, o in described(ScheduleOptions).items()]
    errors = [find(name) for name in fsd.__all__ if name.endswith(("Error", "Warning"))]
    parts = [INTRODUCTION, "\n".join(["| option | type | meaning |", "|---|---|---|", *options]) + "\n"]
    for title, names in SECTIONS.items():
        parts += [f"## {title}\n", *(entry(name) + "\n" for name in names)]
    rows = [f"| `{error.__name__}` | {error.__doc__} |" for error in errors]
    return "\n".join([*parts, ERRORS, "| error | cause |", "|---|---|", *rows]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
