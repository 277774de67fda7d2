"""One sheet of an Excel workbook. It is small and slow to parse, so it is read once and kept."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from io import BytesIO
from itertools import islice, zip_longest
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from fs_distributed._core.errors import OptionError, listed
from fs_distributed._core.options import InputOptions
from fs_distributed._core.votes.columns import normal_name
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.header import SAMPLE_ROWS, find_header, names_lfs
from fs_distributed._jobs.tables.readers.split import Description, Split

_TYPES: dict[tuple[type, ...], pa.DataType] = {
    (bool,): pa.bool_(),
    (int,): pa.int64(),
    (float,): pa.float64(),
    (datetime,): pa.timestamp("us"),
}


@dataclass(frozen=True)
class SheetSplit(Split):
    table: pa.Table

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        yield self.table


def describe_xlsx(file: InputFile, options: InputOptions) -> Description:
    with file.open() as stream, warnings.catch_warnings(action="ignore", category=UserWarning):  # They are of styles.
        content = stream.read()
        try:
            return _describe(file, content, options)
        except (BadZipFile, KeyError, SyntaxError) as error:
            raise file.error(f"it is damaged, has a password, or is no workbook ({error}). Save it again.") from error


def _describe(file: InputFile, content: bytes, options: InputOptions) -> Description:
    sheets = _sheets(content, computed=True)
    samples = {name: _sample(sheet) for name, sheet in sheets.items()}
    name = _choose(file, samples, options.get("sheet"))
    if name is None or (header := find_header(file, samples[name], options.get("header_row"))) is None:
        return Description(pa.schema([]), [])
    rows = list(islice(sheets[name].values, header.line, None))
    filled = [index for index, row in enumerate(rows) if any(cell not in (None, "") for cell in row)]
    rows = rows[: filled[-1] + 1] if header.keeps_blank_rows else [rows[index] for index in filled]
    columns = {}
    for index, (title, *cells) in enumerate(zip_longest(header.names, *rows), 1):
        if any(cell is not None for cell in cells) or title not in (None, f"column_{index}"):
            columns[index] = title or f"column_{index}", _column(cells)
    if blank := [index for index, (_, column) in columns.items() if column.null_count == len(column)]:
        _check_computed(file, _sheets(content, computed=False)[name], blank)
    table = pa.table([column for _, column in columns.values()], [title for title, _ in columns.values()])
    return Description(table.schema, [SheetSplit(file, table)])


def _sheets(content: bytes, computed: bool) -> dict[str, Any]:
    import openpyxl

    sheets = openpyxl.load_workbook(BytesIO(content), read_only=True, data_only=computed).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs record too few rows, and the rest would be left out.
    return {sheet.title: sheet for sheet in sheets}


def _sample(sheet: Any) -> dict[int, list[str]]:
    return {line: [_text(cell) or "" for cell in row] for line, row in enumerate(islice(sheet.values, SAMPLE_ROWS), 1)}


def _choose(file: InputFile, samples: Mapping[str, Mapping[int, list[str]]], wanted: str | None) -> str | None:
    if wanted is not None:
        if name := next((name for name in samples if normal_name(name) == normal_name(wanted)), None):
            return name
        raise OptionError(f"sheet={wanted!r} is not in {file.url}, which has {listed(samples)}.")
    filled = [name for name, rows in samples.items() if any(map(any, rows.values()))]
    voting = [name for name in filled if any(map(names_lfs, samples[name].values()))]
    if len(names := voting or filled) > 1:
        raise file.error(f"the sheets {listed(names)} may each hold the votes. Choose one with sheet=.")
    return names[0] if names else None


def _check_computed(file: InputFile, sheet: Any, columns: Sequence[int]) -> None:
    """A program that writes formulas leaves their values to Excel, and until then they read as blank."""
    for row in islice(sheet.rows, SAMPLE_ROWS):
        for cell in (row[index - 1] for index in columns if index <= len(row)):
            if cell.data_type == "f":
                raise file.error(
                    f"the formula in {cell.coordinate} has no value. Open it in a spreadsheet and save it."
                )


def _column(cells: Sequence[Any]) -> pa.Array:
    """Of the one type that holds every cell, and else text."""
    kinds = tuple({type(cell) for cell in cells} - {type(None)})
    if any(type(cell) is int and abs(cell) >= 2 ** (53 if float in kinds else 63) for cell in cells):
        kinds = ()
    if kind := _TYPES.get((float,) if set(kinds) == {int, float} else kinds):
        return pa.array(cells, kind)
    return pa.array([_text(cell) or None for cell in cells], pa.string())


def _text(cell: Any) -> str | None:
    from openpyxl.utils.escape import unescape

    return None if cell is None else unescape(str(cell))
