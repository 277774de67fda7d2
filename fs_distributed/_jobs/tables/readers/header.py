"""Finds the column names among the first rows of a CSV file or a sheet, as people save one."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fs_distributed._core.errors import OptionError
from fs_distributed._core.votes.columns import is_vote_name
from fs_distributed._jobs.tables.listing import InputFile

SAMPLE_ROWS = 200
_NUMBER = re.compile(r"[+-]?[0-9]+([.,][0-9]+)?")


class Header(NamedTuple):
    names: tuple[str, ...]
    line: int
    """The last line above the data."""
    keeps_blank_rows: bool
    """Where there are only votes and blank cells abstain, a row of separators is a row without votes."""


def find_header(file: InputFile, sample: Mapping[int, list[str]], header_row: int | None) -> Header | None:
    """`sample` has each row's cells under its line. None if they are all blank."""
    rows = {line: [cell.strip() for cell in cells] for line, cells in sample.items() if "".join(cells).strip()}
    if not rows:
        return None
    if header_row == 0:
        line, cells = 0, list(map(str, range(max(map(len, rows.values())))))
    else:
        line = _find_line(rows) if header_row is None else _given_line(file, rows, header_row)
        cells = rows[line]
    data = [row for below, row in rows.items() if below > line]
    if header_row is None and _looks_like_data(cells, data):
        raise file.error(
            f"line {line} looks like votes, and not like the names of columns. Pass header_row=0 if there is no "
            "header, or else the header's line, counted from 1."
        )
    names = tuple(cell or f"column_{index}" for index, cell in enumerate(cells, 1))
    only_votes = all(is_vote_name(name) or name.isdecimal() for name in names)
    return Header(names, line, only_votes and any(sum(map(bool, row)) < len(names) for row in data))


def names_lfs(cells: Iterable[str]) -> bool:
    return sum(map(is_vote_name, cells)) > 1


def _given_line(file: InputFile, rows: Mapping[int, list[str]], header_row: int) -> int:
    if line := next((line for line in rows if line >= header_row >= 1), None):
        return line
    raise OptionError(f"header_row={header_row} is not among the first lines of {file.url}; they count from 1.")


def _find_line(rows: Mapping[int, list[str]]) -> int:
    """A title fills a cell or two, even where a spreadsheet pads it with separators."""
    used = len({index for cells in rows.values() for index, cell in enumerate(cells) if cell})
    is_indexed = {line: len(cells) == used and all(cells[1:]) for line, cells in rows.items()}  # As pandas writes it.
    wide = [line for line, cells in rows.items() if sum(map(bool, cells)) > used / 2 or is_indexed[line]] or list(rows)
    named = (line for line in wide if names_lfs(rows[line]))
    return wide[0] if any(map(is_vote_name, rows[wide[0]])) else next(named, wide[0])


def _looks_like_data(cells: list[str], data: list[list[str]]) -> bool:
    if any(map(is_vote_name, cells)):
        return False
    filled, below = [cell for cell in cells if cell], {cell for row in data if row != cells for cell in row}
    n_known = sum(cell in below for cell in filled)
    if filled in (list(map(str, range(first, first + len(filled)))) for first in (0, 1)):
        return n_known == len(filled)  # pandas numbers the columns of an array.
    numbers = all(map(_NUMBER.fullmatch, filled))
    return n_known > len(filled) / 2 or (numbers and (len(set(filled)) < len(filled) or len(filled) < len(cells) - 1))
