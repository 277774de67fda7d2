"""A hidden Markov model of entity tags, in closed form. docs/method.md explains it."""

import numpy as np

from fs_distributed._core.arrays import Floats, normalised, share
from fs_distributed._core.counts import BEFORE, Lagged
from fs_distributed._core.errors import LimitError, VoteError
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._core.tags import Tags
from fs_distributed._model.chain import Chain
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.transitions import MAX_SEQUENCE_KEYS

_PRIOR_TOKENS, _RIGHT_PREFIX, _LEAST_FALSE = 10, 0.95, 0.05
_NEVER = 1e-12
"""The chance of a tag where it may not be. Forward-backward needs more than 0."""
_PRECISION = 0.8
"""Of the usual entity tag. Pairs tell only which LFs are better than others."""
_OUTSIDE_EXPONENT = 0.5
"""What an O says is divided by this power of the LFs that see a token, since they miss the same entities."""


def estimate_spans(stats: SufficientStatistics, priors: Priors) -> Estimate:
    tags = Tags.of(stats.classes)
    if len(never := np.flatnonzero((stats.key_of[:, tags.types.argmin()] < 0) & (stats.lf_votes >= 2 * _PRIOR_TOKENS))):
        raise VoteError(
            f"{stats.lfs[never[0]]!r} never says O. Write O where it finds no entity: an abstention means that it did "
            "not see the token."
        )
    by_type = np.eye(tags.types.max() + 1)[tags.types]
    confusion, balance = _confusion(stats, priors, by_type)
    # Within a type, the prefixes keep the shares that the LFs with both give them.
    begins = stats.by_class(stats.key_counts) @ tags.begins > 0
    totals = (begins | (not begins.any())) @ stats.by_class(stats.key_counts) + 1
    balance = balance[tags.types] * totals / (totals @ by_type)[tags.types]
    prefix = np.where(tags.begins[stats.key_class, None] == tags.begins, _RIGHT_PREFIX, 1 - _RIGHT_PREFIX)
    voted = tags.types[stats.key_class]
    has_prefix = (begins[stats.key_lf] & (voted > 0))[:, None]
    likelihoods = confusion[stats.key_lf, :, voted][:, tags.types] * np.where(
        has_prefix, np.where(tags.types > 0, prefix, 0.5), 1
    )
    seeing = 1 + 2 * stats.overlaps.both.sum() / stats.lf_votes.sum()
    weights = np.where(voted > 0, 1, seeing**-_OUTSIDE_EXPONENT)
    partners = np.bincount(np.ravel(priors.dependencies).astype(np.int64), minlength=stats.n_lfs)
    scores = np.log(likelihoods) * (weights / (1 + partners[stats.key_lf]))[:, None]
    right = (normalised(likelihoods * balance) * (tags.types == voted[:, None])).sum(axis=1)
    return Estimate(
        class_balance=balance,
        accuracies=np.where(stats.voting, stats.mean_by_lf(right), np.nan),
        bias=np.log(balance / balance.max()),
        scores=scores - scores.min(axis=1, keepdims=True),
        unseen_weights=np.ones(stats.n_lfs),
        dependencies=priors.dependencies,
    )


def _confusion(stats: SufficientStatistics, priors: Priors, by_type: Floats) -> tuple[Floats, Floats]:
    """(LFs, true type, voted type), and the types' shares.

    What an LF says of a type is what it says where another LF names that type, less the part where that one is wrong.
    """
    if len(stats.key_lf) > MAX_SEQUENCE_KEYS:
        raise LimitError(f"Spans take at most {MAX_SEQUENCE_KEYS:,} (LF, tag) pairs, not {len(stats.key_lf):,}.")
    key_type, upper = by_type[stats.key_class], np.triu(stats.pairs.toarray(), 1)
    for one, other in priors.dependencies:
        upper[np.ix_(stats.key_lf == one, stats.key_lf == other)] = 0
    beside, n_types = (upper + upper.T) @ key_type, by_type.shape[1]
    met = stats.by_lf((beside[:, :, None] * key_type[:, None]).reshape(-1, n_types**2)).reshape(-1, n_types, n_types)
    votes = stats.by_class(stats.key_counts) @ by_type
    overall = normalised(votes.sum(axis=0) + 1)
    rates = normalised(votes + _PRIOR_TOKENS * overall * (votes > 0) + 1e-3)
    usual = normalised(met.sum(axis=0) + np.eye(n_types) + overall)
    seen = normalised(met + _PRIOR_TOKENS * usual * (votes > 0)[:, None] + 1e-3)
    confusion = normalised(np.maximum(seen - (1 - _PRECISION) * rates[:, None], _LEAST_FALSE * seen))
    recall = stats.lf_votes @ confusion.diagonal(axis1=1, axis2=2) / stats.lf_votes.sum()
    balance = share(_PRECISION * overall, recall)
    balance[1:] *= min(1, 0.9 / balance[1:].sum())
    balance[0] = 1 - balance[1:].sum()
    confusion[:, 0] = normalised(np.maximum(rates - balance[1:] @ confusion[:, 1:], (1 - _PRECISION) / 2 * rates))
    return confusion, balance


def span_chain(rows: SufficientStatistics, estimate: Estimate, lagged: Lagged, space: LabelSpace) -> Chain:
    """Spans are as long as the LFs make them, and begin as often as the class balance asks."""
    stats, tags, balance = lagged.counts.statistics(space), Tags.of(space.classes), estimate.class_balance
    names, pairs = np.array([lf[len(BEFORE) :] for lf in stats.lfs]), stats.pairs.tocoo()
    own = (names[stats.key_lf[pairs.row]] == names[stats.key_lf[pairs.col]]) & (pairs.row != pairs.col)
    follows = np.tile(balance, (len(balance), 1))
    np.add.at(follows, (stats.key_class[pairs.row[own]], stats.key_class[pairs.col[own]]), pairs.data[own])
    # The type's own figures are all that is known of a B- that no LF writes.
    follows += _PRIOR_TOKENS * normalised(tags.same_type @ follows)
    transitions, outside = normalised(follows * tags.may_follow), tags.types == 0
    entering = tags.same_type @ np.maximum(balance - balance[~outside] @ transitions[~outside], balance / 20)
    transitions[outside] = normalised(entering * tags.may_start)
    transitions = normalised(transitions + _NEVER)
    return Chain(lagged.sequence, lagged.order_by, transitions, np.ones(rows.n_lfs), spans=True)
