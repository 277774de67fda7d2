"""Counts in, scores out: one estimator a file."""

from collections.abc import Callable
from functools import partial

from fs_distributed.core.errors import OptionError, listed
from fs_distributed.core.evidence import Estimate, Evidence, Knowledge
from fs_distributed.estimators.majority import majority
from fs_distributed.estimators.triplets import triplets


def _auto(evidence: Evidence, knowledge: Knowledge) -> Estimate:
    if (evidence.lf_votes > 0).sum() < 3:
        return majority(evidence, knowledge)
    return triplets(evidence, knowledge, median=True)


_ESTIMATORS: dict[str, Callable[[Evidence, Knowledge], Estimate]] = {
    "auto": _auto,
    "triplet_mean": partial(triplets, median=False),
    "triplet_median": partial(triplets, median=True),
    "majority": majority,
}
METHODS = tuple(_ESTIMATORS)


def estimate(evidence: Evidence, method: str, knowledge: Knowledge) -> Estimate:
    """Solve the counts with the named method."""
    if method not in _ESTIMATORS:
        raise OptionError(f"There is no method {method!r}. Choose one of {listed(METHODS)}.")
    return _ESTIMATORS[method](evidence, knowledge)
