"""All of a row's votes in one cell: a list, a struct or a map. The LFs are named votes[0] or votes[name]."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.errors import VoteError, listed
from fs_distributed._core.votes.blocks import Votes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.listed import ListedVotes
from fs_distributed._core.votes.tables import Column

_JSON = re.compile(r"(?s)\[.*,.*\]|\{.*\}")


class MapVotes(ListedVotes):
    long = True


def nested_name(lfs: Sequence[str]) -> str | None:
    """The column whose parts these LFs are."""
    name = lfs[0].partition("[")[0]
    return name if all(lf.startswith(name + "[") and lf.endswith("]") for lf in lfs) else None


def read_nested(column: Column, lfs: Sequence[str]) -> Votes | None:
    """None if the column is flat. `lfs` is its own name, or the LFs that a model expects in it."""
    name, expected = (known, lfs) if (known := nested_name(lfs)) else (lfs[0], ())
    cells = _as_nested(column, name)
    if cells is None:
        if len(lfs) > 1 or not len(column):
            if _first(column) is None:
                return DenseVotes(lfs, [pa.nulls(len(column))] * len(lfs))
            raise VoteError(f"{name!r} is flat, and the model needs the votes of {len(lfs)} LFs in it on each row.")
        return None
    if pa.types.is_struct(cells.type):
        return _fields(cells, name, expected)
    return _entries(cells, name) if pa.types.is_map(cells.type) else _places(cells, name, expected)


def _places(lists: pa.Array, name: str, expected: Sequence[str]) -> Votes:
    lengths = sorted(
        {*pc.unique(pc.list_value_length(lists).fill_null(0)).to_pylist(), *[len(expected)] * bool(expected)}
    )
    if len(lengths) > 1 or not lengths[0]:
        raise VoteError(
            f"{name!r} holds a list of {lengths[0]} votes where {lengths[-1] or 'some'} are expected. Each row needs "
            "a place for every LF, with null or the abstain value where it does not vote."
        )
    cells, (width,) = pc.list_flatten(lists), lengths
    lfs = [f"{name}[{index}]" for index in range(width)]
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return DenseVotes(lfs, list((rows := cells.to_numpy().reshape(-1, width)).T), rows)
    return DenseVotes(lfs, [cells.take(np.arange(index, len(cells), width)) for index in range(width)])


def _fields(structs: pa.Array, name: str, expected: Sequence[str]) -> Votes:
    fields = {f"{name}[{field.name}]": cells for field, cells in zip(structs.type, structs.flatten(), strict=True)}
    if missing := [lf for lf in expected if lf not in fields]:
        raise VoteError(f"The model needs the LF {listed(missing)}, but {name!r} has no such field.")
    return DenseVotes(lfs := list(expected or fields), [fields[lf] for lf in lfs])


def _entries(maps: pa.Array, name: str) -> Votes:
    """An LF that a row leaves out abstains, as in a long table."""
    lists = maps.cast(pa.list_(pa.struct([maps.type.key_field, maps.type.item_field])))
    sources, cells = pc.list_flatten(lists).flatten()
    sources = pc.dictionary_encode(sources)
    lfs = [f"{name}[{source}]" for source in sources.dictionary.to_pylist()]
    return MapVotes(lfs, len(maps), pc.list_parent_indices(lists).to_numpy(), sources.indices.to_numpy(), cells, name)


def _first(column: Column) -> Any:
    """Of the cells that are not null."""
    if isinstance(column, np.ndarray):
        return next((cell for cell in column if cell is not None and cell is not np.nan), None)
    return next(
        (
            cell.as_py()
            for cell in (column if isinstance(column, pa.ChunkedArray) else pa.array(column))
            if cell.is_valid
        ),
        None,
    )


def _as_nested(column: Column, name: str) -> pa.Array | None:
    """CSV holds JSON, and pandas holds a map as a dict or as a list of pairs."""
    if isinstance(column, pa.Array | pa.ChunkedArray) and pa.types.is_nested(column.type):
        whole = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        return whole if len(whole) else None
    is_text = isinstance(first := _first(column), str) and _JSON.fullmatch(first)
    if not is_text and not isinstance(first, list | tuple | np.ndarray | Mapping):
        return None
    try:
        rows = [_parsed(row) for row in pa.array(column, from_pandas=True).to_pylist()] if is_text else column
        sample = next((row for row in rows if isinstance(row, list | tuple | np.ndarray | Mapping) and len(row)), {})
        if isinstance(sample, Mapping) or isinstance(sample[0], tuple):
            maps = [dict(row) if isinstance(row, list | Mapping) else {} for row in rows]
            return pa.array(
                [[(str(k), _text(v)) for k, v in row.items()] for row in maps], pa.map_(pa.string(), pa.string())
            )
        return pa.array([row and list(map(_text, row)) for row in rows] if is_text else rows, from_pandas=True)
    except (ValueError, TypeError, SyntaxError) as error:
        raise VoteError(f"{name!r} holds lists or maps, and not all of them hold votes ({error}).") from None


def _parsed(text: str | None) -> Any:
    """JSON, or Python's own spelling, which pandas writes and into which Dask turns objects."""
    try:
        return json.loads(text or "null")
    except ValueError:
        return ast.literal_eval(str(text))


def _text(cell: Any) -> str | None:
    return None if cell is None or cell != cell else str(cell)
