"""Gives back their type to errors that crossed the JVM."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException

from fs_distributed._core import errors

_OURS = re.compile(rf"{re.escape(errors.__name__)}\.(\w+): (.*)")


def marked(error: errors.FlyingSquidError) -> str:
    """Text for SQL's raise_error, spelled as a Python traceback spells it."""
    return f"{errors.__name__}.{type(error).__name__}: {error}"


@contextmanager
def typed_errors(*, all_failures: bool = False) -> Iterator[None]:
    """Around an action on a lazily labeled frame: raises a bad vote as the VoteError that it was.

    With `all_failures`, any other failure of Spark becomes a one-line EngineError.
    """
    try:
        yield
    except (PySparkException, Py4JError) as failure:
        text = str(failure)
        if "No module named 'fs_distributed'" in text:
            raise errors.EngineError(
                "The executors' Python lacks fs_distributed. Install it there, or ship it with --archives "
                "(docs/spark.md), and point PYSPARK_PYTHON at it."
            ) from None
        if found := _OURS.search(text):
            message = re.sub(r" SQLSTATE: \w+$", "", found[2])
            raise getattr(errors, found[1], errors.FlyingSquidError)(message) from None
        if all_failures:
            causes = re.findall(r"^(?:Caused by)?: (.*)", text, re.MULTILINE) or text.strip().splitlines()[:1]
            raise errors.EngineError(f"Spark failed: {causes[-1][:500]}") from failure
        raise
