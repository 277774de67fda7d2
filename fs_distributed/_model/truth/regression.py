"""Logistic regression on the labeled rows, with a prior that is centred on the fit without them.

The table of scores may move in a few kinds of direction. Each kind has a spread of its own, which the labels widen
or narrow (MacKay's evidence update), so that the table moves only where they show a fault.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from fs_distributed._core.arrays import Array, Floats, Ints, share
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.model import LabelModel
from fs_distributed._model.scorer import normalise
from fs_distributed._model.truth.constants import Spreads
from fs_distributed._model.truth.examples import Examples

_ROUNDS = 3
_TOLERANCE = 0.02
"""On the gradient, in units of each coefficient's standard error."""
_RULED_OUT = -30.0


class Regression:
    def __init__(self, start: LabelModel, fixed: Array, spreads: Spreads) -> None:
        """The LFs that are `fixed` keep their scores, apart from what all share."""
        self._start, self._freedom = start.estimate, spreads.degrees_of_freedom
        self._table = np.vstack([start.estimate.scores, start.estimate.bias])
        (size, k), profile = self._table.shape, start.profile
        per_row = 1 + float(np.average(profile.overlap, weights=profile.votes))
        classes, cells = np.arange(k), np.arange((size - 1) * k)
        members = start.key_members
        named, member = np.nonzero(members)
        sizes = members.sum(axis=1)[named]
        biases, free = len(cells) + classes, ~fixed[start.key_lf]

        def directions(moved: Ints, coefficient: Array, by: Array | float) -> sparse.csc_array:
            return sparse.csc_array((by * np.ones(len(moved)), (moved, coefficient)), (size * k, coefficient.max() + 1))

        def centred(table: Floats) -> Floats:
            return np.ravel(table - table.mean(axis=-1, keepdims=True))

        # Each with its spread, and how many of a row's votes move together.
        kinds = [
            (
                directions(np.arange(size * k), np.zeros(size * k, int), centred(self._table)),
                spreads.sharpness,
                per_row,
            ),
            (directions(biases, 0 * classes, centred(np.log(start.class_balance + 1e-9))), spreads.balance, 1),
            (directions(biases, classes, 1), spreads.bias, 1),
            (
                directions(
                    np.ravel(named[:, None] * k + classes),
                    np.ravel(member[:, None] * k + classes),
                    np.repeat(1 / sizes / per_row, k),
                ),
                spreads.confusion,
                per_row,
            ),
            (directions(named * k + member, start.key_lf[named], free[named]), spreads.lf, 1),
            (directions(cells, cells, np.repeat(free, k) / np.sqrt(per_row)), spreads.key, 1),
        ]
        self._directions = sparse.hstack([kind[0] for kind in kinds], "csc")
        self._kind = np.repeat(np.arange(len(kinds)), [kind[0].shape[1] for kind in kinds])
        self._spreads, self._together = np.array([kind[1:] for kind in kinds]).T

    def fit(self, examples: Examples, possible: Array) -> Estimate:
        """Labels could have been drawn only from the classes that are `possible`."""
        if self._start.vote_shares or possible.sum() < 2 or not len(examples.truth):
            return self._start
        likelihood = _Likelihood(examples, self._table, possible)
        # Only the coefficients that some labeled row depends on can move.
        (touched,) = np.nonzero(self._directions.power(2).T @ likelihood.curvature(0 * self._table).ravel())
        directions, kind = self._directions[:, touched], self._kind[touched]
        squares, spreads, coefficients = directions.power(2).T, self._spreads, np.zeros(len(touched))
        for round_ in range(_ROUNDS):
            change = (directions @ coefficients).reshape(self._table.shape)
            curvature = squares @ likelihood.curvature(change).ravel() * self._together[kind]
            if round_:
                determined = np.bincount(kind, 1 - 1 / (1 + curvature * spreads[kind] ** 2), len(spreads))
                sizes = np.bincount(kind, coefficients**2, len(spreads))
                spreads = np.sqrt((self._freedom * self._spreads**2 + sizes) / (self._freedom + determined))
            coefficients = _maximise(likelihood, directions, spreads[kind] ** -2, curvature, coefficients)
        table = self._table + (directions @ coefficients).reshape(self._table.shape)
        sharper = max(1 + coefficients[kind == 0].sum(), 0)
        return replace(
            self._start,
            scores=table[:-1].copy(),
            bias=table[-1].copy(),
            unseen_weights=self._start.unseen_weights * sharper,
        )


class _Likelihood:
    """As a function of the change in the table, whose last line is the bias.

    Scores are taken relative to the first class's, which halves the work for two classes.
    """

    def __init__(self, examples: Examples, table: Floats, possible: Array) -> None:
        self.shape = table.shape
        self._votes = sparse.hstack([examples.votes, sparse.csr_array(np.ones((len(examples.truth), 1)))], "csr")
        self._scores = (self._votes @ table + _RULED_OUT * ~possible).T.copy()
        self._weights, self._true = examples.weights, (examples.truth, np.arange(len(examples.truth)))

    def _probabilities(self, change: Floats) -> Floats:
        probabilities = self._scores.copy()
        probabilities[1:] += (self._votes @ (change[:, 1:] - change[:, :1])).T
        normalise(probabilities, vote_shares=False)
        return np.asarray(probabilities)

    def loss(self, change: Floats) -> tuple[float, Floats]:
        """With its gradient."""
        residuals = self._probabilities(change)
        loss = -(self._weights * np.log(residuals[self._true] + 1e-300)).sum()
        residuals[self._true] -= 1
        gradient = self._votes.T @ (residuals[1:] * self._weights).T
        return float(loss), np.hstack([-gradient.sum(axis=1, keepdims=True), gradient])

    def curvature(self, change: Floats) -> Floats:
        probabilities = self._probabilities(change)
        return np.asarray(self._votes.T @ ((probabilities * (1 - probabilities) + 1e-9) * self._weights).T)


def _maximise(
    likelihood: _Likelihood, directions: sparse.csc_array, precision: Floats, curvature: Floats, start: Floats
) -> Floats:
    units, back = share(1, np.sqrt(curvature + precision)), directions.T

    def objective(scaled: Floats) -> tuple[float, Floats]:
        coefficients = scaled * units
        loss, gradient = likelihood.loss((directions @ coefficients).reshape(likelihood.shape))
        pull = precision * coefficients
        return loss + float(coefficients @ pull) / 2, (back @ gradient.ravel() + pull) * units

    found = minimize(
        objective, start / units, jac=True, method="L-BFGS-B", options={"gtol": _TOLERANCE, "maxiter": 200}
    )
    return np.asarray(found.x * units)
