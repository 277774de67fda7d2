"""The row that a row-wise function is given: the same on every engine."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed._core.votes.tables import Table


class Row(SimpleNamespace):
    """Fields as attributes and as items. Far cheaper than a pandas Series, whose other methods it borrows."""

    def __getitem__(self, name: Any) -> Any:
        return self.__dict__[name] if isinstance(name, str) else pd.Series(self.__dict__)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.__dict__[name] = value

    def __contains__(self, name: str) -> bool:
        return name in self.__dict__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "name" or not hasattr(pd.Series, name):
            raise AttributeError(f"the row has no field {name!r}; it has {', '.join(self.__dict__)}")
        return getattr(pd.Series(self.__dict__), name)


def rows_of(table: Table) -> list[Row]:
    """A missing value is NaN in a column of floats, and None in any other."""
    if isinstance(table, list):
        return [Row({str(name): cell for name, cell in record.items()}) for record in table]
    if isinstance(table, pa.Table):
        names, columns = table.column_names, [_arrow_cells(column) for column in table.columns]
    else:
        names, columns = list(map(str, table.columns)), [cells_of(series) for _, series in table.items()]
    rows = [Row() for _ in range(len(table))]
    for name, cells in zip(names, columns, strict=True):
        set_field(rows, name, cells)
    return rows


def set_field(rows: Sequence[Row], name: str, cells: Sequence[Any]) -> None:
    for row, cell in zip(rows, cells, strict=True):
        row.__dict__[name] = cell


def cells_of(series: pd.Series) -> list[Any]:
    missing = np.nan if pd.api.types.is_float_dtype(series.dtype) else None
    cells: list[Any] = series.astype(object).where(series.notna(), missing).tolist()
    return cells


def _arrow_cells(column: pa.ChunkedArray) -> list[Any]:
    return list(column.to_numpy().tolist() if pa.types.is_floating(column.type) else column.to_pylist())
