"""All the figures that the report shows of a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.types import is_string_dtype

from fs_distributed._api.insight import diagnosis
from fs_distributed._api.insight.evaluation import evaluate_folds, folds_of
from fs_distributed._api.insight.pool import Pool
from fs_distributed._api.insight.scores import Evaluation
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._core.votes.columns import is_vote_name
from fs_distributed._model.model import LabelModel
from fs_distributed._model.summary import CANNOT_TELL

_MAX_PAIRED, _MAX_CONFLICTS, _MAX_EXAMPLE_COLUMNS = 400, 5, 4
_FOR_LFS = {
    "fix": "Fix these LFs, which are silent or mostly wrong:",
    "drop": "Drop these LFs, which say no more than a guess:",
    "copy": "Drop these LFs, which copy another:",
    CANNOT_TELL: "Give true labels to more rows, to judge these LFs:",
}
_FOR_CLASSES = {"no LF": "Write an LF for these classes:", "only weak LFs": "Write a better LF for these classes:"}


@dataclass(frozen=True)
class Findings:
    lfs: list[dict[str, Any]]
    classes: list[dict[str, Any]]
    conflicts: list[diagnosis.Conflict]
    evaluation: Evaluation | None
    busiest: SufficientStatistics
    """Of the LFs with the most votes, which alone are compared in pairs."""
    n_sampled: int
    example_columns: tuple[Any, ...]

    @staticmethod
    def of(model: LabelModel, counts: VoteCounts, pool: Pool | None, n_examples: int) -> Findings:
        folds, added = folds_of(model, counts), dict[str, Any]()
        if pool:
            added["labels_lost"], added["labels_changed"] = diagnosis.labels_lost(model, pool).tolist()
        if folds:
            rows = diagnosis.right_labels_lost(model, folds).round().astype(int)
            added["rows_saved"], added["rows_spoiled"] = rows.tolist()
        paired = np.argsort(-model.profile.votes, kind="stable")[:_MAX_PAIRED]
        stats = counts.select(model.lfs[lf] for lf in paired).statistics(model.label_space)
        return Findings(
            lfs=[row | {name: added[name][lf] for name in added} for lf, row in enumerate(model.summary_rows())],
            classes=list(diagnosis.class_rows(model, folds)),
            conflicts=list(diagnosis.worst_conflicts(model, stats, pool, _MAX_CONFLICTS, n_examples)),
            evaluation=evaluate_folds(model, folds) if any(held.votes.nnz for held, _ in folds) else None,
            busiest=stats,
            n_sampled=len(pool.items) if pool else 0,
            example_columns=_example_columns(model, pool) if pool else (),
        )

    def advice(self) -> Iterator[tuple[str, list[Any]]]:
        for rows, name, actions in ((self.lfs, "lf", _FOR_LFS), (self.classes, "class", _FOR_CLASSES)):
            for verdict, action in actions.items():
                if names := [row[name] for row in rows if row["verdict"].startswith(verdict)]:
                    yield action, names


def _example_columns(model: LabelModel, pool: Pool) -> tuple[Any, ...]:
    """The first, which is usually a key, and then text before anything else."""
    known = {*model.lfs, model.supervision and model.supervision.column}
    names = [name for name in pool.items.columns if str(name) not in known and not is_vote_name(name)]
    rest = sorted(names[1:], key=lambda name: not is_string_dtype(pool.items[name].dtype))
    return (*names[:1], *rest)[:_MAX_EXAMPLE_COLUMNS]
