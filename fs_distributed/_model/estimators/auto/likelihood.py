"""The objective, a penalised likelihood of the pairs of votes, and its maximisation. docs/method.md states it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from fs_distributed._core.arrays import TINY, Floats, normalised, share
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators.auto import kernels
from fs_distributed._model.estimators.auto.balance import DAMPING, pair_moments, step_balance, triple_moments
from fs_distributed._model.estimators.auto.constants import Constants
from fs_distributed._model.estimators.auto.prior import Prior
from fs_distributed._model.estimators.conditionals import EDGE, Conditionals, even_posterior
from fs_distributed._model.estimators.dependence import Dependence, measure

_MAX_STEPS, _MAX_SWEEPS, _MAX_SWEEP_WORK = 40, 100, 100_000_000
_DEPENDENT_WEIGHT = 1e-3
"""Dependent pairs keep this much weight, so that LFs that are merely accurate can clear themselves."""


@dataclass(frozen=True, eq=False)
class Fit:
    balance: Floats
    posterior: Floats
    """(keys, classes): P(class | the key)."""
    dependence: Dependence
    trust: float
    """From 0 to 1: how far the LFs are taken to be independent given the class."""


class Weights:
    """How much each pair of LFs counts in the likelihood, at one fit."""

    def __init__(self, likelihood: Likelihood, fit: Fit) -> None:
        stats, self._pairs = likelihood.stats, likelihood.pairs
        self._stats, self._discount = stats, fit.dependence.discount
        self.rates = Conditionals.of(stats, fit.balance, fit.posterior).rates
        self.coverage = stats.by_lf(self.rates)
        """(LFs, classes): P(the LF votes | class)."""
        self.informative = fit.trust * (1 - stats.sidedness)
        """By LF: how far the number of rows that it shares with another LF counts as evidence."""
        self.independence = 1 - (1 - _DEPENDENT_WEIGHT) * fit.dependence.degree
        self.by_overlap, self.p_both, self._exposure, overlaps = kernels.weigh_overlaps(
            self._pairs, self.independence, self._discount, self.informative, self.coverage, fit.balance
        )
        self.votes_per_row = 1 + share(overlaps / self._discount, stats.lf_votes)
        """By LF: the independent votes on a row where it votes, its own included."""
        per_vote = (self.votes_per_row * self._discount)[stats.key_lf]
        self.prior = (1 + (1 - fit.trust) * likelihood.prior.weight) * per_vote
        """By key: the prior's weight. A vote is in as many pairs as it has company, and the prior keeps pace."""

    def exposed(self, values: Floats) -> Floats:
        """(LFs, columns): the `values` of an LF's partners, each times the rows on which the two could overlap."""
        total = kernels.sum_partners(self._pairs, self._exposure, values)
        if self.informative.any():
            weight = (self.informative * self._discount)[:, None]
            total += weight * self._stats.sum_coexisting(weight * values)
        return total

    def absorbed(self, values: Floats) -> Floats:
        """The same for the Fisher information that is spent on the overlaps whose size is left free."""
        return kernels.sum_partners(self._pairs, np.maximum(self._exposure, 0) / self.p_both, values)


class Likelihood:
    def __init__(self, stats: SufficientStatistics, priors: Priors, constants: Constants) -> None:
        self.stats, self.priors, self.constants = stats, priors, constants
        self.pairs, self.prior = kernels.Pairs.of(stats), Prior(stats, priors, constants)
        # A small part of the sampling noise in the best-known precision.
        self._tolerance = min(0.05 / np.sqrt(stats.key_counts.max()), 1e-3)

    def maximise(
        self, trust: float, doubt: float, balance: Floats, start: Fit | None = None, *, free_balance: bool = False
    ) -> Fit:
        """Newton's method on each key's precision, with the key's mistakes spread as the classes are.

        `doubt` is that of `dependence.measure`.
        """
        stats, first_balance, prior = self.stats, balance, self.prior.precision(balance)
        guess = (
            stats.at_own_class(start.posterior)
            if start
            else expit(logit(balance) + np.log1p(stats.n_classes))[stats.key_class]
        )
        precision = np.where(self.prior.fixed, prior, prior + trust * (guess - prior)).clip(EDGE, 1 - EDGE)
        for _ in range(_MAX_STEPS):
            posterior, before = even_posterior(stats, balance, precision), precision
            table = Conditionals.of(stats, balance, posterior)
            dependence = measure(stats, table, self.prior.declared, self.constants.dependence_threshold, doubt)
            precision, by_class = self._step(Fit(balance, posterior, dependence, trust), precision, prior)
            if free_balance:
                moments = (
                    triple_moments(stats, balance, precision, dependence)
                    if stats.n_classes == 2
                    else pair_moments(stats, *by_class)
                )
                balance, precision = step_balance(stats, balance, precision, first_balance, *moments)
                prior = self.prior.precision(balance)
            precision = np.where(self.prior.fixed, prior, precision).clip(EDGE, 1 - EDGE)
            if np.abs(precision - before).max() < self._tolerance:
                break
        return Fit(balance, even_posterior(stats, balance, precision), dependence, trust)

    def _step(self, fit: Fit, precision: Floats, prior: Floats) -> tuple[Floats, tuple[Floats, Floats, Floats]]:
        """The next precisions. Also the keys' skills, and their derivatives by the class that the other vote names."""
        stats, weights, chance = self.stats, Weights(self, fit), fit.balance[self.stats.key_class]
        skill = (precision - chance) / (1 - chance)
        slopes, curvatures = kernels.skill_derivatives(self.pairs, weights.by_overlap, skill, fit.balance)
        slopes -= stats.rate[:, None] * weights.exposed(stats.by_class(stats.rate * skill))[stats.key_lf]
        absorbed = weights.absorbed((weights.coverage - stats.coverage[:, None]) ** 2)[stats.key_lf, stats.key_class]
        curvature = stats.at_own_class(curvatures) * (1 - 2 * chance) / chance**2 + curvatures.sum(axis=1)
        curvature = np.maximum(curvature - stats.rate**2 * absorbed, 0)
        # The step is taken in log-odds, which keeps a precision between 0 and 1.
        variance = precision * (1 - precision)
        scale = variance / (1 - chance)
        slope = (stats.at_own_class(slopes) / chance - slopes.sum(axis=1)) * scale
        curvature = DAMPING * curvature * scale**2 + np.abs(slope * (1 - 2 * precision)) + weights.prior * variance
        step = (slope + weights.prior * (prior - precision)) / curvature
        return expit(logit(precision) + step.clip(-1.5, 1.5)), (skill, slopes, curvatures)

    def free_mistakes(self, even: Fit, variance: float) -> Fit:
        """EM on the whole of each key's posterior, under a prior around `even` that has this `variance`."""
        stats, fit = self.stats, even
        weight = stats.n_classes / (variance + TINY)
        if stats.n_classes == 2 or weight * self._tolerance > stats.key_counts.max():
            return even
        for _ in range(min(_MAX_SWEEPS, _MAX_SWEEP_WORK // (len(self.pairs.counts) * stats.n_classes))):
            weights, before = Weights(self, fit), fit.posterior
            prior = (weights.prior + weight * weights.votes_per_row[stats.key_lf])[:, None]
            seen = kernels.expected_classes(self.pairs, weights.by_overlap, before / fit.balance, fit.balance)
            exposure = stats.rate[:, None] * weights.exposed(weights.coverage)[stats.key_lf]
            # The Lagrange multiplier that makes each posterior sum to 1 goes to the side on which it is positive.
            multiplier = (seen - exposure * before).sum(axis=1, keepdims=True)
            top = seen + prior * even.posterior + before * np.maximum(-multiplier, 0)
            posterior = normalised(top / (exposure + prior + np.maximum(multiplier, 0)))
            fit = replace(fit, posterior=np.where(self.prior.fixed[:, None], before, posterior))
            if np.abs(fit.posterior - before).max() < self._tolerance / 20:
                break
        return fit
