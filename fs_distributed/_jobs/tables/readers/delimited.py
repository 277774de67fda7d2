"""CSV and TSV. Every column is read as text, so that nothing is reinterpreted.

Python's `csv` module, in strict mode, says what a file holds: Arrow, DuckDB and Polars each lose or change rows
around a stray quote (docs/benchmarks.md). Arrow is much faster, and takes each block that has no such quote.
"""

import csv
import io
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fs_distributed._core.errors import OptionError, StorageError, listed
from fs_distributed._core.options import InputOptions, choice
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers import quotes
from fs_distributed._jobs.tables.readers.header import SAMPLE_ROWS, Header, find_header, names_lfs
from fs_distributed._jobs.tables.readers.split import (
    MAX_ROW_BYTES,
    Description,
    Span,
    TextSplit,
    count_lines,
    not_utf8,
    open_text,
)

_DELIMITERS = ",;\t|"
_SAMPLE_BYTES = 1 << 20
_TITLE_ROWS = 10
_BLOCK_BYTES = 1 << 23


def describe_csv(file: InputFile, options: InputOptions) -> Description:
    encoding, given, quoting = options.get("encoding"), options.get("delimiter"), options.get("quoting")
    given = "\t" if given in ("\\t", "tab") else given
    if given is not None and (len(given) != 1 or not given.isascii() or given in '"\r\n'):
        raise OptionError(f"delimiter= takes one ASCII character, or tab; not {given!r}.")
    with open_text(file, encoding) as stream:
        text = (stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)).decode(errors="replace")
    readings = {delimiter: _first_rows(text, delimiter) for delimiter in given or _DELIMITERS}
    delimiter = given or _delimiter(file, readings)
    if (header := find_header(file, readings[delimiter], options.get("header_row"))) is None:
        return Description(pa.schema([]), [])
    if "\N{REPLACEMENT CHARACTER}" in "".join(header.names):
        raise not_utf8(file, header.line)
    spaced = all(re.match(r" \S", cell) for cell in readings[delimiter].get(header.line, ["", ""])[1:])
    split = CsvSplit(file, encoding, header, delimiter, spaced, quoting and choice("quoting", quoting, quotes.STYLES))
    return Description(split.schema, split.divided(split.starts() if split.can_divide else ()))


def _first_rows(text: str, delimiter: str) -> dict[int, list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    return {reader.line_num: cells for cells in islice(reader, SAMPLE_ROWS)}  # noqa: B035


def _delimiter(file: InputFile, readings: Mapping[str, Mapping[int, list[str]]]) -> str:
    """The one that sets names of LFs apart, then that splits the first full line, and then the most rows alike."""

    def fit(rows: Iterable[list[str]]) -> tuple[bool, int, int]:
        widths = [len(cells) for cells in rows if "".join(cells).strip()]
        n_rows, width = max(((n, width) for width, n in Counter(widths).items() if width > 1), default=(0, 1))
        return width > 1 and widths[0] >= max(widths), n_rows, width

    fits = {delimiter: fit(rows.values()) for delimiter, rows in readings.items()}
    even = max(n_rows for _, n_rows, _ in fits.values())
    ranks = {name: (first and 2 * n_rows > even, n_rows, width) for name, (first, n_rows, width) in fits.items()}
    naming = [name for name, rows in readings.items() if any(map(names_lfs, islice(rows.values(), _TITLE_ROWS)))]
    ranks = {name: ranks[name] for name in naming} or ranks
    best = [delimiter for delimiter, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and even:
        raise StorageError(f"{file.url} splits evenly at each of {listed(best)}. Choose one with delimiter=.")
    return best[0]


@dataclass(frozen=True)
class CsvSplit(TextSplit):
    header: Header
    delimiter: str
    spaced: bool
    """Whether a space follows each separator."""
    quoting: str | None
    style: str | None = None
    """Unless `quoting` is given, the first block with a quote in it settles it."""

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([(name, pa.string()) for name in self.header.names])

    def _blocks(self) -> Iterator[tuple[bytes, int, CsvSplit]]:
        """Each with the lines before it, and the split that would start after it."""
        with open_text(self.file, self.encoding) as stream:
            line, style, rest = self.span.line or self.header.line, self.style or self.quoting, b""
            if self.span.start:
                stream.seek(self.span.start)
            else:
                lines: list[bytes] = []
                while len(lines) < line and (raw := stream.readline()):
                    lines += raw.splitlines(True)
                rest = b"".join(lines[line:])
            while block := rest + stream.read(_BLOCK_BYTES) + stream.readline():
                rest = b""
                block = quotes.to_closing_quote(block, stream, style, self.delimiter)
                if style is None and b'"' in block:
                    style = quotes.infer_style(block, self.delimiter, len(self.header.names))
                end = stream.tell() if stream.seekable() else 0
                yield block, line, replace(self, style=style, span=Span(end, line=(line := line + count_lines(block))))
                if end >= self.span.stop:
                    return

    def starts(self) -> Iterator[CsvSplit]:
        """A quoted line break can be told from the end of a row only by reading from the start. No cell is parsed."""
        return (after for *_, after in self._blocks())

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        for block, line, after in self._blocks():
            table = self._table(block, after.style or "double", line)
            if not self.header.keeps_blank_rows and all(column.null_count for column in table.columns):
                table = table.filter(reduce(pc.or_, map(pc.is_valid, table.columns)))
            yield table

    def _table(self, block: bytes, style: str, line: int) -> pa.Table:
        """The rows of a block that follows `line`."""
        if style == "backslash":
            block = quotes.doubled(block)
        regular = not self.spaced and (style == "none" or quotes.are_regular(block, self.delimiter))
        if not regular or (table := self._by_arrow(block, style)) is None:
            table = self._by_python(block, style, line)
        if self.quoting is None and (at := quotes.find_swallowed_rows(block, table, self.delimiter)) is not None:
            raise self.file.error(
                f"the quote on line {line + len(block[: at + 1].splitlines())} encloses lines that look like rows. "
                "Pass quoting=none if quotes in this file are plain text, or quoting=double if that is one cell."
            )
        return table

    def _by_arrow(self, block: bytes, style: str) -> pa.Table | None:
        """None unless the rows are all of one width, and any cells past the header's are blank."""
        width, quote = len(self.header.names), style != "none" and '"'
        text = {f"f{index}": pa.string() for index in range(width)}
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(autogenerate_column_names=True),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, quote_char=quote, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(column_types=text, null_values=[""], strings_can_be_null=True),
            )
        except pa.ArrowInvalid:
            return None
        # Arrow takes a byte-order mark off a first cell, and a line of spaces for a row.
        if block.startswith(BOM_UTF8) or table.num_columns < min(width, 2):
            return None
        if any(column.null_count < len(table) for column in table.columns[width:]):
            return None
        blanks = [pa.nulls(len(table), pa.string())] * (width - table.num_columns)
        return pa.table([*table.columns[:width], *blanks], schema=self.schema)

    def _by_python(self, block: bytes, style: str, line: int) -> pa.Table:
        lines = map(bytes.decode, block.splitlines(True))
        quoting: Any = csv.QUOTE_NONE if style == "none" else csv.QUOTE_MINIMAL
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=quoting, skipinitialspace=self.spaced, strict=True)
        rows, start = {}, line + 1
        try:
            for cells in reader:
                if len(cells) == len(self.header.names) or "".join(cells).strip():
                    rows[start] = cells
                elif len(cells) > 1:
                    rows[start] = [""] * len(self.header.names)
                start = line + reader.line_num + 1
        except UnicodeError:
            raise not_utf8(self.file, line + reader.line_num + 1) from None
        except csv.Error as error:
            raise self.file.error(
                f"a quote in the row on line {start} is not closed where its cell ends ({error}). Correct it, or pass "
                'quoting=none if quotes are plain text, or quoting=backslash if they are written \\".'
            ) from None
        self._check_widths(rows, ends_line=block.endswith((b"\n", b"\r")))
        width = len(self.header.names)
        even = [row if len(row) == width else (row + [""] * (width - len(row)))[:width] for row in rows.values()]
        cells = pa.array(even, pa.list_(pa.string())).flatten()
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
        return pa.table([cells.take(np.arange(i, len(cells), width)) for i in range(width)], schema=self.schema)

    def _check_widths(self, rows: Mapping[int, list[str]], ends_line: bool) -> None:
        """A row may lack, or add, blank cells at its end. It may not be the half of a broken row."""
        width = len(self.header.names)

        def uneven(line: int, remedy: str) -> StorageError:
            return self.file.error(
                f"line {line} has {len(rows[line])} columns and the header has {width}: "
                f"{self.delimiter.join(rows[line])[:100]!r}. {remedy}."
            )

        for line, cells in rows.items():
            if "".join(cells[width:]).strip():
                raise uneven(line, "Put quotes around a cell that holds the separator")
        runs = [list(run) for short, run in groupby(rows, lambda line: len(rows[line]) < width) if short]
        if not runs or len(runs[0]) == len(rows):
            return
        if runs == [[max(rows)]] and not ends_line:
            raise uneven(max(rows), "The file ends there, as if it were cut off")
        if all(sum(len(rows[line]) - 1 for line in run) % (width - 1) == 0 for run in runs):
            raise uneven(runs[0][0], "Remove it if it is no row, or put quotes around a cell that holds a line break")
