"""The command line. Commands import what they need when they run, so that --help stays instant."""

import signal
import sys
from collections.abc import Sequence

from fs_distributed._core.errors import FlyingSquidError
from fs_distributed.cli import history, insight, tables, tracing
from fs_distributed.cli.app import app

__all__ = ["history", "insight", "main", "tables", "tracing"]


def main(arguments: Sequence[str] | None = None, *, engine: str | None = None) -> None:
    """`engine` replaces the default of --engine, as the spark-submit script does."""
    # Ending through an exception lets a half-written output be cleaned away.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        app(arguments, prog_name="fs-distributed", obj={"engine": engine} if engine else {})
    except FlyingSquidError as error:
        sys.exit(f"Error: {error}")
