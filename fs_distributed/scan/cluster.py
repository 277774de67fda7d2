"""Runs a job's graphs on a `distributed` cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import dask
from distributed import Client, KilledWorker
from distributed.diagnostics.progressbar import TextProgressBar

from fs_distributed.core.errors import EngineError


@contextmanager
def connected(address: str, advance: Callable[[int, int | None], None]) -> Iterator[None]:
    class Watcher(TextProgressBar):
        def _draw_bar(self, remaining: int, all: int, **state: Any) -> None:
            advance(all - remaining, all)

        def _draw_stop(self, **state: Any) -> None:
            pass

    def run(graph: Any, keys: Any, **options: Any) -> Any:
        futures = client.get(graph, keys, sync=False)
        Watcher(futures)  # type: ignore[no-untyped-call]
        return client.gather(futures)

    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise EngineError(f"Cannot reach a Dask scheduler at {address}. Check the address and that it runs.") from error
    try:
        with client, dask.config.set(scheduler=run):
            yield
    except KilledWorker as error:
        raise EngineError("Dask workers kept dying on one task. Give them more memory, and see their logs.") from error
