"""Whole processes: start-up, growth of time and memory, a long table, Airflow, and a billion rows."""

import os
import subprocess
import sys
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from harness import BASE, ROOT, Shape, ratio, seconds, timed
from on_dask import local_client

import fs_distributed as fsd

COMMAND = [sys.executable, "-m", "fs_distributed"]
ACCESSOR = """
import sys, dask.dataframe as dd, fs_distributed.dask
dd.read_parquet(sys.argv[1]).flyingsquid.label(abstain=-1).to_parquet(sys.argv[2], overwrite=True, write_index=False)
"""


def run(*command, **options):
    """Seconds, and the peak resident memory in MB."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        # The kernel's own high-water mark, which unlike a sample misses no peak.
        with open(f"/proc/{process.pid}/status") as status:
            peak = max([peak] + [int(line.split()[1]) / 1024 for line in status if line.startswith("VmHWM")])
        time.sleep(0.002 if time.perf_counter() - start < 1 else 0.02)
    assert process.returncode == 0, command
    return time.perf_counter() - start, peak


def label(source, context, *options):
    return run(*COMMAND, "label", source, context.scratch / "out", "--abstain=-1", "--overwrite", *options)


def start_up(context):
    small = Shape(1000, 10, parts=1).folder(context.scratch)
    times = timed(
        7,
        typer=lambda: run(sys.executable, "-c", "import typer"),
        help=lambda: run(*COMMAND, "--help"),
        dask=lambda: run(sys.executable, "-c", "import dask.dataframe"),
        label=lambda: label(small, context),
    )
    for name, ours, floor, what in [
        ("`--help`", "help", "typer", "`import typer`"),
        ("`label`, 1k x 10", "label", "dask", "`import dask.dataframe`"),
    ]:
        beside = f"{what}: {seconds(times[floor])}"
        yield {
            "command": name,
            "time": seconds(times[ours]),
            "beside": beside,
            "ratio": ratio(times[ours] / times[floor]),
        }


def growth(context):
    small = BASE.folder(context.scratch)
    (large := context.scratch / "ten-times").mkdir(exist_ok=True)
    for copy in range(10):
        for file in small.glob("*.parquet"):
            if not (link := large / f"{copy}-{file.name}").exists():
                os.link(file, link)
    with local_client() as client:
        ways = {
            "`label` command": lambda source: label(source, context),
            "`.label()` to Parquet": lambda source: run(
                sys.executable, "-c", ACCESSOR, source, context.scratch / "out"
            ),
            "driver alone, on a cluster": lambda source: label(
                source, context, "--scheduler", client.scheduler.address
            ),
        }
        for name, way in ways.items():
            (time_10, peak_10), (time_100, peak_100) = way(small), way(large)
            yield {
                "50 LFs": name,
                "10M rows": f"{seconds(time_10)}, {peak_10:,.0f} MB",
                "100M rows": f"{seconds(time_100)}, {peak_100:,.0f} MB",
                "time": ratio(time_100 / time_10),
                "memory": ratio(peak_100 / peak_10),
            }


def long_table(context):
    rng = np.random.default_rng(0)
    for n_classes in (2, 5):
        n_items, n_sources = 2_000_000, 5000
        truth, accuracies = rng.integers(0, n_classes, n_items), rng.uniform(0.55, 0.9, n_sources)
        item = np.repeat(np.arange(n_items), 5)
        source = (
            rng.integers(1, n_sources // 5, (n_items, 5)).cumsum(axis=1) + rng.integers(0, n_sources, (n_items, 1))
        ).ravel() % n_sources
        wrong = (rng.random(len(item)) > accuracies[source]) * rng.integers(1, n_classes, len(item))
        names = pd.Categorical.from_codes(source, [f"worker {i}" for i in range(n_sources)])
        votes = pd.DataFrame({"item": item, "source": names, "vote": (truth[item] + wrong) % n_classes})
        votes.sample(frac=1, random_state=0).to_parquet(file := context.scratch / "long.parquet", index=False)
        time, peak = label(file, context, "--long=item,source,vote")
        labels = pd.read_parquet(context.scratch / "out")
        accuracy = (labels.fs_label == truth[labels["item"]]).mean()
        yield {
            "10M votes, 5,000 sources": f"{n_classes} classes",
            "time": seconds(time),
            "peak memory": f"{peak:,.0f} MB",
            "accuracy": f"{accuracy:.3f}",
        }


def airflow(context):
    root = context.scratch / "airflow"
    (root / "votes").mkdir(parents=True, exist_ok=True)
    if not (day := root / "votes" / "day=2026-03-01").exists():
        day.symlink_to(BASE.folder(context.scratch))
    env = os.environ | {
        "AIRFLOW_HOME": str(root),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "pipelines" / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW_VAR_FS_DISTRIBUTED_ROOT": str(root),
        "FS_DISTRIBUTED_START": "2026-01-01",
        "FS_DISTRIBUTED_OPTIONS": '{"abstain": -1}',
    }
    quiet = {"env": env, "stderr": subprocess.DEVNULL}
    run(sys.executable, "-m", "airflow", "db", "migrate", **quiet)
    run(
        sys.executable,
        "-m",
        "airflow",
        "connections",
        "import",
        ROOT / "cluster_configs/airflow/connections.yaml",
        **quiet,
    )
    times = timed(
        2,
        idle=lambda: run(sys.executable, "-m", "airflow", "dags", "test", "label_on_dask", "2026-02-02", **quiet),
        dag=lambda: run(sys.executable, "-m", "airflow", "dags", "test", "label_on_dask", "2026-03-02", **quiet),
        command=lambda: label(day, context),
    )
    assert (root / "dask" / "labels" / "day=2026-03-01").exists()
    yield {
        "votes": BASE,
        "`label` command": seconds(times["command"]),
        "the Dask DAG": seconds(times["dag"]),
        "the DAG on a day without input": seconds(times["idle"]),
        "difference / command": ratio((times["dag"] - times["idle"]) / times["command"]),
    }


def billion(context):
    shape, accuracies = Shape(1_000_000_000, parts=1000), BASE.accuracies

    def part(seed):
        from fs_distributed.synthetic import make_votes

        return make_votes(1_000_000, accuracies, 0.5, seed=seed)

    with local_client():
        frame = dd.from_map(part, range(shape.parts), meta=part(0).iloc[:0])
        making = (
            timed(1, making=lambda: frame.partitions[:50].map_partitions(len).compute())["making"] * shape.parts / 50
        )
        start = time.perf_counter()
        model = fsd.fit(frame, abstain=-1)
        elapsed = time.perf_counter() - start
    yield {
        "rows counted": f"{model.n_rows:,}",
        "time": seconds(elapsed),
        "making the votes alone, scaled from 50M rows": seconds(making),
        "largest error in an accuracy": f"{np.abs(model.accuracies - accuracies).max():.5f}",
    }
