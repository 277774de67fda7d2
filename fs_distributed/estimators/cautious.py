"""The fit for votes that break the model's assumptions, as most real votes do.

It starts from the triplet solution, takes a few EM steps on the pairs of votes, stays near its prior
where overlaps are a poor guide, and scores only the votes cast. Cost follows the pairs that occur.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fs_distributed.core.evidence import Floats, Ints, Knowledge, share
from fs_distributed.core.jit import kernel, summing_kernel
from fs_distributed.estimators.dependence import Dependence, measure
from fs_distributed.estimators.skill import MOST_SKILL, implied_balance, solve_skills
from fs_distributed.estimators.votes import TINY, Table, Votes, normalised, ramp

# The constants from here to BLIND were chosen on real votes: see `benchmarks/quality.py --leave-out`.
PRIOR_SKILL = 0.5
"""Before any evidence, a vote is right with this probability and is otherwise a blind guess."""
PRIOR_VOTES = 5.0
"""The weight of that prior, in votes that met another LF's vote."""
ONE_SIDED_CREDIT = 0.15
"""The most that overlaps count for a one-sided LF. Rules fire together for many reasons besides the class."""
COVERAGE_TIE = 0.3
"""How far a two-sided LF is held to the same coverage in every class."""
TEMPERING = 0.1
"""Two-sided votes are weighed by (votes on a row) ** -TEMPERING, since hard rows mislead many at once."""
PULL = 0.3
"""Log-odds added to each one-sided vote, so that none is ever worth nothing."""
BLIND = 0.2
"""The share of the rules' volume that is also spread over all classes, so that none starts near 0."""

STEPS = 12
USER_PRIOR_VOTES = 30.0
"""The weight of a prior accuracy that the user gives."""
FIXED = 1e30


@dataclass(frozen=True, eq=False)
class CautiousFit:
    start: Table
    """The model before the EM steps, which dependent LFs cannot have drawn toward themselves."""
    table: Table
    scores: Floats
    accuracies: Floats
    dependence: Dependence
    even_errors: float
    """From 0 to 1: how well the vote shares bear out errors that favour no class."""
    checked_votes: float
    """About how many votes met the vote of an independent LF."""


def usual_accuracy(n_classes: int) -> float:
    """The accuracy assumed of an LF that nothing can check."""
    return PRIOR_SKILL + (1 - PRIOR_SKILL) / n_classes


def fit_cautiously(votes: Votes, knowledge: Knowledge, known: NDArray[np.bool_]) -> CautiousFit:
    evidence, lf = votes.evidence, votes.lf
    prior, prior_votes = _priors(votes, knowledge)
    fixed = prior_votes == FIXED
    dependence = Dependence(np.zeros(len(known)), known.astype(np.float64), np.ones(votes.n_lfs))
    # Copies sway the start by their numbers, so it is made again once they are known.
    for _ in range(3):
        expected, balance, sided, even_errors = _start(votes, knowledge, prior, prior_votes, dependence)
        start = table = _table(votes, expected, balance, sided)
        # A rule's precision is only assumed, so it gets the benefit of the doubt: precise rules overlap more.
        hopeful = expected + (1 - sided[lf, None]) * (votes.one_hot - expected) / 2
        dependence = measure(votes, _table(votes, hopeful, balance, sided), known)
        if not dependence.belief.any():
            break

    counts = _independent_counts(votes, dependence)
    pairs, partner_weight = evidence.pairs, dependence.discount[lf]
    credit = (sided + (1 - sided) * ONE_SIDED_CREDIT)[lf, None] * ramp(votes.voting.sum(), 2, 3)
    for _ in range(STEPS):
        seen = _classes_of_pairs(pairs.indptr, pairs.indices, counts, lf, table.rates, balance, partner_weight)
        meetings = share(seen.sum(axis=1), evidence.key_counts)
        checked = -np.expm1(-meetings) * evidence.key_counts
        weight = (checked / (checked + prior_votes[lf]))[:, None]
        seen = normalised(seen / _partner_coverage(votes, table, dependence) + TINY)
        table = _table(votes, expected + credit * weight * (seen - expected), balance, sided)

    scores = np.log(table.rates)
    scores = np.minimum(scores - (scores * votes.one_hot).sum(axis=1, keepdims=True), 0)
    free = ~fixed[lf, None]
    scores += (PULL * (1 - sided[lf, None]) + 0.01) * free * votes.one_hot
    scores *= np.where(free, _telling(votes)[:, None], 1)
    crowding = 1 + np.average(meetings, weights=evidence.key_counts * partner_weight)
    scores *= crowding ** (-TEMPERING * sided[lf, None] * free)
    # Reported without the cap on credit: it guards the labels, but would hide a bad rule from its author.
    precision = expected + weight * (seen - expected)
    accuracies = votes.accuracies(Table(balance, precision * votes.rate[:, None] / balance))
    checked_votes = float(checked @ partner_weight)
    return CautiousFit(start, table, scores, accuracies, dependence, even_errors, checked_votes)


def _telling(votes: Votes) -> Floats:
    """By key: 1, falling to nearly 0 for a vote that is cast on every row, and so says nothing of any."""
    return np.asarray(np.clip((1 - votes.rate) / 0.02, 0.01, 1))


def _priors(votes: Votes, knowledge: Knowledge) -> tuple[Floats, Floats]:
    """By LF: the skill assumed of it, and the weight of that assumption in votes."""
    skills, weights = np.full(votes.n_lfs, PRIOR_SKILL), np.full(votes.n_lfs, PRIOR_VOTES)
    for given, weight in ((knowledge.prior_accuracies, USER_PRIOR_VOTES), (knowledge.fixed_accuracies, FIXED)):
        for lf, accuracy in given.items():
            skills[lf], weights[lf] = (votes.n_classes * accuracy - 1) / (votes.n_classes - 1), weight
    return skills, weights


def _start(
    votes: Votes, knowledge: Knowledge, prior: Floats, prior_votes: Floats, dependence: Dependence
) -> tuple[Floats, Floats, Floats, float]:
    """P(class | key), the balance, how far each LF is treated as two-sided, and `even_errors`."""
    lf, k, evidence = votes.lf, votes.n_classes, votes.evidence
    skills = solve_skills(votes, np.clip(prior, 0, MOST_SKILL), prior_votes, dependence)
    met = votes.sum_overlaps(votes.overlaps.both * (1 - dependence.belief))
    # An LF that no two others can check is treated like a rule: its votes are taken at face value.
    sided = votes.sidedness * met / (met + PRIOR_VOTES) * ramp(votes.voting.sum(), 2, 3)

    # Two-sided LFs imply a balance. Rules offer only their volume, of which a broad rule's counts for less.
    implied, even_errors = implied_balance(votes, skills, sided * dependence.discount)
    volume = evidence.key_counts * ((1 - sided) * dependence.discount)[lf] * (1 - votes.rate / 2) * _telling(votes)
    mass = volume @ (votes.one_hot + BLIND / k) + implied * (sided * dependence.discount @ evidence.lf_votes)
    guessed = normalised(mass + 1)
    balance = guessed if knowledge.class_balance is None else knowledge.class_balance

    def guess(skill: Floats) -> Floats:
        return np.asarray(skill[lf, None] * votes.one_hot + (1 - skill[lf, None]) / k)

    classifier = normalised(balance * guess(np.where(prior_votes == FIXED, prior, skills)))
    # Rules that fire more often than their class occurs must be less precise than the others.
    from_user = np.isin(lf, [*knowledge.prior_accuracies, *knowledge.fixed_accuracies])
    rule = normalised(guess(prior) * np.where(from_user[:, None], 1, np.sqrt(balance / guessed)))
    return rule + sided[lf, None] * (classifier - rule), balance, sided, even_errors


def _table(votes: Votes, precision: Floats, balance: Floats, sided: Floats) -> Table:
    """From P(class | key) to P(key | class)."""
    rates = np.maximum(precision * votes.rate[:, None] / balance, TINY)
    unevenness = votes.by_lf(rates) / (votes.coverage[:, None] + TINY) + TINY
    return Table(balance, np.minimum(rates / (unevenness ** (COVERAGE_TIE * sided[:, None]))[votes.lf], 1))


def _partner_coverage(votes: Votes, table: Table, dependence: Dependence) -> Floats:
    """(keys, classes): independent LFs' votes on a row of each class. Overlaps over-sample crowded classes."""
    evidence = votes.evidence
    coverage = votes.by_lf(table.rates) * dependence.discount[:, None]
    total = evidence.segment_lfs.T @ (evidence.segment_rows[:, None] * (evidence.segment_lfs @ coverage))
    total -= evidence.lf_rows[:, None] * coverage
    if dependence.belief.any():
        tied = np.flatnonzero(dependence.belief)
        ends = (votes.overlaps.first[tied], votes.overlaps.second[tied])
        links = sparse.coo_array((dependence.belief[tied] * votes.shared_rows[tied], ends), (votes.n_lfs,) * 2)
        total -= links @ coverage + links.T @ coverage
    return np.asarray(np.maximum(total, 1e-6 * evidence.n_rows)[votes.lf])


def _independent_counts(votes: Votes, dependence: Dependence) -> Floats:
    """The entries of `pairs`, with those of dependent LFs faded out."""
    pairs, overlaps = votes.evidence.pairs, votes.overlaps
    if not dependence.belief.any():
        return np.asarray(pairs.data)
    bounds = np.searchsorted(overlaps.first, np.arange(votes.n_lfs + 1))
    return _fade(pairs.indptr, pairs.indices, pairs.data, votes.lf, bounds, overlaps.second, dependence.belief)


@kernel
def _fade(
    indptr: Ints,
    indices: Ints,
    counts: Floats,
    lf: Ints,
    bounds: Ints,
    second: NDArray[np.int32],
    belief: Floats,
) -> Floats:
    faded, keep = counts.copy(), np.ones(len(bounds))
    for key in range(len(lf)):
        for pair in range(bounds[lf[key]], bounds[lf[key] + 1]):
            keep[second[pair]] = 1 - belief[pair]
        for entry in range(indptr[key], indptr[key + 1]):
            faded[entry] *= keep[lf[indices[entry]]]
    return faded


@summing_kernel
def _classes_of_pairs(
    indptr: Ints, indices: Ints, counts: Floats, lf: Ints, rates: Floats, balance: Floats, weight: Floats
) -> Floats:
    """(keys, classes): the key's meetings with other votes, each split by P(class | the two votes)."""
    n_keys, n_classes = rates.shape
    seen, mine, own = np.zeros((n_keys, n_classes)), np.empty(n_classes), np.empty(n_classes)
    for a in range(n_keys):
        for truth in range(n_classes):
            mine[truth], own[truth] = rates[a, truth] * balance[truth], 0.0
        for entry in range(indptr[a], indptr[a + 1]):
            b = np.uint64(indices[entry])
            if lf[b] == lf[a]:
                continue
            total = 0.0
            for truth in range(n_classes):
                total += mine[truth] * rates[b, truth]
            scale = counts[entry] / total
            to_a, to_b = scale * weight[b], scale * weight[a]
            # Each key's own factor is left out here and applied once, at the end.
            for truth in range(n_classes):
                own[truth] += rates[b, truth] * to_a
                seen[b, truth] += rates[a, truth] * to_b
        for truth in range(n_classes):
            seen[a, truth] = (seen[a, truth] + own[truth]) * mine[truth]
    return seen
