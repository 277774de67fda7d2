"""The fit for votes that break the model's assumptions, as most real votes do.

It starts from the triplet solution, takes a few EM steps on the pairs of votes, stays near its prior
where overlaps are a poor guide, and scores only the votes cast. Cost follows the pairs that occur.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fs_distributed.core.evidence import Floats, Ints, Knowledge, share
from fs_distributed.core.jit import kernel
from fs_distributed.estimators.dependence import Dependence, measure
from fs_distributed.estimators.skill import implied_balance, solve_skills
from fs_distributed.estimators.votes import TINY, Table, Votes, normalised, ramp

# These five were chosen on real votes: see `benchmarks/quality.py --leave-out`.
PRIOR_SKILL = 0.6
"""Before any evidence, a vote is right with this probability and is otherwise a blind guess."""
PRIOR_VOTES = 5.0
"""The weight of that prior, in votes that met another LF's vote."""
ONE_SIDED_CREDIT = 0.15
"""The most that overlaps count for a one-sided LF. Rules fire together for many reasons besides the class."""
COVERAGE_TIE = 0.5
"""How far a two-sided LF is held to the same coverage in every class."""
TEMPERING = 0.2
"""Two-sided votes are weighed by (votes on a row) ** -TEMPERING, since hard rows mislead many at once."""

STEPS = 12
PULL = 0.3
"""Log-odds added to each one-sided vote, so that none is ever worth nothing."""
USER_PRIOR_VOTES = 30.0
"""The weight of a prior accuracy that the user gives."""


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
    evidence, lf, k = votes.evidence, votes.lf, votes.n_classes
    prior, prior_votes = np.full(votes.n_lfs, PRIOR_SKILL), np.full(votes.n_lfs, PRIOR_VOTES)
    for given, weight in ((knowledge.prior_accuracies, USER_PRIOR_VOTES), (knowledge.fixed_accuracies, 1e30)):
        for index, accuracy in given.items():
            prior[index], prior_votes[index] = (k * accuracy - 1) / (k - 1), weight
    fixed = prior_votes >= 1e30

    skills = solve_skills(votes, np.clip(prior, 0, 0.99), prior_votes, known)
    met = votes.sum_overlaps(votes.overlaps.both)
    # An LF that no two others can check is treated like a rule: its votes are taken at face value.
    sided = votes.sidedness * met / (met + PRIOR_VOTES) * ramp(votes.voting.sum(), 2, 3)
    guessed, even_errors = _balance(votes, skills, sided)
    balance = guessed if knowledge.class_balance is None else knowledge.class_balance

    def guess(skill: Floats) -> Floats:
        return skill[lf, None] * votes.one_hot + (1 - skill[lf, None]) / k

    classifier = normalised(balance * guess(np.where(fixed, prior, skills)))
    # Rules that fire more often than their class occurs must be less precise than the others.
    told = prior_votes[lf, None] != PRIOR_VOTES
    rule = normalised(guess(prior) * np.where(told, 1, np.sqrt(balance / guessed)))
    expected = sided[lf, None] * classifier + (1 - sided[lf, None]) * rule
    start = table = _table(votes, expected, balance, sided)
    dependence = measure(votes, start, known)

    counts = _independent_counts(votes, dependence)
    pairs, partner_weight = evidence.pairs, dependence.discount[lf]
    credit = (sided + (1 - sided) * ONE_SIDED_CREDIT)[lf, None] * ramp(votes.voting.sum(), 2, 3)
    for _ in range(STEPS):
        seen = _classes_of_pairs(
            pairs.indptr, pairs.indices, counts, lf, table.rates, balance, partner_weight
        )
        meetings = share(seen.sum(axis=1), evidence.key_counts)
        checked = -np.expm1(-meetings) * evidence.key_counts
        weight = (checked / (checked + prior_votes[lf]))[:, None]
        seen = normalised(seen / _partner_coverage(votes, table, dependence.discount) + TINY)
        table = _table(votes, expected + credit * weight * (seen - expected), balance, sided)

    scores = np.log(table.rates)
    scores = np.minimum(scores - (scores * votes.one_hot).sum(axis=1, keepdims=True), 0)
    free = ~fixed[lf, None]
    scores += (PULL * (1 - sided[lf, None]) + 0.01) * free * votes.one_hot
    crowding = 1 + np.average(meetings, weights=evidence.key_counts)
    scores *= crowding ** (-TEMPERING * sided[lf, None] * free)
    # Reported without the cap on credit: it guards the labels, but would hide a bad rule from its author.
    precision = expected + weight * (seen - expected)
    accuracies = votes.accuracies(Table(balance, precision * votes.rate[:, None] / balance))
    checked_votes = float(checked @ partner_weight)
    return CautiousFit(start, table, scores, accuracies, dependence, even_errors, checked_votes)


def _balance(votes: Votes, skills: Floats, sided: Floats) -> tuple[Floats, float]:
    """Two-sided LFs imply a balance. One-sided ones offer only their volume, a broad rule's counting less."""
    implied, even_errors = implied_balance(votes, skills, sided)
    volume = votes.evidence.key_counts * (1 - sided[votes.lf]) * (1 - votes.rate / 2)
    mass = volume @ votes.one_hot + implied * (sided @ votes.evidence.lf_votes)
    blind = 0.2 * volume.sum() / votes.n_classes
    return normalised(mass + blind + 1), even_errors


def _table(votes: Votes, precision: Floats, balance: Floats, sided: Floats) -> Table:
    """From P(class | key) to P(key | class)."""
    rates = np.maximum(precision * votes.rate[:, None] / balance, TINY)
    unevenness = votes.by_lf(rates) / (votes.coverage[:, None] + TINY) + TINY
    return Table(balance, np.minimum(rates / (unevenness ** (COVERAGE_TIE * sided[:, None]))[votes.lf], 1))


def _partner_coverage(votes: Votes, table: Table, discount: Floats) -> Floats:
    """(keys, classes): the other LFs' votes on a row of each class. Overlaps over-sample crowded classes."""
    evidence = votes.evidence
    coverage = votes.by_lf(table.rates) * discount[:, None]
    total = evidence.segment_lfs.T @ (evidence.segment_rows[:, None] * (evidence.segment_lfs @ coverage))
    return np.asarray(np.maximum(total - evidence.lf_rows[:, None] * coverage, TINY)[votes.lf])


def _independent_counts(votes: Votes, dependence: Dependence) -> Floats:
    """The entries of `pairs`, with those of dependent LFs faded out."""
    pairs, overlaps = votes.evidence.pairs, votes.overlaps
    if not dependence.belief.any():
        return np.asarray(pairs.data)
    bounds = np.searchsorted(overlaps.first, np.arange(votes.n_lfs + 1))
    return _fade(
        pairs.indptr, pairs.indices, pairs.data, votes.lf, bounds, overlaps.second, dependence.belief
    )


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


@kernel
def _classes_of_pairs(
    indptr: Ints, indices: Ints, counts: Floats, lf: Ints, rates: Floats, balance: Floats, weight: Floats
) -> Floats:
    """(keys, classes): the key's meetings with other votes, each split by P(class | the two votes)."""
    n_keys, n_classes = rates.shape
    seen, mine = np.zeros((n_keys, n_classes)), np.empty(n_classes)
    for a in range(n_keys):
        for truth in range(n_classes):
            mine[truth] = rates[a, truth] * balance[truth]
        for entry in range(indptr[a], indptr[a + 1]):
            b = indices[entry]
            if lf[b] == lf[a]:
                continue
            total = 0.0
            for truth in range(n_classes):
                total += mine[truth] * rates[b, truth]
            scale = counts[entry] / total
            to_a, to_b = scale * weight[b], scale * weight[a]
            for truth in range(n_classes):
                joint = mine[truth] * rates[b, truth]
                seen[a, truth] += joint * to_a
                seen[b, truth] += joint * to_b
    return seen
