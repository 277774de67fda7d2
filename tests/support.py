"""What several test files share: the engines behind one interface, and real server processes."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa

import fs_distributed as fsd
from fs_distributed.synthetic import make_votes

ROOT = Path(__file__).parents[1]
ACCURACIES = [0.9, 0.8, 0.75, 0.7, 0.65]


def sample(n_rows=2000, seed=0, **options):
    return make_votes(n_rows, options.pop("accuracies", ACCURACIES), seed=seed, **options).assign(id=np.arange(n_rows))


def counted(seed, n_rows=2000, change=lambda frame: frame, **options):
    return fsd.count(change(sample(n_rows, seed=seed, **options)), abstain=-1)


def flipped(frame):
    return frame.assign(lf_1=frame.lf_1.map({-1: -1, 0: 1, 1: 0}))


def cells(series):
    return [None if pd.isna(cell) else cell for cell in series]


def assert_same_labels(got, expected, key="id"):
    got, expected = (frame.sort_values(key).reset_index(drop=True) for frame in (got, expected))
    assert list(got.columns) == list(expected.columns)
    assert cells(got[key]) == cells(expected[key])
    assert cells(got["fs_label"]) == cells(expected["fs_label"])
    figures = [name for name in expected if name.startswith("fs_") and name != "fs_label"]
    np.testing.assert_allclose(got[figures].to_numpy(float), expected[figures].to_numpy(float), rtol=0, atol=1e-8)


def _engine(make, collect, errors=nullcontext):
    return SimpleNamespace(make=make, collect=collect, errors=errors)


def _arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


def _polars(frame):
    import polars

    return polars.from_arrow(_arrow(frame))


def dask_frame(frame):
    """Uneven partitions, the first and a middle one empty."""
    import dask.dataframe as dd

    edges = [0, 0, len(frame) // 7, len(frame) // 2, len(frame) // 2, len(frame)]
    return dd.from_map(lambda i: frame.iloc[edges[i] : edges[i + 1]], range(5), meta=frame.iloc[:0])


@contextmanager
def _dask(request, processes):
    from distributed import Client

    with Client(request.getfixturevalue("cluster")) if processes else nullcontext():
        yield _engine(dask_frame, lambda frame: frame.compute())


def spark_frame(session, frame):
    """Four partitions, of which one is empty."""
    from pyspark.sql.pandas.types import from_arrow_schema

    table = _arrow(frame)
    plain = [f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema]
    schema = from_arrow_schema(pa.schema(plain))
    made = session.createDataFrame(list(zip(*(column.to_pylist() for column in table.columns), strict=True)), schema)
    return made.coalesce(3).union(made.where("rand() > 2").coalesce(1))


def _spark(request, fixture):
    from fs_distributed.spark.errors import typed_errors

    session = request.getfixturevalue(fixture)

    def collect(frame):
        return pd.DataFrame([tuple(row) for row in frame.collect()], columns=frame.columns)

    return nullcontext(_engine(lambda frame: spark_frame(session, frame), collect, typed_errors))


ENGINES = {
    "pandas": lambda request: nullcontext(_engine(pd.DataFrame.copy, pd.DataFrame.copy)),
    "arrow": lambda request: nullcontext(_engine(_arrow, pa.Table.to_pandas)),
    "polars": lambda request: nullcontext(_engine(_polars, lambda frame: frame.to_pandas())),
    "dask-threads": lambda request: _dask(request, processes=False),
    "dask-processes": lambda request: _dask(request, processes=True),
    "spark": lambda request: _spark(request, "spark"),
    "spark-connect": lambda request: _spark(request, "connect"),
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


def wait_for_port(port):
    def answers():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(answers)


@contextmanager
def started(command, folder, **options):
    """A process in a group of its own, all of which is ended afterwards."""
    with open(folder / "process.log", "ab") as log:
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(*command, check=True, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]
    return done
