"""How a model accounts for one label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.label_space import ABSTAIN
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.label_lists import ANSWERED, LISTED
from fs_distributed._core.votes.records import records_table
from fs_distributed._core.votes.tables import Table, as_table
from fs_distributed._model.multilabel import MultiScorer
from fs_distributed._model.scorer import Scorer


def as_row(row: Any, lfs: Sequence[str]) -> Table:
    if np.ndim(row) == 2:
        return as_table(row)
    if isinstance(row, Mapping):
        return records_table([row], lfs)
    return pd.Series(row, dtype=object).to_frame().T


def explain(scorer: Scorer, votes: Votes) -> pd.DataFrame:
    if votes.n_rows != 1:
        raise ColumnError(f"explain() takes one row, not {votes.n_rows:,}.")
    if isinstance(scorer, MultiScorer):
        return _explain_labels(scorer, votes)
    ((_, block, probabilities, _),) = scorer.blocks(votes, 0, 1)
    table, (lf, voted), classes = scorer.table(block.keys), scorer.indexes(block.keys), scorer.label_space.classes
    cast = voted != ABSTAIN
    scores = np.vstack([scorer.bias, table[cast, :-1]])
    names = [scorer.lfs[i] for i in lf[cast]]
    shown = [
        scorer.label_space.spelled(i) if i < scorer.key_of.shape[1] else key[1]
        for key, i in zip(block.keys, voted, strict=True)
        if i != ABSTAIN
    ]
    if scorer.grouping and votes.groups:
        added, group = np.zeros((len(classes), 1)), votes.groups.among(scorer.grouping.slots)
        scorer.grouping.add(block.one_hot(), lf, scorer.lines(block.keys), group, added)
        scores, names, shown = np.vstack([scores, added.T]), [*names, "(group)"], [*shown, None]
    if not cast.any() and scorer.default_probabilities is not None:
        scores[0] = probabilities[:, 0] if scorer.vote_shares else np.log(probabilities[:, 0])
    if not scorer.vote_shares:
        scores -= scores.mean(axis=1, keepdims=True)  # Only differences between classes matter.
    index = pd.Index(["(prior)", *names, "(probability)"], name="lf")
    frame = pd.DataFrame(np.vstack([scores, probabilities.T]), index=index, columns=list(classes))
    frame.insert(0, "vote", pd.Series([None, *shown, None], index=index, dtype=object), allow_duplicates=True)
    return frame


def _explain_labels(scorer: MultiScorer, votes: Votes) -> pd.DataFrame:
    """The figures are log-odds, which add up for each label by itself."""
    (block,), probabilities = votes.blocks(None, 0, 1), scorer.label(votes).probabilities[:, 0]
    table, lfs = scorer.log_odds(block.keys)[0], np.array([lf for lf, _ in block.keys])
    added = {lf: table[lfs == lf].sum(axis=0) for lf in dict.fromkeys(lfs.tolist())}
    prior = np.log(probabilities / (1 - probabilities)) - table.sum(axis=0)
    index = pd.Index(["(prior)", *added, "(probability)"], name="lf")
    frame = pd.DataFrame([prior, *added.values(), probabilities], index, list(scorer.labelset.labels))
    named = [[value for own, value in block.keys if own == lf and value not in (ANSWERED, LISTED)] for lf in added]
    frame.insert(0, "vote", pd.Series([None, *named, None], index=index, dtype=object), allow_duplicates=True)
    return frame
