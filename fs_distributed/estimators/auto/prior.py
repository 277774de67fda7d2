"""What is believed of the LFs and the classes before their overlaps are read: the defaults, and what the user knows."""

import numpy as np
from scipy.special import expit, logit

from fs_distributed.core.evidence import Floats, Knowledge
from fs_distributed.estimators.auto.balance import between, vote_shares
from fs_distributed.estimators.auto.constants import Constants
from fs_distributed.estimators.dependence import NEAR_COPY, declared, measure
from fs_distributed.estimators.votes import EDGE, Votes, normalised

_ROUNDS = 10
_DEFAULT_LFS = 3
"""Beside the accuracies that the user gives, the default skill counts as this many LFs."""


class Prior:
    def __init__(self, votes: Votes, knowledge: Knowledge, constants: Constants) -> None:
        self._votes, self._skill = votes, constants.prior_skill
        self._accuracies = np.full(votes.n_lfs, np.nan)
        for accuracies in (knowledge.prior_accuracies, knowledge.fixed_accuracies):
            self._accuracies[list(accuracies)] = list(accuracies.values())
        self._given = ~np.isnan(self._accuracies)[votes.lf]
        self.fixed = np.isin(votes.lf, list(knowledge.fixed_accuracies))
        """By key: whether the prior is the last word."""
        self.weight = constants.prior_votes * votes.n_classes + constants.prior_share * votes.evidence.key_counts
        """By key, in votes, where the model is not trusted."""

        self.declared = declared(votes, knowledge)
        undiscounted = vote_shares(votes, np.ones(votes.n_lfs))
        chance = undiscounted[votes.named]
        table = votes.table(undiscounted, votes.even_posterior(undiscounted, chance + self._skill * (1 - chance)))
        discount = measure(votes, table, self.declared, NEAR_COPY).discount
        self.shares = vote_shares(votes, discount)
        """The balance that the votes suggest. Copies count once, and a rule known to be imprecise counts less."""
        if self._given.any():
            for _ in range(_ROUNDS * (votes.silent_class is None)):
                posterior = votes.even_posterior(self.shares, np.where(self._given, self.precision(self.shares), 1))
                self.shares = normalised((discount[votes.lf] * votes.evidence.key_counts) @ posterior + 1)
            chance = votes.mix @ self.shares
            skills = ((self._accuracies - chance) / (1 - chance))[np.unique(votes.lf[self._given])]
            self._skill = (skills.clip(0).sum() + _DEFAULT_LFS * self._skill) / (len(skills) + _DEFAULT_LFS)

        self.balance = self.shares
        """The balance of an untrusted fit. Rules choose their own rows, whose balance is not the table's."""
        if knowledge.class_balance is not None:
            sided = float(np.average(votes.sidedness, weights=votes.coverage))
            self.balance = between(self.shares, knowledge.class_balance, sided)

    def precision(self, balance: Floats) -> Floats:
        """By key. An LF whose accuracy is given raises the odds of each class that it names by one factor."""
        votes, chance = self._votes, balance[self._votes.named]
        precision = chance + self._skill * (1 - chance)
        if self._given.any():
            odds, wanted = logit(chance), logit(np.nan_to_num(self._accuracies, nan=0.5))
            for _ in range(_ROUNDS):
                odds += (wanted - logit(votes.mean_by_lf(expit(odds)).clip(EDGE, 1 - EDGE)))[votes.lf]
            precision = np.where(self._given, expit(odds), precision)
        return np.asarray(precision)
