"""How each group's LFs and classes depart from the whole table's, shrunk by how much groups are seen to differ."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import TINY, Floats, normalised, share
from fs_distributed._core.groups import GroupCounts, cell_of
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators.auto.constants import CONSTANTS
from fs_distributed._model.estimators.symbols import MAX_LOG_RATIO, Fit, SymbolLikelihood
from fs_distributed._model.estimators.symbols.pairs import Pairs
from fs_distributed._model.grouping import Grouping

_MAX_STEPS, _TOLERANCE, _DAMPING, _LEAST_SHARE = 60, 4e-3, 0.6, 1e-4
_COUPLING = 2
"""An LF's variance is this much more than its own information says, because its partners are estimated too."""


def estimate_groups(
    counts: GroupCounts,
    stats: SufficientStatistics,
    space: LabelSpace,
    priors: Priors,
    pooled: Estimate,
    long: bool,
    is_supervised: bool,
) -> Grouping:
    whole = SymbolLikelihood(stats, space, replace(priors, dependencies=pooled.dependencies), long)
    pairs, start = _pairs(counts, whole, space), whole.maximise(1, priors.class_balance)
    slopes = start.log_ratios[0] * whole.free
    # An LF that is useless on the whole may be good in one group and bad in another.
    is_faint = (
        pairs.by_lf(whole.pairs.shares * np.abs(start.log_ratios) - whole.pairs.shares * np.abs(whole.prior) / 2)[0] < 0
    )
    slopes = np.where(is_faint[stats.key_lf], whole.prior * whole.free, slopes)
    shifts, balance, centre, n_parameters = _fit(pairs, start, slopes)
    log_ratios = start.log_ratios + shifts[:, stats.key_lf] * slopes
    trust = pairs.misfit(log_ratios, balance, n_parameters + len(slopes)).trust(CONSTANTS, len(space.classes))
    # Groups that differ make the pooled LFs look dependent. Where that is all that was wrong, the trust is restored.
    restored = 0.0 if is_supervised else max(trust - (pooled.trust or 0), 0) / (1 - (pooled.trust or 0) + TINY)
    middle = Fit(
        start.log_ratios + centre[0][stats.key_lf] * slopes,
        (centre[1] if priors.class_balance is None else priors.class_balance)[None],
    )
    bias, scores = whole.naive_bayes(middle, 0)
    sharpness = pooled.sharpness + restored * (1 - pooled.sharpness)
    right = (pairs.posterior(log_ratios, balance) * pairs.members).sum(axis=2)
    return Grouping(
        column=counts.column,
        names=counts.names,
        n_rows=counts.n_rows.astype(np.float64),
        class_balance=balance,
        accuracies=np.where(pairs.votes > 0, pairs.by_lf(pairs.shares * right), np.nan).round(4),
        shifts=shifts - centre[0],
        slopes=sharpness * (slopes * whole.discount[stats.key_lf])[:, None] * pairs.members,
        offsets=restored * (scores - pooled.scores),
        bias=sharpness * np.log(balance / centre[1]) + restored * (bias - pooled.bias),
    )


def _pairs(counts: GroupCounts, whole: SymbolLikelihood, space: LabelSpace) -> Pairs:
    stats, lf_index = whole.stats, {lf: index for index, lf in enumerate(whole.stats.lfs)}
    counts = counts.with_keys(lambda key: space.class_of(key[1], key[0]) != ABSTAIN)
    key = stats.key_of[[lf_index[lf] for lf, _ in counts.keys], space.key_classes(counts.keys)]
    first, second = np.triu_indices(len(key))
    table, n_keys = counts.pairs, len(stats.key_lf)
    if not np.array_equal(key, np.arange(n_keys)):  # A vote has several spellings, or occurs in no group.
        cells = cell_of(np.minimum(key[first], key[second]), np.maximum(key[first], key[second]), n_keys)
        first, second = np.triu_indices(n_keys)
        table = np.ascontiguousarray(
            table @ sparse.csr_array((np.ones(len(cells)), (np.arange(len(cells)), cells)), (len(cells), len(first)))
        )
    lf_rows = counts.n_rows[:, None] * stats.lf_rows / stats.segment_rows.sum()
    singles, known = table[:, first == second].astype(np.float64), whole.pairs
    return Pairs(
        stats.key_lf,
        known.members,
        lf_rows,
        singles,
        first,
        second,
        table,
        known.independent,
        known.discount,
        known.long,
    )


def _fit(pairs: Pairs, start: Fit, slopes: Floats) -> tuple[Floats, Floats, tuple[Floats, Floats], float]:
    """Each group's shifts along `slopes` and its balance; the means of those; and the parameters that they spend."""
    n_groups = len(pairs.singles)
    shifts, balance = np.zeros((n_groups, pairs.n_lfs)), np.repeat(start.balance, n_groups, axis=0)
    mean_shift, mean_balance, n_rows = np.zeros(pairs.n_lfs), start.balance[0], pairs.lf_rows.max(axis=1, keepdims=True)
    for _ in range(_MAX_STEPS):
        log_ratios = (start.log_ratios + shifts[:, pairs.key_lf] * slopes).clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)
        sums = pairs.sums(log_ratios, balance)
        gradient, information = pairs.by_lf(sums.gradient * slopes), pairs.by_lf(sums.information * slopes**2)
        # Even partners that are never wrong would leave the noise of the LF's own few votes.
        right = (pairs.posterior(log_ratios, balance) * pairs.members).sum(axis=2)
        own = pairs.by_lf(pairs.singles * right * (1 - right) * slopes**2)
        precision = share(information * own, _COUPLING * own + information)
        target, mean_shift, n_shifts = _shrunk(shifts + share(gradient, information).clip(-1, 1), precision, 0)
        shifts += _DAMPING * (step := (target - shifts).clip(-0.3, 0.3))

        toward, rows = pairs.balance_step(log_ratios, balance)
        precision = share(rows * n_rows, rows + n_rows) / (mean_balance * (1 - mean_balance))
        target, mean_balance, n_shares = _shrunk(balance + toward.clip(-1, 1), precision, start.balance[0])
        mean_balance = normalised(mean_balance.clip(_LEAST_SHARE))
        balance = normalised((balance + _DAMPING * (target - balance).clip(-balance / 2, 0.1)).clip(_LEAST_SHARE))
        if np.abs(step).mean() < _TOLERANCE:
            break
    return shifts, balance, (mean_shift, mean_balance), n_shifts + n_shares


def _shrunk(estimates: Floats, precision: Floats, default: Floats | float) -> tuple[Floats, Floats, float]:
    """Empirical Bayes for each column, with the variance between groups of DerSimonian and Laird (1986)."""
    total = precision.sum(axis=0)
    scatter = (precision * (estimates - share((precision * estimates).sum(axis=0), total)) ** 2).sum(axis=0)
    excess = (scatter - (precision > 0).sum(axis=0) + 1).clip(0)
    between = share(excess, (total - share((precision**2).sum(axis=0), total)).clip(0) + 1e-9 * total)
    weights = precision / (1 + precision * between)
    mean = ((weights * estimates).sum(axis=0) + default) / (weights.sum(axis=0) + 1)
    return mean + weights * between * (estimates - mean), mean, float((weights * between).sum())
