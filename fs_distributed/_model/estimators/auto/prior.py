"""What is believed of the LFs and the classes before their overlaps are read: the defaults, and what the user knows."""

import numpy as np
from scipy.special import expit, logit

from fs_distributed._core.arrays import Floats, normalised
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators.auto.balance import between, voted_balance
from fs_distributed._model.estimators.auto.constants import Constants
from fs_distributed._model.estimators.conditionals import EDGE, Conditionals, even_posterior
from fs_distributed._model.estimators.dependence import NEAR_COPY, declared, measure

_ROUNDS = 10
_DEFAULT_LFS = 3
"""Beside the accuracies that the user gives, the default skill counts as this many LFs."""


class Prior:
    def __init__(self, stats: SufficientStatistics, priors: Priors, constants: Constants) -> None:
        self._stats, self._skill = stats, constants.prior_skill
        self._accuracies = np.full(stats.n_lfs, np.nan)
        for accuracies in (priors.prior_accuracies, priors.fixed_accuracies):
            self._accuracies[list(accuracies)] = list(accuracies.values())
        self._given = ~np.isnan(self._accuracies)[stats.key_lf]
        self.fixed = np.isin(stats.key_lf, list(priors.fixed_accuracies))
        """By key: whether the prior is the last word."""
        self.weight = constants.prior_votes * stats.n_classes + constants.prior_share * stats.key_counts
        """By key, in votes, where the model is not trusted."""

        self.declared = declared(stats, priors)
        undiscounted = voted_balance(stats, np.ones(stats.n_lfs))
        chance = undiscounted[stats.key_class]
        posterior = even_posterior(stats, undiscounted, chance + self._skill * (1 - chance))
        discount = measure(stats, Conditionals.of(stats, undiscounted, posterior), self.declared, NEAR_COPY).discount
        self.shares = voted_balance(stats, discount)
        """The balance that the votes suggest. Copies count once, and a rule known to be imprecise counts less."""
        if self._given.any():
            for _ in range(_ROUNDS * (stats.silent_class is None)):
                posterior = even_posterior(stats, self.shares, np.where(self._given, self.precision(self.shares), 1))
                self.shares = normalised((discount[stats.key_lf] * stats.key_counts) @ posterior + 1)
            chance = stats.vote_shares @ self.shares
            skills = ((self._accuracies - chance) / (1 - chance))[np.unique(stats.key_lf[self._given])]
            self._skill = (skills.clip(0).sum() + _DEFAULT_LFS * self._skill) / (len(skills) + _DEFAULT_LFS)

        self.balance = self.shares
        """The balance of an untrusted fit. Rules choose their own rows, whose balance is not the table's."""
        if priors.class_balance is not None:
            sided = float(np.average(stats.sidedness, weights=stats.coverage))
            self.balance = between(self.shares, priors.class_balance, sided)

    def precision(self, balance: Floats) -> Floats:
        """By key. An LF whose accuracy is given raises the odds of each class that it names by one factor."""
        stats, chance = self._stats, balance[self._stats.key_class]
        precision = chance + self._skill * (1 - chance)
        if self._given.any():
            odds, wanted = logit(chance), logit(np.nan_to_num(self._accuracies, nan=0.5))
            for _ in range(_ROUNDS):
                odds += (wanted - logit(stats.mean_by_lf(expit(odds)).clip(EDGE, 1 - EDGE)))[stats.key_lf]
            precision = np.where(self._given, expit(odds), precision)
        return np.asarray(precision)
