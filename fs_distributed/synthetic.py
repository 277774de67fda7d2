"""Made-up votes whose truth is known, for the demo, the examples, tests and benchmarks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fs_distributed._core.arrays import Array


def draw_votes(truth: Array, accuracies: Any, coverage: Any, n_classes: int, rng: np.random.Generator) -> pd.DataFrame:
    """int8 columns lf_0, lf_1… that are independent given the truth; -1 abstains."""
    columns, truth = {}, truth.astype(np.int8)
    for lf, (accuracy, rate) in enumerate(np.broadcast(accuracies, coverage)):
        luck = rng.random(len(truth), np.float32)
        mistake = (truth + rng.integers(1, n_classes, len(truth), np.int8)) % n_classes if n_classes > 2 else 1 - truth
        columns[f"lf_{lf}"] = np.where(luck < rate * accuracy, truth, np.where(luck < rate, mistake, np.int8(-1)))
    return pd.DataFrame(columns)


def make_votes(
    n_rows: int, accuracies: Any, coverage: Any = 0.7, class_balance: Sequence[float] = (0.5, 0.5), seed: Any = 0
) -> pd.DataFrame:
    """Votes, and a column `truth`."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(class_balance), n_rows, p=class_balance)
    return draw_votes(truth, accuracies, coverage, len(class_balance), rng).assign(truth=truth.astype(np.int8))


def make_sequences(
    n_sequences: int,
    length: int,
    accuracies: Any,
    coverage: Any = 0.5,
    stay: float = 0.95,
    n_classes: int = 2,
    seed: Any = 0,
) -> pd.DataFrame:
    """Votes with `video`, `frame` and `truth`, which keeps its class from one frame to the next with chance `stay`."""
    rng = np.random.default_rng(seed)
    moves = rng.integers(1, n_classes, (n_sequences, length)) * (rng.random((n_sequences, length)) > stay)
    moves[:, 0] = rng.integers(0, n_classes, n_sequences)
    truth = (moves.cumsum(axis=1) % n_classes).ravel()
    video, frame = np.divmod(np.arange(len(truth)), length)
    return draw_votes(truth, accuracies, coverage, n_classes, rng).assign(video=video, frame=frame, truth=truth)
