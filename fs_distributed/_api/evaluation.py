"""`evaluate`: how good the labels are, on the rows whose true class is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed._api import steps
from fs_distributed._api.local import frame_of
from fs_distributed._core.arrays import Array, Floats, share
from fs_distributed._core.errors import ColumnError, NotEnoughDataError, VoteError, listed
from fs_distributed._core.kernels.label import TIE
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.options import PREFIX, FitOptions, takes
from fs_distributed._core.values import NotAVoteError, as_vote, raise_rejected
from fs_distributed._core.votes.columns import find_columns, is_vote_name, vote_columns
from fs_distributed._core.votes.encoding import encode_dictionary
from fs_distributed._core.votes.reading import read_votes
from fs_distributed._core.votes.tables import Table, arrow_column, get_columns, take_rows
from fs_distributed._model.model import LabelModel
from fs_distributed._model.scorer import Scorer

_BINS = 10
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
    label_space: LabelSpace
    truth: Any
    label: Any
    n_votes: Any
    confidence: Any
    probabilities: Sequence[Any]
    votes: Sequence[Any]
    model: LabelModel | None


@takes(FitOptions)
def evaluate(
    labeled: Any, *, truth: str, model: LabelModel | None = None, prefix: str = PREFIX, **options: Unpack[FitOptions]
) -> Evaluation:
    """Score labels against true ones, beside majority vote, in one pass that runs now.

    Parameters
    ----------
    labeled : frame
        A result of `label`, on any engine.
    truth : str
        The column of true classes. Null is unknown, and so is -1 where it is no class.
    model : LabelModel, optional
        The source of the LFs' estimated accuracies. Without it, the votes are fitted again with the options below.
    prefix : str
        The prefix that `label` was given.
    {options}

    Returns
    -------
    Evaluation
        Its `scores`, `lfs` and `calibration` are pandas frames.

    Examples
    --------
    >>> labeled = fsd.label(make_votes(10_000, [0.95, 0.7, 0.6, 0.6]), abstain=-1)
    >>> fsd.evaluate(labeled, truth="truth", abstain=-1).scores["accuracy"].idxmax()
    'model'
    """
    frame = frame_of(labeled)
    available, start = frame.columns, f"{prefix}proba_"
    (truth_column,) = find_columns(available, [truth], "truth= names")
    own = find_columns(available, [prefix + name for name in ("label", "n_votes", "confidence")], "evaluate() needs")
    names = [str(column).removeprefix(start) for column in available if str(column).startswith(start)]
    has_votes = options.get("lfs") is not None or any(map(is_vote_name, available))
    if model is None and has_votes:
        options.setdefault("classes", names or None)
        model = steps.fit(frame, **options)
    if model is None and not names:
        raise ColumnError("The frame has neither votes nor probabilities, so its classes are unknown. Pass model=.")
    space = model.label_space if model else LabelSpace(tuple(map(as_vote, names)), None, "given")
    wanted = [f"{start}{name}" for name in space.classes] if names else []
    votes = []
    if model and (has_votes or set(model.lfs) <= set(map(str, available))):
        votes = model.vote_columns(vote_columns(available, options.get("lfs") or model.lfs))
    probabilities = find_columns(available, wanted, "evaluate() needs")
    plan = _Plan(space, truth_column, own[0], own[1], own[2], probabilities, votes, model)
    columns = list(dict.fromkeys([truth_column, *own, *plan.probabilities, *votes]))
    return _result(plan, frame.reduce(columns, partial(_tally, plan), _merge))


def _classes_in(plan: _Plan, part: Table, name: Any) -> Array:
    try:
        codes, values, _ = encode_dictionary(get_columns(part, [name])[0], None)
    except NotAVoteError as reason:
        raise_rejected({str(name): str(reason)})
    indexes = [ABSTAIN]
    for value in values:
        index = plan.label_space.class_named(value)
        if index is None and value != -1:
            raise VoteError(
                f"{name!r} holds {value!r}, but the classes are {listed(plan.label_space.classes)}. "
                "Write the truth as the votes are written, and null where it is unknown."
            )
        indexes.append(ABSTAIN if index is None else index)
    return np.array(indexes)[codes]


def _tally(plan: _Plan, part: Table) -> Tally:
    truth = _classes_in(plan, part, plan.truth)
    (known,) = np.nonzero(truth != ABSTAIN)
    if not len(known):
        return {}
    part, truth, n_classes = take_rows(part, known), truth[known], len(plan.label_space.classes)

    def numbers(name: Any) -> Floats:
        return np.asarray(arrow_column(part, name).cast(pa.float64()))

    label = _classes_in(plan, part, plan.label)
    scored = (label != ABSTAIN) | (numbers(plan.n_votes) > 0)
    probabilities = np.full((n_classes, len(truth)), np.nan)
    if plan.probabilities:
        probabilities = np.array([numbers(name) for name in plan.probabilities])
    chosen = np.where(label != ABSTAIN, np.arange(n_classes)[:, None] == label, _top(np.nan_to_num(probabilities)))
    tally = {"rows": len(truth), **_score("model", truth, scored, chosen, probabilities, numbers(plan.confidence))}
    if plan.model and plan.votes:
        shares, tally["lfs"] = _read_votes(plan, plan.model, part, truth)
        tally |= _score("majority vote", truth, scored, _top(shares), shares, shares.max(axis=0))
    return tally


def _top(probabilities: Floats) -> Floats:
    """Classes that tie share the row equally."""
    top = probabilities >= probabilities.max(axis=0) - TIE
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
    majority = Scorer.majority(model.lfs, model.label_space)
    shares, per_lf = np.empty((len(model.classes), len(truth))), np.zeros((2, len(model.lfs)))
    for rows, block, scores, _ in majority.blocks(read_votes(part, plan.votes, model.lfs), 0, len(truth)):
        shares[:, rows] = scores
        (lf, voted), by_truth = majority.indexes(block.keys), block.one_hot().T @ np.eye(len(shares))[truth[rows]]
        for line, per_key in enumerate((block.key_counts, by_truth[np.arange(len(lf)), voted])):
            per_lf[line] += np.bincount(lf, per_key * (voted != ABSTAIN), len(model.lfs))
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
        figures = votes / tally["rows"], np.where(votes > 0, share(right, votes), np.nan), plan.model.accuracies
        lfs = pd.DataFrame(dict(zip(lfs.columns, figures, strict=True)))
    rows, confidence, hits = tally["model bands"][:, tally["model bands"][0] > 0]
    calibration = pd.DataFrame({"rows": rows.astype(int), "confidence": confidence / rows, "accuracy": hits / rows})
    return Evaluation(tally["rows"], pd.DataFrame(scores).T, lfs, calibration)
