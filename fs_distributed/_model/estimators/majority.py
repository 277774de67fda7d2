"""Majority vote, the baseline: a row's probabilities are its vote shares."""

import numpy as np

from fs_distributed._core.arrays import normalised
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators.conditionals import default_accuracy


def majority(stats: SufficientStatistics, priors: Priors) -> Estimate:
    """One vote for each LF, which it shares with the LFs that it is declared to depend on.

    The accuracy shown is the rate of agreement with the other LFs. It plays no part in the labels.
    """
    n_lfs, n_classes = stats.n_lfs, stats.n_classes
    edges = np.array(priors.dependencies, dtype=np.int64)
    weights = 1 / (1 + np.bincount(edges.ravel(), minlength=n_lfs))

    agreed, overlapping = stats.sum_overlaps(stats.overlaps.agree), stats.sum_overlaps(stats.overlaps.both)
    accuracies = (agreed + default_accuracy(n_classes)) / (overlapping + 1)
    balance = priors.class_balance
    return Estimate(
        class_balance=normalised((stats.key_counts @ stats.one_hot) + 1) if balance is None else balance,
        accuracies=np.where(stats.voting, accuracies, np.nan),
        bias=np.zeros(n_classes),
        scores=stats.one_hot * weights[stats.key_lf, None],
        unseen_weights=weights,
        dependencies=priors.dependencies,
        vote_shares=True,
    )
