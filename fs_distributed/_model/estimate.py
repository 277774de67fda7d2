"""The Estimator protocol: statistics and priors in, a table of scores out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from fs_distributed._core.arrays import Floats
from fs_distributed._core.errors import OptionError
from fs_distributed._core.statistics import SufficientStatistics


@dataclass(frozen=True, eq=False)
class Priors:
    """What the user knows, checked, and keyed by the indexes of the statistics.

    Attributes
    ----------
    class_balance : ndarray of shape (classes,), or None
        The shares of the classes.
    dependencies : tuple of (int, int)
        The pairs of LFs that are declared dependent.
    prior_accuracies, fixed_accuracies : dict of int to float
        The accuracies given, by LF.
    """

    class_balance: Floats | None = None
    dependencies: tuple[tuple[int, int], ...] = ()
    prior_accuracies: Mapping[int, float] = field(default_factory=dict)
    fixed_accuracies: Mapping[int, float] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Estimate:
    """What an estimator returns. A row's probabilities are the softmax of `bias` plus the scores of its votes.

    Attributes
    ----------
    class_balance : ndarray of shape (classes,)
        The shares of the classes.
    accuracies : ndarray of shape (LFs,)
        The probability that a vote is right; NaN for an LF that never votes.
    bias : ndarray of shape (classes,)
        The scores of a row on which every LF abstains.
    scores : ndarray of shape (keys, classes)
        What each vote adds, relative to that LF abstaining.
    unseen_weights : ndarray of shape (LFs,)
        What a vote adds to its class, if the LF never named that class during the fit.
    dependencies : tuple of (int, int)
        The pairs of LFs that were treated as dependent.
    notes : tuple of str
        Sentences for the user on how far to trust this estimate.
    vote_shares : bool
        Whether probabilities are the summed scores over their total, with no softmax, as in majority vote.
    trust : float or None
        From 0 to 1, how far the counts bore out independent LFs.
    sharpness : float
        A factor that calibrates `bias` and `scores`, and is already in them. Sequences take it out again.
    """

    class_balance: Floats
    accuracies: Floats
    bias: Floats
    scores: Floats
    unseen_weights: Floats
    dependencies: tuple[tuple[int, int], ...] = ()
    notes: tuple[str, ...] = ()
    vote_shares: bool = False
    trust: float | None = None
    sharpness: float = 1.0

    def checked(self, stats: SufficientStatistics) -> Estimate:
        # Kernels check no bounds, so a wrong shape must not reach them.
        k, m, arrays = stats.n_classes, stats.n_lfs, dict[str, Any]()
        shapes = {"class_balance": (k,), "accuracies": (m,), "bias": (k,), "unseen_weights": (m,)}
        for name, shape in (shapes | {"scores": (len(stats.key_lf), k)}).items():
            array = arrays[name] = np.array(getattr(self, name), np.float64, order="C")
            if array.shape != shape or not (name == "accuracies" or np.isfinite(array).all()):
                raise OptionError(f"The estimator's {name} must be finite and of shape {shape}; it has {array.shape}.")
        pairs, trust = tuple((int(a), int(b)) for a, b in self.dependencies), self.trust
        trust = None if trust is None else float(trust)
        return replace(self, dependencies=pairs, trust=trust, sharpness=float(self.sharpness), **arrays)


class Estimator(Protocol):
    """Any callable with this signature can be passed as `method=`. It runs on the driver alone.

    Examples
    --------
    >>> def equal_weights(stats, priors):
    ...     k, m = stats.n_classes, stats.n_lfs
    ...     return fsd.Estimate(np.full(k, 1 / k), np.full(m, 0.73), np.zeros(k), stats.one_hot, np.ones(m))
    >>> model = fsd.fit(make_votes(100, [0.8] * 3), abstain=-1, method=equal_weights)
    >>> model.predict_proba([[1, 1, 0]]).round(2)
    array([[0.27, 0.73]])
    """

    def __call__(self, stats: SufficientStatistics, priors: Priors, /) -> Estimate: ...
