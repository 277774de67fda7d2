"""`auto` for votes that are sets, parents or probabilities. docs/method.md explains it.

It has no constants of its own. Its prior, its trust and its sharpness are those of `auto` for plain votes.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax

from fs_distributed._core.arrays import TINY, Array, Floats, Ints, normalised, share
from fs_distributed._core.errors import LimitError
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators.auto.balance import between
from fs_distributed._model.estimators.auto.constants import CONSTANTS, Constants
from fs_distributed._model.estimators.symbols.pairs import Pairs

MAX_LFS = 3_000
_COPY, _COPY_VOTES = 0.95, 20
MAX_LOG_RATIO, _MAX_STEPS, _BALANCE_ROWS = 12, 200, 10


class Fit(NamedTuple):
    log_ratios: Floats
    """(1, keys)."""
    balance: Floats
    """(1, classes)."""


def independence(n_lfs: int, dependencies: Sequence[tuple[int, int]]) -> Array:
    if n_lfs > MAX_LFS:
        raise LimitError(
            f"Sets, probabilities and groups take at most {MAX_LFS:,} LFs, and these votes have {n_lfs:,}."
        )
    independent = ~np.eye(n_lfs, dtype=bool)
    for one, other in dependencies:
        independent[one, other] = independent[other, one] = False
    return independent


def with_copies(
    priors: Priors, plain: SufficientStatistics, by_symbol: SufficientStatistics, space: LabelSpace
) -> Priors:
    """With the pairs of LFs that nearly always say the same, as dependent. Of probabilities, the class is enough."""
    stats = plain if space.is_soft.any() else by_symbol
    first, second, both, agree, _ = stats.overlaps
    by_chance = (stats.vote_shares[first] * stats.vote_shares[second]).sum(axis=1) * stats.coverage[first]
    either = stats.lf_votes[first] + stats.lf_votes[second] - both
    alike = (agree - by_chance * either > _COPY * (1 - by_chance) * either) & (agree >= _COPY_VOTES)
    found = zip(first[alike].tolist(), second[alike].tolist(), strict=True)
    return replace(priors, dependencies=tuple(sorted({*priors.dependencies, *found})))


class SymbolLikelihood:
    """The pairs of the whole table, with the prior. `stats` has a class for each of the space's symbols."""

    def __init__(
        self,
        stats: SufficientStatistics,
        space: LabelSpace,
        priors: Priors,
        long: bool,
        constants: Constants = CONSTANTS,
    ) -> None:
        self.stats, self._priors, self._constants = stats, priors, constants
        members, self.stated = space.members[stats.key_class], space.stated[stats.key_class]
        self.is_soft = space.is_soft[stats.key_class]
        upper, independent = sparse.triu(stats.pairs, 1, "coo"), independence(stats.n_lfs, priors.dependencies)
        counted = stats.lf_rows[None], stats.key_counts[None], upper.row.astype(np.int64), upper.col.astype(np.int64)
        self.discount = discount = 1 / (stats.n_lfs - independent.sum(axis=1))
        weights = independent * np.outer(discount, discount)
        self.pairs = Pairs(stats.key_lf, members, *counted, upper.data[None], weights, discount, long)
        self.shares = normalised(stats.key_counts * discount[stats.key_lf] @ self.stated + 1)
        self.start = self.shares if priors.class_balance is None else priors.class_balance
        self.chance = members @ self.start
        told = np.where(self.is_soft, (self.stated * members).sum(axis=1), 1)
        said, sure = (
            logit(self.chance + constants.prior_skill * (p - self.chance)) - logit(self.chance) for p in (told, 1)
        )
        # A source may be diffident or overconfident, so its votes are measured against its own usual.
        spread = self.pairs.by_lf(self.pairs.shares * np.abs(said) / sure)[0, stats.key_lf]
        self._precision = expit(logit(self.chance) + said / spread.clip(0.02))
        given = {**priors.prior_accuracies, **priors.fixed_accuracies}
        for lf, accuracy in given.items():
            own = stats.key_lf == lf
            odds = logit(self._precision[own])
            for _ in range(10):  # Its keys keep their order, and together reach that accuracy.
                odds += (
                    logit(accuracy) - logit(np.average(expit(odds), weights=stats.key_counts[own])) if own.any() else 0
                )
            self._precision[own] = expit(odds)
        self.prior = logit(self._precision) - logit(self.chance)
        self.free = ~np.isin(stats.key_lf, list(priors.fixed_accuracies))

    def maximise(self, trust: float, balance: Floats | None = None) -> Fit:
        """First a factor for each LF, with the balance unless it is given, and then each key by itself."""
        constants, k = self._constants, len(self.start)
        doubt = constants.prior_votes * k + constants.prior_share * self.stats.key_counts
        weight = self.pairs.votes_per_row * (1 + (1 - trust) * doubt) * self._precision * (1 - self._precision)
        fit = Fit(self.prior[None], (self.start if balance is None else balance)[None])
        fit = self._climb(fit, self.stats.key_lf, self.prior * self.free, weight, balance is None)
        # With free keys, pairs do not tell the balance of two classes.
        keys, firm = np.arange(len(weight)), weight + self.pairs.votes_per_row
        return self._climb(fit, keys, self.free.astype(np.float64), firm, balance is None and k > 2)

    def _climb(self, start: Fit, owner: Ints, direction: Floats, weight: Floats, moves_balance: bool) -> Fit:
        """The keys of one `owner` move together along `direction`. `weight` holds them to where they start."""
        information, rows = self.pairs.sums(*start).information[0], _BALANCE_ROWS * self.pairs.votes_per_row
        curvature = np.bincount(owner, (information + weight) * direction**2)
        # The steps are in standard errors, so that one tolerance serves them all.
        by_key = share(direction, np.sqrt(curvature)[owner])
        by_class = moves_balance / np.sqrt(information.sum() * start.balance[0] + 1)

        def fit_at(steps: Floats) -> Fit:
            log_ratios = (start.log_ratios + by_key * steps[owner]).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
            shift = (by_class * steps[len(curvature) :]).clip(-8, 8)
            return Fit(log_ratios, softmax(np.log(start.balance) + shift, axis=1))

        def loss(steps: Floats) -> tuple[float, Floats]:
            fit = fit_at(steps)
            sums, moved = self.pairs.sums(*fit, with_value=True), (fit.log_ratios - start.log_ratios)[0]
            value = sums.value - weight @ moved**2 / 2 + rows * start.balance[0] @ np.log(fit.balance[0])
            of_keys = np.bincount(owner, by_key * (sums.gradient[0] - weight * moved))
            of_classes = by_class * (sums.by_class + rows * (start.balance - fit.balance))[0]
            return -float(value), -np.concatenate([of_keys, of_classes])

        options, none = {"maxiter": _MAX_STEPS, "gtol": 0.02, "ftol": 0}, np.zeros(len(curvature) + len(by_class))
        return fit_at(minimize(loss, none, jac=True, method="L-BFGS-B", options=options).x)

    def naive_bayes(self, fit: Fit, trust: float) -> tuple[Floats, Floats]:
        """The bias, and each key's scores relative to its LF abstaining. Only a trusted model hears silence."""
        stats, (balance,) = self.stats, fit.balance
        ratios = self.pairs.posterior(*fit)[0] / balance
        silent = (1 - stats.by_lf(stats.rate[:, None] * ratios)).clip(0) + 1 / np.sqrt(stats.lf_rows + 1)[:, None]
        # An LF that never abstains has a silence of nothing but noise.
        silence = trust * np.log(silent) * (stats.coverage < 0.999)[:, None]
        scores = (np.log(ratios + TINY) - silence[stats.key_lf]) * self.discount[stats.key_lf, None]
        return np.log(balance) + self.discount @ silence, scores


def estimate_symbols(
    stats: SufficientStatistics,
    space: LabelSpace,
    priors: Priors,
    long: bool,
    constants: Constants = CONSTANTS,
) -> Estimate:
    likelihood, k, given = (
        SymbolLikelihood(stats, space, priors, long, constants),
        len(space.classes),
        priors.class_balance,
    )
    pairs, fit = likelihood.pairs, likelihood.maximise(1, given)
    trust = pairs.misfit(*fit, likelihood.discount[stats.key_lf].sum()).trust(constants, k)
    fit = likelihood.maximise(trust, between(likelihood.start, fit.balance[0], trust))
    bias, scores = likelihood.naive_bayes(fit, trust)
    # Sources that share their mistakes also share the class balance, which each has already put into what it says.
    bias -= (1 - trust) * np.log(likelihood.shares)
    scores += (
        (1 - trust)
        * (likelihood.is_soft * (logit(likelihood.chance) - logit(1 / k)) * likelihood.discount[stats.key_lf])[:, None]
        * pairs.members
    )
    sharpness = constants.sharpness * (k / 2) ** constants.class_exponent / pairs.votes_per_row**constants.vote_exponent
    sharpness **= 1 - trust
    precision = (pairs.posterior(*fit)[0] * pairs.members).sum(axis=1)
    usual = np.log1p(k * constants.prior_skill / (1 - constants.prior_skill))
    return Estimate(
        class_balance=fit.balance[0],
        accuracies=np.where(stats.voting, pairs.by_lf(pairs.shares * precision)[0], np.nan),
        bias=sharpness * (bias - bias.max()),
        scores=sharpness * (scores - scores.min(axis=1, keepdims=True)),
        unseen_weights=sharpness
        * likelihood.discount
        * np.where(stats.voting, pairs.by_lf(pairs.shares * fit.log_ratios)[0].clip(0, usual), usual),
        dependencies=priors.dependencies,
        trust=float(trust),
        sharpness=float(sharpness),
    )
