"""The dense correlations between keys, which independent LFs make a matrix of low rank."""

from dataclasses import dataclass

import numpy as np

from fs_distributed.core.evidence import Floats, Ints, share
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.votes import TINY, Votes, ramp

MARGIN = 1e-3
"""Misfit below this share of the signal is harmless, however many rows make it significant."""


@dataclass(frozen=True, eq=False)
class Correlations:
    values: Floats
    """(keys, keys), each taken over the rows on which both LFs existed."""
    spread: Floats
    """By key: its standard deviation."""
    rows: Floats
    """(LFs, LFs): rows behind the values; 0 for an LF with itself."""


def correlations(votes: Votes) -> Correlations:
    evidence, pairs = votes.evidence, votes.evidence.pairs
    rows = np.array(evidence.pair_rows())
    np.fill_diagonal(rows, 0)
    beside = share(evidence.segment_keys.T @ evidence.segment_lfs, rows[votes.lf])
    spread = np.sqrt(np.maximum(votes.rate * (1 - votes.rate), TINY))
    return Correlations(_standardise(pairs.toarray(), rows, beside, spread, votes.lf), spread, rows)


def believability(votes: Votes, seen: Correlations, weights: Floats, loadings: Floats, freedom: float) -> float:
    """From 0 to 1: the loadings explain the correlations, and the test had the power to say otherwise.

    `freedom` is the share of the equations that the fit did not spend on parameters.
    """
    skew = (1 - 2 * votes.rate) / seen.spread
    sums = _chi_square(seen.values, loadings @ loadings.T, weights, votes.lf, votes.rate, skew)
    misfit, expected, variance, signal = sums
    noise = np.sqrt(variance) + TINY
    fits = ramp((misfit - expected * freedom) / (3 * noise + MARGIN * signal), 2, 1)
    return fits * ramp(signal / noise, 10, 20)


@kernel
def _standardise(counts: Floats, rows: Floats, beside: Floats, spread: Floats, lf: Ints) -> Floats:
    """Overwrite the upper triangle of counts with the whole matrix of correlations."""
    for a in range(len(lf)):
        for b in range(a, len(lf)):
            n, value = rows[lf[a], lf[b]], 0.0
            if n > 0:
                value = (counts[a, b] / n - beside[a, lf[b]] * beside[b, lf[a]]) / (spread[a] * spread[b])
            counts[a, b] = counts[b, a] = value
    return counts


@kernel
def _chi_square(
    seen: Floats, fitted: Floats, weights: Floats, lf: Ints, rate: Floats, skew: Floats
) -> tuple[float, float, float, float]:
    """The statistic, its mean and variance if the model holds, and its value for a model of no signal."""
    misfit = expected = variance = signal = 0.0
    for a in range(len(lf)):
        for b in range(a + 1, len(lf)):
            n = weights[lf[a], lf[b]]
            if n < 1 or max(rate[a], rate[b]) > 1 - 1e-9:
                continue
            lift = max(1 + skew[a] * skew[b] * fitted[a, b], 0.5)
            # A squared error has a long tail when the pair is rare. Such pairs must not drown the others.
            weight = 1 / (1 + 0.5 / (n * rate[a] * rate[b] * lift + TINY))
            misfit += weight * n * (seen[a, b] - fitted[a, b]) ** 2 / lift
            # Only agreement is signal: rules written to be disjoint fit the model for the wrong reason.
            signal += weight * n * max(fitted[a, b], 0.0) ** 2 / lift
            expected += weight
            variance += 4 * weight  # Twice the usual 2, since an LF's keys move together.
    return misfit, expected, variance, signal
