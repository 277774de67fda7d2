"""The default estimator: a pairwise likelihood, shrunk toward equal LFs as far as its model is in doubt."""

import numpy as np

from fs_distributed._core.arrays import TINY, Floats
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators.auto.balance import between
from fs_distributed._model.estimators.auto.constants import CONSTANTS, Constants
from fs_distributed._model.estimators.auto.likelihood import Fit, Likelihood, Weights
from fs_distributed._model.estimators.auto.trust import Assessment, assess
from fs_distributed._model.estimators.conditionals import default_accuracy, vote_weights

_FEW_PAIRS = 30
"""With fewer pairs of votes than this from independent LFs, the user is told."""


def auto(stats: SufficientStatistics, priors: Priors, constants: Constants = CONSTANTS) -> Estimate:
    likelihood = Likelihood(stats, priors, constants)
    return shrinkage_estimate(likelihood, assess(likelihood))


def shrinkage_estimate(likelihood: Likelihood, assessment: Assessment) -> Estimate:
    """The maximum of the likelihood at the trust that `assessment` earns, and its scores."""
    stats, constants, given = likelihood.stats, likelihood.constants, likelihood.priors.class_balance
    trust = assessment.trust(constants)
    balance = between(likelihood.prior.balance, assessment.fit.balance, trust)
    fit = likelihood.maximise(trust, max(1 - trust, assessment.doubt), balance, assessment.fit)
    fit = likelihood.free_mistakes(fit, trust * assessment.even.significant)

    weights, discount = Weights(likelihood, fit), fit.dependence.discount
    bias, scores = _naive_bayes(stats, fit, weights)
    shares = likelihood.prior.shares
    bias -= (1 - trust) * np.log(shares / shares.max() + 1 / (constants.rare_class_odds - 1))
    if given is not None:
        bias += constants.balance_weight * np.log(given / fit.balance)
    votes_per_row = np.average(weights.votes_per_row, weights=stats.lf_votes * discount)
    sharpness = constants.sharpness * (stats.n_classes / 2) ** constants.class_exponent
    sharpness = (sharpness / votes_per_row**constants.vote_exponent) ** (1 - trust)

    accuracies = np.where(stats.voting, stats.mean_by_lf(stats.at_own_class(fit.posterior)), np.nan)
    # A vote of a kind never seen is worth no more than the usual, whatever the LF's record.
    unseen = vote_weights(np.fmin(accuracies, default_accuracy(stats.n_classes)), stats.n_classes)
    return Estimate(
        class_balance=fit.balance if given is None else given,
        accuracies=accuracies,
        bias=sharpness * (bias - bias.max()),
        scores=sharpness * (scores - scores.min(axis=1, keepdims=True)),
        unseen_weights=sharpness * np.maximum(unseen, 0) * discount,
        dependencies=fit.dependence.pairs(stats, likelihood.priors),
        notes=_notes(stats, weights),
        trust=trust,
        sharpness=sharpness,
    )


def _naive_bayes(stats: SufficientStatistics, fit: Fit, weights: Weights) -> tuple[Floats, Floats]:
    """The bias, and each key's scores relative to its LF abstaining.

    Only a trusted model hears silence. In any other, an LF that chooses among all the classes is taken to abstain
    at random, and is scored on its choice alone.
    """
    noise = 1 / np.sqrt(stats.lf_rows + 1)[:, None]
    silence = fit.trust * np.log(np.maximum(1 - weights.coverage, 0) + noise)
    chooses = stats.sidedness * ((stats.key_of >= 0) @ fit.balance) ** 2
    voting = (1 - fit.trust) * chooses[:, None] * np.log(weights.coverage + TINY)
    scores = np.log(fit.posterior / fit.balance) - (silence + voting)[stats.key_lf]
    discount = fit.dependence.discount
    return np.log(fit.balance) + discount @ silence, scores * discount[stats.key_lf, None]


def _notes(stats: SufficientStatistics, weights: Weights) -> tuple[str, ...]:
    notes, classes = [], stats.classes
    if len(named := np.flatnonzero(stats.key_counts @ stats.one_hot)) == 1:
        rest = "the votes say little about any other"
        if stats.silent_class is not None:
            rest = f"a row without a vote is taken to be {classes[stats.silent_class]!r}"
        notes.append(f"Every vote names the class {classes[named[0]]!r}, so {rest}. Add LFs for the other classes.")
    if stats.voting.sum() < 3:
        reason = "Fewer than three LFs vote"
    elif weights.by_overlap @ stats.overlaps.both < _FEW_PAIRS:
        reason = "Independent LFs rarely vote on the same row"
    else:
        return tuple(notes)
    return (*notes, f"{reason}, so their accuracies are mostly assumed and the labels are close to a majority vote.")
