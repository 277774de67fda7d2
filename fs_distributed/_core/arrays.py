"""The array types, and two divisions that every layer needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
TINY = 1e-12


def share(part: Any, whole: Any) -> Floats:
    """part / whole, and 0 where the whole is 0."""
    out = np.zeros(np.broadcast_shapes(np.shape(part), np.shape(whole)))
    return np.asarray(np.divide(part, whole, out=out, where=np.asarray(whole) != 0))


def normalised(weights: Floats) -> Floats:
    """Scales the last axis to sum to 1."""
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
