"""A bounded, uniform sample of a table's items, with all their columns, as the model labels them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.util import hash_pandas_object
from scipy import sparse

from fs_distributed._api import steps
from fs_distributed._api.frame import Frame
from fs_distributed._api.insight.label_lists import true_lists
from fs_distributed._api.layouts.long import Long
from fs_distributed._api.layouts.wide import Wide
from fs_distributed._api.truth import truth_of
from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import OptionError
from fs_distributed._core.label_space import ABSTAIN
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.tables import Table, arrow_column, take_rows, to_pandas
from fs_distributed._model.model import LabelModel
from fs_distributed._model.multilabel import MultiScorer
from fs_distributed._model.scorer import Scorer
from fs_distributed._model.truth.examples import true_classes

type _Drawn = list[tuple[pd.DataFrame, Array]]
"""Rows with their draws, of which the lowest are kept; or nothing."""
_NEVER = np.iinfo(np.uint64).max


@dataclass(frozen=True)
class Pool:
    items: pd.DataFrame
    """The table's rows; of a long table, the items' keys."""
    votes: Votes


def draw_pool(frame: Frame, model: LabelModel, options: Mapping[str, Any], size: int, seed: int, new: bool) -> Pool:
    """If it is to be `new`, rows that have a true label or no vote give up their place."""
    truth = truth_of(frame, options)
    layout = steps.layout_of(options, truth)
    if isinstance(layout, Long):
        columns = layout.columns_for(frame, model)._replace(truth=truth)
        rows = _draw(frame, columns.needed, partial(_by_key, columns.item, seed), size)
        votes = layout.votes(columns, rows)
        return Pool(to_pandas(votes.items), votes)
    if not isinstance(layout, Wide):
        raise OptionError("Rows cannot be drawn through layout=. Reshape the table first.")
    wide = layout.voting_columns(frame, model)
    read = wide._replace(truth=truth).read
    rows = _draw(frame, frame.columns, partial(_at_random, read if new else None, model.scorer, seed), size)
    if sparse.issparse(frame.native):
        return Pool(rows, wide.read(sparse.csr_array(frame.native)[rows.index]))
    return Pool(rows, read(rows) if truth and truth.columns and len(rows) else wide.read(rows))


def is_new(votes: Votes, scorer: Scorer) -> Array:
    """By row: whether the model has something to say of it, and nobody has given it a true label."""
    voted = scorer.label(votes, probabilities=False).n_votes > 0
    wanted = voted | (scorer.default_class is not None)
    if votes.truth and isinstance(scorer, MultiScorer):
        return np.asarray(wanted & (true_lists(scorer.labelset, votes.truth)[0] == ABSTAIN))
    return wanted & (true_classes(scorer.label_space, votes.truth) == ABSTAIN) if votes.truth else wanted


def _draw(frame: Frame, columns: Sequence[Any], draw: Callable[[Table], Array], size: int) -> pd.DataFrame:
    found = frame.reduce(columns, partial(_draw_part, draw, size), partial(_merge, size))
    return found[0][0] if found else pd.DataFrame(columns=columns)


def _at_random(read: Callable[[Table], Votes] | None, scorer: Scorer, seed: int, part: Table) -> Array:
    """A partition does not know its place, so its first rows stand in for that in the seed."""
    start = _rows(part, np.arange(min(part.shape[0], 20))).to_csv().encode(errors="replace")
    draws = np.random.default_rng([seed, part.shape[0], crc32(start)]).integers(
        _NEVER, size=part.shape[0], dtype=np.uint64
    )
    return np.where(is_new(read(part), scorer), draws, _NEVER) if read else draws


def _by_key(keys: Sequence[Any], seed: int, part: Table) -> Array:
    """All of an item's rows get one draw, wherever they lie."""
    own = pa.table([arrow_column(part, key).cast(pa.string()) for key in keys], list(map(str, keys))).to_pandas()
    return np.asarray(hash_pandas_object(own, index=False, hash_key=f"{seed:016}"[-16:]))


def _draw_part(draw: Callable[[Table], Array], size: int, part: Table) -> _Drawn:
    if not part.shape[0] or not len(rows := _lowest(draws := draw(part), size)):
        return []
    return [(_rows(part, rows), draws[rows])]


def _lowest(draws: Array, size: int) -> Array:
    ordered = np.sort(draws)
    distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return np.flatnonzero(draws < (distinct[size] if len(distinct) > size else _NEVER))


def _rows(part: Table, rows: Array) -> pd.DataFrame:
    """Their index is the frame's own, or else their position."""
    if sparse.issparse(part):
        return pd.DataFrame(index=rows)
    if isinstance(taken := take_rows(part, rows), pd.DataFrame):
        return taken
    if isinstance(taken, np.ndarray):
        return pd.DataFrame(taken, rows)
    plain = [arrow_column(taken, name) for name in taken.column_names]
    return pa.table(plain, taken.column_names).to_pandas(types_mapper=pd.ArrowDtype).set_axis(rows)


def _merge(size: int, parts: list[_Drawn]) -> _Drawn:
    found = [one for part in parts for one in part]
    if len(found) <= 1:
        return found
    kept = _lowest(draws := np.concatenate([draws for _, draws in found]), size)
    return [(pd.concat([rows for rows, _ in found]).iloc[kept], draws[kept])]
