"""Regroups a scan with Dask's shuffle."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fs_distributed._core.votes.distinct import factorize
from fs_distributed._core.votes.tables import arrow_column
from fs_distributed.dask.graphs import shared
from fs_distributed.dask.scan import Reader, Scan

_BUCKETS_PER_PART = 8


def shuffled(scan: Scan, key: str) -> Scan:
    """Rows travel as Arrow IPC bytes, a message per bucket of keys, so that pandas never retypes them."""
    n_parts = max(len(scan.sources), 2)
    pack = shared(partial(_pack, scan.reader, scan.schema.names, key, min(n_parts * _BUCKETS_PER_PART, 1 << 15)))
    layers = {source: {source: scan.graph[source]} for source in scan.sources if len(scan.graph) == len(scan.sources)}
    sources = [Delayed(s, HighLevelGraph({s: layers.get(s, scan.graph)}, {s: set()})) for s in scan.sources]
    meta = _messages([], [])
    frame = dd.from_delayed([pack(source) for source in sources], meta=meta, verify_meta=False)
    parts = frame.shuffle(on="bucket", npartitions=n_parts, ignore_index=True).optimize()
    return Scan(scan.schema, parts.__dask_graph__(), parts.__dask_keys__(), _unpack)


def _messages(buckets: list[int], payloads: list[bytes]) -> pd.DataFrame:
    rows = pd.arrays.ArrowExtensionArray(pa.array(payloads, pa.large_binary()))
    return pd.DataFrame({"bucket": np.array(buckets, np.int64), "rows": rows})


def _pack(reader: Reader, names: Sequence[str], key: str, n_buckets: int, source: Any) -> pd.DataFrame:
    buckets, payloads = [], []
    for table in reader(source, names, False):
        indexes, distinct = factorize(arrow_column(table, key))
        hashes = pd.util.hash_array(distinct.to_numpy(zero_copy_only=False), categorize=False)
        bucket_of = np.append(hashes % n_buckets, np.uint64(0)).astype(np.uint16)[indexes]
        table, start = table.take(np.argsort(bucket_of, kind="stable")), 0
        for bucket, n_rows in enumerate(np.bincount(bucket_of).tolist()):
            if n_rows:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema) as writer:
                    writer.write_table(table.slice(start, n_rows))
                buckets.append(bucket)
                payloads.append(sink.getvalue().to_pybytes())
                start += n_rows
    return _messages(buckets, payloads)


def _unpack(part: pd.DataFrame, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
    messages = pa.array(part["rows"].array)
    for rows in part.groupby("bucket").indices.values():
        yield pa.concat_tables([pa.ipc.open_stream(messages[row].as_buffer()).read_all() for row in rows]).select(names)
