"""The fit for votes that are independent given the class: least squares on all the correlations.

It converges to the true model, abstentions included, and says how far the counts bear that model out.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fs_distributed.core.evidence import Floats, Ints, Knowledge, share
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.balance import class_correlations, improve_balance, root_odds
from fs_distributed.estimators.cautious import CautiousFit
from fs_distributed.estimators.correlations import Correlations, believability, correlations
from fs_distributed.estimators.dependence import Dependence, measure
from fs_distributed.estimators.skew import measure_skew
from fs_distributed.estimators.votes import TINY, Table, Votes, ramp

MOST_KEYS, MOST_CLASSES = 5_000, 128
"""The fit holds a few dense (keys, keys) arrays. Past either size the cautious fit stands alone."""
FEWEST_ROWS, ENOUGH_ROWS = 2_000, 10_000
MOST_ROUNDS = 25
TOLERANCE = 2e-4
PRIOR_SPREAD = 0.2
"""The prior's standard deviation for P(class | key), around the cautious fit's start."""


@dataclass(frozen=True, eq=False)
class ExactFit:
    table: Table
    dependence: Dependence
    trust: float
    """From 0 to 1: the weight that this fit has earned against the cautious one."""


def fit_exactly(votes: Votes, knowledge: Knowledge, known: NDArray[np.bool_], cautious: CautiousFit) -> ExactFit | None:
    """None when there is no ground for trusting such a fit."""
    enough = ramp(votes.evidence.n_rows, FEWEST_ROWS, ENOUGH_ROWS)
    anchored = knowledge.class_balance is not None or np.count_nonzero(votes.class_votes) > 1
    small = len(votes.lf) <= MOST_KEYS and votes.n_classes <= MOST_CLASSES
    if not (enough and anchored and small and votes.voting.sum() >= 3):
        return None
    seen = correlations(votes)
    balance, loadings, dependence = _fit_even_errors(votes, seen, knowledge, known, cautious)
    weights = _weights(votes, seen, dependence, floor=0)

    # A model with as many parameters as equations fits anything. Even errors are a check of their own.
    outcomes = np.diff(votes.starts) - votes.voting * votes.coverage**100
    equations = float(outcomes @ share(weights, seen.rows) @ outcomes) / 2
    spare = equations - outcomes.sum() + cautious.even_errors * max(float(votes.sidedness @ dependence.discount) - 1, 0)
    trust = believability(votes, seen, weights, loadings, max(spare, 0) / (equations + 1)) * ramp(spare, 0.5, 1.5)
    spare = equations - outcomes.sum() * (votes.n_classes - 1)
    if trust < 1 and votes.n_classes > 2 and spare > 0:
        free = _fit_any_errors(votes, seen, weights, balance, loadings)
        # The power allows for the prior, which pays for some of the parameters.
        extra = (1 - trust) * believability(votes, seen, weights, free, (spare / equations) ** 0.7) * ramp(spare, 0, 10)
        loadings = loadings + (free - loadings) * extra / (trust + extra + TINY)
        trust += extra
    # Two-sided votes show the balance roughly. A fit far from that has found some other hidden variable.
    strayed = np.abs(balance - cautious.start.balance).sum() / 2
    trust *= ramp(strayed * np.average(votes.sidedness, weights=votes.coverage), 0.5, 0.3)
    if trust == 0:
        return None
    return ExactFit(_table(votes, seen, balance, loadings), dependence, trust * enough)


def score_exactly(votes: Votes, table: Table) -> tuple[Floats, Floats]:
    """Log-likelihoods by class: of each key, and of each LF's abstention."""
    silent = np.maximum(1 - votes.coverage, 0)[:, None]
    abstentions = silent * votes.evidence.lf_rows[:, None]
    lift = np.maximum((1 - votes.by_lf(table.rates)) / (silent + TINY), _least_lift(abstentions))
    return np.log(table.rates), np.log1p((lift - 1) * abstentions / (abstentions + 30))


def _least_lift(counts: Floats) -> Floats:
    """A rate fitted at 0 is only known to be below its noise, and must not veto a class."""
    return np.asarray(0.5 / np.sqrt(1 + counts))


def _table(votes: Votes, seen: Correlations, balance: Floats, loadings: Floats) -> Table:
    rates = votes.rate[:, None] + loadings * seen.spread[:, None] / np.sqrt(balance)
    least = votes.rate * _least_lift(votes.evidence.key_counts) + TINY
    return Table(balance, np.clip(rates, least[:, None], 1))


def _weights(votes: Votes, seen: Correlations, dependence: Dependence, *, floor: float) -> Floats:
    weights, faded = seen.rows.copy(), np.flatnonzero(dependence.belief)
    first, second = votes.overlaps.first[faded], votes.overlaps.second[faded]
    keep = np.maximum((1 - dependence.belief[faded]) ** 2, floor * (1 - dependence.excess[faded]) ** 2)
    weights[first, second] = weights[second, first] = weights[first, second] * keep
    return weights


def _fit_even_errors(
    votes: Votes, seen: Correlations, knowledge: Knowledge, known: NDArray[np.bool_], cautious: CautiousFit
) -> tuple[Floats, Floats, Dependence]:
    """Fit a model in which a key has one rate on its own class and one on all the others.

    Then correlation[a, b] = strength[a] * strength[b] * correlation of their classes. Returns the balance,
    the (keys, classes) loadings whose products are the correlations, and the dependence left over.
    """
    named, start, dependence = votes.named, cautious.start, cautious.dependence
    balance = start.balance
    own = (start.rates * votes.one_hot).sum(axis=1)
    prior = np.clip((own - start.rates @ balance) * root_odds(balance)[named] / seen.spread, 0, 0.95)
    firmness = (balance * (1 - balance))[named] * (seen.spread / (votes.rate * PRIOR_SPREAD + TINY)) ** 2 + 1
    strength, weights = prior.copy(), None
    for turn in range(MOST_ROUNDS):
        before, belief = np.concatenate([strength, balance]), dependence.belief
        if weights is None:
            # Suspects keep a little weight, so that LFs that are merely accurate can clear themselves.
            weights = _weights(votes, seen, dependence, floor=0.01 * (turn < MOST_ROUNDS // 2))
            skew = measure_skew(votes, seen, dependence)
        between = class_correlations(balance)
        sums, precision = _sweep(seen.values, weights, votes.lf, named, between, prior, firmness, strength)
        if knowledge.class_balance is None:
            signal, errors = strength * seen.spread, seen.spread / np.sqrt(precision)
            balance, factors = improve_balance(
                votes, balance, start.balance, signal, errors, sums, dependence.discount, skew
            )
            strength = np.clip(strength * factors[named], -1, 1)
        loadings = (votes.one_hot - balance[named, None]) * np.sqrt(balance)
        loadings *= (strength / np.sqrt(balance * (1 - balance) + TINY)[named])[:, None]
        settled = np.abs(np.concatenate([strength, balance]) - before).max() < TOLERANCE
        if settled or belief.any():
            dependence = measure(votes, _table(votes, seen, balance, loadings), known)
            weights = None
        if settled and np.abs(dependence.belief - belief).max(initial=0) < 0.01:
            break
    return balance, loadings, dependence


def _fit_any_errors(votes: Votes, seen: Correlations, weights: Floats, balance: Floats, even: Floats) -> Floats:
    """Free each key's rate on every class, with a prior that holds it near the fit of even errors."""
    weights = weights[np.ix_(votes.lf, votes.lf)]
    heaviest = weights.max(axis=1, keepdims=True)
    root, unit = np.sqrt(balance), (votes.rate / seen.spread)[:, None] + TINY
    firmness = 1 / (0.5 * unit) ** 2
    loadings = even.copy()
    for _ in range(2 * MOST_ROUNDS):
        residuals = loadings @ loadings.T
        np.subtract(seen.values, residuals, out=residuals)
        residuals *= weights
        slope = residuals @ loadings * root - firmness * (loadings - even) / root
        # One curvature serves every key, as if none were missing a partner.
        sizes, axes = np.linalg.eigh((loadings * root).T @ (loadings * root))
        step = 0.8 * (slope @ axes / (heaviest * np.maximum(sizes, 0) + firmness)) @ axes.T * root
        loadings += step - np.outer(step @ root, root)
        np.clip(loadings, -1, 1, out=loadings)
        if np.abs(step).max() < TOLERANCE:
            break
    return loadings


@kernel
def _sweep(
    seen: Floats,
    weights: Floats,
    lf: Ints,
    named: Ints,
    between: Floats,
    prior: Floats,
    firmness: Floats,
    strength: Floats,
) -> tuple[Floats, Floats]:
    """Move all strengths toward their best values at once, so that the order of the keys cannot matter.

    Returns the sums by pair of classes that `improve_balance` needs, and each strength's precision.
    """
    n_keys, n_classes = len(lf), len(between)
    sums, precision = np.zeros((2, n_classes, n_classes)), np.empty(n_keys)
    best, top, bottom = np.empty(n_keys), np.empty(n_classes), np.empty(n_classes)
    misfit = n_pairs = 0.0
    passes = 3 if n_keys > 500 else 6
    for turn in range(passes):
        for a in range(n_keys):
            top[:], bottom[:] = 0.0, 0.0
            rows = weights[lf[a]]
            for b in range(n_keys):
                weighted = rows[lf[b]] * strength[b]
                top[named[b]] += weighted * seen[a, b]
                bottom[named[b]] += weighted * strength[b]
            if turn == passes - 1:
                for b in range(a):
                    error = seen[a, b] - strength[a] * strength[b] * between[named[a], named[b]]
                    misfit += rows[lf[b]] * error**2
                    n_pairs += min(rows[lf[b]], 1.0)
            pull, precision[a] = firmness[a] * prior[a], firmness[a]
            for other in range(n_classes):
                pull += top[other] * between[named[a], other]
                precision[a] += bottom[other] * between[named[a], other] ** 2
                if turn == passes - 1:
                    sums[0, named[a], other] += top[other] * strength[a]
                    sums[1, named[a], other] += bottom[other] * strength[a] ** 2
            best[a] = min(max(pull / precision[a], -1.0), 1.0)
        if turn < passes - 1:
            for a in range(n_keys):
                strength[a] += 0.6 * (best[a] - strength[a])
    # Misfit makes the pairs a poorer guide to the balance, the more so as each LF repeats it with all others.
    doubt = 1 + max(misfit / (n_pairs + 1) - 1, 0.0) * len(weights)
    for named_class in range(n_classes):
        sums[:, named_class, named_class] *= doubt
    return sums / doubt, precision / doubt
