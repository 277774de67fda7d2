"""On Dask: the accessor and the command line's job, beside the bare scan and the bare copy."""

import dask.dataframe as dd
import numpy as np
from distributed import Client
from harness import BASE, KINDS, Shape, ratio, seconds, timed

import fs_distributed.dask  # noqa: F401
from fs_distributed._jobs.job import Job

SHAPES = [
    Shape(1000, parts=1),
    Shape(1_000_000),
    BASE,
    Shape(100_000_000, 3, parts=80),
    Shape(2_000_000, 200),
    Shape(1_000_000, 2000),
    Shape(1_000_000, 2000, coverage=0.005),
    Shape(2_000_000, coverage=1.0),
    Shape(2_000_000, classes=10),
    Shape(2_000_000, classes=56),
    *KINDS,
    Shape(2_000_000, parts=2000),
]


def gram(part):
    signs = part.to_numpy(np.float32)
    return (signs.T @ signs)[None]


def measure(shape, scratch, scheduler=None):
    folder, out = shape.folder(scratch), scratch / "out"

    def read():
        return dd.read_csv(folder / "*.csv") if shape.kind == "csv" else dd.read_parquet(folder)

    def votes():
        return read()[[f"lf_{lf}" for lf in range(shape.lfs)]]

    def write(frame):
        frame.to_parquet(out, write_index=False)

    def command(run):
        with Job.open(folder, {"abstain": -1, "scheduler": scheduler}) as job:
            run(job)

    contenders = {
        "scan": lambda: votes().map_partitions(len).compute(),
        "fit": lambda: read().flyingsquid.fit(abstain=-1),
        "command fit": lambda: command(lambda job: job.fit(job.read())),
        "copy": lambda: write(read()),
        "job": lambda: write(read().flyingsquid.label(abstain=-1)),
        "command job": lambda: command(lambda job: job.label(out)),
    }
    if shape.kind in ("int8", "int64") and shape.lfs <= 200 and shape.classes == 2:
        contenders["gram"] = lambda: votes().map_partitions(gram, meta=np.zeros((0, 0, 0))).compute()
    times = timed(2 if shape.lfs > 200 or shape.parts > 100 or shape.kind == "csv" else 3, out, **contenders)
    return {
        "votes": shape,
        "scan": seconds(times["scan"]),
        "`X.T @ X`": ratio(times["gram"] / times["scan"]) if "gram" in times else "",
        "`.fit()`": ratio(times["fit"] / times["scan"]),
        "`fit` command": ratio(times["command fit"] / times["scan"]),
        "copy": seconds(times["copy"]),
        "`.label()`": ratio(times["job"] / times["copy"]),
        "`label` command": ratio(times["command job"] / times["copy"]),
    }


def threads(context):
    for shape in context.chosen(SHAPES):
        yield measure(shape, context.scratch)


def local_client():
    return Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")


def processes(context):
    with local_client() as client:
        for shape in context.chosen([BASE, Shape(2_000_000, 200), Shape(2_000_000, classes=10)]):
            yield measure(shape, context.scratch, client.scheduler.address)
