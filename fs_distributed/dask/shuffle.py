"""Regroups a scan. Rows travel as Arrow IPC bytes, a message per bucket of keys, so that nothing retypes them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory, mkstemp
from typing import Any, NamedTuple

import dask
import numpy as np
import pyarrow as pa

from fs_distributed._api.frame import merge_lists
from fs_distributed._core.files import storage_errors
from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.tables import arrow_column
from fs_distributed._jobs.tables.scanning import Reader
from fs_distributed.dask.graphs import literals, shared, tree_reduce

_BUCKET_ROWS, _MAX_BUCKETS, _BUCKETS_PER_TASK = 1 << 18, 1 << 15, 4
type Shuffled = tuple[Mapping[Any, Any], Sequence[Any], Reader]
"""A graph, the keys of its sources, and their reader. Rows keep their order within a bucket."""


@dataclass(frozen=True)
class Buckets:
    reader: Reader
    names: Sequence[str]
    keys: Sequence[str]
    n_buckets: int

    @staticmethod
    def of(reader: Reader, names: Sequence[str], keys: Sequence[str], n_rows: int) -> Buckets:
        return Buckets(reader, names, keys, min(n_rows // _BUCKET_ROWS + 2, _MAX_BUCKETS))

    @property
    def n_tasks(self) -> int:
        return max(self.n_buckets // _BUCKETS_PER_TASK, 2)

    def messages(self, source: Any) -> Iterator[tuple[int, pa.Buffer]]:
        from pandas.util import hash_array

        for table in self.reader(source, self.names, False):
            hashes = np.zeros(len(table), np.uint64)
            for indexes, distinct in (factorize(arrow_column(table, key)) for key in self.keys):
                by_value = hash_array(distinct.to_numpy(zero_copy_only=False), categorize=False)
                hashes = hashes * np.uint64(1_000_003) + np.append(by_value, np.uint64(0))[indexes]
            bucket_of = (hashes % np.uint64(self.n_buckets)).astype(np.uint16)
            table, start = table.take(np.argsort(bucket_of, kind="stable")), 0
            for bucket, n_rows in enumerate(np.bincount(bucket_of).tolist()):
                if n_rows:
                    sink = pa.BufferOutputStream()
                    with pa.ipc.new_stream(sink, table.schema) as writer:
                        writer.write_table(table.slice(start, n_rows))
                    yield bucket, sink.getvalue()
                    start += n_rows


def _table(messages: Iterable[pa.Buffer], names: Sequence[str]) -> pa.Table:
    return pa.concat_tables([pa.ipc.open_stream(message).read_all() for message in messages]).select(names)


class _Spilled(NamedTuple):
    bucket: int
    path: str
    start: int
    size: int


def through_disk(
    graph: Mapping[Any, Any], sources: Sequence[Any], cut: Buckets, scheduler: Callable[..., Any]
) -> Shuffled:
    """In one process, now. Dask's shuffles would hold all of a source in memory, and one source can be a whole file."""
    folder = TemporaryDirectory(prefix="fs-shuffle-", dir=dask.config.get("temporary_directory", None))
    buckets = defaultdict(list)
    for message in tree_reduce(graph, sources, partial(_spill, cut, folder.name), merge_lists, scheduler):
        buckets[message.bucket].append(message)
    graph = literals([list(buckets.values())[task :: cut.n_tasks] for task in range(cut.n_tasks)])
    return graph, list(graph), partial(_read_spilled, folder)


def _spill(cut: Buckets, folder: str, source: Any) -> list[_Spilled]:
    spilled = []
    with storage_errors("write", folder):
        descriptor, path = mkstemp(dir=folder)
        with open(descriptor, "wb") as sink:
            for bucket, message in cut.messages(source):
                spilled.append(_Spilled(bucket, path, sink.tell(), sink.write(message)))
    return spilled


def _read_spilled(
    folder: TemporaryDirectory[str], buckets: list[list[_Spilled]], names: Sequence[str], as_votes: bool
) -> Iterator[pa.Table]:
    """`folder` is removed when the last reader that holds it is gone."""

    def read(message: _Spilled) -> pa.Buffer:
        with pa.OSFile(message.path) as file:
            file.seek(message.start)
            return file.read_buffer(message.size)

    return (_table(map(read, messages), names) for messages in buckets)


def between_workers(graph: Mapping[Any, Any], sources: Sequence[Any], cut: Buckets) -> Shuffled:
    """Lazily, by Dask's own shuffle, which spills to the workers' disks."""
    import dask.dataframe as dd
    from dask.delayed import Delayed
    from dask.highlevelgraph import HighLevelGraph

    pack = shared(partial(_pack, cut))
    layers = {source: {source: graph[source]} for source in sources if len(graph) == len(sources)}
    delayed = [Delayed(s, HighLevelGraph({s: layers.get(s, graph)}, {s: set()})) for s in sources]
    frame = dd.from_delayed(
        [pack(part, index) for index, part in enumerate(delayed)], meta=_as_frame([], 0), verify_meta=False
    )
    parts = frame.shuffle(on="bucket", npartitions=cut.n_tasks, ignore_index=True, shuffle_method="p2p").optimize()
    return parts.__dask_graph__(), parts.__dask_keys__(), _unpack


def _pack(cut: Buckets, source: Any, position: int) -> Any:
    return _as_frame([(bucket, message.to_pybytes()) for bucket, message in cut.messages(source)], position)


def _as_frame(messages: list[tuple[int, bytes]], position: int) -> Any:
    import pandas as pd

    rows = pd.arrays.ArrowExtensionArray(pa.array([message for _, message in messages], pa.large_binary()))
    buckets = np.array([bucket for bucket, _ in messages], np.int64)
    return pd.DataFrame({"bucket": buckets, "order": (position << 32) + np.arange(len(rows)), "rows": rows})


def _unpack(part: Any, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
    messages, order = pa.array(part["rows"].array), part["order"].to_numpy()
    for rows in part.groupby("bucket").indices.values():
        yield _table((messages[row].as_buffer() for row in rows[np.argsort(order[rows])]), names)
