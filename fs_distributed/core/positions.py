"""The `order_by` column as numbers that sort as its values do."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.errors import ColumnError, VoteError
from fs_distributed.core.tables import Table, arrow_column

_TEXT_FORMS = (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC"))


def required(column: pa.Array, name: Any) -> pa.Array:
    if column.null_count or (pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()):
        raise VoteError(f"{name!r} is null on some rows, so their place in a sequence is unknown. Fill or drop them.")
    return column


def positions(table: Table, name: Any) -> Array:
    column = arrow_column(table, name)
    if column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        column = _parsed(column.cast(pa.large_string()), name)
    kind = required(column, name).type
    if pa.types.is_temporal(kind):
        column = column.view(pa.int64() if kind.bit_width == 64 else pa.int32())
    elif pa.types.is_decimal(kind):
        column = column.cast(pa.int64() if kind.scale == 0 else pa.float64())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise ColumnError(f"order_by={name!r} has the type {kind}. Order by numbers or times.")
    numbers: Array = column.to_numpy()
    return numbers


def _parsed(text: pa.Array, name: Any) -> pa.Array:
    """CSV columns arrive as text, in which 10 would sort before 2."""
    for kind in _TEXT_FORMS:
        with suppress(pa.ArrowInvalid):
            return pc.utf8_trim_whitespace(text).cast(kind)
    raise ColumnError(f"order_by={name!r} holds text such as {text[0].as_py()!r}. Order by numbers or ISO times.")
