"""What holds for a whole Spark session: its kind, and its settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from pyspark.errors import PySparkException


def is_connect(session: Any) -> bool:
    return "connect" in type(session).__module__


@contextmanager
def preferring(session: Any, setting: str, value: str) -> Iterator[None]:
    """For the time of the block. Serverless Spark forbids most settings, and then its own stands."""
    with ExitStack() as undo:
        with suppress(PySparkException):
            before = session.conf.get(setting)
            session.conf.set(setting, value)
            undo.callback(session.conf.set, setting, before)
        yield
