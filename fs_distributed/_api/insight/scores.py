"""Scores with their intervals, from tallies that add.

Every score is a function of sums over rows. The sums of their products give its standard error, by the delta method,
and that of its difference from majority vote's on the same rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fs_distributed._core.arrays import Array, Floats, share
from fs_distributed._core.kernels.label import TIE
from fs_distributed._model.scorer import Labels

type Tally = dict[str, Any]
_WHO = "model", "majority vote"
_BINS, _Z = 10, 1.96


@dataclass(frozen=True, repr=False)
class Evaluation:
    """What `evaluate` returns. Intervals are of 95%.

    Attributes
    ----------
    n_rows : int
        The rows with a true class.
    scores : DataFrame
        Coverage, precision, accuracy, F1, Brier score and calibration error, for the model and for majority vote.
    comparison : DataFrame
        For each score, the model's less majority vote's, and whether that difference is real.
    lfs : DataFrame
        Each LF's coverage and true accuracy, beside its estimated accuracy.
    calibration : DataFrame
        The model's accuracy in each band of confidence.
    out_of_fold : bool
        Whether the model was fitted on these labels, so that each was scored by a model that had not seen it.
    notes : tuple of str
        Reasons to doubt the scores.
    """

    n_rows: int
    scores: pd.DataFrame
    comparison: pd.DataFrame
    lfs: pd.DataFrame
    calibration: pd.DataFrame
    out_of_fold: bool = False
    notes: tuple[str, ...] = ()

    @property
    def heading(self) -> str:
        return f"{self.n_rows:,} rows with a true class" + ", scored out of fold" * self.out_of_fold

    def score_rows(self) -> list[dict[str, str]]:
        """A line of text for each score, with its intervals and its verdict."""
        rows = []
        names = "coverage", "precision", "accuracy", "f1", "brier", "calibration_error", "span_f1"
        for name in filter(self.scores.__contains__, names):
            row = {"score": name.replace("_", " ")}
            for who, own in self.scores.iterrows():
                row[who] = _with_interval(own[name], own.get(f"{name}_low"), own.get(f"{name}_high"))
            gap = self.comparison.loc[name] if name in self.comparison.index else None
            row["difference"] = "" if gap is None else _with_interval(gap.difference, gap.low, gap.high, "+")
            rows.append(row | {"verdict": "" if gap is None else gap.verdict})
        return rows

    def __repr__(self) -> str:
        lfs = [self.lfs.round(3).to_string(max_rows=60)] * bool(len(self.lfs))
        return "\n\n".join([self.heading, *self.notes, pd.DataFrame(self.score_rows()).to_string(index=False), *lfs])


def _with_interval(value: float, low: float | None, high: float | None, sign: str = "") -> str:
    interval = "" if low is None else f" ({low:{sign}.3f} to {high:{sign}.3f})"
    return "-" if np.isnan(value) else f"{value:{sign}.3f}{interval}"


def tally(truth: Array, weights: Floats, labels: Labels, shares: Floats | None) -> Tally:
    """`shares` are majority vote's probabilities. A row is scored if it has a vote or a label."""
    k, scored = len(labels.probabilities), (labels.chosen >= 0) | (labels.n_votes > 0)
    picks = np.where(labels.chosen >= 0, np.arange(k)[:, None] == labels.chosen, _top(labels.probabilities))
    contenders = [(picks, labels.probabilities, labels.confidence, labels.chosen >= 0)]
    if shares is not None:
        contenders.append((top := _top(shares), shares, shares.max(axis=0), top.max(axis=0) == 1))
    total: Tally = {"rows": weights.sum()}
    actual, terms = np.arange(k)[:, None] == truth, [np.ones((1, len(truth)))]
    weights = weights * scored
    for who, (picks, probabilities, confidence, decided) in zip(_WHO, contenders, strict=False):
        right, band = (picks * actual).sum(axis=0), np.minimum(confidence * _BINS + 1e-9, _BINS - 1).astype(np.int64)
        total[f"{who} bands"] = np.array([np.bincount(band, weights * by, _BINS) for by in (1, confidence, right)])
        total[f"{who} decided"] = np.array([weights @ decided, weights @ (decided * right)])
        terms += [((probabilities - actual) ** 2).sum(axis=0, keepdims=True), picks * actual, picks + actual]
    by_row = sparse.vstack([sparse.csr_array(term) for term in terms], "csr")
    return total | {"products": (by_row * weights) @ by_row.T}


def _top(probabilities: Floats) -> Floats:
    """Classes that tie share the row equally."""
    known = np.nan_to_num(probabilities)
    top = known >= known.max(axis=0) - TIE
    return share(top, top.sum(axis=0))


def add_tallies(parts: Sequence[Tally]) -> Tally:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: sum(part[name] for part in parts if name in part) for name in names}


def brier(total: Tally) -> float:
    return float(total["products"][0, 1] / total["products"][0, 0])


def tables(total: Tally, positive: int, is_fair: bool) -> dict[str, pd.DataFrame]:
    """`scores`, `comparison` and `calibration`. Of two classes, F1 is that of the `positive` one."""
    present = [who for who in _WHO if f"{who} bands" in total]
    moments = _Moments(total["products"], len(present), positive)
    scores, comparison = {}, {}
    for index, who in enumerate(present):
        (decided, right), (rows, confidence, hits) = total[f"{who} decided"], total[f"{who} bands"]
        scores[who] = {"coverage": decided / total["rows"], "precision": right / decided if decided else np.nan}
        for name, (value, gradient) in moments.scores(index).items():
            error, most = _Z * moments.error(gradient), 2 if name == "brier" else 1
            low, high = (
                _wilson(value, rows.sum()) if name == "accuracy" else np.clip([value - error, value + error], 0, most)
            )
            scores[who] |= {name: value, f"{name}_low": low, f"{name}_high": high}
        scores[who]["calibration_error"] = np.abs(confidence - hits).sum() / rows.sum()
    for name, (value, gradient) in moments.scores(0).items() if len(present) > 1 else ():
        other, other_gradient = moments.scores(1)[name]
        # One row more in doubt, or a few rows that all went one way would be taken for proof.
        gap, error = value - other, _Z * np.hypot(moments.error(gradient - other_gradient), 1 / moments.n_rows)
        verdict = (
            ("better" if (gap < 0) == (name == "brier") else "worse") if abs(gap) > error else "no clear difference"
        )
        verdict = verdict if is_fair else "not a fair test"
        comparison[name] = {"difference": gap, "low": gap - error, "high": gap + error, "verdict": verdict}
    rows, confidence, hits = total["model bands"][:, total["model bands"][0] > 0.5]
    calibration = {"rows": rows.round().astype(int), "confidence": confidence / rows, "accuracy": hits / rows}
    return {
        "scores": pd.DataFrame(scores).T,
        "comparison": pd.DataFrame.from_dict(comparison, "index", columns=["difference", "low", "high", "verdict"]),
        "calibration": pd.DataFrame(calibration),
    }


def _wilson(accuracy: float, n_rows: float) -> tuple[float, float]:
    spread = _Z * np.sqrt(max(accuracy * (1 - accuracy), 0) * n_rows + _Z**2 / 4)
    return tuple((accuracy * n_rows + _Z**2 / 2 + sign * spread) / (n_rows + _Z**2) for sign in (-1, 1))


class _Moments:
    """A row's terms are 1, and for each contender its squared error, its hits by class, and its picks plus truths."""

    def __init__(self, products: sparse.csr_array, n_contenders: int, positive: int) -> None:
        self._products, self._sums, self._positive = products, products[[0]].toarray()[0], positive
        self._width, self.n_rows = (len(self._sums) - 1) // n_contenders, self._sums[0]

    def scores(self, contender: int) -> dict[str, tuple[float, Floats]]:
        """Each with its gradient by the sums."""
        first, k = 1 + contender * self._width, self._width // 2
        hits, sizes = slice(first + 1, first + 1 + k), slice(first + 1 + k, first + 1 + 2 * k)
        accuracy, f1, squared_error = np.zeros((3, len(self._sums)))
        accuracy[hits], squared_error[first] = 1 / self.n_rows, 1 / self.n_rows
        counted = np.arange(k) == self._positive if k == 2 else self._sums[sizes] > 1e-6
        f1[hits] = share(2 * counted / counted.sum(), self._sums[sizes])
        f1[sizes] = -f1[hits] * share(self._sums[hits], self._sums[sizes])
        return {
            "accuracy": (float(self._sums[hits].sum() / self.n_rows), accuracy),
            "f1": (float(f1[hits] @ self._sums[hits]), f1),
            "brier": (float(self._sums[first] / self.n_rows), squared_error),
        }

    def error(self, gradient: Floats) -> float:
        (used,) = np.nonzero(gradient)  # Without probabilities, the squared errors are NaN.
        own = gradient[used]
        variance = own @ (self._products[used][:, used] @ own) - (own @ self._sums[used]) ** 2 / self.n_rows
        return float(np.sqrt(np.maximum(variance, 0)))
