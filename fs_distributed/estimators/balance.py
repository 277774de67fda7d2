"""The class balance of the exact fit.

With two classes, pairs of votes cannot tell one balance from another, and with one dominant class they
barely can. So they are weighed against the triples, and three beliefs, each as firm as the LFs bear out:
rates are probabilities; a two-sided LF names each wrong class about as often; and the one-sided LFs of
one class are about as sharp, and fire about as often, as those of another.
"""

import numpy as np

from fs_distributed.core.evidence import Floats, share
from fs_distributed.estimators.skew import Skew
from fs_distributed.estimators.votes import TINY, Votes, normalised, ramp

NUDGE = 1e-6
LONGEST_STEP = 0.7
ANCHOR = 5.0
"""The pull toward the cautious fit's balance, which is a fair guess only where LFs are two-sided."""


def class_correlations(balance: Floats) -> Floats:
    """(..., classes, classes): the correlations between the indicators of the classes."""
    odds = root_odds(balance)
    return np.where(np.eye(balance.shape[-1], dtype=bool), 1.0, -odds[..., :, None] * odds[..., None, :])


def root_odds(balance: Floats) -> Floats:
    return np.asarray(np.sqrt(balance / np.maximum(1 - balance, TINY)))


def improve_balance(
    votes: Votes,
    balance: Floats,
    anchor: Floats,
    signal: Floats,
    errors: Floats,
    sums: Floats,
    discount: Floats,
    skew: Skew | None,
) -> tuple[Floats, Floats]:
    """One Gauss-Newton step on the log balance and on a factor for each class's loadings.

    `signal` is each key's covariance with its standardised class, and `errors` its standard error. `sums`
    holds, by pair of classes, the sums of weight * loadings * correlation and of weight * loadings ** 2.
    """
    k, named = votes.n_classes, votes.named
    # Row 0 is the present point. Each other row moves one parameter, which gives the derivatives.
    moves = np.vstack([np.zeros(2 * k), NUDGE * np.eye(2 * k)])
    balances, factors = normalised(balance * np.exp(moves[:, :k])), np.exp(moves[:, k:])
    odds, signals = root_odds(balances)[:, named], signal * factors[:, named]
    wrong, right = votes.rate - signals * odds, votes.rate + signals / odds

    fitted = factors[:, :, None] * factors[:, None, :] * class_correlations(balances)
    pairs = (fitted - share(sums[0], sums[1])) * np.sqrt(sums[1] / 2)
    # A rule with a few stray votes for another class is still a rule, and those votes are not a second one.
    sided, weights = votes.sidedness[votes.lf] ** 4, discount[votes.lf]
    residuals = [
        pairs.reshape(len(moves), -1),
        np.log(balances / anchor) * (0.5 + ANCHOR * (np.average(sided, weights=votes.rate * weights + TINY)) ** 2),
        np.minimum(wrong / odds + errors, 0) / errors,
        np.minimum((1 - right) * odds + errors, 0) / errors,
    ]
    if skew is not None:
        residuals.append(skew.misfit(votes, balances, wrong, right)[:, None])
    if sided.any():
        residuals.append(_uneven_errors(votes, wrong, errors * odds[0], sided * weights))
    if sided.min() < 1:
        typical = np.maximum(right + wrong, votes.rate / 2) + TINY
        for trait, usual in (((right - wrong) / typical, 0.17), (np.log(typical), 0.4)):
            residuals.append(
                _class_differences(votes, trait, (1 - sided) * weights * votes.mix[votes.lf, named] ** 2, usual)
            )

    stacked = np.hstack(residuals)
    slopes = (stacked[1:] - stacked[0]) / NUDGE
    curvature = slopes @ slopes.T
    curvature += np.diag(1 + 1e-10 * np.diag(curvature))
    step = -np.linalg.solve(curvature, slopes @ stacked[0])
    step[:k] -= step[:k].mean()
    step *= LONGEST_STEP / max(np.abs(step).max(), LONGEST_STEP)
    return normalised(balance * np.exp(step[:k])), np.exp(step[k:])


def _uneven_errors(votes: Votes, wrong: Floats, errors: Floats, weights: Floats) -> Floats:
    """How far each key's rate on wrong classes is from its LF's mean, in units of the usual such gap."""
    n_keys = np.diff(votes.starts)[votes.lf]
    coverage = votes.coverage[votes.lf] + TINY
    means = votes.by_lf(np.ascontiguousarray(wrong.T))[votes.lf].T / n_keys
    gaps = (wrong - means) / coverage * np.sqrt(weights)
    # The usual gap is what the best balance would leave, since a wrong one opens gaps of its own.
    slopes = (gaps[1 : votes.n_classes + 1] - gaps[0]) / NUDGE
    explained = np.linalg.solve(slopes @ slopes.T + 1e-6 * np.eye(len(slopes)), slopes @ gaps[0]) @ slopes
    freedom = float(weights @ (1 - 1 / n_keys)) - votes.n_classes + 1
    # With no gap to spare, a perfect fit shows nothing, and a wide gap is taken for a leaning.
    variance = ((gaps[0] - explained) ** 2).sum() / max(freedom, 1)
    variance += (0.01 + 3 * gaps[0] @ gaps[0]) * ramp(freedom, 1, 0)
    variance = variance + (errors / coverage) ** 2
    return np.asarray(gaps / np.sqrt(variance))


def _class_differences(votes: Votes, trait: Floats, weights: Floats, usual: float) -> Floats:
    """How far each class's mean of a trait is from the overall mean, in standard errors.

    A few LFs can be alike by luck, so the `usual` spread of the trait counts as four more.
    """
    sizes = weights @ votes.one_hot
    means = (trait * weights) @ votes.one_hot / (sizes + TINY)
    within = weights @ (trait[0] - means[0, votes.named]) ** 2
    variance = (within + 4 * usual**2) / (sizes.sum() - np.minimum(sizes, 1).sum() + 4)
    return np.asarray((means - (means @ sizes / (sizes.sum() + TINY))[:, None]) * np.sqrt(sizes / variance))
