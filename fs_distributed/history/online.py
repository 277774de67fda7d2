"""A label model that follows a stream of votes, in one process."""

from __future__ import annotations

from typing import Any, Unpack

from fs_distributed import api
from fs_distributed.core.counts import VoteCounts
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.evidence import Floats
from fs_distributed.core.model import LabelModel
from fs_distributed.core.options import CountOptions, FitOptions, SolveOptions, check_options, only
from fs_distributed.history.window import Window
from fs_distributed.solving import check_solve_options, solve


class OnlineModel:
    """Learns from the last `window` batches, or from all with `decay` per batch. Takes the options of `fit`."""

    def __init__(self, *, window: int | None = None, decay: float | None = None, **options: Unpack[FitOptions]) -> None:
        check_options(options, FitOptions)
        check_solve_options(only(options, SolveOptions))
        self._options, self._window = options, Window(window, decay)
        self._newest = VoteCounts()
        self._model: LabelModel | None = None

    def partial_fit(self, votes: Any) -> OnlineModel:
        """Adds a batch. Solving waits until the model is next used."""
        counts = api.count(votes, **only(self._options, CountOptions))
        if counts.n_rows:
            self._window.push(counts)
            self._newest, self._model = counts, None
        return self

    @property
    def counts(self) -> VoteCounts:
        return Window.current(self._window.total, self._newest)

    @property
    def model(self) -> LabelModel:
        if self._model is None:
            self._model = solve(self.counts, **only(self._options, SolveOptions))
        return self._model

    def predict_proba(self, votes: Any) -> Floats:
        return self.model.predict_proba(votes)

    def predict(self, votes: Any) -> Array:
        return self.model.predict(votes)
