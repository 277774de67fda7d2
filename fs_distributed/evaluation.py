"""`evaluate`: how good the labels are, on the rows whose true class is known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed import api
from fs_distributed.core.columns import find_columns, is_vote_name, vote_columns
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.encoding import encode_dictionary
from fs_distributed.core.errors import ColumnError, NotEnoughDataError, VoteError, listed
from fs_distributed.core.evidence import Floats, share
from fs_distributed.core.labeling import normalise
from fs_distributed.core.model import LabelModel
from fs_distributed.core.options import FitOptions, check_options
from fs_distributed.core.reading import SILENT, Reading
from fs_distributed.core.tables import Table, arrow_column, get_columns, take_rows
from fs_distributed.core.values import NotAVoteError, as_vote, raise_rejected
from fs_distributed.core.votes import read_votes
from fs_distributed.engines import frame_of

_BINS = 10
_TIE = 1e-6
Tally = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Evaluation:
    n_rows: int
    """Rows with a true class."""
    scores: pd.DataFrame
    """Coverage, accuracy, F1, Brier score and calibration error, for the model and for majority vote."""
    lfs: pd.DataFrame
    """Each LF's coverage and true accuracy, beside its estimated accuracy."""
    calibration: pd.DataFrame
    """The model's accuracy in each band of confidence."""

    def __repr__(self) -> str:
        tables = [table.round(3).to_string(max_rows=60) for table in (self.scores, self.lfs) if len(table)]
        return "\n\n".join([f"{self.n_rows:,} rows with a true class", *tables])


@dataclass(frozen=True)
class _Plan:
    reading: Reading
    truth: Any
    label: Any
    n_votes: Any
    confidence: Any
    probabilities: Sequence[Any]
    votes: Sequence[Any]
    model: LabelModel | None


def evaluate(
    labeled: Any,
    *,
    truth: str,
    model: LabelModel | None = None,
    prefix: str = "fs_",
    **options: Unpack[FitOptions],
) -> Evaluation:
    """Scores a frame from `label` against the column `truth`, in which null and -1 (if no class) are unknown.

    The LFs' estimates come from `model`; without it, the votes are fitted again with `options`.
    """
    check_options(options, FitOptions)
    frame = frame_of(labeled)
    available, start = frame.columns, f"{prefix}proba_"
    (truth_column,) = find_columns(available, [truth], "truth= names")
    own = find_columns(available, [prefix + name for name in ("label", "n_votes", "confidence")], "evaluate() needs")
    names = [str(column).removeprefix(start) for column in available if str(column).startswith(start)]
    has_votes = options.get("lfs") is not None or any(map(is_vote_name, available))
    if model is None and has_votes:
        options.setdefault("classes", names or None)
        model = api.fit(frame, **options)
    if model is None and not names:
        raise ColumnError("The frame has neither votes nor probabilities, so its classes are unknown. Pass model=.")
    reading = model.reading if model else Reading(tuple(map(as_vote, names)), None, "given")
    wanted = [f"{start}{name}" for name in reading.classes] if names else []
    votes = []
    if model and (has_votes or set(model.lfs) <= set(map(str, available))):
        votes = model.vote_columns(vote_columns(available, options.get("lfs") or model.lfs))
    plan = _Plan(
        reading, truth_column, own[0], own[1], own[2], find_columns(available, wanted, "evaluate() needs"), votes, model
    )
    columns = list(dict.fromkeys([truth_column, *own, *plan.probabilities, *votes]))
    return _result(plan, frame.reduce(columns, partial(_tally, plan), _merge))


def _classes_in(plan: _Plan, part: Table, name: Any) -> Array:
    try:
        codes, values, _ = encode_dictionary(get_columns(part, [name])[0], None)
    except NotAVoteError as reason:
        raise_rejected({str(name): str(reason)})
    indexes = [SILENT]
    for value in values:
        index = plan.reading.class_named(value)
        if index is None and value != -1:
            raise VoteError(
                f"{name!r} holds {value!r}, but the classes are {listed(plan.reading.classes)}. "
                "Write the truth as the votes are written, and null where it is unknown."
            )
        indexes.append(SILENT if index is None else index)
    return np.array(indexes)[codes]


def _tally(plan: _Plan, part: Table) -> Tally:
    truth = _classes_in(plan, part, plan.truth)
    (known,) = np.nonzero(truth != SILENT)
    if not len(known):
        return {}
    part, truth, n_classes = take_rows(part, known), truth[known], len(plan.reading.classes)

    def numbers(name: Any) -> Floats:
        return np.asarray(arrow_column(part, name).cast(pa.float64()))

    label = _classes_in(plan, part, plan.label)
    scored = (label != SILENT) | (numbers(plan.n_votes) > 0)
    probabilities = np.full((n_classes, len(truth)), np.nan)
    if plan.probabilities:
        probabilities = np.array([numbers(name) for name in plan.probabilities])
    chosen = np.where(label != SILENT, np.arange(n_classes)[:, None] == label, _top(np.nan_to_num(probabilities)))
    tally = {
        "rows": len(truth),
        **_score("model", truth, scored, chosen, probabilities, numbers(plan.confidence)),
    }
    if plan.model and plan.votes:
        shares, tally["lfs"] = _read_votes(plan, plan.model, part, truth)
        tally |= _score("majority vote", truth, scored, _top(shares), shares, shares.max(axis=0))
    return tally


def _top(probabilities: Floats) -> Floats:
    """Classes that tie share the row equally."""
    top = probabilities >= probabilities.max(axis=0) - _TIE
    return share(top, top.sum(axis=0))


def _score(who: str, truth: Array, scored: Array, chosen: Floats, probabilities: Floats, confidence: Floats) -> Tally:
    actual = np.arange(len(chosen))[:, None] == truth[scored]
    chosen, confidence = chosen[:, scored], confidence[scored]
    band = np.minimum(confidence * _BINS + 1e-9, _BINS - 1).astype(np.int64)
    right = (chosen * actual).sum(axis=0)
    return {
        f"{who} classes": np.array([(chosen * actual).sum(axis=1), chosen.sum(axis=1), actual.sum(axis=1)]),
        f"{who} bands": np.array([np.bincount(band, weights, _BINS) for weights in (None, confidence, right)]),
        f"{who} brier": ((probabilities[:, scored] - actual) ** 2).sum(),
        f"{who} decided": int((chosen.max(axis=0) == 1).sum()),
    }


def _read_votes(plan: _Plan, model: LabelModel, part: Table, truth: Array) -> tuple[Floats, Floats]:
    """Each row's vote shares, and each LF's votes and right votes."""
    n_classes, start = len(model.classes), 0
    lf_index = {lf: index for index, lf in enumerate(model.lfs)}
    shares, per_lf = np.empty((n_classes, len(truth))), np.zeros((2, len(model.lfs)))
    for block in read_votes(part, plan.votes, model.lfs).blocks(model.abstain, 0, len(truth), n_classes):
        rows = slice(start, start := start + block.n_rows)
        block.check()
        model.score_table(block.keys)  # Refuses values that the model cannot read.
        voted = np.array([model.reading.class_of(value) for _, value in block.keys])[:, None] == np.arange(n_classes)
        one_hot, key_lf = block.one_hot(), np.array([lf_index[lf] for lf, _ in block.keys], np.int64)
        shares[:, rows] = (one_hot @ voted).T
        by_truth = one_hot.T @ np.eye(n_classes)[truth[rows]]
        for line, per_key in enumerate((block.key_counts * voted.any(axis=1), (by_truth * voted).sum(axis=1))):
            per_lf[line] += np.bincount(key_lf, per_key, len(model.lfs))
    normalise(shares, vote_shares=True)
    return shares, per_lf


def _merge(parts: list[Tally]) -> Tally:
    return {name: sum(part[name] for part in parts if part) for name in max(parts, key=len, default={})}


def _result(plan: _Plan, tally: Tally) -> Evaluation:
    if not tally or not tally["model bands"][0].sum():
        raise NotEnoughDataError(f"No row has both a vote and a true class in {plan.truth!r}.")
    scores = {}
    for who in ("model", "majority vote")[: 1 + ("lfs" in tally)]:
        (right, predicted, actual), (rows, confidence, hits) = tally[f"{who} classes"], tally[f"{who} bands"]
        f1 = share(2 * right, predicted + actual)
        scores[who] = {
            "coverage": tally[f"{who} decided"] / tally["rows"],
            "accuracy": right.sum() / rows.sum(),
            "f1": f1[1] if len(f1) == 2 else f1[predicted + actual > 0].mean(),
            "brier": tally[f"{who} brier"] / rows.sum(),
            "calibration_error": np.abs(confidence - hits).sum() / rows.sum(),
        }
    lfs = pd.DataFrame(columns=["coverage", "true_accuracy", "estimated_accuracy"], index=pd.Index([], name="lf"))
    if plan.model and "lfs" in tally:
        votes, right = tally["lfs"]
        figures = (
            votes / tally["rows"],
            np.where(votes > 0, share(right, votes), np.nan),
            plan.model.accuracies,
        )
        lfs = pd.DataFrame(dict(zip(lfs.columns, figures, strict=True)))
    rows, confidence, hits = tally["model bands"][:, tally["model bands"][0] > 0]
    calibration = pd.DataFrame({"rows": rows.astype(int), "confidence": confidence / rows, "accuracy": hits / rows})
    return Evaluation(tally["rows"], pd.DataFrame(scores).T, lfs, calibration)
