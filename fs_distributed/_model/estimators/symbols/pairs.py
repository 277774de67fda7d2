"""The likelihood of the pairs of symbols, in each of any number of groups.

A key has one parameter: the log of how much likelier it is cast where the truth is among its classes than elsewhere.
That gives the classes' probabilities q where it appears, and two keys of independent LFs then meet 1 + u·u' times as
often as by chance, with u = (q - balance) / sqrt(balance).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fs_distributed._core.arrays import TINY, Array, Floats, Ints, normalised, share
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._model.estimators.auto.trust import Misfit


class Sums(NamedTuple):
    value: float
    """The log-likelihood, if it was asked for."""
    gradient: Floats
    information: Floats
    """These two are (groups, keys)."""
    by_class: Floats
    """The gradient by the logarithm of the balance."""
    test: Floats
    """Pearson's χ², its equations, and the pairs of votes."""


@dataclass(frozen=True, eq=False)
class Pairs:
    key_lf: Ints
    members: Floats
    """(keys, classes): 1 where the key is compatible with the class."""
    lf_rows: Floats
    """(groups, LFs): the rows on which each existed."""
    singles: Floats
    """(groups, keys)."""
    first: Ints
    second: Ints
    counts: Array
    """(groups, the pairs of keys `first` and `second`). A pair of one LF's keys is passed over."""
    independent: Floats
    """(LFs, LFs): how much the pair counts. The diagonal is 0."""
    discount: Floats
    """By LF, so that a family of copies counts once."""
    long: bool

    @property
    def n_lfs(self) -> int:
        return len(self.independent)

    def by_lf(self, by_key: Floats) -> Floats:
        total = np.zeros((len(by_key), self.n_lfs, *by_key.shape[2:]))
        lfs, starts = np.unique(self.key_lf, return_index=True)
        total[:, lfs] = np.add.reduceat(by_key, starts, axis=1)
        return total

    @cached_property
    def votes(self) -> Floats:
        return self.by_lf(self.singles)

    @cached_property
    def shares(self) -> Floats:
        return share(self.singles, self.votes[:, self.key_lf])

    @cached_property
    def chooses(self) -> Array:
        """By LF. Between two that choose, only what they say counts, because who meets whom may be by design."""
        return np.asarray((np.bincount(self.key_lf, minlength=self.n_lfs) > 1) | self.long)

    @cached_property
    def votes_per_row(self) -> float:
        """Where an LF votes, its own included."""
        counted = self.independent[self.key_lf[self.first], self.key_lf[self.second]]
        return 1 + 2 * float(self.counts.sum(axis=0) @ counted) / float(self.votes.sum(axis=0) @ self.discount + TINY)

    def posterior(self, log_ratios: Floats, balance: Floats) -> Floats:
        return normalised(balance[:, None] * np.exp(log_ratios[..., None] * self.members))

    def sums(self, log_ratios: Floats, balance: Floats, with_value: bool = False) -> Sums:
        posterior, root = self.posterior(log_ratios, balance), np.sqrt(balance)[:, None]
        loadings = posterior / root - root
        slopes = posterior * (self.members - (posterior * self.members).sum(axis=2, keepdims=True)) / root
        table = self.first, self.second, self.counts, self.key_lf, self.independent, self.chooses
        means, margins = self.by_lf(self.shares[..., None] * loadings), (self.shares, self.votes, self.lf_rows)
        value, pulls, information, test = _sums(*table, *margins, loadings, slopes, means, with_value)
        # The balance moves the loadings through the posterior, and by itself.
        first, second = (pulls * posterior / root), -(pulls * (posterior / root + root)).sum(axis=1) / 2
        by_class = (first - posterior * first.sum(axis=2, keepdims=True)).sum(axis=1) + second
        by_class -= balance * second.sum(axis=1, keepdims=True)
        return Sums(value, (pulls * slopes).sum(axis=2), information, by_class, test)

    def balance_step(self, log_ratios: Floats, balance: Floats) -> tuple[Floats, Floats]:
        """Toward the balance that the votes' posteriors average to, and the information behind that, in rows.

        Only LFs that can name every class are asked, since the others choose their rows.
        """
        complete = self.by_lf(self.members[None])[0].all(axis=1)
        weights, gaps = (
            self.singles * (complete * self.discount)[self.key_lf],
            self.posterior(log_ratios, balance) - balance[:, None],
        )
        information = (weights * (gaps**2 / balance[:, None]).sum(axis=2)).sum(axis=1, keepdims=True)
        information /= balance.shape[1] - 1
        return share((weights[..., None] * gaps).sum(axis=1), information), information

    def misfit(self, log_ratios: Floats, balance: Floats, n_parameters: float) -> Misfit:
        chi_square, equations, n_pairs = self.sums(log_ratios, balance).test
        spare = max(equations - n_parameters, 0) if np.count_nonzero(self.votes.sum(axis=0)) >= 3 else 0.0
        noise = np.sqrt(2 * spare + 1)
        significant = max(chi_square - spare - 3 * noise, 0)
        return Misfit(significant / (n_pairs + TINY), noise / (n_pairs + TINY), spare / (equations + TINY))


@kernel
def _dot(one: Array, other: Array, row: int, other_row: int) -> float:
    total = 0.0
    for index in range(one.shape[1]):
        total += one[row, index] * other[other_row, index]
    return total


@kernel
def _sums(
    first: Array,
    second: Array,
    counts: Array,
    key_lf: Array,
    independent: Array,
    chooses: Array,
    shares: Array,
    votes: Array,
    lf_rows: Array,
    loadings: Array,
    slopes: Array,
    means: Array,
    with_value: bool,
) -> tuple[float, Floats, Floats, Floats]:
    """As `Sums`, with the gradient by the loadings."""
    n_lfs, value, gradient, information = len(independent), 0.0, np.zeros(loadings.shape), np.zeros(shares.shape)
    both, squares, test = np.empty((n_lfs, n_lfs)), np.empty((n_lfs, n_lfs)), np.zeros(3)
    for group in range(len(counts)):
        u, du, mean, own = loadings[group], slopes[group], means[group], shares[group]
        both[:], squares[:] = 0, 0
        for pair in range(len(first)):
            a, b = first[pair], second[pair]
            n = counts[group, pair] * independent[key_lf[a], key_lf[b]]
            if n > 0:
                per_ratio = 1 / (1 + _dot(u, u, a, b) + 1e-9)
                value -= n * np.log(per_ratio) if with_value else 0
                for one, other in ((a, b), (b, a)):
                    information[group, one] += n * (_dot(du, u, one, other) * per_ratio) ** 2
                    for index in range(u.shape[1]):
                        gradient[group, one, index] += n * per_ratio * u[other, index]
                both[key_lf[a], key_lf[b]] += n
                squares[key_lf[a], key_lf[b]] += n * n * per_ratio / (own[a] * own[b])
        n_keys, pulls, spread = np.zeros(n_lfs), np.zeros(mean.shape), np.zeros(n_lfs)
        for key in range(len(key_lf)):
            n_keys[key_lf[key]] += own[key] > 0
        for i in range(n_lfs):
            for j in range(i + 1, n_lfs):
                is_conditional, weight = chooses[i] and chooses[j], independent[i, j]
                if not weight or not (both[i, j] if is_conditional else votes[group, i] * votes[group, j]):
                    continue
                ratio, most = 1 + _dot(mean, mean, i, j) + 1e-9, max(lf_rows[group, i], lf_rows[group, j])
                base = both[i, j] / ratio if is_conditional else weight * votes[group, i] * votes[group, j] / most
                value -= (both[i, j] * np.log(ratio) if is_conditional else base * ratio) if with_value else 0
                for index in range(mean.shape[1]):
                    pulls[i, index] += base * mean[j, index]
                    pulls[j, index] += base * mean[i, index]
                if not is_conditional:
                    spread[i] += base * _dot(mean, mean, j, j)
                    spread[j] += base * _dot(mean, mean, i, i)
                full_i, full_j = votes[group, i] / lf_rows[group, i], votes[group, j] / lf_rows[group, j]
                test[0] += squares[i, j] / base - 2 * both[i, j] + base * ratio
                if is_conditional:
                    test[1] += weight * (
                        n_keys[i] * n_keys[j] - 1 - (n_keys[i] - 1) * full_j - (n_keys[j] - 1) * full_i
                    )
                else:
                    test[1] += weight * (n_keys[i] - full_i) * (n_keys[j] - full_j)
                test[2] += both[i, j]
        for key in range(len(key_lf)):
            gradient[group, key] -= own[key] * pulls[key_lf[key]]
            # Two rules that never meet inform too, though no count of theirs is above.
            information[group, key] += own[key] * spread[key_lf[key]] * _dot(du, du, key, key) / mean.shape[1] / 4
    return value, gradient, information, test
