"""What triples of votes say of the balance of two classes.

Three independent LFs covary through the class alone, in proportion to its skewness: 0 at even odds,
and ever larger as the second class gets rare.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fs_distributed.core.evidence import Floats
from fs_distributed.estimators.correlations import Correlations
from fs_distributed.estimators.dependence import Dependence
from fs_distributed.estimators.votes import TINY, Votes

UNSURE = 0.1
"""The share of a partial dependence's effect that may be modelled wrongly."""


@dataclass(frozen=True, eq=False)
class Skew:
    seen: float
    """The third central moment of the signed votes, summed over triples of different LFs."""
    error: float
    existed: NDArray[np.bool_]
    """The LFs that it covers."""
    ties: sparse.csr_array
    """(LFs, LFs): the correlation, within a class, of dependent LFs."""
    triangles: Floats
    """By LF: the same for its triples of LFs that all depend on each other, summed."""

    def misfit(self, votes: Votes, balances: Floats, wrong: Floats, right: Floats) -> Floats:
        """In standard errors, for each line of `balances` and of the keys' rates on the other class and their own."""
        signs = (2.0 * votes.named - 1)[:, None] * self.existed[votes.lf, None]
        rates = np.stack([np.where(votes.named == truth, right, wrong).T for truth in (0, 1)])
        # (classes, LFs, lines): the mean of an LF's signed vote, and of its square.
        means, squares = (
            np.stack([votes.by_lf(np.ascontiguousarray(r * s)) for r in rates]) for s in (signs, signs**2)
        )
        shifts = means - (means * balances.T[:, None]).sum(axis=0)
        moments = np.stack([_distinct_products(shift) for shift in shifts])
        if self.ties.nnz:  # The law of total cumulance gives the terms that dependence adds.
            spreads = np.sqrt(np.maximum(squares - means**2, 0))
            shared = spreads * np.stack([self.ties @ spread for spread in spreads])
            moments += 3 * (shared * (shifts.sum(axis=1, keepdims=True) - 2 * shifts)).sum(axis=1)
            moments += self.triangles @ (means - 3 * means * squares + 2 * means**3)
        return np.asarray(((moments * balances.T).sum(axis=0) - self.seen) / self.error)


def measure_skew(votes: Votes, seen: Correlations, dependence: Dependence) -> Skew | None:
    """From the longest run of rows with the same LFs, if its triples were counted."""
    evidence = votes.evidence
    if evidence.segment_triples is None or np.isnan(evidence.segment_triples).all():
        return None
    segment = int(np.where(np.isnan(evidence.segment_triples), 0, evidence.segment_rows).argmax())
    n_rows, existed = evidence.segment_rows[segment], evidence.segment_lfs[segment]
    signs, rates = 2.0 * votes.named - 1, evidence.segment_keys[segment] / n_rows
    means = np.bincount(votes.lf, signs * rates, votes.n_lfs).astype(np.float64)
    scale = signs * seen.spread * existed[votes.lf]
    with_others = scale * (seen.values @ scale)
    through_pairs = 3 * with_others @ (means.sum() - 2 * means[votes.lf])
    central = evidence.segment_triples[segment] / n_rows - _distinct_products(means) - through_pairs

    spreads = np.sqrt(np.maximum(np.bincount(votes.lf, rates, votes.n_lfs) - means**2, 0))
    variance = spreads @ spreads + max(with_others.sum(), 0)
    tied = np.flatnonzero(dependence.belief)
    ends, strength = (votes.overlaps.first[tied], votes.overlaps.second[tied]), dependence.excess[tied]
    ties = sparse.csr_array((strength * dependence.belief[tied], ends), (votes.n_lfs,) * 2)
    ties, roots = ties + ties.T, (ties + ties.T).sqrt()
    triangles = ((roots @ roots) * roots).sum(axis=1)
    # Only exact copies are modelled exactly.
    unsure = (dependence.belief[tied] * (1 - strength)) @ (spreads[ends[0]] * spreads[ends[1]]) * UNSURE
    error = np.sqrt(6 * variance**3 / n_rows + unsure**2 * variance) + TINY
    return Skew(float(central), error, existed, ties, triangles)


def _distinct_products(terms: Floats) -> Floats:
    """The sum of the products of three different terms, in every order, along the first axis."""
    first, second, third = ((terms**power).sum(axis=0) for power in (1, 2, 3))
    return np.asarray(first**3 - 3 * first * second + 2 * third)
