"""Names the LFs whose votes moved, and those that broke, between a window and one interval.

A change must pass two bars. Sampling noise rules small intervals; a practical margin rules large ones, in
which any change at all is significant.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from fs_distributed._core.arrays import Floats, share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NotEnoughDataError
from fs_distributed._core.options import MethodOptions, SolveOptions, only, takes
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.solving import solve_quietly

_STANDARD_ERRORS = 5.0
"""Crossed by chance once in two million comparisons: rarely, even for thousands of LFs every day."""
_MARGIN = 0.05
_KEPT_AGREEMENT = 0.4
_PAIR_ROWS = 10


class Change(NamedTuple):
    lf: str
    measure: str
    before: float
    after: float
    fault: str = ""
    """What has broken, if the change is grave enough to stop publication."""

    def __str__(self) -> str:
        fault = f" {self.fault}" if self.fault else ""
        return f"{self.lf}{fault}: {self.measure} went from {self.before:.3g} to {self.after:.3g}"


@dataclass(frozen=True)
class Drift:
    changes: tuple[Change, ...] = ()
    added: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()

    @property
    def moved(self) -> list[str]:
        return list(dict.fromkeys(change.lf for change in self.changes))

    @property
    def broken(self) -> list[str]:
        return list(dict.fromkeys(change.lf for change in self.changes if change.fault))


@takes(SolveOptions)
def drift(counts: VoteCounts, window: VoteCounts, **options: Unpack[SolveOptions]) -> Drift:
    """Name the LFs whose votes moved, and those that broke.

    Parameters
    ----------
    counts : VoteCounts
        The counts of one interval.
    window : VoteCounts
        The counts of the intervals before it.
    {options}

    Returns
    -------
    Drift
        Its `moved`, `broken`, `added` and `retired` list LFs, and its `changes` give the figures.

    Examples
    --------
    >>> before, today = make_votes(5000, [0.8] * 4), make_votes(5000, [0.8] * 4, seed=1).assign(lf_2=-1)
    >>> fsd.drift(fsd.count(today, abstain=-1), fsd.count(before, abstain=-1)).broken
    ['lf_2']
    """
    if not window.n_rows:
        return Drift()
    added = tuple(lf for lf in counts.lfs if lf not in window.lfs)
    retired = tuple(lf for lf in window.lfs if lf not in counts.lfs)
    if not (both := set(counts.lfs) & set(window.lfs)):
        return Drift((), added, retired)
    space = (window + counts).label_space(options.get("classes"))
    old, new = (part.select(both) for part in (window, counts))
    before, after = old.statistics(space), new.statistics(space)
    changes = [*_vote_shares(before, after), *_agreement(before, after)]
    if not counts.long:  # A crowd's members come and go.
        changes += _coverage(before, after)
    # Accuracies that the user set or linked would hide the very change that is looked for.
    plain: SolveOptions = {"method": options.get("method", "auto"), "classes": space.classes}
    changes += _accuracy(old, new, plain)
    return Drift(tuple(sorted(changes, key=lambda change: not change.fault)), added, retired)


def _beyond_noise(before: Floats, n_before: Floats, after: Floats, n_after: Floats) -> NDArray[np.bool_]:
    """Whether two shares differ, on the arcsine scale, whose noise is the same for rare and common events."""
    gap = 2 * np.abs(np.arcsin(np.sqrt(np.clip(before, 0, 1))) - np.arcsin(np.sqrt(np.clip(after, 0, 1))))
    weight = np.sqrt(share(n_before * n_after, n_before + n_after))
    # The scale overstates a count of almost none; one standard error more makes up for it.
    return np.asarray(gap * weight > _STANDARD_ERRORS + (np.minimum(before * n_before, after * n_after) < 5))


def _coverage(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = before.coverage, after.coverage
    practical = np.abs(new - old) > np.minimum(2 * _MARGIN, 0.25 * np.maximum(old, new))
    for lf in np.flatnonzero(practical & _beyond_noise(old, before.lf_rows, new, after.lf_rows)):
        floods = old[lf] > 0 and new[lf] > max(5 * old[lf], old[lf] + 0.25)
        fault = "went silent" if new[lf] < 0.1 * old[lf] else "floods" if floods else ""
        yield Change(before.lfs[lf], "coverage", float(old[lf]), float(new[lf]), fault)


def _vote_shares(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
    old, new = before.vote_shares, after.vote_shares
    noisy = _beyond_noise(old, before.lf_votes[:, None], new, after.lf_votes[:, None])
    gaps = (new - old) * noisy * (np.abs(new - old) > 2 * _MARGIN)
    for lf in np.flatnonzero(gaps.any(axis=1)):
        voted = int(np.where(gaps[lf] != 0, np.abs(gaps[lf]) + 1e-9 * new[lf], 0).argmax())
        fault = ""
        if new[lf].max() > 0.999:
            fault = "flipped" if old[lf].max() > 0.999 else "got stuck on one class"
        measure = f"share of votes for {before.classes[voted]!r}"
        yield Change(before.lfs[lf], measure, float(old[lf, voted]), float(new[lf, voted]), fault)


def _agreement(before: SufficientStatistics, after: SufficientStatistics) -> Iterator[Change]:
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
        lost = (1 - kept) * np.sqrt(np.maximum(strength, 0) * rows) > _STANDARD_ERRORS / 2
        suspects = lost & (kept < _KEPT_AGREEMENT) & (strength - carried > _MARGIN * np.sqrt(np.abs(strength)))
        if not suspects.any():
            break
        lf = int(np.where(suspects, kept, np.inf).argmin())
        fault = "flipped" if kept[lf] < -_KEPT_AGREEMENT else "lost its agreement"
        yield Change(before.lfs[lf], "agreement", float(was[lf]), float(now[lf]), fault)
        weights[lf], weights[:, lf] = 0, 0
    for lf in np.flatnonzero((np.abs(now - was) > _MARGIN) & _beyond_noise(was, 2 * rows, now, 2 * rows)).tolist():
        yield Change(before.lfs[lf], "agreement", float(was[lf]), float(now[lf]))


def _accuracy(old: VoteCounts, new: VoteCounts, options: SolveOptions) -> Iterator[Change]:
    try:
        before, after = (solve_quietly(replace(one, truth=None), only(options, MethodOptions)) for one in (old, new))
    except NotEnoughDataError:
        return
    was, now = before.estimate.accuracies, after.estimate.accuracies
    noise = np.hypot(before.profile.accuracy_error, after.profile.accuracy_error)
    for lf in np.flatnonzero(np.abs(now - was) > np.maximum(_MARGIN, _STANDARD_ERRORS * noise)):
        yield Change(before.lfs[lf], "estimated accuracy", float(was[lf]), float(now[lf]))
