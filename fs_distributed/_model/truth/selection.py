"""Whether the labeled rows are a fair sample. The counts hold the table's means and variances to test them against."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import chdtri

from fs_distributed._core.arrays import TINY, Floats, normalised, share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._model.model import LabelModel
from fs_distributed._model.truth.examples import Examples, key_map

RANDOM, BY_CLASS, BY_VOTES = "at random", "by class", "by their votes"
UNFAIR = {
    BY_CLASS: "The rows with a true label seem to have been chosen by their class",
    BY_VOTES: "The rows with a true label have other votes than the table, so they were not drawn at random",
}
_FALSE_ALARMS, _STANDARD_ERRORS = 1e-3, 3.3
_FALSE_ALARMS_IF_EVEN = 0.2
"""Exactly as many rows of each class are seldom luck, so it then takes less to doubt them."""
_SLIGHT = 0.03
"""A squared departure from the table's means, in standard deviations of a row, that is too small to matter."""
_LIKE_MARGINS = 0.7, 2.0
"""The same, as ratios to the table's mean squared margin."""


class Selection(NamedTuple):
    chosen: str
    """How the rows seem to have been chosen."""
    class_weights: Floats
    """What makes them stand for the table. It is 0 for a class that was never drawn from."""
    shows_balance: bool = False
    """Whether their classes' shares are the table's. They are not if rows without votes were passed over."""


def find_selection(model: LabelModel, counts: VoteCounts, examples: Examples, balance_given: bool) -> Selection:
    test, k = _Test(model, counts, examples), len(model.classes)
    drawn = np.bincount(examples.truth, weights := examples.weights, k)
    n_rows, balance = drawn.sum(), model.class_balance
    off_balance = _is_far(((drawn / n_rows - balance) ** 2 / (balance + 1 / n_rows)).sum(), n_rows, k - 1)
    by_class = Selection(BY_CLASS, share(balance, drawn / n_rows))
    if np.count_nonzero(drawn) == 1:
        return by_class
    is_even = np.ptp(drawn) == 0
    if test.passes(weights, _FALSE_ALARMS_IF_EVEN if is_even else _FALSE_ALARMS):
        at_random = Selection(RANDOM, np.ones(k), test.is_whole(weights) and not is_even)
        return by_class if balance_given and off_balance else at_random
    explained = test.passes(weights * test.best_class_weights(examples)[examples.truth])
    return by_class if explained else Selection(BY_VOTES, np.ones(k))


def _is_far(squared: float, n_rows: float, freedom: int, false_alarms: float = _FALSE_ALARMS) -> bool:
    return bool(freedom and squared > max(chdtri(freedom, false_alarms) / n_rows, freedom / n_rows + _SLIGHT))


class _Test:
    """Compares the votes for each class, and the margins by which rows are decided, with the table's.

    Both are taken per vote, so that it is no fault to have labeled only rows that have votes.
    """

    def __init__(self, model: LabelModel, counts: VoteCounts, examples: Examples) -> None:
        regroup = key_map(model.scorer, counts.keys)
        singles, self._n_votes, self._counts = counts.pairs.diagonal(), examples.n_votes, examples.counts

        def products(by_key: Floats) -> Floats:
            """The sum, over all rows, of the outer product of a row's sums with themselves."""
            own = regroup @ by_key
            upper = own.T @ (counts.pairs @ own)
            return np.asarray(upper + upper.T - (own.T * singles) @ own)

        one_hot, key_counts = model.label_space.stated[model.key_class], singles @ regroup
        total = key_counts.sum() + TINY
        self._mean_votes = total / counts.n_rows
        self._vote_variance = products(np.ones((len(one_hot), 1))).item() / counts.n_rows - self._mean_votes**2
        tallies = one_hot - key_counts @ one_hot / total
        self._tallies, self._covariance = examples.votes @ tallies, products(tallies) / total
        margins = model.estimate.scores - model.estimate.scores.mean(axis=1, keepdims=True)
        self._margins, self._mean_margin = (
            ((examples.votes @ margins) ** 2).sum(axis=1),
            products(margins).trace() / total,
        )

    def passes(self, weights: Floats, false_alarms: float = _FALSE_ALARMS) -> bool:
        shares, n_rows = normalised(weights), self._effective(weights)
        if not (per_row := float(shares @ self._n_votes)):
            return False
        whitened = shares @ self._tallies @ self._whitening(per_row, n_rows)
        expected = self._mean_margin * self._n_votes
        ratio = shares @ self._margins / (shares @ expected + TINY)
        error = np.sqrt(shares @ (self._margins - ratio * expected) ** 2 / n_rows) / (shares @ expected + TINY)
        alike = (
            _LIKE_MARGINS[0] < ratio < _LIKE_MARGINS[1] or abs(np.log(ratio + TINY)) * ratio < _STANDARD_ERRORS * error
        )
        return bool(alike) and not _is_far(whitened @ whitened, n_rows, len(whitened) - 1, false_alarms)

    def is_whole(self, weights: Floats) -> bool:
        """Whether they have as many votes to a row as the table."""
        gap = normalised(weights) @ self._n_votes - self._mean_votes
        return not _is_far(gap**2 / (max(self._vote_variance, 0) + 1e-6), self._effective(weights), 1)

    def best_class_weights(self, examples: Examples) -> Floats:
        """Those that bring the labeled rows' votes nearest to the table's."""
        weights, k = examples.weights, len(self._covariance)
        members = np.eye(k)[examples.truth].T * weights
        means = share(members @ self._tallies, members.sum(axis=1, keepdims=True))
        whitened = means @ self._whitening(float(normalised(weights) @ self._n_votes), weights.sum())
        balance, _ = nnls(np.vstack([whitened.T, 100.0 * members.any(axis=1)]), np.append(np.zeros(k), 100))
        return share(balance + 1e-3, members.sum(axis=1))

    def _effective(self, weights: Floats) -> float:
        return float(weights.sum() ** 2 / (weights**2 / self._counts).sum())

    def _whitening(self, per_row: float, n_rows: float) -> Floats:
        # The floor keeps one vote for a rare class from counting as a departure.
        spectrum, axes = np.linalg.eigh(self._covariance * per_row + np.eye(len(self._covariance)) / n_rows)
        return np.asarray(axes / np.sqrt(spectrum))
