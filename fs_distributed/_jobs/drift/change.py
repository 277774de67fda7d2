"""What a comparison finds, and the two bars that a change must pass.

Sampling noise rules small intervals. A practical margin rules large ones, in which any change at all is significant.
"""

from dataclasses import dataclass
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fs_distributed._core.arrays import Floats, share

STANDARD_ERRORS = 5.0
"""Crossed by chance once in two million comparisons: rarely, even for thousands of LFs every day."""
MARGIN = 0.05
KEPT = 0.6
"""An LF has broken if it keeps less than this of what tied it to the others."""


class Change(NamedTuple):
    lf: str
    """Empty for a change in the labels as a whole."""
    measure: str
    before: float
    after: float
    fault: str = ""
    """What has broken, if the change is grave enough to stop publication."""

    def __str__(self) -> str:
        figures = "" if isnan(self.before) else f" went from {self.before:.3g} to {self.after:.3g}"
        return f"{f'{self.lf or "the labels"} {self.fault}'.strip()}: {self.measure}{figures}"


@dataclass(frozen=True)
class Drift:
    changes: tuple[Change, ...] = ()
    added: tuple[str, ...] = ()
    retired: tuple[str, ...] = ()

    @property
    def moved(self) -> list[str]:
        return list(dict.fromkeys(change.lf for change in self.changes if change.lf))

    @property
    def faults(self) -> list[Change]:
        return [change for change in self.changes if change.fault]

    @property
    def broken(self) -> list[str]:
        return list(dict.fromkeys(change.lf for change in self.faults if change.lf))

    def figures(self) -> dict[str, Any]:
        lists = {"moved": self.moved, "broken": self.broken, "added": self.added, "retired": self.retired}
        return {**lists, "changes": [change._asdict() for change in self.changes]}


def beyond_noise(
    before: Floats, n_before: Floats | float, after: Floats, n_after: Floats | float, errors: float = STANDARD_ERRORS
) -> NDArray[np.bool_]:
    """Whether two shares differ, on the arcsine scale, whose noise is the same for rare and common events."""
    gap = 2 * np.abs(np.arcsin(np.sqrt(np.clip(before, 0, 1))) - np.arcsin(np.sqrt(np.clip(after, 0, 1))))
    weight = np.sqrt(share(n_before * n_after, n_before + n_after))
    # The scale overstates a count of almost none; one standard error more makes up for it.
    return np.asarray(gap * weight > errors + (np.minimum(before * n_before, after * n_after) < 5))
