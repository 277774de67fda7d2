"""How probabilities become a label, where the user has a goal other than the most probable class."""

from dataclasses import dataclass

import numpy as np

from fs_distributed._core.arrays import Array, Floats
from fs_distributed._core.kernels.label import decide


@dataclass(frozen=True, eq=False)
class Decision:
    """The label is the class whose probability, times its slope, plus its intercept, is highest.

    Attributes
    ----------
    slopes, intercepts : ndarray of shape (classes,)
        Ones and zeros, unless F1 was optimized.
    min_confidence : float
        A row whose label is less probable than this gets none.
    coverage : float
        The share of the rows with a true label that get one.
    """

    slopes: Floats
    intercepts: Floats
    min_confidence: float = 0.0
    coverage: float = 1.0

    @property
    def positive(self) -> int | None:
        """Of two classes, the index of the one whose F1 was optimized."""
        return int(self.slopes.argmax()) if len(self.slopes) == 2 and not self.slopes.all() else None

    def choose(self, probabilities: Array, chosen: Array, confidence: Array) -> None:
        decide(probabilities * self.slopes[:, None] + self.intercepts[:, None], chosen, confidence)
        own = np.take_along_axis(probabilities, chosen[None], axis=0)[0]
        confidence[:] = np.where(chosen < 0, probabilities.max(axis=0), own)
