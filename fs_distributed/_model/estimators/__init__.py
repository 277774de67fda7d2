"""Counts in, scores out: one estimator a file."""

from functools import partial
from pkgutil import resolve_name

from fs_distributed._core.errors import LimitError, OptionError
from fs_distributed._core.limits import MAX_WORK, check_lfs, check_scores, check_work
from fs_distributed._core.options import choice
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Estimator
from fs_distributed._model.estimators import auto, majority, triplets

METHODS: dict[str, Estimator] = {
    "auto": auto.auto,
    "triplet_mean": partial(triplets.triplets, median=False),
    "triplet_median": partial(triplets.triplets, median=True),
    "majority": majority.majority,
}
MAX_TRIPLET_LFS = 5_000


def find_estimator(method: str | Estimator) -> tuple[str, Estimator]:
    """The name that the model keeps, and the estimator."""
    if callable(method):
        return getattr(method, "__name__", type(method).__name__), method
    if ":" not in str(method):
        return method, METHODS[choice("method", method, METHODS)]
    try:
        return find_estimator(resolve_name(method))
    except (ImportError, AttributeError, ValueError) as error:
        raise OptionError(f"method={method!r} names no estimator that can be imported: {error}") from error


def check_limits(stats: SufficientStatistics, method: str) -> None:
    check_lfs(stats.n_lfs)
    check_scores(max(len(stats.key_lf), stats.n_lfs), stats.n_classes)
    if method == "auto":
        check_work(stats.pairs.nnz, stats.n_classes, MAX_WORK)
    if method.startswith("triplet") and stats.n_lfs > MAX_TRIPLET_LFS:
        raise LimitError(
            f"Method {method!r} takes at most {MAX_TRIPLET_LFS:,} LFs, and these votes have {stats.n_lfs:,}. "
            "Drop or merge some."
        )
