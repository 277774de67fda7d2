"""What a row's group adds to the scores of the pooled model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array, Floats, Ints
from fs_distributed._core.kernels.jit import kernel


@dataclass(frozen=True, eq=False)
class Grouping:
    """In a known group, a vote adds its key's `offsets`, and its `slopes` times the group's shift for that LF."""

    column: str
    names: tuple[str, ...]
    n_rows: Floats
    class_balance: Floats
    accuracies: Floats
    shifts: Floats
    """These two are (groups, LFs)."""
    slopes: Floats
    offsets: Floats
    """These two are (keys, classes)."""
    bias: Floats

    @cached_property
    def slots(self) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self.names)}

    def add(self, one_hot: sparse.csr_array, lf: Ints, line: Ints, groups: Array, scores: Floats) -> None:
        """`lf` and `line` are by column of `one_hot`, and a line of -1 adds nothing. `scores` is (classes, rows)."""
        _add(
            one_hot.indptr, one_hot.indices, lf, line, groups, self.shifts, self.slopes, self.offsets, self.bias, scores
        )


@kernel
def _add(
    starts: Array,
    keys: Array,
    lf: Array,
    line: Array,
    groups: Array,
    shifts: Array,
    slopes: Array,
    offsets: Array,
    bias: Array,
    scores: Array,
) -> None:
    for row in np.flatnonzero(groups >= 0):
        for index in range(len(scores)):
            total = bias[groups[row], index]
            for key in keys[starts[row] : starts[row + 1]]:
                if line[key] >= 0:
                    total += offsets[line[key], index] + shifts[groups[row], lf[key]] * slopes[line[key], index]
            scores[index, row] += total
