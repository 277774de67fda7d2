"""How far the counts bear out the model of independent LFs, and whether they could have refuted it."""

from dataclasses import dataclass, replace

import numpy as np

from fs_distributed._core.arrays import TINY, share
from fs_distributed._model.estimators.auto import kernels
from fs_distributed._model.estimators.auto.balance import symmetric_balance
from fs_distributed._model.estimators.auto.constants import Constants
from fs_distributed._model.estimators.auto.likelihood import Fit, Likelihood, Weights

_SLIGHT = 2e-3
"""A mean squared departure from even mistakes that is too small to matter."""


@dataclass(frozen=True)
class Misfit:
    """Pearson's test of a fit, on the pairs of LFs that are not dependent."""

    significant: float
    """Per pair of votes: the part of χ² that sampling noise cannot explain."""
    noise: float
    """Per pair of votes: the standard deviation of χ²."""
    power: float
    """The share of the equations that the parameters leave free to be violated."""

    def trust(self, constants: Constants, n_classes: int) -> float:
        size = np.hypot(self.significant / constants.misfit_scale, self.noise / constants.noise_scale)
        # A table of more classes has more cells, and the same flaw gives it a larger χ².
        return _fading(size / (self.power**2 * np.sqrt(n_classes - 1) + TINY))


@dataclass(frozen=True, eq=False)
class Assessment:
    """The fit that takes the model at its word, and its tests."""

    fit: Fit
    even: Misfit
    """With each key's mistakes spread as the classes are."""
    free: Misfit
    """With the mistakes left free, where that is needed."""
    doubt: float
    """1 if LFs that look dependent proved to be merely accurate, and else 0."""

    def trust(self, constants: Constants) -> float:
        return max(misfit.trust(constants, len(self.fit.balance)) for misfit in (self.even, self.free))


def assess(likelihood: Likelihood) -> Assessment:
    stats = likelihood.stats
    if likelihood.priors.fixed_accuracies:  # One that is a little off says nothing against independence.
        likelihood = Likelihood(stats, replace(likelihood.priors, fixed_accuracies={}), likelihood.constants)
    assessment = _assess(likelihood, doubt=0.0)
    # LFs that look dependent may only be very accurate. That is the simpler account, so it wins if it fits.
    first, second = stats.overlaps.first, stats.overlaps.second
    if assessment.fit.dependence.degree @ (stats.sidedness[first] * stats.sidedness[second]):
        simpler = _assess(likelihood, doubt=1.0)
        if not (simpler.even.significant and simpler.free.significant):
            return simpler
    return assessment


def _assess(likelihood: Likelihood, doubt: float) -> Assessment:
    stats, given = likelihood.stats, likelihood.priors.class_balance
    unknown = given is None and bool(stats.voting.sum() >= 3)
    balance = likelihood.prior.shares if given is None else given
    fit = likelihood.maximise(1, doubt, symmetric_balance(stats, balance) if unknown else balance, free_balance=unknown)
    even = free = _misfit(likelihood, fit, parameters_per_key=1)
    if stats.n_classes > 2 and even.significant:
        if unknown:  # Pairs identify the balance only if mistakes are spread evenly.
            balance = symmetric_balance(stats, fit.balance, 1 - _fading(even.significant / _SLIGHT))
            fit = likelihood.maximise(1, doubt, balance)
        if (freed := likelihood.free_mistakes(fit, even.significant)) is not fit:
            free = _misfit(likelihood, freed, parameters_per_key=stats.n_classes - 1)
    return Assessment(fit, even, free, doubt)


def _misfit(likelihood: Likelihood, fit: Fit, parameters_per_key: int) -> Misfit:
    stats, pairs, weights = likelihood.stats, likelihood.pairs, Weights(likelihood, fit)
    first, second, both = stats.overlaps.first, stats.overlaps.second, stats.overlaps.both
    discount, independent = fit.dependence.discount, weights.independence**2
    # A family of dependent LFs gives the equations of one.
    kept, rooted = independent * discount[first] * discount[second], weights.rates * np.sqrt(fit.balance)
    n_pairs = float(kept @ both)

    # What two LFs say where both vote. An abstention counts toward the equations as far as it occurs.
    chi_square = kernels.squares_over_chance(pairs, kept * weights.p_both / both, rooted) - n_pairs
    outcomes = np.column_stack([(stats.key_of >= 0).sum(axis=1) - stats.coverage, (1 - stats.coverage) * stats.voting])
    equations = float((outcomes * kernels.sum_partners(pairs, kept, outcomes)).sum(axis=0) @ [0.5, -0.5])

    # How often both vote. The sums run over all pairs as if none overlapped, and are corrected for those that do.
    if (informative := weights.informative * stats.voting * discount).any():
        coverage, silent = informative[:, None] * weights.coverage, informative[:, None] * outcomes[:, 1:]
        expected = stats.shared_rows * weights.p_both
        chi_square += float((coverage * stats.sum_coexisting(coverage)).sum(axis=0) @ fit.balance) / 2
        corrections = independent * (both - expected) ** 2 / expected - expected
        chi_square += float(informative[first] * informative[second] @ corrections)
        dependent = kernels.sum_partners(pairs, 1 - independent, silent)
        equations += (silent * (silent.sum() - silent - dependent)).sum() / 2

    spare = equations - float(parameters_per_key * discount @ outcomes[:, 0])
    if stats.n_classes == 2:
        # LFs that err equally on both classes pass a test of their own, which is all that three can be given.
        errors = share(stats.by_lf(weights.rates * (1 - stats.one_hot)), weights.coverage)
        two_sided = min(float(stats.sidedness @ discount), 3)
        spare += two_sided * _fading(float(stats.sidedness @ np.diff(errors)[:, 0] ** 2) / _SLIGHT)
    spare = float(np.clip(spare, 0, max(equations, 0))) if stats.voting.sum() >= 3 else 0.0
    noise = np.sqrt(2 * spare + 1)
    significant = max(chi_square - spare - 3 * noise, 0)
    return Misfit(significant / (n_pairs + TINY), noise / (n_pairs + TINY), spare / (abs(equations) + TINY))


def _fading(size: float) -> float:
    return float(np.exp(-(size**2)))
