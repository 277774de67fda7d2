"""Fills the report's template. Every value is escaped."""

from __future__ import annotations

import math
from typing import Any

import jinja2
import numpy as np

from fs_distributed import __version__
from fs_distributed.core.counts import VoteCounts
from fs_distributed.core.evidence import share
from fs_distributed.core.insight import lf_table
from fs_distributed.core.model import LabelModel
from fs_distributed.core.options import HistoryOptions
from fs_distributed.history.store import CountsStore
from fs_distributed.report import plots

_MOST_INTERVALS = 30
_MOST_IN_HEAT_MAP = 400


def render(
    model: LabelModel,
    counts: VoteCounts,
    store: CountsStore | None = None,
    options: HistoryOptions | None = None,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fs_distributed.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = lambda value: "" if math.isnan(value) else f"{value:.1%}"
    busiest = np.argsort(-model.profile.votes, kind="stable")[:_MOST_IN_HEAT_MAP]
    evidence = model.reading.evidence(counts.select(model.lfs[lf] for lf in busiest))
    both, agree = evidence.lf_pairs()
    np.fill_diagonal(both, 0)
    lfs = lf_table(model)
    return environment.get_template("page.html").render(
        model=model,
        version=__version__,
        lfs=lfs,
        balance=list(zip(model.classes, model.class_balance.tolist(), strict=True)),
        scatter=plots.accuracy_against_coverage(lfs),
        heat_map=plots.heat_map(evidence.lfs, np.where(both > 0, share(agree, both), np.nan)),
        n_in_heat_map=len(evidence.lfs),
        history=store and _history(model, store, options or {}),
    )


def _history(model: LabelModel, store: CountsStore, options: HistoryOptions) -> dict[str, Any]:
    intervals: list[dict[str, Any]] = []
    coverage, agreement = [], []
    for name in store.intervals()[-_MOST_INTERVALS:]:
        counts = store.get(name)
        found = store.drift(name, **options)
        intervals.append({"name": name, "rows": counts.n_rows, "status": store.status(name), "drift": found})
        unreadable = {lf for lf, value in counts.keys if model.reading.class_of(value) is None}
        evidence = model.reading.evidence(counts.select(set(counts.lfs) - unreadable))
        both, agree = (table.sum(axis=1) - table.diagonal() for table in evidence.lf_pairs())
        coverage.append(dict(zip(evidence.lfs, evidence.coverage, strict=True)))
        agreement.append(dict(zip(evidence.lfs, np.where(both > 0, share(agree, both), np.nan), strict=True)))
    drifts = [interval["drift"] for interval in intervals]
    marked = list(dict.fromkeys([lf for d in drifts for lf in d.broken] + [lf for d in drifts for lf in d.moved]))
    names = [interval["name"] for interval in intervals]
    plot = plots.over_time(names, {"coverage": coverage, "agreement with the other LFs": agreement}, marked)
    return {"intervals": intervals[::-1], "plot": plot}
