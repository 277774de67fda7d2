"""Fills the report's template. Every value is escaped."""

import math
from typing import Any

import jinja2
import numpy as np

from fs_distributed import __version__
from fs_distributed._core.arrays import share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.options import HistoryOptions
from fs_distributed._jobs.report import plots
from fs_distributed._jobs.store import CountsStore
from fs_distributed._model.model import LabelModel

_MAX_INTERVALS = 30
_MAX_IN_HEAT_MAP = 400


def render(
    model: LabelModel, counts: VoteCounts, store: CountsStore | None = None, options: HistoryOptions | None = None
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fs_distributed._jobs.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda value: "" if math.isnan(value) else f"{value:.1%}"
    busiest = np.argsort(-model.profile.votes, kind="stable")[:_MAX_IN_HEAT_MAP]
    stats = counts.select(model.lfs[lf] for lf in busiest).statistics(model.label_space)
    both, agree = stats.square(stats.overlaps.both), stats.square(stats.overlaps.agree)
    lfs = model.summary_rows()
    return environment.get_template("page.html").render(
        model=model,
        version=__version__,
        lfs=lfs,
        balance=list(zip(model.classes, model.class_balance.tolist(), strict=True)),
        scatter=plots.accuracy_against_coverage(lfs),
        heat_map=plots.heat_map(stats.lfs, np.where(both > 0, share(agree, both), np.nan)),
        n_in_heat_map=len(stats.lfs),
        history=store and _history(model, store, options or {}),
    )


def _history(model: LabelModel, store: CountsStore, options: HistoryOptions) -> dict[str, Any]:
    intervals: list[dict[str, Any]] = []
    coverage, agreement = [], []
    for name in store.intervals()[-_MAX_INTERVALS:]:
        counts = store.get(name)
        found = store.drift(name, **options)
        intervals.append({"name": name, "rows": counts.n_rows, "status": store.status(name), "drift": found})
        unreadable = {lf for lf, value in counts.keys if model.label_space.class_of(value) is None}
        stats = counts.select(set(counts.lfs) - unreadable).statistics(model.label_space)
        both, agree = stats.sum_overlaps(stats.overlaps.both), stats.sum_overlaps(stats.overlaps.agree)
        coverage.append(dict(zip(stats.lfs, stats.coverage, strict=True)))
        agreement.append(dict(zip(stats.lfs, np.where(both > 0, share(agree, both), np.nan), strict=True)))
    drifts = [interval["drift"] for interval in intervals]
    marked = list(dict.fromkeys([lf for d in drifts for lf in d.broken] + [lf for d in drifts for lf in d.moved]))
    names = [interval["name"] for interval in intervals]
    plot = plots.over_time(names, {"coverage": coverage, "agreement with the other LFs": agreement}, marked)
    return {"intervals": intervals[::-1], "plot": plot}
