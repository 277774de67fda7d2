"""Tells apart ways of voting that use the same values, by how the values occur together."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Floats, share
from fs_distributed._core.errors import AmbiguousVotesError, listed
from fs_distributed._core.options import UNSET
from fs_distributed._core.values import MAX_VALUES, Abstain, Key, Value

_VALUES = (-1, 0, 1)
_STANDARD_ERRORS = 3.0
_WEAK = 1 / 3


class ValueCounts(NamedTuple):
    """The arguments of `infer_label_space`."""

    keys: Sequence[Key]
    pairs: Any
    n_rows: float
    n_cells: float
    abstain: Abstain
    boolean: bool

    def holder(self, value: Value) -> str:
        return next(lf for lf, held in self.keys if held == value)

    def by_value(self, values: Sequence[Value]) -> tuple[Floats, Floats]:
        """Each LF's votes for each of `values`, and how often two different LFs cast each two of them on a row."""
        slot = {value: index for index, value in enumerate(values)}
        slots = np.array([slot.get(value, len(values)) for _, value in self.keys])
        has = sparse.eye_array(len(values) + 1, len(values), format="csr")[slots]
        key_lf = np.unique([lf for lf, _ in self.keys], return_inverse=True)[1]
        votes = (sparse.csr_array((self.pairs.diagonal(), (key_lf, np.arange(len(key_lf))))) @ has).toarray()
        upper = (has.T @ (sparse.csr_array(self.pairs) @ has)).toarray() - np.diag(votes.sum(axis=0))
        return votes, upper + upper.T


def check_fired_or_not(counts: ValueCounts, values: set[Value], classes: Sequence[Any] | None) -> None:
    """Rules written as `column.str.contains(…)` say False where they do not fire, and would outvote each other."""
    said = counts.abstain in (None, 0) if counts.boolean else counts.abstain is not UNSET or classes is not None
    if values == {0, 1} and not said and _looks_one_sided(counts):
        no, yes = (False, True) if counts.boolean else (0, 1)
        raise AmbiguousVotesError(
            f"Where one LF says {yes}, most others say {no}. If {no} means that a rule did not fire, pass "
            f"abstain={no}{'' if counts.boolean else ' and classes=[0, 1]'}. If it is a vote against, pass "
            "abstain=None (--abstain='')."
        )


def check_zero_is_a_class(counts: ValueCounts, values: set[Value]) -> None:
    """Votes of 0 to k in which nothing abstains may be Snorkel's plus 1, as a sparse matrix holds them.

    Then either most LFs hold 0 and one class alone, or they agree on 0 far less than on any class.
    """
    full = np.isclose(counts.pairs.diagonal().sum(), counts.n_cells)
    if not (full and counts.abstain in (UNSET, -1) and len(values) > 2 and {0} <= values <= {*range(MAX_VALUES + 1)}):
        return
    votes, together = counts.by_value(sorted(values))
    rates = votes / counts.n_rows
    one_sided = ((votes[:, 0] > 0) & ((votes > 0).sum(axis=1) == 2) & (rates[:, 0] > 0.5)).mean() > 0.5
    spreads = np.sqrt(rates * (1 - rates).clip(0))
    covariance = together.diagonal() / counts.n_rows - (rates.sum(0) ** 2 - (rates**2).sum(0))
    correlation = share(covariance, spreads.sum(0) ** 2 - (spreads**2).sum(0))
    on_classes = np.average(correlation[1:], weights=votes.sum(0)[1:])
    noise = 1 / np.sqrt(counts.n_rows * max(len(votes) * (len(votes) - 1) / 2, 1))
    unconfirmed = correlation[0] < on_classes * _WEAK and correlation[0] + _STANDARD_ERRORS * noise < on_classes
    if (one_sided and len(votes) > 2) or unconfirmed:
        raise AmbiguousVotesError(
            f"The votes are {listed(sorted(values))}, no LF ever abstains, and 0 is not cast as a class would be. "
            "Pass abstain=0 if it means no vote. If it is a class, list it in classes=."
        )


def _looks_one_sided(counts: ValueCounts) -> bool:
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
    votes, together = counts.by_value(_VALUES)
    rates, emitters = votes / counts.n_rows, (votes > 0).sum(axis=0)
    if emitters[1] < emitters.max() or not emitters.all():
        return False

    # Between different LFs only: one LF's own values exclude each other under any reading.
    covariance = together / counts.n_rows - np.outer(rates.sum(0), rates.sum(0)) + rates.T @ rates
    variances = rates * (1 - rates)
    noise = np.sqrt((np.outer(variances.sum(0), variances.sum(0)) - variances.T @ variances) / counts.n_rows)
    spreads = np.sqrt(variances)
    most = np.outer(spreads.sum(0), spreads.sum(0)) - spreads.T @ spreads
    if not all(most[pair] > 0 for pair in combinations(range(3), 2)):
        return False
    classes = (covariance[0, 2] + _STANDARD_ERRORS * noise[0, 2]) / most[0, 2]
    return bool(classes < min(0.0, *(covariance[pair] / most[pair] for pair in ((0, 1), (1, 2)))))
