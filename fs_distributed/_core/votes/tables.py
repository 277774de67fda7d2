"""One way to reach the columns of the in-memory frames that a partition can be: pandas, Arrow, NumPy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError
from fs_distributed._core.votes.versions import as_attrs

type Table = Any
type Column = Any
"""A NumPy array, an Arrow array, or a pandas categorical or nullable array: all slice without copying."""


def is_from(data: Any, module: str, kind: str) -> bool:
    """isinstance that imports nothing: an object's own library is already loaded."""
    return isinstance(data, getattr(sys.modules.get(module), kind, ()))


def is_masked(column: Column) -> bool:
    """Whether it is one of pandas' nullable arrays of numbers."""
    return any(is_from(column, "pandas.arrays", kind) for kind in ("IntegerArray", "FloatingArray", "BooleanArray"))


def as_table(data: Any) -> Table:
    """A pandas frame, an Arrow table, a 2-D array or a sparse matrix."""
    if is_from(data, "pandas", "DataFrame") or isinstance(data, pa.Table) or sparse.issparse(data):
        return data
    if is_from(data, "polars", "DataFrame"):
        return data.to_arrow()
    if isinstance(data, pa.RecordBatch):
        return pa.Table.from_batches([data])
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(np.nan if data.dtype.kind in "iuf" else None), data.data)
    if isinstance(data, list | tuple):
        data = np.array(data, dtype=object)
    if hasattr(data, "__array__") and np.ndim(data) == 2:
        return np.asarray(data)
    shape = f" of shape {data.shape}" if isinstance(data, np.ndarray) else ""
    raise ColumnError(
        f"Votes need a row per item and a column per LF, not a {type(data).__name__}{shape}. Pass a 2-D array, "
        "a sparse matrix, or a pandas, Arrow, Polars (collected), Dask or Spark frame."
    )


def is_matrix(table: Table) -> bool:
    return isinstance(table, np.ndarray) or bool(sparse.issparse(table))


def column_names(table: Table) -> list[Any]:
    if is_matrix(table):
        return list(range(table.shape[1]))
    return list(table.column_names if isinstance(table, pa.Table) else table.columns)


def get_columns(table: Table, names: Sequence[Any]) -> list[Column]:
    if isinstance(table, np.ndarray):
        return [table[:, name] for name in names]
    if sparse.issparse(table):
        raise ColumnError("A sparse matrix holds votes alone. Give true labels beside it, as an array.")
    if isinstance(table, pa.Table):
        return [table.column(name) for name in names]
    return [_from_series(table[name]) for name in names]


def _from_series(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if series.dtype.name == "category" or is_masked(series.array):
        return series.array
    return pa.array(series.array) if hasattr(series.array, "__arrow_array__") else series.to_numpy()


def plain_type(kind: pa.DataType) -> pa.DataType:
    """That of the values, where they are dictionary-encoded."""
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def arrow_column(table: Table, name: Any) -> pa.Array:
    """A column that is not votes, such as a key or a position, as one plain Arrow array."""
    (column,) = get_columns(table, [name])
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except pa.ArrowInvalid, pa.ArrowTypeError:
            raise ColumnError(f"Column {name!r} mixes types. Convert it to one type.") from None
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def to_pandas(table: pa.Table) -> Any:
    """Added columns as pandas ones. Whatever can be null gets a nullable type, so that 1 never becomes 1.0."""
    import pandas as pd

    nullable = {pa.int16(): pd.Int16Dtype(), pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    nullable |= dict.fromkeys([pa.string(), pa.large_string()], pd.StringDtype("pyarrow"))
    return table.to_pandas(types_mapper=nullable.get, split_blocks=True, use_threads=False)


def append_columns(table: Table, added: pa.Table) -> Table:
    """A pandas frame or an Arrow table with more columns; its own are not copied."""
    if isinstance(table, pa.Table):
        schema = pa.schema([*table.schema, *added.schema], table.schema.metadata)
        return pa.Table.from_arrays([*table.columns, *added.columns], schema=schema)
    import pandas as pd

    joined = pd.concat([table, to_pandas(added).set_axis(table.index)], axis=1)
    joined.attrs, joined.columns.name = table.attrs | as_attrs(table, added), table.columns.name
    return joined


def take_rows(table: Table, rows: Array) -> Table:
    """These rows, given in ascending order, of any table but a sparse one."""
    if len(rows) == table.shape[0]:
        return table
    return table[rows] if isinstance(table, np.ndarray) else table.take(rows)
