"""How each LF's coverage, votes, agreement and accuracy have moved."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logit

from fs_distributed._core.arrays import Floats, share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NotEnoughDataError
from fs_distributed._core.options import SolveOptions
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._jobs.drift.change import KEPT, MARGIN, STANDARD_ERRORS, Change, beyond_noise
from fs_distributed._model.solving import solve_quietly

_PAIR_ROWS = 10


def coverage(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = before.coverage, after.coverage
    practical = np.abs(new - old) > np.minimum(2 * MARGIN, 0.25 * np.maximum(old, new))
    for lf in np.flatnonzero(practical & beyond_noise(old, before.lf_rows, new, after.lf_rows)):
        floods = old[lf] > 0 and new[lf] > old[lf] + 2 * MARGIN and logit(new[lf]) > logit(old[lf]) + 1
        fault = "went silent" if new[lf] < 0.1 * old[lf] else "floods" if floods else ""
        yield Change(before.lfs[lf], "coverage", float(old[lf]), float(new[lf]), fault)


def leanings(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    """An LF that always votes can still flood one class. It then rises far more than the others' votes for it do."""
    old, new = (stats.by_class(stats.rate) for stats in (before, after))
    n_others = np.maximum((old > 0).sum(axis=0) - 1, 1)

    def rise(was: Floats, now: Floats) -> Floats:
        return np.asarray(logit(now.clip(1e-6, 1 - 1e-6)) - logit(was.clip(1e-6, 1 - 1e-6)))

    others = rise(*((rates.sum(axis=0) - rates) / n_others for rates in (old, new))).clip(0)
    grave = (old > 0) & (new > old + 2 * MARGIN) & (rise(old, new) - others > np.log(2))
    for lf, voted in np.argwhere(grave & beyond_noise(old, before.lf_rows[:, None], new, after.lf_rows[:, None])):
        measure = f"share of rows on which it says {before.classes[voted]!r}"
        yield Change(before.lfs[lf], measure, float(old[lf, voted]), float(new[lf, voted]), "floods")


def vote_shares(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = before.vote_shares, after.vote_shares
    noisy = beyond_noise(old, before.lf_votes[:, None], new, after.lf_votes[:, None])
    gaps = (new - old) * noisy * (np.abs(new - old) > 2 * MARGIN)
    for lf in np.flatnonzero(gaps.any(axis=1)):
        voted = int(np.where(gaps[lf] != 0, np.abs(gaps[lf]) + 1e-9 * new[lf], 0).argmax())
        fault = ""
        if new[lf].max() > 0.999:
            fault = "flipped" if old[lf].max() > 0.999 else "got stuck on one class"
        measure = f"share of votes for {before.classes[voted]!r}"
        yield Change(before.lfs[lf], measure, float(old[lf, voted]), float(new[lf, voted]), fault)


def agreement(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    """One broken LF lowers everyone's agreement, so the worst is set aside before the others are judged."""
    old_rows, new_rows = (stats.square(stats.overlaps.both) for stats in (before, after))
    old, new = (stats.square(stats.overlaps.agree / stats.overlaps.both) for stats in (before, after))
    chance = 1 / len(before.classes)
    # Both sides weigh the pairs alike, so that a change of coverage does not pass for one of agreement.
    weights = share(old_rows * new_rows, old_rows + new_rows) * (old_rows >= _PAIR_ROWS)
    squares = (old - chance) ** 2 - share(old * (1 - old), np.maximum(old_rows - 1, 0))
    products = (old - chance) * (new - chance)
    votes = share(before.lf_votes * after.lf_votes, before.lf_votes + after.lf_votes)
    while True:
        total = weights.sum(axis=1)
        was, now, strength, carried = (share((weights * x).sum(axis=1), total) for x in (old, new, squares, products))
        rows = np.minimum(votes, total)
        kept = share(carried, strength)
        # The noise of `carried` follows the window's figures as they are, however little of them is signal.
        noise = np.sqrt(share((weights * (old - chance) ** 2).sum(axis=1), total))
        lost = (strength > 0) & ((strength - carried) * np.sqrt(rows) > noise * STANDARD_ERRORS / 2)
        suspects = lost & (kept < KEPT) & (strength - carried > MARGIN * np.sqrt(np.abs(strength)))
        if not suspects.any():
            break
        lf = int(np.where(suspects, kept, np.inf).argmin())
        fault = "flipped" if kept[lf] < KEPT - 1 else "lost its agreement"
        yield Change(before.lfs[lf], "agreement", float(was[lf]), float(now[lf]), fault)
        weights[lf], weights[:, lf] = 0, 0
    for lf in np.flatnonzero((np.abs(now - was) > MARGIN) & beyond_noise(was, 2 * rows, now, 2 * rows)).tolist():
        yield Change(before.lfs[lf], "agreement", float(was[lf]), float(now[lf]))


def accuracy(old: VoteCounts, new: VoteCounts, options: SolveOptions) -> Iterator[Change]:
    try:
        before, after = (solve_quietly(replace(one, truth=None), options) for one in (old, new))
    except NotEnoughDataError:
        return
    was, now = before.estimate.accuracies, after.estimate.accuracies
    noise = np.hypot(before.profile.accuracy_error, after.profile.accuracy_error)
    for lf in np.flatnonzero(np.abs(now - was) > np.maximum(MARGIN, STANDARD_ERRORS * noise)):
        yield Change(before.lfs[lf], "estimated accuracy", float(was[lf]), float(now[lf]))
