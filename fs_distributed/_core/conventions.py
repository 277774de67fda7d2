"""Tells apart ways of voting that use the same values, by how the values occur together."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fs_distributed._core.values import Abstain, Key

_VALUES = (-1, 0, 1)
_STANDARD_ERRORS = 3.0


class ValueCounts(NamedTuple):
    """The arguments of `infer_label_space`."""

    keys: Sequence[Key]
    pairs: Any
    n_rows: float
    n_cells: float
    abstain: Abstain
    boolean: bool


def looks_one_sided(counts: ValueCounts) -> bool:
    """For votes of 0 and 1: whether no LF ever abstains, and a 1 is outvoted by more than two to one."""
    singles = counts.pairs.diagonal()
    ones = np.array([value == 1 for _, value in counts.keys], np.float64)
    together = 2 * (ones @ counts.pairs @ ones - ones @ singles)
    against = ones @ counts.pairs @ (1 - ones) + (1 - ones) @ counts.pairs @ ones
    return bool(np.isclose(singles.sum(), counts.n_cells) and against > 2 * together)


def is_flyingsquid(counts: ValueCounts) -> bool:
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
