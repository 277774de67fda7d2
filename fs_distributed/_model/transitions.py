"""How classes follow each other in a sequence, from the counts of neighbouring rows.

Two different LFs covary only through the class. So their covariance one row apart, relative to their
covariance on the same row, is the class's own. An LF beside itself also shows its repeated mistakes.
"""

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import TINY, Floats, normalised, share
from fs_distributed._core.counts import AFTER, BEFORE, Lagged
from fs_distributed._core.errors import LimitError, NotEnoughDataError, OptionError
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.chain import Chain
from fs_distributed._model.estimate import Estimate
from fs_distributed._model.scorer import normalise

MAX_SEQUENCE_KEYS = 4096
RAREST_CHANGE = 1e-6
# These two act only where LFs repeat their mistakes, and were chosen on real video.
SHARED_MISTAKES = 2 / 3
"""The largest share of the changes that LFs see together that is put down to a mistake of them all."""
TEMPERING = 0.6
"""An LF's weight is (fresh rows per row) ** TEMPERING. A power of 1 would be right if all repeats were mistakes."""


def estimate_chain(stats: SufficientStatistics, estimate: Estimate, lagged: Lagged, space: LabelSpace) -> Chain:
    _check(stats, estimate, lagged)
    balance, n_lfs, n_pairs = estimate.class_balance, stats.n_lfs, lagged.counts.n_rows
    # What each vote says of the class, in coordinates in which the class itself has unit variance.
    posteriors = (np.log(balance) + estimate.scores / estimate.sharpness).T.copy()
    normalise(posteriors, vote_shares=False)
    loadings = (posteriors.T - balance) / np.sqrt(balance)
    own, covariances = stats.key_lf[:, None] == stats.key_lf, _covariances(stats, lagged.counts.statistics(space))
    across_now, across_next = (loadings.T @ (covariance * ~own) @ loadings for covariance in covariances)
    variances, autocovariances = (
        np.bincount(stats.key_lf, (((covariance * own) @ loadings) * loadings).sum(axis=1), n_lfs)
        for covariance in covariances
    )

    variances = np.maximum(variances, 0)
    noise = np.sqrt(max(variances.sum() ** 2 - variances @ variances, 0) / n_pairs) / (len(balance) - 1)
    transitions = _transitions(across_now, across_next, balance, noise)
    autocorrelation = float(np.clip((np.trace(transitions) - 1) / (len(balance) - 1), 0, 1))

    # An LF whose mistakes are fresh on each row repeats itself only as far as it follows the class.
    between = covariances[0] * ~own * (loadings @ loadings.T)
    by_lf = np.equal.outer(np.arange(n_lfs), stats.key_lf) * share(1, np.sqrt(variances))[:, None]
    persistence = np.clip(share(autocovariances, variances), 0, 0.999)
    repeats = (persistence - autocorrelation * _class_shares(by_lf @ between @ by_lf.T))[variances > 0]
    repeating = np.interp(np.median(repeats) - 3 / np.sqrt(n_pairs), [0.02, 0.06], [0, 1]) if len(repeats) else 0.0
    transitions += repeating * min(autocorrelation**2, SHARED_MISTAKES) * (np.eye(len(balance)) - transitions)

    # Sampling noise bounds how rare a change can be shown to be, and repeats leave fewer fresh rows.
    inflation = 1 + repeating * 2 * share(variances @ share(persistence, 1 - persistence), variances.sum())
    floor = noise * np.sqrt(inflation) / (max(np.trace(across_now), 0) + noise + TINY) * (1 + 3 * repeating) / 4
    least = np.clip(floor, RAREST_CHANGE, 1) * balance
    transitions = (transitions + np.hypot(transitions, 2 * least)) / 2
    transitions = normalised(transitions)
    persistence *= max(np.trace(transitions) - 1, 0) / (len(balance) - 1)
    weights = ((1 - persistence) / (1 + persistence)) ** (TEMPERING * repeating)
    return Chain(lagged.sequence, lagged.order_by, transitions, weights)


def _check(stats: SufficientStatistics, estimate: Estimate, lagged: Lagged) -> None:
    if estimate.vote_shares:
        raise OptionError("Majority vote has no likelihoods to carry between rows. Use another method= with order_by=.")
    if not lagged.counts.n_rows:
        raise NotEnoughDataError("No sequence has two rows, so nothing can be learned of transitions. Check sequence=.")
    if np.count_nonzero(stats.lf_votes) < 2:
        raise NotEnoughDataError("Learning transitions takes two LFs that vote. Add one, or drop order_by=.")
    if len(stats.key_lf) > MAX_SEQUENCE_KEYS:
        raise LimitError(f"Sequences take at most {MAX_SEQUENCE_KEYS:,} (LF, class) pairs, not {len(stats.key_lf):,}.")


def _class_shares(correlations: Floats) -> Floats:
    """The share of each LF's variance that is the class's: the diagonal that gives their correlations rank 1."""
    roots, others = np.full(len(correlations), 0.5), 1 - np.eye(len(correlations))
    for _ in range(50):
        roots = (roots + np.clip(share(correlations @ roots, others @ roots**2), 0, 1)) / 2
    return np.asarray(roots**2)


def _transitions(across_now: Floats, across_next: Floats, balance: Floats, noise: float) -> Floats:
    """A direction in which the LFs show less than noise is taken not to persist."""
    strengths, axes = np.linalg.eigh(across_now)
    whiten = axes / np.sqrt(np.maximum(strengths, noise + TINY)) @ axes.T
    root = np.sqrt(balance)
    return np.asarray(balance + whiten @ across_next @ whiten * root / root[:, None])


def _covariances(stats: SufficientStatistics, lagged: SufficientStatistics) -> tuple[Floats, Floats]:
    """(keys, keys): the covariance of two votes on one row, and of the first with the second on the next row."""
    keys = zip(stats.key_lf, stats.key_class, strict=True)
    slot_of = {(stats.lfs[lf], named): slot for slot, (lf, named) in enumerate(keys)}
    names, sides = [lagged.lfs[lf] for lf in lagged.key_lf], []
    for prefix in (BEFORE, AFTER):
        side = [key for key, name in enumerate(names) if name.startswith(prefix)]
        slots = [slot_of[names[key].removeprefix(prefix), lagged.key_class[key]] for key in side]
        sides.append(sparse.csr_array((np.ones(len(side)), (slots, side)), (len(slot_of), len(names))))
    upper, rows = lagged.pairs.toarray(), lagged.pair_rows()[np.ix_(lagged.key_lf, lagged.key_lf)]
    covariance = share(upper + np.triu(upper, 1).T, rows) - np.outer(lagged.rate, lagged.rate) * (rows > 0)
    before, after = sides
    return (before @ covariance @ before.T + after @ covariance @ after.T) / 2, before @ covariance @ after.T
