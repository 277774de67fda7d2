"""JSON values as Arrow columns, with nothing changed.

A column whose values no Arrow type can hold exactly is text, marked as JSON: each cell is a value's JSON, or a string
itself where that cannot be mistaken for JSON. So "spam" beside -1 is still the vote spam.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import pyarrow as pa

JSON_MARK = {b"fs_distributed.type": b"json"}
_SCALARS = {
    frozenset(kinds): kind
    for kinds, kind in {
        (): pa.string(),
        (str,): pa.string(),
        (bool,): pa.bool_(),
        (int,): pa.int64(),
        (float,): pa.float64(),
        (int, float): pa.float64(),
        (int, "past 53 bits"): pa.int64(),
        (int, "past 53 bits", "past 64 bits"): pa.decimal128(38),
    }.items()
}
_LIMITS = {"past 53 bits": 2**53, "past 64 bits": 2**63, "past 38 digits": 10**38}


@dataclass
class Shape:
    """The kinds of value that one place in the rows has held."""

    kinds: set[Any] = field(default_factory=set)
    """Types, the sets of keys of objects, and the limits that numbers pass."""
    inner: dict[str | None, Shape] = field(default_factory=dict)
    """By key, and under None for the items of lists."""

    def add(self, values: Sequence[Any]) -> None:
        if type(None) in (kinds := set(map(type, values))):
            values, kinds = [value for value in values if value is not None], kinds - {type(None)}
        self.kinds |= kinds
        if kinds <= {int, float} and values:
            numbers = values if float not in kinds else [value for value in values if type(value) is int] or [0]
            largest = max(max(numbers), -min(numbers))
            self.kinds.update(name for name, limit in _LIMITS.items() if largest >= limit)
            if float in kinds and (math.inf in values or -math.inf in values):
                self.kinds.add("infinite")
        elif kinds == {str} and not _is_unicode("".join(values)):
            self.kinds.add("half a surrogate pair")
        elif kinds == {list}:
            self.inner.setdefault(None, Shape()).add(list(chain.from_iterable(values)))
        elif kinds == {dict} and len(self.kinds) <= 2:
            self.kinds.update(list(set(map(frozenset, values)))[:2])
            for key in values[0] if len(self.kinds) == 2 else ():
                self.inner.setdefault(key, Shape()).add([value[key] for value in values])

    def merge(self, other: Shape) -> None:
        self.kinds |= other.kinds
        for key, shape in other.inner.items():
            self.inner.setdefault(key, Shape()).merge(shape)

    def exact_type(self) -> pa.DataType | None:
        inner = {key: shape.exact_type() for key, shape in self.inner.items()}
        if any(kind is None or pa.types.is_decimal(kind) for kind in inner.values()):  # Polars would quote those.
            return None
        if self.kinds == {list}:
            return pa.list_(inner[None])
        if inner and self.kinds == {dict, frozenset(inner)}:
            return pa.struct(inner)
        return _SCALARS.get(frozenset(self.kinds))

    def field(self, name: str) -> pa.Field:
        kind = self.exact_type()
        return pa.field(name, pa.string(), metadata=JSON_MARK) if kind is None else pa.field(name, kind)


def is_json(column: pa.Field) -> bool:
    return bool(JSON_MARK.items() <= (column.metadata or {}).items())


def to_cell(value: Any) -> str | None:
    """A value as the cell of a column that is marked as JSON."""
    if value is None or (isinstance(value, str) and _is_unicode(value) and not _parses(value)):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text if _is_unicode(text) else json.dumps(value)


def to_json(cell: str | None) -> str:
    return cell if cell is not None and _parses(cell) else json.dumps(cell, ensure_ascii=False)


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError, RecursionError:
        return False
    return True


def _is_unicode(text: str) -> bool:
    """Python's JSON lets through half an emoji, as a cut tweet has, which UTF-8 cannot hold."""
    return text.isascii() or len(text.encode(errors="ignore")) == len(text.encode(errors="replace"))
