"""Finds the LFs that vote as often as before, and on the wrong rows.

Each two keys make a two-by-two table of the rows. A working LF keeps the odds ratios that its keys had in the window,
and one that fires at random has odds ratios of 1. The test is the ratio of those two likelihoods.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from fs_distributed._core.arrays import TINY, Floats, Ints, share
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._jobs.drift.change import KEPT, Change

_MAX_KEYS, _MAX_PARTNERS = 4000, 200
"""The commonest keys are tested, against the very commonest."""
_NOISE_MEAN, _NOISE_VARIANCE = 0.151, 0.247
"""Of the square of how far a standard normal variable lies beyond 1 either way."""
_LEAST_USUAL = 0.3
_LEFT = 0, 0.5
"""The shares of its log odds ratios that a broken LF is supposed to keep."""
_INTERVALS_PER_FALSE_ALARM = 1000
"""At the least: a likelihood ratio passes x by chance at most one time in x."""


class _Tables(NamedTuple):
    """(keys, partners) of shares of the rows."""

    both: Floats
    own: Floats
    other: Floats
    n_rows: Floats

    @staticmethod
    def of(stats: SufficientStatistics, keys: Ints) -> _Tables:
        partners, existed = keys[:_MAX_PARTNERS], stats.segment_lfs[:, stats.key_lf[keys]]
        n_rows = (existed.T * stats.segment_rows) @ existed[:, :_MAX_PARTNERS]
        both = (stats.pairs[keys][:, partners] + stats.pairs[partners][:, keys].T).toarray()
        both[np.diag_indices(len(partners))] /= 2
        return _Tables(share(both, n_rows), stats.rate[keys, None], stats.rate[partners], n_rows)

    @property
    def by_chance(self) -> Floats:
        return self.own * self.other

    def cells(self, both: Floats) -> Floats:
        return np.array([both, self.own - both, self.other - both, 1 - self.own - self.other + both]).clip(TINY)

    def log_odds_ratios(self, lf: Ints) -> Floats:
        """Between the keys of different LFs. Each is shrunk by its own noise, and then by that of its LF's pairs."""
        excess, least = self.both - self.by_chance, self.cells(self.by_chance).min(axis=0)
        larger = np.maximum(self.cells(self.both), self.cells(self.by_chance))
        error = 1 / np.sqrt((1 / larger).sum(axis=0) * (self.n_rows + TINY))
        counted = (lf[:, None] != lf[:_MAX_PARTNERS]) & (least > TINY)
        beyond = (np.abs(excess) / error - 1).clip(0) * counted
        signal, n_pairs = (
            np.bincount(lf, one.sum(axis=1)) for one in (beyond**2, counted * np.minimum(least * self.n_rows, 1))
        )
        real = share(signal - _NOISE_MEAN * n_pairs - 3 * np.sqrt(_NOISE_VARIANCE * n_pairs), signal).clip(0)
        sure = np.sign(excess) * beyond * error * real[lf, None]
        return np.where(sure != 0, np.tensordot([1, -1, -1, 1], np.log(self.cells(self.by_chance + sure)), 1), 0)

    def expected(self, log_odds_ratios: Floats) -> Floats:
        """The share of rows with both that these margins give (Plackett 1965)."""
        ratio = np.exp(log_odds_ratios)
        middle = 1 + (self.own + self.other) * (ratio - 1)
        root = np.sqrt((middle**2 - 4 * ratio * (ratio - 1) * self.by_chance).clip(0))
        return share(2 * ratio * self.by_chance, middle + root)


def association(before: SufficientStatistics, after: SufficientStatistics, broken: Collection[str]) -> Iterator[Change]:
    """One broken LF loosens every other's ties, so the worst is set aside before the others are judged."""
    in_before, is_sound = before.key_of[after.key_lf, after.key_class], ~np.isin(after.lfs, list(broken))
    (keys,) = np.nonzero((in_before >= 0) & is_sound[after.key_lf])
    if not len(keys := keys[np.argsort(-after.key_counts[keys], kind="stable")[:_MAX_KEYS]]):
        return
    new, lf = _Tables.of(after, keys), after.key_lf[keys]
    ties = _Tables.of(before, in_before[keys]).log_odds_ratios(lf)
    expected, covariance = new.expected(ties), (new.both - new.by_chance)[:_MAX_PARTNERS]
    cells, as_before = new.cells(new.both), np.log(new.cells(expected))
    evidence = [
        new.n_rows * (cells * (np.log(new.cells(new.expected(ties * left))) - as_before)).sum(0) for left in _LEFT
    ]
    # An LF's keys tell the same story twice as far as one is the other's complement.
    repeats = 1 + after.coverage * (np.bincount(lf, minlength=after.n_lfs) > 1)

    def by_lf(by_key: Floats) -> Floats:
        return np.bincount(lf[: len(by_key)], by_key, after.n_lfs).astype(np.float64)

    while True:
        # Partners that are correlated tell one story too.
        dispersion = share(((ties @ covariance) * ties).sum(axis=1), ties**2 @ covariance.diagonal()).clip(1)
        log_ratio = np.max([by_lf((one * (ties != 0)).sum(axis=1) / dispersion) for one in evidence], axis=0)
        by_pair = [ties * (both - new.by_chance) for both in (expected, new.both)]
        was, now = (by_lf(one.sum(axis=1)) for one in by_pair)
        # A change of class balance weakens every tie alike, so an LF is held against the pairs that it is not in.
        had, have = (one.sum() - by_lf(one.sum(axis=1)) - by_lf(one.sum(axis=0)) for one in by_pair)
        usual = share(have + was / 10, had + was / 10).clip(_LEAST_USUAL, 1)
        is_sure = log_ratio / repeats > np.log(_INTERVALS_PER_FALSE_ALARM * after.n_lfs)
        suspects = is_sure & (now < KEPT * usual * was)
        if not suspects.any():
            return
        worst = int(np.where(suspects, share(now, was), np.inf).argmin())
        measure, kept = "association with the other LFs", float(now[worst] / was[worst])
        yield Change(after.lfs[worst], measure, 1.0, kept, "fires on the wrong rows")
        ties[lf == worst], ties[:, lf[:_MAX_PARTNERS] == worst] = 0, 0
