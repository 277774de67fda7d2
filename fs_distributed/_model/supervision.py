"""What a model keeps of the true labels that it was fitted on."""

from dataclasses import dataclass

from fs_distributed._core.arrays import Array, Floats, Ints
from fs_distributed._model.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Supervision:
    """It is enough to know those rows again, and to score them out of fold.

    Attributes
    ----------
    column : str
        The name of the true labels.
    n_rows : float
        How many there were.
    chosen : str
        How their rows seem to have been chosen: at random, by class, or by their votes.
    """

    column: str
    n_rows: float
    chosen: str
    class_weights: Floats
    start: Estimate
    """The fit without them."""
    fixed: Array
    """By LF."""
    fingerprints: Ints
    counts: Floats
