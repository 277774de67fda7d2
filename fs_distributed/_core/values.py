"""What one cell means as a vote, whichever type its column has."""

import numbers
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from fs_distributed._core.errors import OptionError, VoteError
from fs_distributed._core.options import UNSET, Unset

type Value = int | str
type Key = tuple[str, Value]
"""An LF's name and a value that it emits."""

MAX_VALUES = 1000
"""The most distinct values one LF may emit, and so the most classes."""

_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+|,00?)?([eE][+-][0-9]{2})?")
"""Of decimal commas only whole numbers are certain: 1,000 may be a thousand, and 1,2 a list."""
_BOOLEANS = {"false": False, "true": True}
MISSING = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n", "-", "abstain"})
"""How spreadsheets, databases and people write "no value"."""
_DIGITS = re.compile(r"([0-9]{1,18})")


type Abstain = Value | Unset | None


class NotAVoteError(ValueError):
    """Carries the reason up to the code that knows the column."""


def as_vote(cell: Any) -> Value | None:
    """The vote in a cell; None abstains. 1, 1.0 and " 1" are one vote, because files and Dask blur them."""
    if isinstance(cell, str):
        text = str.strip(cell)
        if not _NUMBER.fullmatch(number := text.replace("\N{MINUS SIGN}", "-").strip('"')):
            return text or None
        cell = Decimal(number.replace(",", "."))
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if cell is None:
        return None
    if not isinstance(cell, numbers.Real | Decimal):
        raise NotAVoteError(
            f"a value of type {type(cell).__name__}. A vote is an integer, a boolean or text; "
            "convert the column, or leave it out of lfs="
        )
    if cell != cell:
        return None
    if abs(float(cell)) == float("inf") or cell != int(cell):  # type: ignore[arg-type]
        raise NotAVoteError(
            f"the fractional value {float(cell):.6g}. A vote names a class; "
            "declare probabilities with soft=, or leave the column out of lfs="
        )
    return int(cell)  # type: ignore[arg-type]


def as_name(text: str) -> Value | None:
    """As a vote would be read, except that a fraction stays text."""
    try:
        return as_vote(text)
    except NotAVoteError:
        return text


def as_truth(value: Any) -> Any:
    """True and False for those words, and anything else as it is. Only all the votes show which is meant."""
    return _BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value


def is_missing(value: Any) -> bool:
    return isinstance(value, str) and value.casefold() in MISSING


def as_abstain(option: object) -> Abstain:
    if option is UNSET:
        return UNSET
    vote = as_truth(option_value("abstain", option))
    return int(vote) if isinstance(vote, bool) else vote


def option_value(option: str, value: Any) -> Value | None:
    """A vote that the user wrote in an option."""
    try:
        return as_vote(value)
    except NotAVoteError:
        raise OptionError(f"{option}= takes integers, booleans or text, not {value!r}.") from None


def value_order(value: Value) -> tuple[bool, Value]:
    return isinstance(value, str), value


@lru_cache(maxsize=1 << 16)
def name_order(name: str) -> tuple[list[Any], str]:
    """Sorts lf_2 before lf_10. One fixed order makes every result independent of column order."""
    parts: list[Any] = _DIGITS.split(name)
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def key_order(key: Key) -> tuple[Any, ...]:
    return name_order(key[0]), value_order(key[1])


def too_many_values(example: object) -> str:
    return (
        f"too many distinct values to be votes, such as {example!r} (an LF may have {MAX_VALUES:,}, and they "
        "must repeat). It looks like an id or a score; leave it out of lfs="
    )


def raise_rejected(rejected: Mapping[str, str]) -> None:
    if rejected:
        lf = min(rejected, key=name_order)
        raise VoteError(f"{lf!r} holds {rejected[lf]}.")
