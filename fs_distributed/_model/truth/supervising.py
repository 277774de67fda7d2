"""Takes a model that was solved without true labels as far as they justify."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fs_distributed._core.arrays import Floats, normalised
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NotEnoughDataError, OptionError
from fs_distributed._core.options import GoalOptions
from fs_distributed._model.decision import Decision
from fs_distributed._model.estimate import Priors
from fs_distributed._model.model import LabelModel
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.supervision import Supervision
from fs_distributed._model.truth.constants import SPREADS, Spreads
from fs_distributed._model.truth.examples import Examples
from fs_distributed._model.truth.goals import DOUBT, best_f1, least_confidence
from fs_distributed._model.truth.regression import Regression
from fs_distributed._model.truth.selection import BY_VOTES, UNFAIR, find_selection

_BALANCE_ROWS, _TRUSTED_BALANCE_ROWS = 5, 200
"""The estimated class balance counts as this many labels, and as that many more if the model is fully trusted."""


def supervise(
    start: LabelModel, counts: VoteCounts, priors: Priors, goal: GoalOptions, spreads: Spreads = SPREADS
) -> LabelModel:
    examples = counts.truth and Examples.of(counts.truth, start.scorer)
    if not (counts.truth and examples and len(examples.truth)):
        lack = f"No row has a true label in {counts.truth.name!r}" if counts.truth else "The counts have no true labels"
        if any(value is not None for value in goal.values()):
            raise NotEnoughDataError(f"{lack}, which optimize= and min_precision= need. Count with truth=.")
        return _noting(start, f"{lack}, so the model was fitted without any.") if counts.truth else start
    selection = find_selection(start, counts, examples, priors.class_balance is not None)
    fixed = np.isin(np.arange(len(start.lfs)), list(priors.fixed_accuracies))
    n_rows, examples = float(examples.counts @ examples.importance), examples.reweighted(selection.class_weights)
    solved = Regression(start, fixed, spreads).fit(examples, selection.class_weights > 0)
    if selection.shows_balance and priors.class_balance is None:
        solved = replace(solved, class_balance=_balance(start, examples))
    is_fair = selection.chosen != BY_VOTES and bool(selection.class_weights.all())
    kept = start.estimate, fixed, examples.fingerprints, examples.counts
    model = replace(
        start.with_estimate(solved),
        profile=replace(start.profile, truth=_tally(start, examples), truth_is_fair=is_fair),
        supervision=Supervision(counts.truth.name, n_rows, selection.chosen, selection.class_weights, *kept),
    )
    if selection.chosen in UNFAIR:
        model = _noting(model, f"{UNFAIR[selection.chosen]}. They leave the class balance alone, and are no fair test.")
    return _with_goal(model, examples, goal, spreads)


def _noting(model: LabelModel, note: str) -> LabelModel:
    return replace(model, estimate=replace(model.estimate, notes=(*model.notes, note)))


def _balance(start: LabelModel, examples: Examples) -> Floats:
    prior = (_BALANCE_ROWS + _TRUSTED_BALANCE_ROWS * (start.trust or 0) ** 4) * start.class_balance
    return normalised(prior + np.bincount(examples.truth, examples.weights, len(prior)))


def _tally(model: LabelModel, examples: Examples) -> Floats:
    """By LF: its votes on the labeled rows, and those that are right."""
    by_truth = examples.votes.T @ (np.eye(len(model.classes))[examples.truth] * examples.weights[:, None])
    right = (by_truth * model.key_members).sum(axis=1)
    return np.array([np.bincount(model.key_lf, by_key, len(model.lfs)) for by_key in (by_truth.sum(axis=1), right)])


def _with_goal(model: LabelModel, examples: Examples, goal: GoalOptions, spreads: Spreads) -> LabelModel:
    precision, k = goal.get("min_precision"), len(model.classes)
    if precision is None and goal.get("optimize") is None:
        return model
    if model.chain:
        raise OptionError("optimize= and min_precision= are set row by row, and so not for sequences. Drop order_by=.")
    if model.grouping:
        raise OptionError(
            "optimize= and min_precision= set one threshold for one model, and so not for groups. Drop by=."
        )
    if len(np.unique(examples.truth)) == 1 and precision is not None:
        raise NotEnoughDataError("All true labels are of one class, so they show no precision. Label rows at random.")
    decision = Decision(np.ones(k), np.zeros(k))
    if goal.get("optimize") and len(np.unique(examples.truth)) > 1:
        decision = best_f1(model.scorer, model.class_balance, examples)
    if precision is not None:
        model = replace(model, decision=decision)
        threshold = least_confidence(model.scorer, out_of_fold(model, examples, spreads), precision)
        decision = replace(decision, min_confidence=threshold)
    labeled = examples.label(replace(model, decision=decision).scorer).chosen >= 0
    model = replace(model, decision=replace(decision, coverage=float(np.average(labeled, weights=examples.weights))))
    if precision is not None and not labeled.any():
        needed = np.ceil(np.log(DOUBT) / np.log(precision))
        model = _noting(
            model,
            f"The true labels support a precision of {precision:g} on no rows, so none gets a label. That takes at "
            f"least {needed:.0f} that the model is sure of and gets right. Label more, or ask for less.",
        )
    return model


def fitted_among(model: LabelModel, examples: Examples) -> Examples | None:
    """The rows that the model was fitted on, if they are all among these."""
    if (kept := model.supervision) is None:
        return None
    _, own, theirs = np.intersect1d(examples.fingerprints, kept.fingerprints, True, return_indices=True)
    counts = np.zeros(len(examples.counts))
    counts[own] = np.minimum(examples.counts[own], kept.counts[theirs])
    if counts.sum() < 0.99 * kept.counts.sum():
        return None
    return examples.with_counts(counts).reweighted(kept.class_weights)


def out_of_fold(model: LabelModel, examples: Examples, spreads: Spreads = SPREADS) -> Iterator[tuple[Examples, Scorer]]:
    """Each fold of the rows that it was fitted on, with the model of the other folds."""
    kept = model.supervision
    assert kept
    regression = Regression(replace(model, estimate=kept.start), kept.fixed, spreads)
    for others, held in examples.folds():
        yield held, model.with_estimate(regression.fit(others, kept.class_weights > 0)).scorer
