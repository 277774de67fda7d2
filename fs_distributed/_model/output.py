"""The columns that labeling adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.label import decide
from fs_distributed._core.options import PREFIX
from fs_distributed._core.tasks import Task, margins
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._model.scorer import Labels, Scorer


@dataclass(frozen=True)
class Output:
    """The columns that labeling adds, as a `Layout` is told of them."""

    classes: Sequence[Any]
    prefix: str = PREFIX
    probabilities: bool = True
    multilabel: bool = False
    tasks: Sequence[Task] = ()

    @property
    def schema(self) -> pa.Schema:
        """Their names and Arrow types."""
        kind = pa.array(self.classes).type
        fields = [
            ("label", pa.list_(kind) if self.multilabel else kind),
            ("confidence", pa.float64()),
            ("n_votes", pa.int32()),
        ]
        fields += [(f"proba_{name}", pa.float64()) for name in self.classes if self.probabilities]
        schema = [(self.prefix + name, kind) for name, kind in fields]
        for task in self.tasks:
            own = Output(task.classes, f"{self.prefix}{task.name}_", self.probabilities).schema
            schema += [(field.name, field.type) for index, field in enumerate(own) if index != 2]
        return pa.schema(schema)

    def label(self, scorer: Scorer, votes: Votes, *, threaded: bool = False) -> pa.Table:
        return self.table(scorer.label(votes, probabilities=self.probabilities or bool(self.tasks), threaded=threaded))

    def table(self, labels: Labels) -> pa.Table:
        columns = [
            (self._lists if self.multilabel else self._classes)(labels.chosen),
            labels.confidence,
            labels.n_votes,
        ]
        columns += list(labels.probabilities) * self.probabilities
        for task, margin in zip(self.tasks, margins(self.tasks), strict=True):
            own = Labels(
                margin @ labels.probabilities,
                np.empty_like(labels.chosen),
                np.empty(len(labels.chosen)),
                labels.n_votes,
            )
            decide(own.probabilities, own.chosen, own.confidence)
            own.chosen[(labels.n_votes == 0) & (labels.chosen < 0)] = -1
            columns += Output(task.classes, "", self.probabilities).table(own).drop_columns("n_votes").columns
        return pa.table(columns, schema=self.schema)

    def _classes(self, chosen: Array) -> pa.Array:
        decided = chosen >= 0
        validity = None if decided.all() else pa.py_buffer(np.packbits(decided, bitorder="little"))
        # Nulls are put on afterwards, because Arrow takes several times slower around them.
        names = pa.array(self.classes).take(np.maximum(chosen, 0))
        return pa.Array.from_buffers(names.type, len(names), [validity, *names.buffers()[1:]])

    def _lists(self, chosen: Array) -> pa.Array:
        ends, names = (
            np.append(0, np.cumsum((chosen > 0).sum(axis=0))),
            pa.array(self.classes).take(np.nonzero(chosen.T > 0)[1]),
        )
        return pa.ListArray.from_arrays(ends.astype(np.int32), names, mask=pa.array(chosen[0] < 0))
