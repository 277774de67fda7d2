"""How a model describes its LFs and accounts for one label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from fs_distributed.core.errors import ColumnError
from fs_distributed.core.evidence import share
from fs_distributed.core.labeling import normalise
from fs_distributed.core.tables import as_table, column_names
from fs_distributed.core.votes import read_votes

if TYPE_CHECKING:
    import pandas as pd

    from fs_distributed.core.model import LabelModel

_NEAR_CHANCE = 0.1
"""Within this share of the way from chance to perfection, a vote says next to nothing."""


def lf_table(model: LabelModel) -> list[dict[str, Any]]:
    """`model.summary()` as plain data. Unknown figures are NaN."""
    profile, accuracies, scores, classes = (
        model.profile,
        model.estimate.accuracies,
        model.estimate.scores,
        model.classes,
    )
    own = scores[np.arange(len(scores)), model.key_class]
    lead = own - (scores.sum(axis=1) - own) / (len(classes) - 1)
    n_keys = np.bincount(model.key_lf, minlength=len(model.lfs))
    weights = share(np.bincount(model.key_lf, lead, len(model.lfs)), n_keys)
    voted = np.split(model.key_class, np.cumsum(n_keys)[:-1])
    low, high = (np.clip(accuracies + z * profile.accuracy_error, 0, 1) for z in (-1.96, 1.96))
    return [
        {
            "lf": name,
            "classes": [classes[index] for index in voted[lf]],
            "coverage": float(profile.coverage[lf]),
            "overlap": float(profile.overlap[lf]),
            "conflict": float(profile.conflict[lf]),
            "accuracy": float(accuracies[lf]),
            "accuracy_low": float(low[lf]),
            "accuracy_high": float(high[lf]),
            "weight": float(weights[lf]),
            "flags": ", ".join(_flags(model, lf, voted[lf])),
        }
        for lf, name in enumerate(model.lfs)
    ]


def _flags(model: LabelModel, lf: int, voted: Any) -> list[str]:
    if not len(voted):
        return ["silent"]
    if len(voted) == 1 and model.profile.coverage[lf] >= 0.999:
        return ["constant"]
    # Guessing among an LF's own classes is right as often as those classes occur.
    chance = model.class_balance[voted].mean()
    edge = (model.estimate.accuracies[lf] - chance) / (1 - chance)
    flags = ["worse-than-chance"] if edge < -_NEAR_CHANCE else ["near-chance"] if edge <= _NEAR_CHANCE else []
    original = model.profile.duplicate_of[lf]
    return flags + ([f"duplicate of {model.lfs[original]}"] if original >= 0 else [])


def explain(model: LabelModel, row: Any) -> pd.DataFrame:
    import pandas as pd

    if np.ndim(row) == 2:
        table = as_table(row)
    else:
        # A mapping lists the votes cast: an LF that it leaves out abstains.
        cells = pd.Series(row, dtype=object)
        absent = [lf for lf in model.lfs if lf not in row] if isinstance(row, dict) else []
        if isinstance(row, dict) and 0 < len(absent) < len(model.lfs):
            cells = pd.Series(dict.fromkeys(absent) | row, dtype=object)
        table = cells.to_frame().T
    votes = read_votes(table, model.vote_columns(column_names(table)), model.lfs)
    if votes.n_rows != 1:
        raise ColumnError(f"explain() takes one row, not {votes.n_rows:,}.")
    (block,) = votes.blocks(model.abstain, 0, 1)
    block.check()
    lookup = model.score_table(block.keys)
    cast = [key for key, counted in zip(block.keys, lookup[:, -1], strict=True) if counted]
    scores = np.vstack([model.estimate.bias, lookup[lookup[:, -1] > 0, :-1]])
    if not cast and (default := model.default_probabilities) is not None:
        scores[0] = default if model.estimate.vote_shares else np.log(default)
    if not model.estimate.vote_shares:
        scores -= scores.mean(axis=1, keepdims=True)  # Only differences between classes matter.
    probabilities = scores.sum(axis=0)[:, None]
    normalise(probabilities, model.estimate.vote_shares)
    index = pd.Index(["(prior)", *(lf for lf, _ in cast), "(probability)"], name="lf")
    frame = pd.DataFrame(np.vstack([scores, probabilities.T]), index=index, columns=model.classes)
    names = [model.classes[model.reading.option_class("row", value)] for _, value in cast]
    frame.insert(0, "vote", pd.Series([None, *names, None], index=index, dtype=object), allow_duplicates=True)
    return frame
