"""Kernels that look scores up, sum them and decide. Sums run in key order, so every engine agrees."""

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.simd import LANES, lowest_bit, match

_RUN = 2048
"""Rows whose sums stay in the first-level cache while every LF is added."""
TIE = 1e-9
"""Classes this near the top probability tie, here, in Spark's SQL and in `evaluate`."""


@kernel
def _add_two(line: Array, codes: Array, odds: Array, counted: Array, sums: Array, n_votes: Array) -> None:
    first, second = line.dtype.type(codes[0]), line.dtype.type(codes[-1])
    first_odds, second_odds, first_counts, second_counts = odds[0], odds[-1], counted[0], counted[-1]
    nothing = odds.dtype.type(0)
    for i in range(len(sums)):
        code = line[i]
        sums[i] += first_odds if code == first else second_odds if code == second else nothing
        n_votes[i] += first_counts if code == first else second_counts if code == second else np.int32(0)


@kernel
def add_by_key(
    codes: Array, key_line: Array, key_code: Array, odds: Array, counted: Array, sums: Array, n_votes: Array
) -> None:
    """Two sums a row, such as the log-odds and the votes. Vector selects take two of an LF's values at a time."""
    n_votes[:] = 0
    for start in range(0, len(sums), _RUN):
        stop, key = start + _RUN, 0
        while key < len(key_line):
            end = key + (2 if key + 1 < len(key_line) and key_line[key + 1] == key_line[key] else 1)
            line = codes[key_line[key]][start:stop]
            _add_two(line, key_code[key:end], odds[key:end], counted[key:end], sums[start:stop], n_votes[start:stop])
            key = end


@kernel
def add_scores(codes: Array, slots: Array, table: Array, bias: Array, scores: Array, n_votes: Array) -> None:
    """Any number of classes: visits only the votes that were cast."""
    n_classes, n_rows = scores.shape
    width = table.shape[1]
    run = LANES * max(1, 2 * _RUN // width // LANES)
    sums = np.empty((run, width))
    for start in range(0, n_rows, run):
        filled = min(run, n_rows - start)
        sums[:] = 0.0
        for lf in range(len(codes)):
            line, slot = codes[lf], slots[lf]
            for word in range(0, filled, LANES):
                voted = ~match(line, start + word, 0)
                while voted:
                    row = np.uint64(word + lowest_bit(voted))
                    key = slot[line[np.uint64(start) + row]]
                    for c in range(width):
                        sums[row, c] += table[key, c]
                    voted &= voted - np.uint64(1)
        for c in range(n_classes):
            for i in range(filled):
                scores[c, start + i] = bias[c] + sums[i, c]
        for i in range(filled):
            n_votes[start + i] = sums[i, n_classes]


@kernel
def share_two(lower: Array, first: Array, second: Array) -> None:
    """Turns two classes' scores into probabilities. The lower score weighs `lower`, and the higher one 1."""
    for i in range(len(lower)):
        weight, is_first = lower[i], first[i] >= second[i]
        first[i] = (1.0 if is_first else weight) / (1.0 + weight)
        second[i] = (weight if is_first else 1.0) / (1.0 + weight)


@kernel
def decide(probabilities: Array, labels: Array, confidence: Array) -> None:
    """The most probable class of each row, or -1 where the top two tie."""
    n_classes, n_rows = probabilities.shape
    for start in range(0, n_rows, _RUN):
        top, chosen = confidence[start : start + _RUN], labels[start : start + _RUN]
        top[:] = 0.0
        for c in range(n_classes):
            line = probabilities[c][start : start + _RUN]
            for i in range(len(top)):
                top[i] = max(top[i], line[i])
        # Each class at the top adds its index and one more than any index, so that no branch is needed.
        sums = np.zeros(len(top), np.int32)
        for c in range(n_classes):
            line, mark = probabilities[c][start : start + _RUN], np.int32(n_classes + c)
            for i in range(len(top)):
                sums[i] += mark * np.int32(line[i] >= top[i] - TIE)
        for i in range(len(top)):
            chosen[i] = np.int16(sums[i] - n_classes) | -np.int16(sums[i] >= 2 * n_classes)
