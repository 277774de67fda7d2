"""Majority vote, the baseline: a row's probabilities are its vote shares."""

import numpy as np

from fs_distributed.core.evidence import Estimate, Evidence, Knowledge
from fs_distributed.estimators.votes import Votes, normalised, usual_accuracy


def majority(evidence: Evidence, knowledge: Knowledge) -> Estimate:
    """One vote for each LF, which it shares with the LFs that it is declared to depend on.

    The accuracy shown is the rate of agreement with the other LFs. It plays no part in the labels.
    """
    n_lfs, n_classes = len(evidence.lfs), len(evidence.classes)
    edges = np.array(knowledge.dependencies, dtype=np.int64)
    weights = 1 / (1 + np.bincount(edges.ravel(), minlength=n_lfs))

    votes = Votes(evidence)
    agreed, met = votes.sum_overlaps(votes.overlaps.agree), votes.sum_overlaps(votes.overlaps.both)
    accuracies = (agreed + usual_accuracy(n_classes)) / (met + 1)
    balance = knowledge.class_balance
    return Estimate(
        class_balance=normalised(votes.class_votes + 1) if balance is None else balance,
        accuracies=np.where(votes.voting, accuracies, np.nan),
        bias=np.zeros(n_classes),
        scores=votes.one_hot * weights[votes.lf, None],
        unseen_weights=weights,
        dependencies=knowledge.dependencies,
        vote_shares=True,
    )
