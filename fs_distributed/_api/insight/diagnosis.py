"""What the labels would lose without each LF, which classes are poorly served, and where LFs contradict each other."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fs_distributed._api.insight.pool import Pool
from fs_distributed._core.arrays import Array, Floats, share
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.model import LabelModel
from fs_distributed._model.scorer import Labels, Scorer
from fs_distributed._model.summary import CANNOT_TELL
from fs_distributed._model.truth.examples import Examples, key_map, true_classes

_SCORES_AT_ONCE = 1 << 20
_WEAK = 0.6
"""The precision below which an LF's votes for a class are weak."""
_LF_VOTES = 4
"""For the precision of its votes for one class, an LF's accuracy counts as so many true labels."""


class Conflict(NamedTuple):
    lfs: tuple[str, str]
    n_rows: float
    share: float
    """Of the rows on which both vote."""
    examples: list[dict[str, Any]]


def _one_hot(model: LabelModel, pool: Pool) -> sparse.csr_array:
    """(rows, the model's keys)."""
    blocks = pool.votes.blocks(model.abstain, 0, pool.votes.n_rows)
    return sparse.vstack([block.one_hot() @ key_map(model.scorer, block.keys) for block in blocks], "csr")


def _without_each_vote(scorer: Scorer, votes: sparse.csr_array) -> Iterator[tuple[Array, Array, Labels, Labels]]:
    """For stretches of votes: their rows, their keys, the labels of those rows without them, and the labels with."""
    totals, n_votes = votes @ scorer.scores + scorer.bias, np.diff(votes.indptr)
    row_of = np.repeat(np.arange(len(n_votes)), n_votes)
    for start in range(0, votes.nnz, step := _SCORES_AT_ONCE // len(scorer.bias)):
        rows, keys = row_of[start : start + step], votes.indices[start : start + step]
        without = scorer.from_scores(totals[rows] - scorer.scores[keys], n_votes[rows] - 1)
        yield rows, keys, without, scorer.from_scores(totals[rows], n_votes[rows])


def labels_lost(model: LabelModel, pool: Pool) -> Floats:
    """(2, LFs): the shares of rows that would lose their label if an LF abstained, and that would get another."""
    lost = np.zeros((2, len(model.lfs)))
    for _, keys, without, before in _without_each_vote(model.scorer, _one_hot(model, pool)):
        for line, becomes in enumerate((without.chosen < 0, (without.chosen >= 0) & (without.chosen != before.chosen))):
            lost[line] += np.bincount(model.key_lf[keys], becomes & (before.chosen >= 0), len(model.lfs))
    return lost / len(pool.items)


def right_labels_lost(model: LabelModel, folds: Sequence[tuple[Examples, Scorer]]) -> Floats:
    """(2, LFs): the labeled rows that only with an LF are right, and those that only with it are wrong."""
    lost = np.zeros((2, len(model.lfs)))
    for held, scorer in folds:
        weights = held.weights
        for rows, keys, without, before in _without_each_vote(scorer, held.votes):
            was_right, is_right = (_guess(labels) == held.truth[rows] for labels in (before, without))
            for line, counted in enumerate((was_right & ~is_right, is_right & ~was_right)):
                lost[line] += np.bincount(model.key_lf[keys], weights[rows] * counted, len(model.lfs))
    return lost


def _guess(labels: Labels) -> Array:
    """A row without a label is guessed, or any vote at all would seem to save half of them."""
    return np.where(labels.chosen >= 0, labels.chosen, labels.probabilities.argmax(axis=0))


def class_rows(model: LabelModel, folds: Sequence[tuple[Examples, Scorer]]) -> Iterator[dict[str, Any]]:
    k, lfs = len(model.classes), model.summary_rows()
    by_truth, true_rows, found = np.zeros((len(model.key_lf), k)), np.zeros(k), np.zeros(k)
    for held, scorer in folds:
        by_truth += held.votes.T @ (np.eye(k)[held.truth] * held.weights[:, None])
        true_rows += np.bincount(held.truth, held.counts, k)
        found += np.bincount(held.truth, held.counts * (held.label(scorer).chosen == held.truth), k)
    by_truth *= model.profile.truth_is_fair
    right, cast = (by_truth * model.key_members).sum(axis=1), by_truth.sum(axis=1)
    precision = (right + _LF_VOTES * model.accuracies.to_numpy()[model.key_lf]) / (cast + _LF_VOTES)
    judged = np.array([lf["verdict"] != CANNOT_TELL for lf in lfs])[model.key_lf]
    useless = np.array([lf["verdict"] in ("fix", "drop") for lf in lfs])[model.key_lf]
    for index, name in enumerate(model.classes):
        own = model.key_members[:, index] > 0
        verdict = "only weak LFs" if judged[own].all() else CANNOT_TELL
        verdict = "covered" if (own & judged & ~useless & (precision >= _WEAK)).any() else verdict
        yield {
            "class": name,
            "share": float(model.class_balance[index]),
            "lfs": int(own.sum()),
            "true_rows": round(true_rows[index]),
            "recall": float(found[index] / true_rows[index]) if true_rows[index] else np.nan,
            "verdict": verdict if own.any() else "default" if name == model.default_class else "no LF",
        }


def worst_conflicts(
    model: LabelModel, stats: SufficientStatistics, pool: Pool | None, n_pairs: int, n_examples: int
) -> Iterator[Conflict]:
    """The pairs that differ most often beyond the usual, each with the rows that the model is least sure of."""
    first, second, both, agree, _ = stats.overlaps
    differ = both - agree
    for pair in np.argsort(-differ * share(differ, both), kind="stable")[:n_pairs]:
        if differ[pair] >= 1:
            names = stats.lfs[first[pair]], stats.lfs[second[pair]]
            examples = list(_examples(model, pool, names, n_examples)) if pool and n_examples else []
            yield Conflict(names, float(differ[pair]), float(differ[pair] / both[pair]), examples)


def _examples(model: LabelModel, pool: Pool, names: tuple[str, str], n_rows: int) -> Iterator[dict[str, Any]]:
    votes, labels = _one_hot(model, pool), model.scorer.label(pool.votes, probabilities=False)
    one, other = (votes @ ((model.key_class + 1) * (model.key_lf == model.lfs.index(name))) - 1 for name in names)
    members = model.label_space.members
    (rows,) = np.nonzero(
        (one >= 0) & (other >= 0) & ~(members[one.astype(int)] * members[other.astype(int)]).any(axis=1)
    )
    truth = true_classes(model.label_space, pool.votes.truth) if pool.votes.truth else np.full(len(one), -1)
    classes = [*model.classes, None]
    for row in rows[np.lexsort((labels.confidence[rows], truth[rows] < 0))][:n_rows]:
        yield {
            "cells": pool.items.iloc[[row]].to_dict("records")[0] if len(pool.items.columns) else {},
            "votes": [model.label_space.spelled(int(vote[row])) for vote in (one, other)],
            "label": classes[labels.chosen[row]],
            "confidence": float(labels.confidence[row]),
            "truth": classes[truth[row]],
        }
