"""Reads and writes tables as Dask tasks, on threads in this process or on a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask
import dask.threaded
import pyarrow as pa
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import NoInputError
from fs_distributed._core.files import Location
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.session import Progress, Session, Written
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import InputFile, list_files, partition_schema
from fs_distributed._jobs.tables.readers import Description, Split, describe
from fs_distributed._jobs.tables.schemas import conform, spellings, unify
from fs_distributed._jobs.tables.writers import check_flat, write_part
from fs_distributed.dask.graphs import literals, tree_reduce
from fs_distributed.dask.scan import Reader, Scan
from fs_distributed.dask.scan_frame import ScanFrame


@contextmanager
def dask_session(
    scheduler: str | None, storage_options: dict[str, Any] | None, progress: Progress | None
) -> Iterator[Session]:
    session = DaskSession(storage_options, progress)
    if scheduler is None:
        with dask.config.set({"scheduler": session.run_on_threads, "dataframe.shuffle.method": "tasks"}):
            yield session
    else:
        from fs_distributed.dask.cluster import connected

        with connected(scheduler, session.advance if progress else None):
            yield session


class DaskSession(Session):
    def run_on_threads(self, graph: Any, keys: Any, **options: Any) -> Any:
        def finished(key: Any, result: Any, graph: Any, state: Any, worker: Any) -> None:
            done = len(state["finished"])
            self.advance(done, done + sum(len(state[name]) for name in ("ready", "waiting", "running")))

        # Leaving the pool waits for running tasks, so that none writes on after a failure is cleaned up.
        with ThreadPoolExecutor(dask.config.get("num_workers", CPU_COUNT)) as pool, Callback(posttask=finished):
            return dask.threaded.get(graph, keys, pool=pool)

    def read(self, source: Location, options: InputOptions) -> Frame:
        files = list_files(source, options.get("input_format"))
        graph = literals(files)
        described = tree_reduce(graph, list(graph), partial(_describe, options), _merge_described)
        schemas = [part.schema for part in described] + [keys for keys in [partition_schema(files)] if keys]
        spelling = spellings(schema.names for schema in schemas)
        if not spelling:
            raise NoInputError(f"{source} is empty: there are no rows to read.")
        schema = unify(schemas, spelling)
        graph = literals([split for part in described for split in part.splits] or [None])
        return ScanFrame(Scan(schema, graph, list(graph), partial(_read, schema, spelling)))

    def write(self, frame: Frame, folder: Location, kind: FileKind, header: bool, label: str | None) -> Written:
        scan: Scan = frame.native
        check_flat((f.name for f in scan.schema if pa.types.is_nested(f.type) or "binary" in str(f.type)), kind)
        folder.fs.makedirs(folder.path, exist_ok=True)
        digits = max(5, len(str(len(scan.sources))))
        graph, keys = (
            dict(scan.graph),
            [(f"fs-part-{folder.parent.name}-{folder.name}", i) for i in range(len(scan.sources))],
        )
        for key, source in zip(keys, scan.sources, strict=True):
            target = folder / f"part-{key[1]:0{digits}}.{kind.format}"
            graph[key] = Task(key, _pair, TaskRef(source), DataNode(None, target))
        return tree_reduce(graph, keys, partial(_write, scan.reader, scan.schema, kind, header, label), _merge_written)


def _describe(options: InputOptions, file: InputFile) -> list[Description]:
    return [describe(options, file)]


def _merge_described(parts: list[list[Description]]) -> list[Description]:
    """Keeps one schema for each run of files that share it."""
    merged: list[Description] = []
    for described in (described for part in parts for described in part):
        if merged and merged[-1].schema == described.schema:
            described = Description(described.schema, merged.pop().splits + described.splits)
        merged.append(described)
    return merged


def _read(
    schema: pa.Schema, spelling: Mapping[str, str], split: Split | None, names: Sequence[str], as_votes: bool
) -> Iterator[pa.Table]:
    if split is None:
        return
    chosen = set(names)
    wanted = schema if list(names) == schema.names else pa.schema([schema.field(name) for name in names])
    for table in split.read([own for own, name in spelling.items() if name in chosen], as_votes):
        yield (
            table
            if as_votes and table.column_names == wanted.names
            else conform(table, wanted, spelling, split.file.partition)
        )


def _pair(source: Any, target: Location) -> tuple[Any, Location]:
    return source, target


def _write(
    reader: Reader, schema: pa.Schema, kind: FileKind, header: bool, label: str | None, job: tuple[Any, Location]
) -> Written:
    source, target = job
    written = []

    def tables() -> Iterator[pa.Table]:
        for table in reader(source, schema.names, False):
            written.append(Written(len(table), len(table) - table[label].null_count if label else 0))
            yield table if table.schema == schema else table.cast(schema)

    write_part(tables(), schema, target, kind, header)
    return _merge_written(written)


def _merge_written(parts: list[Written]) -> Written:
    return Written(sum(part.rows for part in parts), sum(part.labeled for part in parts))
