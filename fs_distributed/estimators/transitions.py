"""How classes follow each other in a sequence, from the counts of neighbouring rows.

Two different LFs covary only through the class. So their covariance one row apart, relative to their
covariance on the same row, is the class's own. An LF beside itself also shows its repeated mistakes.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from fs_distributed.core.counts import AFTER, BEFORE, Steps
from fs_distributed.core.errors import NotEnoughDataError, OptionError
from fs_distributed.core.evidence import Estimate, Evidence, Floats, share
from fs_distributed.core.labeling import normalise
from fs_distributed.core.reading import Reading
from fs_distributed.core.sequences import Chain

_RAREST_CHANGE = 1e-6


def estimate_chain(evidence: Evidence, estimate: Estimate, steps: Steps, reading: Reading) -> Chain:
    if estimate.vote_shares:
        raise OptionError("Majority vote has no likelihoods to carry between rows. Use another method= with order_by=.")
    if not steps.counts.n_rows:
        raise NotEnoughDataError("No sequence has two rows, so nothing can be learned of transitions. Check sequence=.")
    balance, lfs = estimate.class_balance, evidence.key_lf
    # What each vote says of the class, in coordinates in which the class itself has unit variance.
    beliefs = (np.log(balance) + estimate.scores).T.copy()
    normalise(beliefs, vote_shares=False)
    signals = (beliefs.T - balance) / np.sqrt(balance)
    same_row, next_row = _covariances(evidence, steps, reading)
    own = lfs[:, None] == lfs
    across_now, across_next = (signals.T @ np.where(own, 0, c) @ signals for c in (same_row, next_row))

    # The LFs' sampling noise bounds what can be told apart from no change at all.
    variances = np.bincount(lfs, ((np.where(own, same_row, 0) @ signals) * signals).sum(axis=1), len(evidence.lfs))
    noise = np.sqrt(max(variances.sum() ** 2 - variances @ variances, 0) / steps.counts.n_rows) / (len(balance) - 1)
    strengths, axes = np.linalg.eigh(across_now)
    whiten = axes * share(1, np.sqrt(np.maximum(strengths, noise))) @ axes.T
    persistence = whiten @ across_next @ whiten
    joint = np.outer(balance, balance) + np.sqrt(balance)[:, None] * persistence * np.sqrt(balance)
    floor = np.clip(share(noise, np.trace(across_now) + noise), _RAREST_CHANGE, 1)
    joint = np.maximum(joint, floor * np.outer(balance, balance))
    transitions = joint / joint.sum(axis=1, keepdims=True)

    return Chain(steps.sequence, steps.order_by, transitions, np.ones(len(evidence.lfs)))


def _covariances(evidence: Evidence, steps: Steps, reading: Reading) -> tuple[Floats, Floats]:
    """(keys, keys): the covariance of two votes on one row, and of the first with the second on the next row."""
    lagged = reading.evidence(steps.counts)
    slot_of = {
        (evidence.lfs[lf], c): s for s, (lf, c) in enumerate(zip(evidence.key_lf, evidence.key_class, strict=True))
    }
    sides = []
    for prefix in (BEFORE, AFTER):
        names = [lagged.lfs[lf] for lf in lagged.key_lf]
        keys = [key for key, name in enumerate(names) if name.startswith(prefix)]
        slots = [slot_of[names[key].removeprefix(prefix), lagged.key_class[key]] for key in keys]
        sides.append(sparse.csr_array((np.ones(len(keys)), (slots, keys)), (len(slot_of), len(names))))
    covariance = _covariance(lagged)
    before, after = sides
    return (before @ covariance @ before.T + after @ covariance @ after.T) / 2, before @ covariance @ after.T


def _covariance(evidence: Evidence) -> Floats:
    upper = evidence.pairs.toarray()
    rows = evidence.pair_rows()[np.ix_(evidence.key_lf, evidence.key_lf)]
    rates = share(evidence.key_counts, evidence.lf_rows[evidence.key_lf])
    return np.asarray(share(upper + np.triu(upper, 1).T, rows) - np.outer(rates, rates) * (rows > 0))
