"""JSON Lines, a JSON array of objects, or an object of numbered objects as WRENCH saves one. All are streamed."""

import codecs
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import msgspec
import pyarrow as pa

from fs_distributed._core.errors import StorageError
from fs_distributed._core.options import InputOptions
from fs_distributed._core.votes.columns import is_vote_name, normal_name
from fs_distributed._jobs.tables.json_values import Shape, is_json, to_cell
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.split import (
    MAX_ROW_BYTES,
    Description,
    Span,
    TextSplit,
    count_lines,
    not_utf8,
    open_text,
)

_BLOCK_BYTES = 1 << 21
_OPENING = re.compile(rb'\s*(\[|\{(?=\s*"[0-9]+"\s*:\s*\{))')
_BETWEEN = re.compile(r"[\s,:]*")
_CLOSING = {"[": "]", "{": "}", "": ""}
type _Rows = tuple[list[dict[str, Any]], int]
"""The whole rows at the start of a block, and the bytes that they take up."""
_KEY = "index"
"""The column for the numbers of numbered objects."""
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
"""NaN is how Python writes a missing value."""


def describe_json(file: InputFile, options: InputOptions) -> Description:
    split, shapes = JsonSplit(file, options.get("encoding")), dict[str, Shape]()
    starts = []
    for rows, after in split.blocks():
        starts += [replace(split, span=after)] if after else []
        for name in dict.fromkeys(chain.from_iterable(rows)):
            shapes.setdefault(name, Shape()).add(list(map(dict.get, rows, repeat(name))))
    spelled: dict[str, str] = {}
    for name in filter(is_vote_name, shapes):
        if (other := spelled.setdefault(normal_name(name), name)) != name:
            raise file.error(f"one LF is spelled both {other!r} and {name!r}. Use one spelling.")
    splits = split.divided(starts if split.can_divide else ())
    return Description(pa.schema([shape.field(name) for name, shape in shapes.items()]), splits, shapes)


@dataclass(frozen=True)
class JsonSplit(TextSplit):
    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        fields = {column.name: column for column in wanted.values()}
        for rows, _ in self.blocks():
            if respelled := {own: column.name for own, column in wanted.items() if own != column.name}:
                rows = [{respelled.get(name, name): value for name, value in row.items()} for row in rows]
            for name in (name for name, column in fields.items() if is_json(column)):
                for row in rows:
                    row[name] = to_cell(row.get(name))
            yield pa.Table.from_struct_array(pa.array(rows, pa.struct(fields.values())))

    def blocks(self) -> Iterator[tuple[list[dict[str, Any]], Span | None]]:
        """Each with what follows it, if a task could start there, as it can in JSON Lines."""
        with open_text(self.file, self.encoding) as stream:
            if self.span.start:
                stream.seek(self.span.start)

            def read() -> bytes:
                left = self.span.stop - stream.tell() if stream.seekable() else _BLOCK_BYTES
                return stream.read(int(min(left, _BLOCK_BYTES)))

            block, opening, line = read(), "", self.span.line + 1
            if not self.span.start and (found := _OPENING.match(block)):
                block, opening, line = block[found.end() :], found[1].decode(), 1 + count_lines(found[0])
            while True:
                block += b"" if opening or block.endswith(b"\n") else stream.readline()
                more = read()
                rows, used = _standard_rows(block, opening, not more) or self._any_rows(block, opening, line, not more)
                if rows:
                    is_between = stream.seekable() and not opening and not block[used:].strip()
                    yield (
                        rows,
                        Span(stream.tell() - len(more), line=line + count_lines(block) - 1) if is_between else None,
                    )
                if not more:
                    return
                block, line = block[used:] + more, line + count_lines(memoryview(block)[:used])

    def _any_rows(self, block: bytes, opening: str, line: int, is_last: bool) -> _Rows:
        try:
            text = codecs.getincrementaldecoder("utf-8")().decode(block, is_last)
        except UnicodeDecodeError as error:
            raise not_utf8(self.file, line + count_lines(block[: error.start])) from None
        rows, used = [], 0

        def fault(reason: str, at: int) -> StorageError:
            number, shown = line + text.count("\n", 0, at), text[at : at + 100].partition("\n")[0]
            return self.file.error(f"line {number} {reason}: {shown!r}. Each row is one JSON object.")

        while (start := _skip(text, used)) < len(text) and text[start] != _CLOSING[opening]:
            try:
                key, at = _DECODER.raw_decode(text, start) if opening == "{" else (None, start)
                row, end = _DECODER.raw_decode(text, _skip(text, at))
            except (ValueError, RecursionError) as error:
                if is_last or len(text) - start > MAX_ROW_BYTES:
                    raise fault(f"is malformed ({getattr(error, 'msg', error)})", start) from None
                break
            if not isinstance(row, dict):
                raise fault("is no object", start)
            rows.append(row if key is None else {_KEY: key, **row})
            used = end
        if (is_last or text[start : start + 1] == _CLOSING[opening]) and text[start:].strip() != _CLOSING[opening]:
            raise fault("should end the file" if text[start:] else "ends the file as if it were cut off", start)
        return rows, len(text[:used].encode())


def _standard_rows(block: bytes, opening: str, is_last: bool) -> _Rows | None:
    """msgspec is several times faster than Python's own module, but refuses NaN and tells no line."""
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        if not opening:
            return msgspec.json.Decoder(dict).decode_lines(block), len(block)
        if opening == "[" and not is_last and (end := block.rfind(b"},") + 1):
            # If that brace ends no row, this is not JSON.
            return msgspec.json.decode(b"[" + block[:end].lstrip(b", \r\n") + b"]", type=list[dict[str, Any]]), end
    return None


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, at)) else at
