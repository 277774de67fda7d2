"""The triplet method of Fu et al. (2020), for any number of classes."""

import numpy as np

from fs_distributed.core.errors import NotEnoughDataError, listed
from fs_distributed.core.evidence import Estimate, Evidence, Floats, Knowledge, share
from fs_distributed.estimators.dependence import declared, measure
from fs_distributed.estimators.votes import Table, Votes, normalised, usual_accuracy, vote_weights

MOST_PARTNERS = 100
"""An LF forms triplets with this many others at most, so that cost is not cubic in the LFs."""
USER_PRIOR_VOTES = 30.0
"""The weight of a prior accuracy that the user gives."""
FLOOR = 1e-3
"""No vote makes a class more than a thousand times less likely."""


def triplets(evidence: Evidence, knowledge: Knowledge, *, median: bool) -> Estimate:
    """Accuracies from the mean or median over triplets, then the naive Bayes posterior."""
    votes, k = Votes(evidence), len(evidence.classes)
    if votes.voting.sum() < 3:
        raise NotEnoughDataError(
            f"The triplet methods need three LFs that vote, and found {votes.voting.sum()}: "
            f"{listed(evidence.lfs[i] for i in np.flatnonzero(votes.voting))}. Add LFs, or use method 'auto'."
        )
    balance = normalised(np.ones(k)) if knowledge.class_balance is None else knowledge.class_balance

    moments = np.abs(evidence.agreement())
    np.fill_diagonal(moments, 0)
    for first, second in knowledge.dependencies:
        moments[first, second] = moments[second, first] = 0
    skills = np.minimum(share(_solve(moments, median), votes.coverage), 1)
    unsolved = np.isnan(skills)
    accuracies = np.where(unsolved, usual_accuracy(k), (1 + (k - 1) * skills) / k)
    for lf, prior in knowledge.prior_accuracies.items():
        evidence_votes = evidence.lf_votes[lf] * ~unsolved[lf]
        accuracies[lf] += (prior - accuracies[lf]) * USER_PRIOR_VOTES / (USER_PRIOR_VOTES + evidence_votes)
    accuracies[list(knowledge.fixed_accuracies)] = list(knowledge.fixed_accuracies.values())
    unsolved[[*knowledge.prior_accuracies, *knowledge.fixed_accuracies]] = False

    given_vote = _vote_table(votes, accuracies, balance)
    discount = np.ones(votes.n_lfs)
    if knowledge.dependencies:
        table = Table(balance, given_vote * votes.coverage[votes.lf, None])
        discount = measure(votes, table, declared(votes, knowledge)).discount
    assumed = [evidence.lfs[lf] for lf in np.flatnonzero(unsolved & votes.voting)]
    note = f"No triplet of overlapping, independent LFs holds {listed(assumed)}: accuracy is assumed."
    return Estimate(
        class_balance=balance,
        accuracies=np.where(votes.voting, accuracies, np.nan),
        bias=np.log(balance),
        scores=np.log(given_vote) * discount[votes.lf, None],
        unseen_weights=vote_weights(accuracies, k) * discount,
        dependencies=knowledge.dependencies,
        notes=(note,) if assumed else (),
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


def _vote_table(votes: Votes, accuracies: Floats, balance: Floats) -> Floats:
    """P(key | class, the LF votes) for an LF that copies the truth some of the time and else votes blindly.

    With two classes, no other table has the LF's vote shares and accuracy.
    """
    copies = (accuracies - votes.mix @ balance) / (1 - balance @ balance)
    shares = votes.mix[votes.lf, votes.named]
    table = shares[:, None] + copies[votes.lf, None] * (votes.one_hot - balance[votes.named, None])
    floor = FLOOR * np.maximum(table.max(axis=1, keepdims=True), FLOOR)
    return np.asarray(np.maximum(table, floor))
