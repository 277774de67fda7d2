"""The jobs behind `diff` and `explain`."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, islice
from tempfile import gettempdir
from typing import Any

import pyarrow as pa

from fs_distributed._api import steps
from fs_distributed._core.errors import ColumnError, OptionError, StorageError
from fs_distributed._core.options import PREFIX, LayoutOptions, only
from fs_distributed._core.votes.columns import find_columns
from fs_distributed._jobs.job import Job
from fs_distributed._jobs.source import Source
from fs_distributed._jobs.tables.listing import no_rows_error
from fs_distributed._jobs.tables.publish import scratch_folder
from fs_distributed._jobs.tables.record import file_records, recorded_model
from fs_distributed._jobs.tracing.labels import Labeled, compare_labels
from fs_distributed._jobs.tracing.models import compare_models
from fs_distributed._jobs.tracing.stored import Stored, open_stored
from fs_distributed._model.model import LabelModel


def diff(
    job: Job, paths: Sequence[str], votes: str | None, key: Sequence[str] | None, scratch: str | None
) -> dict[str, Any]:
    """The labels are those of two outputs, or those that two models give to `votes`."""
    sources = [Source(job.session, path, job.options) for path in paths]
    stored = list(map(open_stored, sources))
    if not (a := stored[0].model) or not (b := stored[1].model):
        raise OptionError(f"{paths[bool(a)]} holds no model. diff takes models, stores and outputs of label.")
    found = compare_models(a, b)
    if votes is not None:
        sides = [_labeled_by(Source(job.session, votes, job.options), model) for model in (a, b)]
    elif all(one.kind == "output" for one in stored):
        sides = list(map(_as_labeled, sources, stored, strict=True))
    else:
        return found
    folder = gettempdir() if scratch is None and job.runs_here else scratch
    beside = job.session.locate(folder) / "fs-diff" if folder else sources[1].folders()[0]
    with scratch_folder(beside) as own:
        return found | {"labels": compare_labels(job.session, sides[0], sides[1], key, own)}


def _as_labeled(source: Source, stored: Stored) -> Labeled:
    prefix = stored.figures.get("options", {}).get("prefix", PREFIX)
    return Labeled(source.read(), prefix, stored.model.lfs if stored.model else ())


def _labeled_by(votes: Source, model: LabelModel) -> Labeled:
    """The prefix is one that an output, given as the votes, does not have."""
    layout = only(model.provenance.options, LayoutOptions)
    labeled = steps.label(votes.read(), model=model, prefix="fs_diff_", probabilities=False, **layout)
    return Labeled(labeled, "fs_diff_", model.lfs)


def explain_rows(job: Job, n_rows: int) -> list[dict[str, Any]]:
    frame = job.read()
    rows = frame.map_reduce(frame.columns, partial(_first_rows, n_rows), partial(_first, n_rows))
    if not rows:
        raise no_rows_error(job.source.path, job.source.where)
    records = (
        [] if job.source.catalog else list(zip(job.source.listing.files, file_records(job.source.listing), strict=True))
    )
    explained = []
    for row in rows:
        own = (
            made for file, made in records if made and all(str(row.get(k)) == str(v) for k, v in file.partition.items())
        )
        explained.append(_explain(row, next(own, {}) or job.source.record(), job.source.path))
    return explained


def _explain(row: dict[str, Any], record: dict[str, Any], path: str) -> dict[str, Any]:
    if (model := recorded_model(record, path)) is None:
        raise StorageError(f"{path} has no record of a model. explain takes an output of label.")
    prefix = record["options"].get("prefix", PREFIX)
    try:
        votes = model.vote_columns(list(row)).needed
    except ColumnError:
        raise ColumnError(f"{path} was written without the votes. Give them to model.explain() in Python.") from None
    label, confidence = (
        row[name] for name in find_columns(list(row), [prefix + "label", prefix + "confidence"], "It needs")
    )
    table = model.explain(given := {name: row[name] for name in votes})
    notes = ["The row's neighbours in its sequence also bear on its label."] * bool(model.chain)
    if not (model.chain or model.labelset) and abs(model.predict_proba(given) - float(confidence)).min() > 1e-6:
        raise StorageError(f"The model in the last record of {path} did not give this row its label.")
    return {
        "row": {name: cell for name, cell in row.items() if name not in votes and not name.startswith(prefix or "\0")},
        "label": label,
        "confidence": float(confidence),
        "scores": [
            {"lf": lf, "version": record.get("lf_versions", {}).get(lf, ""), "vote": "" if vote is None else str(vote)}
            | {f"for {name}": score for name, score in zip(model.classes, scores, strict=True)}
            for lf, vote, *scores in table.itertuples()
        ],
        "made": {name: record[name] for name in ("time", "input", "interval", "model") if name in record},
        "notes": notes,
    }


def _first_rows(n_rows: int, parts: Iterable[pa.Table]) -> list[dict[str, Any]]:
    return _first(n_rows, [part[:n_rows].to_pylist() for part in parts])


def _first(n_rows: int, parts: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
    return list(islice(chain.from_iterable(parts), n_rows))
