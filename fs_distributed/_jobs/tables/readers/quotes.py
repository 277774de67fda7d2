"""What the quotes in a block of CSV mean: each style writes a quote within a cell in its own way."""

import re
from io import BufferedReader

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._jobs.tables.readers.split import MAX_ROW_BYTES, count_lines

STYLES = ("double", "backslash", "none")
"""`""` as spreadsheets write it, `\\"` as Spark does, and a bare quote where no cell is ever enclosed."""
_QUOTE = ord('"')
_ESCAPED_CELL = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def are_regular(block: bytes, delimiter: str) -> bool:
    """Whether every quote starts a cell, ends one, or is doubled within one."""
    if b'"' not in block:
        return True
    text = np.frombuffer(block, np.uint8)
    (at,) = np.nonzero(text == _QUOTE)
    outside = np.concatenate([text.take(at[::2] - 1, mode="clip"), text.take(at[1::2] + 1, mode="clip")])
    return len(at) % 2 == 0 and not outside.tobytes().translate(None, b'"\r\n' + delimiter.encode())


def doubled(block: bytes) -> bytes:
    """From the backslash style, which escapes only within enclosed cells, to the double one."""

    def respell(cell: re.Match[bytes]) -> bytes:
        return b"\\".join(part.replace(b'\\"', b'""') for part in cell[0].split(b"\\\\"))

    return _ESCAPED_CELL.sub(respell, block)


def to_closing_quote(block: bytes, stream: BufferedReader, style: str | None, delimiter: str) -> bytes:
    """`block`, with as many more lines of `stream` as it takes to end between two rows."""
    limit = len(block) + MAX_ROW_BYTES
    while style != "none" and len(block) < limit and _ends_within_cell(block, style, delimiter):
        if not (lines := _to_next_quote(stream)):
            break
        block += lines
    return block


def _to_next_quote(stream: BufferedReader) -> bytes:
    """The lines up to the next one that has an odd number of quotes."""
    lines, size = [], 0
    for line in stream:
        lines.append(line)
        if line.count(b'"') % 2 or b'\\"' in line or (size := size + len(line)) > MAX_ROW_BYTES:
            break
    return b"".join(lines)


def _ends_within_cell(block: bytes, style: str | None, delimiter: str) -> bool:
    for text in (doubled(block) if tried == "backslash" else block for tried in ([style] if style else STYLES[:2])):
        if (closed := are_regular(text, delimiter)) or are_regular(text + b'"', delimiter):
            return not closed
    # Only a quote at the start of a cell opens it: 5" is plain text.
    start = rb"(?<![^\r\n" + re.escape(delimiter.encode()) + rb"])"
    closings = re.findall(start + rb' ?"(?:[^"]++|"")*+("?)', block)
    return closings[-1:] == [b""]


def infer_style(block: bytes, delimiter: str, width: int) -> str:
    """The double style, unless the block breaks it and keeps to another."""
    if are_regular(block, delimiter):
        return "double"
    if b'\\"' in block and are_regular(doubled(block), delimiter):
        return "backslash"
    rows = [line.split(delimiter.encode()) for line in block.splitlines() if b'"' in line]
    cells = [cell.strip() for row in rows for cell in row if b'"' in cell]
    n_enclosed = sum(len(cell) > 1 and cell[0] == cell[-1] == _QUOTE for cell in cells)
    return "none" if all(len(row) == width for row in rows) and 2 * n_enclosed < len(cells) else "double"


def find_swallowed_rows(block: bytes, table: pa.Table, delimiter: str) -> int | None:
    """Where a quote opens a cell whose lines would each be a whole row if the quotes were plain text."""
    n_separators = table.num_columns - 1
    if not n_separators or b'"' not in block or len(table) == count_lines(block):
        return None
    for position, column in enumerate(table.columns):
        if not any(count_lines(chunk.buffers()[2] or b"") for chunk in column.chunks):
            continue
        cells = column.filter(pc.greater_equal(pc.count_substring(column, delimiter), n_separators))
        if delimiter in ",;":  # Prose has these too, with a space after them.
            cells = cells.filter(pc.invert(pc.match_substring(cells, delimiter + " ")))
        for cell in cells.to_pylist():
            lines = (delimiter * position + cell + delimiter * (n_separators - position)).split("\n")
            if all(line.count(delimiter) == n_separators for line in lines if line.strip("\r")):
                return max(block.find(b'"' + cell.encode().replace(b'"', b'""')), 0)
    return None
