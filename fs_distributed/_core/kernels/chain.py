"""Kernels for a Markov chain of classes. Every transition is positive, so no scale factor is ever 0."""

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel


@kernel
def forward_backward(likelihoods: Array, starts: Array, transitions: Array, first: Array, after: Array) -> None:
    """Replaces (classes, rows) of likelihoods with each row's posterior given its whole sequence."""
    n_classes = len(first)
    filtered = np.empty((np.diff(starts).max(), n_classes))
    message, product = np.empty(n_classes), np.empty(n_classes)
    for sequence in range(len(starts) - 1):
        start, length = starts[sequence], starts[sequence + 1] - starts[sequence]
        message[:] = first
        for t in range(length):
            total = 0.0
            for c in range(n_classes):
                filtered[t, c] = message[c] * likelihoods[c, start + t]
                total += filtered[t, c]
            for c in range(n_classes):
                onward = 0.0
                for previous in range(n_classes):
                    onward += filtered[t, previous] * transitions[previous, c]
                message[c] = onward / total
        product[:] = after
        for t in range(length - 1, -1, -1):
            scale = total = 0.0
            for c in range(n_classes):
                backward = 0.0
                for following in range(n_classes):
                    backward += transitions[c, following] * product[following]
                message[c] = backward
                scale += product[c]
                total += backward * filtered[t, c]
            for c in range(n_classes):
                product[c] = message[c] * likelihoods[c, start + t] / scale
                likelihoods[c, start + t] = message[c] * filtered[t, c] / total


@kernel
def transfer(likelihoods: Array, transitions: Array) -> Array:
    """The product over rows of diag(likelihood) @ transitions, up to a factor."""
    n_classes, n_rows = likelihoods.shape
    product, step = np.eye(n_classes), np.empty((n_classes, n_classes))
    for t in range(n_rows):
        step[:] = 0.0
        for origin in range(n_classes):
            for c in range(n_classes):
                weight = product[origin, c] * likelihoods[c, t]
                for following in range(n_classes):
                    step[origin, following] += weight * transitions[c, following]
        total = step.sum()
        for origin in range(n_classes):
            for c in range(n_classes):
                product[origin, c] = step[origin, c] / total
    return product


@kernel
def best_legal_path(gains: Array, starts: Array, may_start: Array, may_follow: Array, chosen: Array) -> None:
    """The allowed path with the highest sum of `gains`, which is (classes, rows)."""
    k = len(gains)
    back, best, after = np.empty((np.diff(starts).max(), k), np.int16), np.empty(k), np.empty(k)
    for sequence in range(len(starts) - 1):
        first, stop = starts[sequence], starts[sequence + 1]
        if first == stop:
            continue
        for now in range(k):
            best[now] = gains[now, first] if may_start[now] else -np.inf
        for row in range(first + 1, stop):
            for now in range(k):
                after[now] = -np.inf
                for before in range(k):
                    if may_follow[before, now] and best[before] > after[now]:
                        after[now], back[row - first, now] = best[before], before
                after[now] += gains[now, row]
            best, after = after, best
        chosen[stop - 1] = best.argmax()
        for row in range(stop - 1, first, -1):
            chosen[row - 1] = back[row - first, chosen[row]]
