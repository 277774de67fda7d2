"""The triplet method of Fu et al. (2020), for any number of classes."""

import numpy as np

from fs_distributed._core.arrays import Floats, normalised, share
from fs_distributed._core.errors import NotEnoughDataError, listed
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators.conditionals import Conditionals, default_accuracy, vote_weights
from fs_distributed._model.estimators.dependence import declared, measure

MAX_PARTNERS = 100
"""An LF forms triplets with this many others at most, so that cost is not cubic in the LFs."""
USER_PRIOR_VOTES = 30.0
"""The weight of a prior accuracy that the user gives."""
FLOOR = 1e-3
"""No vote makes a class more than a thousand times less likely."""


def triplets(stats: SufficientStatistics, priors: Priors, *, median: bool) -> Estimate:
    """Accuracies from the mean or median over triplets, then the naive Bayes posterior."""
    k = stats.n_classes
    if stats.voting.sum() < 3:
        raise NotEnoughDataError(
            f"The triplet methods need three LFs that vote, and found {stats.voting.sum()}: "
            f"{listed(stats.lfs[i] for i in np.flatnonzero(stats.voting))}. Add LFs, or use method 'auto'."
        )
    balance = normalised(np.ones(k)) if priors.class_balance is None else priors.class_balance

    moments = np.abs(stats.agreement())
    np.fill_diagonal(moments, 0)
    for first, second in priors.dependencies:
        moments[first, second] = moments[second, first] = 0
    skills = np.minimum(share(_solve(moments, median), stats.coverage), 1)
    unsolved = np.isnan(skills)
    accuracies = np.where(unsolved, default_accuracy(k), (1 + (k - 1) * skills) / k)
    for lf, prior in priors.prior_accuracies.items():
        n_votes = stats.lf_votes[lf] * ~unsolved[lf]
        accuracies[lf] += (prior - accuracies[lf]) * USER_PRIOR_VOTES / (USER_PRIOR_VOTES + n_votes)
    accuracies[list(priors.fixed_accuracies)] = list(priors.fixed_accuracies.values())
    unsolved[[*priors.prior_accuracies, *priors.fixed_accuracies]] = False

    given_vote = _vote_table(stats, accuracies, balance)
    discount = np.ones(stats.n_lfs)
    if priors.dependencies:
        table = Conditionals(balance, given_vote * stats.coverage[stats.key_lf, None])
        discount = measure(stats, table, declared(stats, priors)).discount
    assumed = [stats.lfs[lf] for lf in np.flatnonzero(unsolved & stats.voting)]
    note = f"No triplet of overlapping, independent LFs holds {listed(assumed)}: accuracy is assumed."
    return Estimate(
        class_balance=balance,
        accuracies=np.where(stats.voting, accuracies, np.nan),
        bias=np.log(balance),
        scores=np.log(given_vote) * discount[stats.key_lf, None],
        unseen_weights=vote_weights(accuracies, k) * discount,
        dependencies=priors.dependencies,
        notes=(note,) if assumed else (),
    )


def _solve(moments: Floats, median: bool) -> Floats:
    """|E[λi Y]| by LF from |N|, in which 0 marks a pair to avoid. NaN for an LF in no triplet."""
    strength = moments.sum(axis=1)
    solved = np.full(len(moments), np.nan)
    for lf, row in enumerate(moments):
        partners = np.flatnonzero(row)
        if len(partners) > MAX_PARTNERS:
            partners = partners[np.argsort(-strength[partners], kind="stable")[:MAX_PARTNERS]]
        between = np.triu(moments[np.ix_(partners, partners)])
        first, second = np.nonzero(between)
        if len(first):
            roots = np.sqrt(row[partners[first]] * row[partners[second]] / between[first, second])
            solved[lf] = np.median(roots) if median else roots.mean()
    return solved


def _vote_table(stats: SufficientStatistics, accuracies: Floats, balance: Floats) -> Floats:
    """P(key | class, the LF votes) for an LF that copies the truth some of the time and else votes blindly.

    With two classes, no other table has the LF's vote shares and accuracy.
    """
    copies = (accuracies - stats.vote_shares @ balance) / (1 - balance @ balance)
    shares = stats.vote_shares[stats.key_lf, stats.key_class]
    table = shares[:, None] + copies[stats.key_lf, None] * (stats.one_hot - balance[stats.key_class, None])
    floor = FLOOR * np.maximum(table.max(axis=1, keepdims=True), FLOOR)
    return np.asarray(np.maximum(table, floor))
