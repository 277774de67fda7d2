"""The user's goal, as a Decision. Probabilities are left as they are."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy.special import betaincinv

from fs_distributed._core.arrays import Floats, share
from fs_distributed._model.decision import Decision
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.truth.examples import Examples

DOUBT = 0.05
"""The chance that a threshold's precision is below its lower bound."""
_ROUNDS = 20


def positive_class(classes: tuple[object, ...], balance: Floats) -> int:
    """Of two classes, the one whose F1 counts: 1 or True, and of two words the rarer."""
    return int(balance.argmin()) if isinstance(classes[0], str) else 1


def best_f1(scorer: Scorer, balance: Floats, examples: Examples) -> Decision:
    """It maximises the F1 that the probabilities lead one to expect, which is steadier than that of a few labels.

    A row is worth giving a class if its probability is over half that class's F1. With more than two classes the
    F1s are averaged, and that excess is weighed by the class's size.
    """
    labels, k = examples.label(scorer), len(balance)
    scored = (labels.n_votes > 0) | (labels.chosen >= 0)
    probabilities, weights = labels.probabilities[:, scored], examples.weights[scored]
    counted = np.arange(k) == positive_class(scorer.label_space.classes, balance) if k == 2 else np.ones(k, bool)
    slopes, f1 = counted * 1.0, np.zeros(k)
    for step in range(_ROUNDS):
        picks = np.arange(k)[:, None] == (slopes[:, None] * (probabilities - f1[:, None] / 2)).argmax(axis=0)
        sizes = (picks + probabilities) @ weights
        rate = 1 if k == 2 else 2 / (step + 2)  # Several classes would take rows from each other in turn.
        f1 += rate * (share(2 * (picks * probabilities) @ weights, sizes) - f1)
        # Two rows more, so that a class that hardly occurs among the labels is not given all the rest.
        slopes += rate * (counted * (sizes[counted].min() + 2) / (sizes + 2) - slopes)
    found, plain = Decision(slopes, (slopes * f1).max() / 2 - slopes * f1 / 2), Decision(np.ones(k), np.zeros(k))
    # Of several classes, some have too few labels for their probabilities to be believed. So the labels must agree.
    return found if k == 2 else max((plain, found), key=lambda one: _mean_f1(replace(scorer, decision=one), examples))


def _mean_f1(scorer: Scorer, examples: Examples) -> float:
    classes = np.arange(len(scorer.bias))[:, None]
    picks, actual = (1.0 * (classes == one) for one in (examples.label(scorer).chosen, examples.truth))
    return float(share(2 * (picks * actual) @ examples.weights, (picks + actual) @ examples.weights).mean())


def least_confidence(scorer: Scorer, folds: Iterable[tuple[Examples, Scorer]], precision: float) -> float:
    """The lowest threshold whose precision, out of fold, is surely that high. It is above 1 if there is none.

    Each fold's model ranks the rows a little differently from `scorer`. A wrong label counts if either would keep it,
    and a right one only if both would.
    """
    levels, right, wrong = [], [], []
    for examples, unseeing in folds:
        labels, final = examples.label(unseeing), examples.label(scorer)
        is_right = (labels.chosen == examples.truth) & (final.chosen == examples.truth)
        both = np.array([one.confidence * (one.chosen >= 0) for one in (labels, final)])
        levels.append(np.where(is_right, both.min(axis=0), both.max(axis=0)))
        weights = examples.counts * examples.importance
        right.append([weights * is_right, examples.counts * examples.importance**2])
        wrong.append(weights * ~is_right)
    thresholds, which = np.unique(-np.concatenate(levels), return_inverse=True)
    hits, squares, misses = (np.bincount(which, row).cumsum() for row in (*np.hstack(right), np.concatenate(wrong)))
    effective = (hits + misses) / squares
    bounds = betaincinv(hits * effective + 1e-9, misses * effective + 1, DOUBT)
    return float(-thresholds[(bounds >= precision) & (thresholds < 0)].max(initial=-2.0) - 1e-9)
