"""Files as plain Dask tasks."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fs_distributed._api.frame import Frame, Merge, Reduce
from fs_distributed._jobs.tables.scanning import Reader, ScanFrame
from fs_distributed.dask import shuffle
from fs_distributed.dask.graphs import tree_reduce


@dataclass(frozen=True)
class Tasks:
    graph: Mapping[Any, Any]
    sources: Sequence[Any]
    """The keys in `graph` of what each task reads."""
    n_rows: int
    """An estimate."""
    scheduler: Callable[..., Any]
    """The job's own. Dask's configuration is shared by every thread of the process, and is left alone."""
    on_cluster: bool


class DaskScan(ScanFrame):
    native: Tasks

    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        tasks, run = self.native, partial(_reduce, self.reader, columns, step)
        return tree_reduce(tasks.graph, tasks.sources, run, merge, tasks.scheduler)

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        tasks = self.native
        cut = shuffle.Buckets.of(self.reader, self.columns, keys, tasks.n_rows)
        if tasks.on_cluster:
            graph, sources, reader = shuffle.between_workers(tasks.graph, tasks.sources, cut)
        else:
            graph, sources, reader = shuffle.through_disk(tasks.graph, tasks.sources, cut, tasks.scheduler)
        return DaskScan(replace(tasks, graph=graph, sources=sources), self.schema, reader)


def _reduce[Result](reader: Reader, columns: Sequence[str], step: Reduce[Result], source: Any) -> Result:
    return step(reader(source, columns, True))
