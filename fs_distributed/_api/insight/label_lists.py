"""Scores several labels a row. Each label of each row is one question, so F1 is micro F1."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from fs_distributed._api.insight.scores import Tally, tally
from fs_distributed._core.arrays import Array, share
from fs_distributed._core.label_space import ABSTAIN
from fs_distributed._core.multilabel import Labelset
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.tables import Table, arrow_column, take_rows
from fs_distributed._core.votes.truth import TrueLabels, TruthSource
from fs_distributed._model.multilabel import MultiScorer
from fs_distributed._model.scorer import Labels


def true_lists(labelset: Labelset, truth: TrueLabels) -> Array:
    """(labels, rows) of 1 and 0, or of -1 where the row's labels are unknown."""
    members = np.full((len(truth.values) + 1, len(labelset.labels)), ABSTAIN)
    used = np.flatnonzero(np.bincount(truth.codes)[1:])
    members[used + 1] = labelset.members(truth.name, [truth.values[index] for index in used.tolist()])
    return members[truth.codes].T


def tally_lists(
    scorer: MultiScorer, truth: TruthSource, label: Any, columns: Sequence[Any], votes: VoteColumns | None, part: Table
) -> Tally:
    """Majority vote gives a label that has more votes for it than against, so of rules it is their union."""
    actual = true_lists(scorer.labelset, truth.read(part))
    if not len(known := np.flatnonzero(actual[0] != ABSTAIN)):
        return {}
    part, actual = take_rows(part, known), actual[:, known].ravel()
    chosen = true_lists(scorer.labelset, TruthSource(str(label), [label]).read(part)).clip(0).ravel()
    yes = np.ravel([arrow_column(part, name).cast(pa.float64()) for name in columns] or np.full(len(actual), np.nan))
    labels = Labels(np.array([1 - yes, yes]), chosen, np.nan_to_num(np.maximum(yes, 1 - yes)), np.ones(len(actual)))
    shares = None
    if votes:
        tallies = scorer.tallies(votes.read(part)).reshape(2, -1)
        tallies[0] += ~tallies.any(axis=0)
        shares = share(tallies, tallies.sum(axis=0))
    return tally(actual, np.ones(len(actual)), labels, shares)
