"""Majority vote, the baseline: a row's probabilities are its vote shares."""

import numpy as np

from fs_distributed.core.evidence import Estimate, Evidence, Knowledge, share


def majority(evidence: Evidence, knowledge: Knowledge) -> Estimate:
    """One vote for each LF, which it shares with the LFs that it is declared to depend on.

    The accuracy shown is the rate of agreement with the other LFs. It plays no part in the labels.
    """
    n_lfs, n_classes = len(evidence.lfs), len(evidence.classes)
    edges = np.array(knowledge.dependencies, dtype=np.int64)
    weights = 1 / (1 + np.bincount(edges.ravel(), minlength=n_lfs))

    pairs = evidence.pairs.tocoo()
    others = pairs.row != pairs.col
    first, second, rows = pairs.row[others], pairs.col[others], pairs.data[others]
    lfs = evidence.key_lf[np.concatenate([first, second])]
    agreed = rows * (evidence.key_class[first] == evidence.key_class[second])
    met = np.bincount(lfs, np.tile(rows, 2), n_lfs)
    accuracies = np.where(met > 0, share(np.bincount(lfs, np.tile(agreed, 2), n_lfs), met), 1.0)

    balance = knowledge.class_balance
    if balance is None:
        votes = np.bincount(evidence.key_class, evidence.key_counts, n_classes) + 1.0
        balance = votes / votes.sum()
    return Estimate(
        class_balance=balance,
        accuracies=np.where(evidence.lf_votes > 0, accuracies, np.nan),
        bias=np.zeros(n_classes),
        scores=np.eye(n_classes)[evidence.key_class] * weights[evidence.key_lf, None],
        unseen_weights=weights,
        dependencies=knowledge.dependencies,
        vote_shares=True,
    )
