"""Tells FlyingSquid's -1/0/+1 votes from Snorkel's, which use the same three values."""

from itertools import combinations

import numpy as np
from scipy import sparse

from fs_distributed.core.counts import VoteCounts

_VALUES = (-1, 0, 1)
_STANDARD_ERRORS = 3.0


def is_flyingsquid(counts: VoteCounts) -> bool:
    """Whether two signals both say that 0 abstains. Neither is safe alone on real votes.

    No value is emitted by more LFs than the abstention is, and across LFs the two classes repel each
    other more than either repels the abstention.
    """
    key_lf = np.unique([lf for lf, _ in counts.keys], return_inverse=True)[1]
    has = np.array([[value == wanted for wanted in _VALUES] for _, value in counts.keys], np.float64)
    emitters = has.sum(axis=0)
    if emitters[1] < emitters.max() or not emitters.all():
        return False

    singles = counts.pairs.diagonal() / counts.n_rows
    rates = sparse.csr_array((singles, (key_lf, np.arange(len(key_lf))))) @ has
    upper = has.T @ (counts.pairs @ has) / counts.n_rows
    # Between different LFs only: one LF's own values exclude each other under any reading.
    covariance = upper + upper.T - np.outer(rates.sum(0), rates.sum(0)) + rates.T @ rates
    variances = rates * (1 - rates)
    noise = np.sqrt((np.outer(variances.sum(0), variances.sum(0)) - variances.T @ variances) / counts.n_rows)
    spreads = np.sqrt(variances)
    most = np.outer(spreads.sum(0), spreads.sum(0)) - spreads.T @ spreads
    if not all(most[pair] > 0 for pair in combinations(range(3), 2)):
        return False
    classes = (covariance[0, 2] + _STANDARD_ERRORS * noise[0, 2]) / most[0, 2]
    return bool(classes < min(0.0, *(covariance[pair] / most[pair] for pair in ((0, 1), (1, 2)))))
