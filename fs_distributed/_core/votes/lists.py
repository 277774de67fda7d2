"""Votes held as one list a row, as WRENCH has them. The LFs are named by position: weak_labels[0], and so on."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.errors import VoteError
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.tables import Column


def list_name(lfs: Sequence[str]) -> str | None:
    """The column whose lists these LFs are the positions of."""
    if not lfs[0].endswith("[0]"):
        return None
    name = lfs[0].removesuffix("[0]")
    return name if list(lfs) == [f"{name}[{index}]" for index in range(len(lfs))] else None


def read_lists(column: Column, lfs: Sequence[str]) -> DenseVotes | None:
    """None if the column holds no lists. `lfs` is its own name, or the LFs that a model expects in it."""
    name, expected = (known, [len(lfs)]) if (known := list_name(lfs)) else (lfs[0], [])
    if not len(column):
        return DenseVotes(lfs, [np.zeros(0, np.int8)] * len(lfs))
    if (lists := _as_lists(column, name)) is None:
        if len(lfs) > 1:
            raise VoteError(f"{name!r} holds no lists, and the model needs one of {len(lfs)} votes on each row.")
        return None
    lengths = sorted({*pc.unique(pc.list_value_length(lists).fill_null(0)).to_pylist(), *expected})
    if len(lengths) > 1 or not lengths[0]:
        raise VoteError(
            f"{name!r} holds a list of {lengths[0]} votes where {lengths[-1] or 'some'} are expected. Each row needs "
            "a place for every LF, with null or the abstain value where it does not vote."
        )
    cells, (width,) = pc.list_flatten(lists), lengths
    columns = [cells.take(np.arange(index, len(cells), width)) for index in range(width)]
    return DenseVotes([f"{name}[{index}]" for index in range(width)], columns)


def _as_lists(column: Column, name: str) -> pa.Array | None:
    """CSV holds a list as its JSON."""
    first = column[:1].tolist()[0] if isinstance(column, np.ndarray) else pa.array(column[:1])[0].as_py()
    is_text = isinstance(first, str) and re.fullmatch(r"\[.*,.*\]", first)
    if not is_text and not isinstance(first, list | tuple | np.ndarray):
        return None
    if isinstance(column, pa.Array | pa.ChunkedArray) and not is_text:
        return column
    try:
        if not is_text:
            return pa.array(column, from_pandas=True)
        rows = [json.loads(row or "[]") for row in pa.array(column, from_pandas=True).to_pylist()]
        return pa.array([[cell if cell is None else str(cell) for cell in row] for row in rows])
    except (ValueError, TypeError) as error:
        raise VoteError(f"{name!r} holds lists, and not all of them are lists of votes ({error}).") from None
