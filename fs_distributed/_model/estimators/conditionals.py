"""Probability tables that the estimators share."""

from typing import NamedTuple

import numpy as np

from fs_distributed._core.arrays import Floats
from fs_distributed._core.statistics import SufficientStatistics

EDGE = 1e-6
"""How near a probability may come to 0 or 1."""


class Conditionals(NamedTuple):
    """A model of the votes. `rates` is (keys, classes): P(the key appears | the true class)."""

    balance: Floats
    rates: Floats

    @staticmethod
    def of(stats: SufficientStatistics, balance: Floats, posterior: Floats) -> Conditionals:
        return Conditionals(balance, posterior / balance * stats.rate[:, None])


def even_posterior(stats: SufficientStatistics, balance: Floats, precision: Floats) -> Floats:
    """(keys, classes): P(class | the key), if its mistakes are spread as the classes are."""
    mistakes = (1 - precision) / (1 - balance[stats.key_class])
    return np.where(stats.one_hot, precision[:, None], mistakes[:, None] * balance)


def default_accuracy(n_classes: int) -> float:
    """The accuracy assumed of an LF that nothing can check: right half the time, and else a blind guess."""
    return 0.5 + 0.5 / n_classes


def vote_weights(accuracies: Floats, n_classes: int) -> Floats:
    """The log-odds that a vote of each accuracy adds to its class, if errors favour no class."""
    capped = np.clip(accuracies, 1e-3, 1 - 1e-3)
    return np.log((n_classes - 1) * capped / (1 - capped))
