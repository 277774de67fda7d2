"""Guards the labels as a whole: their classes, their rows, their coverage and their accuracy."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from fs_distributed._core.arrays import Floats, normalised, share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NotEnoughDataError
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.options import SolveOptions
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._core.tasks import margins
from fs_distributed._jobs.drift.change import MARGIN, Change, beyond_noise
from fs_distributed._model.solving import solve_quietly
from fs_distributed._model.truth.examples import Examples

_JUMP = 0.2
_RARE_VOTES = 20
_TRUTH_ERRORS = 3.5
"""Accuracy is one test an interval, and so needs a lower bar than the many of the LFs."""
_TELLING_COUNTS = 8


def new_classes(before: SufficientStatistics, after: SufficientStatistics, known: Collection[str]) -> Iterator[Change]:
    """Where some classes are very rare, a few votes for one more are to be expected, and stop nothing."""
    old, new = (stats.key_counts @ stats.one_hot for stats in (before, after))
    n_old, n_new = (stats.segment_rows.sum() for stats in (before, after))
    is_long_tail = np.count_nonzero(old) > 2 and old[old > 0].min() < _RARE_VOTES
    is_many = beyond_noise(old / n_old, n_old, new / n_new, n_new)
    for key in np.flatnonzero(old[after.key_class] == 0):
        if str(name := after.classes[voted := after.key_class[key]]) not in known:
            fault = "names a new class" if is_many[voted] or not is_long_tail else ""
            yield Change(after.lfs[after.key_lf[key]], f"votes for {name!r}", 0.0, float(after.key_counts[key]), fault)


def new_task_classes(new: VoteCounts, old: VoteCounts, space: LabelSpace, known: Collection[str]) -> Iterator[Change]:
    for task, margin in zip(space.tasks, margins(space.tasks), strict=True):
        seen = {value for lf, value in old.keys if lf in task.lfs}
        seen |= {task.classes[own] for own in margin[:, np.isin(space.classes, list(known))].argmax(axis=0)}
        for (lf, value), n in zip(new.keys, new.pairs.diagonal(), strict=True):
            if lf in task.lfs and value in task.classes and value not in seen:
                yield Change(lf, f"votes for {value!r}", 0.0, float(n), "names a new class")


def repeated_rows(old: VoteCounts, new: VoteCounts, usual_rows: float) -> Iterator[Change]:
    """Rows that were delivered twice make every count even. A busy day does not."""
    before, after = (np.gcd.reduce(np.append(one.pairs.data, one.n_rows).astype(np.int64)) for one in (old, new))
    if after > before and new.n_rows > 1.5 * usual_rows and new.pairs.nnz >= _TELLING_COUNTS:
        yield Change("", "copies of each row", float(before), float(after), "are repeated")


def class_shares(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = (normalised(stats.rate @ stats.one_hot) for stats in (before, after))
    n_old, n_new = (stats.segment_rows.sum() * _least_coverage(stats) for stats in (before, after))
    gaps = np.abs(new - old) * beyond_noise(old, n_old, new, n_new)
    # A rare class that triples has jumped too, though by few points.
    grave = (gaps > _JUMP) | ((gaps > MARGIN) & (np.maximum(old, new) > 3 * np.minimum(old, new)))
    if gaps[voted := int((gaps + grave + 1e-9 * new).argmax())] > MARGIN:
        measure, fault = f"share of all votes for {after.classes[voted]!r}", "changed class" * bool(grave[voted])
        yield Change("", measure, float(old[voted]), float(new[voted]), fault)


def coverage(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = (np.asarray(_least_coverage(stats)) for stats in (before, after))
    noisy = beyond_noise(old, before.segment_rows.sum(), new, after.segment_rows.sum())
    if noisy and (gap := abs(new - old) / max(old, new)) > 2 * MARGIN:
        fault = ("lost coverage" if new < old else "gained coverage") * bool(gap > 1 / 3)
        yield Change("", "share of rows with a vote, at least,", float(old), float(new), fault)


def _least_coverage(stats: SufficientStatistics) -> float:
    """The best bound on the share of rows with a vote that pairs allow (Dawson and Sankoff 1967)."""
    singles, pairs = stats.coverage.sum(), share(stats.overlaps.both, stats.shared_rows).sum()
    most = 1 + np.floor(2 * pairs / singles) if singles else 1
    return float(2 * (singles - pairs / most) / (most + 1))


def true_accuracy(old: VoteCounts, new: VoteCounts, options: SolveOptions) -> Iterator[Change]:
    """Both sides are scored by the window's model without its true labels, which favours neither."""
    if not (old.truth and new.truth and len(old.truth.ranks) and len(new.truth.ranks)):
        return
    try:
        scorer = solve_quietly(replace(old, truth=None), options).scorer.admitting(new.lfs)
    except NotEnoughDataError:
        return

    def scored(examples: Examples) -> tuple[Floats, float]:
        chosen = examples.label(scorer).chosen
        weights = examples.weights * (chosen >= 0)
        return share(weights @ (chosen == examples.truth), weights.sum()), weights.sum()

    (was, n_old), (now, n_new) = (scored(Examples.of(truth, scorer)) for truth in (old.truth, new.truth))
    if now < was - MARGIN and beyond_noise(was, n_old, now, n_new, _TRUTH_ERRORS):
        yield Change("", "accuracy on the true labels", float(was), float(now), "got worse")
