"""Turns a stretch of one column, of any type, into a line of codes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.encode import OFFSET, for_kernel, look_up, narrow
from fs_distributed._core.symbols import OR
from fs_distributed._core.values import (
    MAX_VALUES,
    Abstain,
    NotAVoteError,
    Value,
    as_truth,
    as_vote,
    is_missing,
    too_many_values,
    value_order,
)
from fs_distributed._core.votes.distinct import apply_nulls, factorize, without_nulls
from fs_distributed._core.votes.tables import Column, is_masked


class Dictionary(NamedTuple):
    codes: Array
    values: list[Value]
    """Sorted; the vote with code c is values[c - 1]."""
    boolean: bool


def abstain_code(abstain: Abstain) -> int:
    return abstain + OFFSET if isinstance(abstain, int) and abs(abstain) < OFFSET else 0


def is_boolean(column: Column) -> bool:
    return bool(column.dtype.kind == "b" if hasattr(column, "dtype") else pa.types.is_boolean(column.type))


def is_numeric(array: Array) -> bool:
    """Whether the kernels take this type as it is."""
    return array.dtype.isnative and (array.dtype.kind in "biu" or array.dtype.char in "fd")


def encode_numbers(column: Column, silent: int, line: Array) -> bool:
    """The fast path, for small whole numbers. False if the column needs a dictionary."""
    if isinstance(column, np.ndarray):
        return is_numeric(column) and narrow(for_kernel(column), silent, line)
    if is_masked(column):
        # pandas' own conversions are forty times slower than assigning to an array around our buffers.
        values, missing = np.empty(len(column), column.dtype.numpy_dtype), np.empty(len(column), bool)
        type(column)(values, missing, copy=False)[:] = column
        if narrow(for_kernel(values), silent, line):
            line[: len(column)] &= missing.view(np.uint8) - np.uint8(1)
            return True
        column = pa.array(column)
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        return False
    if pa.types.is_boolean(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.int8())
    if not (pa.types.is_integer(column.type) or column.type in (pa.float32(), pa.float64())):
        return False
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if len(chunk) and not _encode_chunk(chunk, silent, line):
            return False
        line = line[len(chunk) :]
    return True


def _encode_chunk(chunk: pa.Array, silent: int, line: Array) -> bool:
    if not narrow(for_kernel(without_nulls(chunk).to_numpy()), silent, line):
        # The bytes under a null are arbitrary, and may be all that did not fit.
        return chunk.null_count > 0 and narrow(for_kernel(chunk.to_numpy(zero_copy_only=False)), silent, line)
    apply_nulls(chunk, line)
    return True


def encode_dictionary(column: Column, abstain: Abstain) -> Dictionary:
    """The general path: reads each distinct cell once. Raises NotAVoteError."""
    try:
        indexes, distinct = factorize(lists_as_text(column))
    except TypeError, pa.ArrowException:
        raise NotAVoteError(
            "nested values. A vote is an integer, a boolean, text or a list of those; leave it out of lfs="
        ) from None
    try:
        used = np.arange(len(distinct))
        votes = _votes(distinct, used)
    except NotAVoteError:
        # A categorical may list categories that no row has, and those are not votes.
        used = np.unique(indexes[indexes >= 0])
        votes = _votes(distinct, used)
    if any(isinstance(as_truth(vote), str) and vote != abstain and not is_missing(vote) for vote in votes):
        votes = [str(vote) if isinstance(vote, bool) and vote != abstain else vote for vote in votes]
    cast = [vote for vote in votes if vote is not None and vote != abstain]
    values = sorted({vote if isinstance(vote, str) else int(vote) for vote in cast}, key=value_order)
    code_of: dict[Value | None, int] = {value: code for code, value in enumerate(values, 1)}
    codes = np.zeros(len(distinct) + 1, np.uint8 if len(values) < 256 else np.uint16)
    codes[used] = [code_of.get(vote, 0) for vote in votes]
    boolean = all(isinstance(as_truth(vote), bool) or is_missing(vote) for vote in cast)
    return Dictionary(look_up(codes, for_kernel(indexes)), values, boolean)


def is_list(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        cells = (
            (cell for cell in column if cell is not None and cell is not np.nan) if column.dtype == object else iter(())
        )
        return isinstance(next(cells, None), list | tuple | set | np.ndarray)
    return isinstance(getattr(column, "type", None), pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def lists_as_text(column: Column) -> Column:
    """As a|b, and an empty list as []."""
    if not is_list(column):
        return column
    lists = pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
    text = pc.binary_join(lists.cast(pa.list_(pa.string())), OR)
    return pc.if_else(pc.equal(text, ""), "[]", text)


def _votes(distinct: Column, used: Array) -> list[Value | None]:
    votes = [as_vote(cell) for cell in distinct.take(used[: MAX_VALUES + 3]).tolist()]
    if len(used) > MAX_VALUES + 2:  # The abstain value and the empty string come on top.
        raise NotAVoteError(too_many_values(votes[-1]))
    return votes
