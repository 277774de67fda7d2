"""What every reader provides."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from math import inf
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fs_distributed._core.errors import OptionError, StorageError
from fs_distributed._jobs.tables.json_values import Shape
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.where import Where

MAX_ROW_BYTES = 1 << 26
SPLIT_BYTES = 1 << 26
"""Of text."""


@dataclass(frozen=True)
class Split(ABC):
    """The share of one file that one task streams through, as Arrow tables."""

    file: InputFile

    @property
    def estimated_rows(self) -> int:
        return self.file.size // (4 if self.file.compression else 16)

    def narrowed(self, where: Where) -> Split:
        """One that may pass over rows which fail `where`."""
        return self

    @abstractmethod
    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        """At least those of the columns `wanted` that the file has, each given with the field that it will become.

        `as_votes` allows any type that holds the same values.
        """


class Span(NamedTuple):
    """Whole rows of a text file. By default, all."""

    start: int = 0
    stop: float = inf
    line: int = 0
    """The lines before `start`."""


@dataclass(frozen=True)
class TextSplit(Split):
    encoding: str | None
    span: Span = field(default=Span(), kw_only=True)

    @property
    def estimated_rows(self) -> int:
        return super().estimated_rows * int(min(self.span.stop, self.file.size) - self.span.start) // self.file.size

    @cached_property
    def can_divide(self) -> bool:
        """Whether it is large, and a task can start in the middle of it."""
        if not is_large(self.file):
            return False
        with open_text(self.file, self.encoding) as stream:
            return stream.seekable()  # Other encodings than UTF-8 are not.

    def divided(self, starts: Iterable[Self]) -> list[Split]:
        """`starts` run to the end of the file, each from a later row. Enough of them are kept, and end at the next."""
        kept = [self]
        for split in starts:
            if kept[-1].span.start + SPLIT_BYTES <= split.span.start < self.file.size:
                kept[-1:] = [replace(kept[-1], span=kept[-1].span._replace(stop=split.span.start)), split]
        return [*kept]


@dataclass(frozen=True)
class Description:
    schema: pa.Schema
    splits: list[Split]
    shapes: Mapping[str, Shape] = field(default_factory=dict)
    """JSON's columns, whose types are settled only when every file has been seen."""


def is_large(file: InputFile) -> bool:
    return not file.compression and file.size >= 2 * SPLIT_BYTES


def count_lines(text: bytes | memoryview | pa.Buffer) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))  # Several times faster than bytes.count.


def not_utf8(file: InputFile, line: int) -> StorageError:
    return file.error(f"line {line} is not UTF-8. Save it as that, or pass encoding=, such as cp1252.")


@contextmanager
def open_text(file: InputFile, encoding: str | None) -> Iterator[BufferedReader]:
    """The file as UTF-8 bytes. Without `encoding`, a byte-order mark names it, as in Excel's "Unicode text"."""
    with file.open() as stream:
        reader = BufferedReader(stream)
        marked = reader.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            name = codecs.lookup(encoding or ("utf-16" if marked else "utf-8")).name
        except LookupError:
            raise OptionError(f"encoding={encoding!r} is unknown. Examples: utf-8, cp1252, utf-16.") from None
        if not name.startswith("utf-8"):
            reader = BufferedReader(pa.transcoding_input_stream(pa.PythonFile(reader, "r"), name, "utf-8"))
        if reader.peek(3).startswith(codecs.BOM_UTF8):
            reader.read(3)
        yield reader
