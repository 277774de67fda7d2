"""The option `where`: a SQL condition on the input's rows, which means the same on every engine and format."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from operator import and_, or_
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fs_distributed._core.errors import ColumnError, OptionError, listed
from fs_distributed._core.values import MISSING
from fs_distributed._core.votes.columns import find_columns
from fs_distributed._core.votes.tables import plain_type

NO_VALUE = ["", *sorted(MISSING)]
"""Text that is null where a number, a boolean or a date is expected."""
_ORDERS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
_TEXT_READ_AS = {Decimal: pa.float64(), bool: pa.bool_(), date: pa.date32(), str: pa.large_string()}


@dataclass(frozen=True)
class Predicate:
    """One column against constants. A null or a NaN passes none but `null`."""

    column: str
    operator: str
    """One of `_ORDERS`, or `in`, `like` or `null`, which alone can be negated."""
    values: tuple[Any, ...] = ()
    negated: bool = False

    def fold[Truth](self, test: Callable[[Predicate], Truth]) -> Truth:
        return test(self)

    def predicates(self) -> Iterator[Predicate]:
        yield self

    def bind(self, available: Sequence[str]) -> Predicate:
        return replace(self, column=find_columns(available, [self.column], "where= names")[0])

    def operands(self, kind: pa.DataType) -> tuple[pa.DataType, list[pa.Scalar]]:
        """The type in which a column of this `kind` is compared, and the values. CSV's numbers arrive as text."""
        kind = plain_type(kind)
        with suppress(ArithmeticError, ValueError, TypeError, KeyError, pa.ArrowException):
            if self.values and _is_text(kind):
                (spelled,) = set(map(type, self.values))
                kind = kind if spelled is str and kind != pa.null() else _TEXT_READ_AS[spelled]
                if spelled is Decimal and max(map(abs, self.values)) >= 2**53:
                    raise OverflowError
            if self.operator != "like" or _is_text(kind):
                return kind, [_scalar(value, kind) for value in self.values]
        raise OptionError(f"where= compares {self.column!r}, which is {kind}, with {listed(self.values, show=_sql)}.")

    def mask(self, column: Any) -> NDArray[np.bool_]:
        kind, values = self.operands(column.type)
        column = self._cast(column, kind)
        if self.operator == "null":
            return np.asarray(pc.xor(pc.is_null(column, nan_is_null=True), self.negated))
        if self.operator == "like":
            passes = pc.match_like(column, values[0].as_py())
        elif self.operator == "in":  # A value of another type is one that the column cannot hold.
            passes = pc.is_in(column, pa.array([value.as_py() for value in values if value.type == kind], kind))
        else:
            passes = _ORDERS[self.operator](column, values[0])
        known = pc.invert(pc.is_null(column, nan_is_null=True))
        return np.asarray(pc.and_kleene(known, pc.invert(passes) if self.negated else passes))

    def _cast(self, column: Any, kind: pa.DataType) -> Any:
        column = column.cast(plain_type(column.type))
        if _is_text(column.type) and not _is_text(kind):
            column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            column = pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(NO_VALUE)), None, column)
        try:
            return column.cast(kind)
        except pa.ArrowInvalid as error:
            raise self.unreadable(str(error)) from None

    def unreadable(self, cell: str) -> ColumnError:
        return ColumnError(
            f"where= compares {self.column!r} with {_sql(self.values[0])}, and it holds other text ({cell}). "
            "Put the value in single quotes to compare text."
        )

    def may_hold_between(self, bounds: pa.Array) -> bool:
        """For some value from the first of `bounds` to the second."""
        kind, values = self.operands(bounds.type)
        if self.negated or self.operator in ("like", "null") or kind != bounds.type:
            return True
        if self.operator != "in":
            return bool(self.mask(bounds).any())
        return any(bounds[0].as_py() <= value.as_py() <= bounds[1].as_py() for value in values)


@dataclass(frozen=True)
class Junction:
    """NOT is pushed down into the predicates, so that SQL's "unknown" can be taken as false throughout."""

    every: bool
    parts: tuple[Where, ...]

    def fold[Truth](self, test: Callable[[Predicate], Truth]) -> Truth:
        """Joins, with & and |, what `test` makes of each predicate."""
        return reduce(and_ if self.every else or_, (part.fold(test) for part in self.parts))

    def predicates(self) -> Iterator[Predicate]:
        for part in self.parts:
            yield from part.predicates()

    def bind(self, available: Sequence[str]) -> Junction:
        """With the columns spelled as the table has them."""
        return replace(self, parts=tuple(part.bind(available) for part in self.parts))


Where = Predicate | Junction


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def _sql(value: Any) -> str:
    return repr(value) if isinstance(value, str) else str(value)


def _scalar(value: Any, kind: pa.DataType) -> pa.Scalar:
    if pa.types.is_timestamp(kind):
        moment = datetime.fromisoformat(str(value) if isinstance(value, date) else value)
        zoned = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return pa.scalar(zoned, pa.timestamp("us", kind.tz)).cast(kind)
    if pa.types.is_floating(kind):
        return pa.scalar(float(value), kind)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        exact = pa.scalar(Decimal(value))
        with suppress(pa.ArrowInvalid):
            return exact.cast(kind)
        return exact
    if isinstance(value, Decimal) and (kind != pa.bool_() or value not in (0, 1)):
        raise TypeError(value)
    return pa.scalar(bool(value) if isinstance(value, Decimal) else value).cast(kind)
