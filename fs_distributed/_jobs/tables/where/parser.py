"""Parses `where`. Only what every reader can test alike is accepted, and none of it is run as SQL."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

import sqlglot
from sqlglot import exp

from fs_distributed._core.errors import OptionError
from fs_distributed._jobs.tables.where import Junction, Predicate, Where

_DIALECT = "sqlite"
"""It takes a column's name in double quotes or in backticks."""
_ORDERS = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MIRRORED = str.maketrans("<>", "><")


def parse_where(text: str) -> Where:
    try:
        return _condition(sqlglot.parse_one(text, _DIALECT, into=exp.Condition), False)
    except OptionError:
        raise
    except sqlglot.errors.SqlglotError, ValueError, ArithmeticError:
        raise _unsupported(text) from None


def _unsupported(text: str) -> OptionError:
    return OptionError(
        f"where= cannot use {text!r}. It compares columns with constants, as in "
        "\"day >= '2027-01-01' AND score IN (1, 2)\". Text goes in single quotes, and a null is found with IS NULL."
    )


def _condition(node: Any, negated: bool) -> Where:
    node = node.unnest()
    negated ^= bool(node.args.get("negate"))
    match node:
        case exp.Not():
            return _condition(node.this, not negated)
        case exp.And() | exp.Or():
            parts = tuple(_condition(part, negated) for part in node.flatten())
            return Junction(isinstance(node, exp.And) != negated, parts)
        case exp.Between() if not node.args.get("symmetric"):
            return _condition(exp.and_(node.this >= node.args["low"], node.this <= node.args["high"]), negated)
        case exp.Column():
            return Predicate(_column(node), "in", (True,), negated)
        case exp.Is(expression=exp.Null()):
            return Predicate(_column(node.this), "null", (), negated)
        case exp.In() if node.expressions:
            return Predicate(_column(node.this), "in", tuple(map(_constant, node.expressions)), negated)
        case exp.Like():
            return Predicate(_column(node.this), "like", (_constant(node.expression),), negated)
        case exp.EQ() | exp.NEQ() | exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
            return _comparison(node, negated)
    raise _unsupported(node.sql(_DIALECT))


def _comparison(node: Any, negated: bool) -> Predicate:
    mirrored = not isinstance(node.this, exp.Column)
    column, constant = (node.expression, node.this) if mirrored else (node.this, node.expression)
    if isinstance(node, exp.EQ | exp.NEQ):
        return Predicate(_column(column), "in", (_constant(constant),), negated != isinstance(node, exp.NEQ))
    order = _ORDERS[type(node)].translate(_MIRRORED if mirrored else {})
    return Predicate(_column(column), _OPPOSITE[order] if negated else order, (_constant(constant),))


def _column(node: Any) -> str:
    if not isinstance(node, exp.Column) or node.table:
        raise _unsupported(node.parent.sql(_DIALECT) if node.parent else node.sql(_DIALECT))
    return str(node.name)


def _constant(node: Any) -> Any:
    if isinstance(node, exp.Boolean) or node.is_string:
        return node.this
    if node.is_number:
        return Decimal(node.sql())
    if isinstance(node, exp.Cast) and node.this.is_string and node.to.is_type("date", "timestamp", "timestamptz"):
        return (date if node.to.is_type("date") else datetime).fromisoformat(node.this.this)
    raise _unsupported(node.parent.sql(_DIALECT))
