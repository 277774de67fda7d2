"""Runs a job's graphs on a `distributed` cluster."""

import asyncio
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from distributed import Client, KilledWorker, futures_of
from distributed.client import FutureCancelledError

from fs_distributed import __version__
from fs_distributed._core.errors import EngineError, FlyingSquidError

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    client: Any
    advance: Callable[[int, int | None], None] | None

    def run(self, graph: Any, keys: Any) -> Any:
        futures, total = self.client.get(graph, keys, sync=False), 1
        while self.advance and not all(future.done() for future in futures_of(futures)):
            total = max(total, left := self.client.run_on_scheduler(_unfinished))
            self.advance(total - left, total)
            with suppress(TimeoutError):
                futures_of(futures)[0].exception(timeout=0.25)
        return self.client.gather(futures)

    def on_workers(self, check: Callable[[], object]) -> None:
        pickle.dumps(check)  # Dask would log a failure to do so at length.
        for failure in filter(None, self.client.run(_failure_of, check).values()):
            raise failure

    def check_release(self) -> None:
        """A process that cannot unpickle a task only logs it, and the job would wait for ever."""
        asked = resolve_name, "fs_distributed:__version__"
        found = self.client.run(*asked, on_error="return")
        if not found:
            _log.warning("The cluster has no workers yet. Waiting for them.")
        try:
            found["the scheduler"] = self.client.run_on_scheduler(*asked)
        except ImportError as error:
            found["the scheduler"] = error
        for place, release in found.items():
            if release != __version__:
                has = f"has release {release}" if isinstance(release, str) else f"fails with: {release}"
                raise EngineError(f"Install fs_distributed {__version__} on every node of the cluster. {place} {has}.")


def _unfinished(dask_scheduler: Any) -> int:
    return sum(task.state in ("waiting", "queued", "processing", "no-worker") for task in dask_scheduler.tasks.values())


async def _failure_of(check: Callable[[], object]) -> FlyingSquidError | None:
    """In a thread, since a slow import would stop the worker's heartbeat."""
    try:
        await asyncio.to_thread(check)
    except FlyingSquidError as error:
        return error
    return None


@contextmanager
def connected(address: str, advance: Callable[[int, int | None], None] | None) -> Iterator[Cluster]:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise EngineError(f"Cannot reach a Dask scheduler at {address}. Check the address and that it runs.") from error
    try:
        with closing(client):  # Entering a client would make it the default of every thread.
            (cluster := Cluster(client, advance)).check_release()
            yield cluster
    except KilledWorker as error:
        raise EngineError("Dask workers kept dying on one task. Give them more memory, and see their logs.") from error
    except FutureCancelledError as error:
        raise EngineError(f"The Dask scheduler at {address} dropped the job ({error.reason}).") from error
