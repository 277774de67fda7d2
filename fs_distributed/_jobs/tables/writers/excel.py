"""Rows as an Excel workbook, in which text stays text and no digit is rounded away."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, time
from io import BytesIO
from typing import Any

import pyarrow.parquet as pq

from fs_distributed._core.errors import LimitError

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767
_DIGITS = 15
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def check_size(n_rows: float, n_columns: int) -> None:
    if n_rows > MAX_ROWS or n_columns > MAX_COLUMNS:
        raise LimitError(
            f"A sheet holds {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns, and this table has {n_rows:,} and "
            f"{n_columns:,}. Write CSV or Parquet."
        )


def write_workbook(parts: Iterable[Any], names: Sequence[str], sink: Any) -> None:
    """`parts` are open Parquet files."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    sheet = (book := Workbook(write_only=True)).create_sheet("labels")

    def as_cell(name: str, value: Any) -> Any:
        if _fits(value):
            return value
        text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", str(value))
        if len(text) > MAX_CHARACTERS:
            raise LimitError(f"A cell of {name!r} is past Excel's {MAX_CHARACTERS:,} characters. Write CSV or Parquet.")
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # Or text that starts with = would be a formula.
        return cell

    sheet.freeze_panes = "A2"
    try:
        sheet.append(list(map(as_cell, names, names, strict=True)))
        for part in parts:
            with part:
                for batch in pq.ParquetFile(part).iter_batches(1 << 13):
                    for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                        sheet.append(list(map(as_cell, names, row, strict=True)))
    finally:
        book.save(content := BytesIO())  # It is also what removes openpyxl's temporary file.
    sink.write(content.getbuffer())


def _fits(value: Any) -> bool:
    """Whether Excel has a type that holds it."""
    if isinstance(value, int | float):
        return math.isfinite(value) if isinstance(value, float) else abs(value) < 10**_DIGITS
    if isinstance(value, date | time):
        exact = getattr(value, "microsecond", 0) % 1000 == 0 and getattr(value, "year", 1901) > 1900
        return exact and getattr(value, "tzinfo", None) is None
    return value is None
