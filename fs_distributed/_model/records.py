"""Labels a few dicts without making a table of them, which would take longer than all the rest."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fs_distributed._core.values import NotAVoteError, as_vote
from fs_distributed._model.scorer import Labels, Scorer

_MAX_RECORDS, _MAX_REMEMBERED = 200, 100_000


class RecordScorer:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._start = scorer, [*scorer.bias.tolist(), 0.0]
        self._lines: dict[tuple[str, type, Any], list[float]] = {}

    def label(self, records: Sequence[Mapping[str, Any]]) -> Labels | None:
        """None where a table is faster, or must say what a key or a cell means."""
        if len(records) > _MAX_RECORDS:
            return None
        sums = np.empty((len(records), len(self._start)))
        try:
            for index, record in enumerate(records):
                cast = [
                    self._line(lf, cell) for lf in self._scorer.lfs if (cell := record[lf]) is not None and cell == cell
                ]
                sums[index] = list(map(sum, zip(self._start, *cast, strict=True)))
        except KeyError, TypeError, NotAVoteError:
            return None
        return self._scorer.from_scores(sums[:, :-1], sums[:, -1].astype(np.int32))

    def _line(self, lf: str, cell: Any) -> list[float]:
        if (line := self._lines.get(key := (lf, type(cell), cell))) is None:
            vote = as_vote(cell)
            line = [0.0] * len(self._start) if vote is None else self._scorer.table([(lf, vote)])[0].tolist()
            if len(self._lines) < _MAX_REMEMBERED:
                self._lines[key] = line
        return line
