"""Every error and warning that the product raises on purpose."""

import re
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

_SECRETS = (
    re.compile(r"(?<=://)[^/\s:]*:\S*(?=@)|(?:(?<=http://)|(?<=https://))[^/\s]+(?=@)"),
    re.compile(r"(?<=\w\?)[\w.%-]+=[^\s'\"]*[^\s'\".:,]"),
)
"""The password or token before a URL's host, and its query."""
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def without_secrets(text: str) -> str:
    for secret in _SECRETS:
        text = secret.sub("***", text)
    return text


def printable(text: str) -> str:
    """Text that is safe on a terminal and in a log."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], without_secrets(text))


class FlyingSquidError(Exception):
    """The base class of the others."""

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))


class ColumnError(FlyingSquidError, ValueError):
    """A needed column is missing or repeated, or an output column exists already."""


class VoteError(FlyingSquidError, ValueError):
    """A column holds a value that cannot be a vote."""


class AmbiguousVotesError(VoteError):
    """The votes can be read in two ways, and an option has to settle which."""


class NotEnoughDataError(FlyingSquidError, ValueError):
    """There are too few rows, votes or LFs for what was asked."""


class OptionError(FlyingSquidError, ValueError):
    """An option has a value that makes no sense for these votes."""


class LimitError(FlyingSquidError, ValueError):
    """The job is past a stated limit of size."""


class StorageError(FlyingSquidError):
    """A table, model or counts file cannot be read or written."""


class NoInputError(NotEnoughDataError, StorageError):
    """The input is missing, or has no rows."""


class EngineError(FlyingSquidError):
    """An engine is not installed, cannot start or cannot be reached."""


class LabelingFunctionError(FlyingSquidError):
    """A labeling function cannot be loaded, or failed on a row."""


class DriftError(FlyingSquidError):
    """The gate stopped an interval, in which an LF broke or the labels jumped."""


class FlyingSquidWarning(UserWarning):
    """The labels were made, but the votes support them poorly."""


def listed(items: Iterable[Any], most: int = 12, show: Callable[[Any], str] = repr) -> str:
    """Items for a message, cut short so that 2,000 columns do not fill the screen."""
    names = [show(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + rest


def require_extra(extra: str, *packages: str) -> None:
    if missing := [package for package in packages if find_spec(package) is None]:
        raise EngineError(f'{missing[0]} is not installed. In a clone of this project, run: pip install ".[{extra}]"')
