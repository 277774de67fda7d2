"""Fills the report's template. Every value is escaped."""

import math
from typing import Any

import jinja2
import numpy as np

from fs_distributed import __version__
from fs_distributed._core.arrays import share
from fs_distributed._core.options import HistoryOptions, SolveOptions, only
from fs_distributed._jobs.history.store import CountsStore, settings_of
from fs_distributed._jobs.report import plots
from fs_distributed._jobs.report.findings import Findings
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import labelset_of

_MAX_INTERVALS = 30


def render(model: LabelModel, findings: Findings, store: CountsStore | None, options: HistoryOptions) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fs_distributed._jobs.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda value: "" if math.isnan(value) else f"{value:.1%}"
    environment.filters["shown"] = lambda value: "" if value is None else value
    stats = findings.busiest
    both, agree = stats.square(stats.overlaps.both), stats.square(stats.overlaps.agree)
    return environment.get_template("page.html").render(
        model=model,
        version=__version__,
        found=findings,
        scatter=plots.accuracy_against_coverage(findings.lfs),
        heat_map=plots.heat_map(stats.lfs, np.where(both > 0, share(agree, both), np.nan)),
        history=store and _history(model, store, options),
    )


def _history(model: LabelModel, store: CountsStore, options: HistoryOptions) -> dict[str, Any]:
    intervals: list[dict[str, Any]] = []
    coverage, agreement = [], []
    history, settings = store.read(), settings_of(options)
    history.settle(len(history.ledger.entries), settings)
    for entry in history.ledger.entries[-_MAX_INTERVALS:]:
        counts, found = history.counts(entry), history.drift(entry, settings, only(options, SolveOptions))
        intervals.append({"name": entry.name, "rows": counts.n_rows, "status": entry.status, "drift": found})
        counts = labelset_of(counts, {}).binary_counts(counts, by_label=False) if counts.multilabel else counts
        unreadable = {lf for lf, value in counts.keys if model.label_space.class_of(value, lf) is None}
        stats = counts.select(set(counts.lfs) - unreadable).statistics(model.label_space)
        both, agree = stats.sum_overlaps(stats.overlaps.both), stats.sum_overlaps(stats.overlaps.agree)
        coverage.append(dict(zip(stats.lfs, stats.coverage, strict=True)))
        agreement.append(dict(zip(stats.lfs, np.where(both > 0, share(agree, both), np.nan), strict=True)))
    drifts = [interval["drift"] for interval in intervals]
    marked = list(dict.fromkeys([lf for d in drifts for lf in d.broken] + [lf for d in drifts for lf in d.moved]))
    names = [interval["name"] for interval in intervals]
    plot = plots.over_time(names, {"coverage": coverage, "agreement with the other LFs": agreement}, marked)
    return {"intervals": intervals[::-1], "plot": plot}
