"""Runs a job's graphs on a `distributed` cluster."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from distributed import Client, KilledWorker, futures_of

from fs_distributed._core.errors import EngineError


def _unfinished(dask_scheduler: Any) -> int:
    return sum(task.state in ("waiting", "queued", "processing", "no-worker") for task in dask_scheduler.tasks.values())


@contextmanager
def connected(address: str, advance: Callable[[int, int | None], None] | None) -> Iterator[Callable[..., Any]]:
    def run(graph: Any, keys: Any) -> Any:
        futures, total = client.get(graph, keys, sync=False), 1
        while advance and not all(future.done() for future in futures_of(futures)):
            total = max(total, left := client.run_on_scheduler(_unfinished))
            advance(total - left, total)
            with suppress(TimeoutError):
                futures_of(futures)[0].exception(timeout=0.25)
        return client.gather(futures)

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EngineError(f"Cannot reach a Dask scheduler at {address}. Check the address and that it runs.") from error
    try:
        with closing(client):  # Entering a client would make it the default of every thread.
            yield run
    except KilledWorker as error:
        raise EngineError("Dask workers kept dying on one task. Give them more memory, and see their logs.") from error
