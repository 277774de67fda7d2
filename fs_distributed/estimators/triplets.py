"""The triplet method of Fu et al. (2020), for any number of classes."""

import numpy as np

from fs_distributed.core.errors import NotEnoughDataError, listed
from fs_distributed.core.evidence import Estimate, Evidence, Floats, Knowledge, share

MOST_PARTNERS = 100
"""An LF forms triplets with this many others at most, so that cost is not cubic in the LFs."""
PRIOR_ROWS = 30.0
"""A prior accuracy weighs as much as this many votes that met another LF's vote."""
FLOOR = 1e-3
"""No vote makes a class more than about a thousand times less likely."""


def triplets(evidence: Evidence, knowledge: Knowledge, *, median: bool) -> Estimate:
    """Accuracies from the mean or median over triplets, then the naive Bayes posterior."""
    voting = evidence.lf_votes > 0
    if voting.sum() < 3:
        raise NotEnoughDataError(
            f"The triplet methods need three LFs that vote, and there are {voting.sum()}: "
            f"{listed(evidence.lfs[i] for i in np.flatnonzero(voting))}. Add LFs, or use method 'auto'."
        )
    n_classes = len(evidence.classes)
    balance = knowledge.class_balance
    if balance is None:
        balance = np.full(n_classes, 1 / n_classes)

    moments = evidence.agreement()
    np.fill_diagonal(moments, 0)
    skill = share(_solve(np.abs(moments), median), evidence.coverage)
    accuracies = np.where(np.isnan(skill), 0.75, (1 + (n_classes - 1) * np.minimum(skill, 1)) / n_classes)
    capped = np.clip(accuracies, FLOOR, 1 - FLOOR)
    return Estimate(
        class_balance=balance,
        accuracies=np.where(voting, accuracies, np.nan),
        bias=np.log(balance),
        scores=_scores(evidence, accuracies, balance),
        unseen_weights=np.log((n_classes - 1) * capped / (1 - capped)),
    )


def _solve(moments: Floats, median: bool) -> Floats:
    """|E[λi Y]| by LF from |N|, in which 0 marks a pair to avoid. NaN for an LF in no triplet."""
    strength = moments.sum(axis=1)
    solved = np.full(len(moments), np.nan)
    for lf, row in enumerate(moments):
        partners = np.flatnonzero(row)
        if len(partners) > MOST_PARTNERS:
            partners = partners[np.argsort(-strength[partners], kind="stable")[:MOST_PARTNERS]]
        between = np.triu(moments[np.ix_(partners, partners)])
        first, second = np.nonzero(between)
        if len(first):
            roots = np.sqrt(row[partners[first]] * row[partners[second]] / between[first, second])
            solved[lf] = np.median(roots) if median else roots.mean()
    return solved


def _scores(evidence: Evidence, accuracies: Floats, balance: Floats) -> Floats:
    """log P(vote | class, the LF votes), from the one table that has the LF's margins and accuracy.

    The LF copies the true class with some probability, and otherwise votes blindly.
    """
    lf, named = evidence.key_lf, evidence.key_class
    margin = share(evidence.key_counts, evidence.lf_votes[lf])
    by_chance = np.bincount(lf, margin * balance[named], len(accuracies))
    copies = (accuracies - by_chance) / (1 - balance @ balance)
    table = margin[:, None] + copies[lf, None] * (np.eye(len(balance))[named] - balance[named, None])
    return np.log(np.maximum(table, FLOOR * np.maximum(table.max(axis=1, keepdims=True), FLOOR)))
