"""A label model that follows a stream of votes, in one process."""

from threading import Lock
from typing import Any, Unpack

from fs_distributed._api import steps
from fs_distributed._api.window import Window
from fs_distributed._core.arrays import Floats
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.options import CountOptions, FitOptions, SolveOptions, only, takes
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import check_solve_options

_LOCK = Lock()
"""Held only to add counts. One for all models, because a lock of its own could not be pickled."""


@takes(FitOptions)
class OnlineModel:
    """A label model that follows a stream of votes, in one process. Threads may share it.

    Parameters
    ----------
    window : int, optional
        How many of the last batches to learn from. Default: all.
    decay : float, optional
        Each batch's weight, relative to the next one's.
    {options}

    Examples
    --------
    >>> online = fsd.OnlineModel(abstain=-1, window=2)
    >>> for seed in range(3):
    ...     probabilities = online.partial_fit(batch := make_votes(500, [0.8] * 3, seed=seed)).predict_proba(batch)
    >>> online.counts.n_rows
    1000
    """

    def __init__(self, *, window: int | None = None, decay: float | None = None, **options: Unpack[FitOptions]) -> None:
        check_solve_options(only(options, SolveOptions))
        self._options, self._window = options, Window(window, decay)
        self._newest = VoteCounts()
        self._solved: tuple[VoteCounts, LabelModel] | None = None
        """The model, with the batch that was the newest when it was solved."""

    def partial_fit(self, votes: Any) -> OnlineModel:
        """Add a batch. Solving waits until the model is next used."""
        counts = steps.count(votes, **only(self._options, CountOptions))
        if counts.n_rows:
            with _LOCK:
                self._window.push(counts)
                self._newest = counts
        return self

    @property
    def counts(self) -> VoteCounts:
        """The counts of the window."""
        with _LOCK:
            return Window.current(self._window.total, self._newest)

    @property
    def model(self) -> LabelModel:
        """The current model."""
        newest, solved = self._newest, self._solved
        if solved is None or solved[0] is not newest:
            solved = self._solved = newest, steps.solve(self.counts, **only(self._options, SolveOptions))
        return solved[1]

    def predict_proba(self, votes: Any) -> Floats:
        """As `LabelModel.predict_proba`, with the current model."""
        return self.model.predict_proba(votes)

    def predict(self, votes: Any) -> Any:
        """As `LabelModel.predict`, with the current model."""
        return self.model.predict(votes)
