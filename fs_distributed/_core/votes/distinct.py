"""The distinct cells of a column, and which of them each row holds."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.encode import for_kernel, silence_nulls
from fs_distributed._core.kernels.text import index_strings
from fs_distributed._core.votes.tables import Column, is_from, is_masked

_OFFSETS = {pa.string(): np.int32, pa.large_string(): np.int64}


def factorize(column: Column) -> tuple[Array, Any]:
    """Each cell's index among the distinct cells (-1 for null), and those cells, of which some may go unused."""
    if is_from(column, "pandas", "Categorical"):
        return column.codes, column.categories
    if isinstance(column, np.ndarray):
        import pandas as pd

        indexes, distinct = pd.factorize(column.astype(column.dtype.newbyteorder("="), copy=False))
        return indexes, distinct
    column = pa.array(column) if is_masked(column) else column
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    numbers, distinct = _short_texts(column) or _any_cells(column)
    apply_nulls(column, numbers)
    numbers -= 1
    return numbers, distinct


def _short_texts(column: pa.Array) -> tuple[Array, pa.Array] | None:
    if column.type not in _OFFSETS or not len(column):
        return None
    _, offsets, text = column.buffers()
    bounds = np.frombuffer(offsets, _OFFSETS[column.type], column.offset + len(column) + 1)[column.offset :]
    numbers = np.empty(len(column), np.int32)
    rows = index_strings(for_kernel(bounds), for_kernel(np.frombuffer(text or b"", np.uint8)), numbers)
    # Taken without the validity bitmap, because a null's empty text may be what stands for real empty strings.
    return (numbers, without_nulls(column).take(rows)) if len(rows) else None


def _any_cells(column: pa.Array) -> tuple[Array, pa.Array]:
    encoded = column if pa.types.is_dictionary(column.type) else pc.dictionary_encode(column)
    return np.add(without_nulls(encoded.indices).to_numpy(), 1, dtype=np.int32, casting="unsafe"), encoded.dictionary


def without_nulls(column: pa.Array) -> pa.Array:
    """The same buffers, with whatever lies under each null taken for a value."""
    return pa.Array.from_buffers(column.type, len(column), [None, *column.buffers()[1:]], offset=column.offset)


def apply_nulls(column: pa.Array, codes: Array) -> None:
    """Sets the code of each null to 0."""
    if column.null_count and pa.types.is_null(column.type):
        codes[:] = 0
    elif column.null_count:
        silence_nulls(for_kernel(np.frombuffer(column.buffers()[0], np.uint8)), column.offset, len(column), codes)
