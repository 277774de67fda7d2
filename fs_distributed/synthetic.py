"""Made-up votes whose truth is known, for the demo, the examples, tests and benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fs_distributed._core.arrays import Array


def draw_votes(truth: Array, accuracies: Any, coverage: Any, n_classes: int, rng: np.random.Generator) -> pd.DataFrame:
    """Columns lf_0, lf_1… that are independent given the truth; -1 abstains. They are int8 up to 64 classes."""
    columns, truth = {}, truth.astype(_integers(n_classes))
    for lf, (accuracy, rate) in enumerate(np.broadcast(accuracies, coverage)):
        luck = rng.random(len(truth), np.float32)
        mistake = (
            (truth + rng.integers(1, n_classes, len(truth), truth.dtype)) % n_classes if n_classes > 2 else 1 - truth
        )
        columns[f"lf_{lf}"] = np.where(luck < rate * accuracy, truth, np.where(luck < rate, mistake, np.int8(-1)))
    return pd.DataFrame(columns)


def _integers(n_classes: int) -> np.dtype[Any]:
    """The smallest type that holds the sum of two classes."""
    return np.min_scalar_type(-2 * n_classes)


def make_votes(
    n_rows: int, accuracies: Any, coverage: Any = 0.7, class_balance: Sequence[float] = (0.5, 0.5), seed: Any = 0
) -> pd.DataFrame:
    """Make a pandas frame of independent votes `lf_0`, `lf_1`…, in which -1 abstains, and a column `truth`.

    Parameters
    ----------
    n_rows : int
        The number of rows.
    accuracies : list of float
        Each LF's chance of being right where it votes.
    coverage : float or list of float
        Each LF's chance of voting.
    class_balance : list of float
        The shares of the classes 0, 1….
    seed : int
        The same seed gives the same frame.

    Examples
    --------
    >>> make_votes(1000, [0.9, 0.8]).columns.tolist()
    ['lf_0', 'lf_1', 'truth']
    """
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(class_balance), n_rows, p=class_balance)
    truth = truth.astype(_integers(len(class_balance)))
    return draw_votes(truth, accuracies, coverage, len(class_balance), rng).assign(truth=truth)


def make_sequences(
    n_sequences: int,
    length: int,
    accuracies: Any,
    coverage: Any = 0.5,
    stay: float = 0.95,
    n_classes: int = 2,
    seed: Any = 0,
) -> pd.DataFrame:
    """Make votes in sequences, with the further columns `video`, `frame` and `truth`.

    Parameters
    ----------
    n_sequences, length : int
        The number of sequences, and of rows in each.
    accuracies, coverage, seed
        As in `make_votes`.
    stay : float
        The chance that a row has the class of the row before.
    n_classes : int
        The number of classes.

    Examples
    --------
    >>> from fs_distributed.synthetic import make_sequences
    >>> make_sequences(2, 50, [0.9, 0.8]).shape
    (100, 5)
    """
    rng = np.random.default_rng(seed)
    moves = rng.integers(1, n_classes, (n_sequences, length)) * (rng.random((n_sequences, length)) > stay)
    moves[:, 0] = rng.integers(0, n_classes, n_sequences)
    truth = (moves.cumsum(axis=1) % n_classes).ravel()
    video, frame = np.divmod(np.arange(len(truth)), length)
    return draw_votes(truth, accuracies, coverage, n_classes, rng).assign(video=video, frame=frame, truth=truth)
