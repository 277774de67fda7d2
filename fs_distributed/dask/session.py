"""Reads and writes tables as Dask tasks, on threads in this process or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
import pyarrow as pa
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from fs_distributed._api.frame import Frame
from fs_distributed._core.files import Location
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.session import Progress, Session
from fs_distributed._jobs.tables.listing import InputFile, Listing
from fs_distributed._jobs.tables.readers import describe, merge_descriptions
from fs_distributed._jobs.tables.readers.split import Description
from fs_distributed._jobs.tables.scanning import Reader, plan
from fs_distributed._jobs.tables.writers import Writer, Written, merge_written
from fs_distributed.dask.graphs import literals, tree_reduce
from fs_distributed.dask.scan_frame import DaskScan, Tasks

if TYPE_CHECKING:
    from fs_distributed.dask.cluster import Cluster


@contextmanager
def dask_session(
    scheduler: str | None, storage_options: dict[str, Any] | None, progress: Progress | None
) -> Iterator[Session]:
    session = DaskSession(storage_options, progress)
    if scheduler is None:
        yield session
        return
    from fs_distributed.dask.cluster import connected

    with connected(scheduler, session.advance if progress else None) as session.cluster:
        yield session


class DaskSession(Session):
    cluster: Cluster | None = None

    def on_workers(self, check: Callable[[], object]) -> None:
        (self.cluster.on_workers if self.cluster else super().on_workers)(check)

    def _run(self, graph: Any, keys: Any, **options: Any) -> Any:
        if self.cluster:
            return self.cluster.run(graph, keys)

        def finished(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            self.advance(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

        # Leaving the pool waits for running tasks, so that none writes on after a failure is cleaned up.
        with ThreadPoolExecutor(dask.config.get("num_workers", CPU_COUNT)) as pool:
            return dask.threaded.get(graph, keys, pool=pool, callbacks=[(None, None, None, finished, None)])

    def read(self, listing: Listing, options: InputOptions) -> Frame:
        graph = literals(listing.files)
        described = tree_reduce(graph, list(graph), partial(_describe, options), merge_descriptions, self._run)
        schema, reader, splits = plan(listing, described)
        graph, n_rows = literals(splits or [None]), sum(split.estimated_rows for split in splits)
        return DaskScan(Tasks(graph, list(graph), n_rows, self._run, self.cluster is not None), schema, reader)

    def write(self, frame: Frame, folder: Location, writer: Writer) -> Written:
        assert isinstance(frame, DaskScan)
        writer.check(frame.schema)
        folder.make_folder()
        graph, sources = dict(frame.native.graph), frame.native.sources
        keys = [(f"fs-part-{folder.parent.name}-{folder.name}", index) for index in range(len(sources))]
        for key, source in zip(keys, sources, strict=True):
            name = f"part-{key[1]:0{max(5, len(str(len(sources))))}}"
            graph[key] = Task(key, _pair, TaskRef(source), DataNode(None, name))
        return tree_reduce(
            graph, keys, partial(_write, frame.reader, frame.schema, writer, folder), merge_written, self._run
        )


def _describe(options: InputOptions, file: InputFile) -> list[Description]:
    return [describe(options, file)]


def _pair(source: Any, name: str) -> tuple[Any, str]:
    return source, name


def _write(reader: Reader, schema: pa.Schema, writer: Writer, folder: Location, job: tuple[Any, str]) -> Written:
    source, name = job
    return writer.write_part(reader(source, schema.names, False), schema, folder, name)
