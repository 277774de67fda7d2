"""Finds the separator and the header of a CSV file, as people save one."""

import codecs
import csv
import io
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from fs_distributed._core.errors import OptionError, StorageError, listed
from fs_distributed._core.options import InputOptions
from fs_distributed._core.votes.columns import is_vote_name
from fs_distributed._jobs.tables.listing import InputFile

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 1 << 20
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    encoding: str
    names: tuple[str, ...]
    header_lines: int
    """Lines before the first row of data."""
    preamble: tuple[tuple[str, ...], ...]
    """The rows up to and including the header."""
    keeps_blank_rows: bool
    """Where there are only votes and blank cells abstain, a row of separators is a row without votes."""


class _Row(NamedTuple):
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> list[int]:
        return [index for index, cell in enumerate(self.cells) if cell.strip()]


def csv_dialect(file: InputFile, options: InputOptions) -> CsvDialect | None:
    """None for a file that holds nothing but blank lines."""
    encoding, given = options.get("encoding", "utf-8"), options.get("delimiter")
    given = "\t" if given in ("\\t", "tab") else given
    if given is not None and len(given) != 1:
        raise OptionError(f"delimiter= takes one character, or tab; not {given!r}.")
    try:
        decoder = codecs.getincrementaldecoder(encoding)()
    except LookupError:
        raise OptionError(f"encoding={encoding!r} is unknown. Examples: utf-8, cp1252, utf-16.") from None
    with file.open() as stream:
        sample = stream.read(_SAMPLE_BYTES)
        text = decoder.decode(sample).removeprefix("\ufeff")
    complete = len(sample) < _SAMPLE_BYTES
    readings = {delimiter: _rows(text, delimiter, complete) for delimiter in given or _DELIMITERS}
    delimiter = given or _delimiter(file, readings)
    rows = [row for row in readings[delimiter] if row.filled]
    if not rows:
        return None
    header = _header(file, rows, options.get("header_row"))
    names = tuple(cell.strip() or f"column_{index}" for index, cell in enumerate(header.cells, 1))
    data = rows[rows.index(header) + 1 :]
    blanks_abstain = all(map(is_vote_name, names)) and any(len(row.filled) < len(names) for row in data)
    preamble = tuple(tuple(row.cells) for row in rows[: rows.index(header) + 1])
    return CsvDialect(delimiter, encoding, names, header.last_line, preamble, blanks_abstain)


def _rows(text: str, delimiter: str, complete: bool) -> list[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), _SAMPLE_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    rows = [_Row(cells, reader.line_num) for cells in islice(reader, _SAMPLE_ROWS)]
    return rows if complete else rows[:-1] or rows


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """How many rows share the commonest width above one, and that width."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1 and row.filled)
    return max(((count, width) for width, count in widths.items()), default=(0, 1))


def _delimiter(file: InputFile, readings: dict[str, list[_Row]]) -> str:
    fits = {delimiter: _usual_width(rows) for delimiter, rows in readings.items()}
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1 and fits[best[0]][0]:
        raise StorageError(f"{file.location} splits evenly at each of {listed(best)}. Choose one with delimiter=.")
    return best[0]


def _header(file: InputFile, rows: list[_Row], header_row: int | None) -> _Row:
    if header_row is not None:
        if header := next((row for row in rows if row.last_line >= header_row >= 1), None):
            return header
        raise OptionError(
            f"header_row={header_row} is not among the first lines of {file.location}; they count from 1."
        )
    # A title fills a cell or two, even where a spreadsheet pads it with separators.
    used = len({index for row in rows for index in row.filled})
    header = next((row for row in rows if len(row.filled) > used / 2), rows[0])
    if rows.index(header) and all(cell.strip().lstrip("+-").isdecimal() for cell in header.cells if cell.strip()):
        raise StorageError(f"Cannot find the header of {file.location}. Give its line with header_row=.")
    return header
