"""Counts in, scores out: one estimator a file."""

from collections.abc import Callable
from functools import partial

from fs_distributed.core.errors import LimitError, OptionError, listed
from fs_distributed.core.evidence import Estimate, Evidence, Knowledge
from fs_distributed.estimators import auto, majority, triplets

_ESTIMATORS: dict[str, Callable[[Evidence, Knowledge], Estimate]] = {
    "auto": auto.auto,
    "triplet_mean": partial(triplets.triplets, median=False),
    "triplet_median": partial(triplets.triplets, median=True),
    "majority": majority.majority,
}
METHODS = tuple(_ESTIMATORS)

MOST_LFS = 10_000
MOST_TRIPLET_LFS = 5_000
MOST_SCORES = 10_000_000
MOST_WORK = 1_000_000_000


def estimate(evidence: Evidence, method: str, knowledge: Knowledge) -> Estimate:
    """Solve the counts with the named method."""
    if method not in _ESTIMATORS:
        raise OptionError(f"There is no method {method!r}. Choose one of {listed(METHODS)}.")
    _check_size(evidence, method)
    return _ESTIMATORS[method](evidence, knowledge)


def _check_size(evidence: Evidence, method: str) -> None:
    n_lfs, n_classes = len(evidence.lfs), len(evidence.classes)
    limits = [
        ("LFs", n_lfs, MOST_TRIPLET_LFS if method.startswith("triplet") else MOST_LFS),
        ("scores, one per LF, vote and class", max(len(evidence.key_lf), n_lfs) * n_classes, MOST_SCORES),
    ]
    if method == "auto":
        limits.append(("pairs of votes times classes", evidence.pairs.nnz * n_classes, MOST_WORK))
    for what, size, limit in limits:
        if size > limit:
            raise LimitError(
                f"Method {method!r} takes at most {limit:,} {what}, and these votes need {size:,}. "
                "Drop or merge LFs or classes."
            )
