"""Both DAGs, run by Airflow itself."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from support import ROOT, assert_same_labels, free_port, run, sample, started, wait_for_port, wait_until

import fs_distributed as fsd

TASKS = ["count", "solve", "gate", "label", "publish"]
SUCCESS = dict.fromkeys(TASKS, "success")
DAYS = [f"2026-03-0{day}" for day in range(1, 7)]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    env = {
        **os.environ,
        "AIRFLOW_HOME": str(tmp_path_factory.mktemp("airflow")),
        "AIRFLOW__CORE__DAGS_FOLDER": str(ROOT / "pipelines" / "dags"),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "FS_DISTRIBUTED_START": "2026-01-01",
    }
    run("airflow", "db", "migrate", env=env)
    run("airflow", "connections", "import", ROOT / "cluster_configs" / "airflow" / "connections.yaml", env=env)
    return env


@contextmanager
def airflow(environment, engine, root, url=None, **options):
    env = {**environment, "AIRFLOW_VAR_FS_DISTRIBUTED_ROOT": url or str(root)}
    env["FS_DISTRIBUTED_OPTIONS"] = json.dumps({"abstain": -1, "window": 2, **options})
    command = [sys.executable, ROOT / "tests" / "airflow_runs.py", f"label_on_{engine}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env, cwd=root
    ) as process:

        def run_day(day):
            print(json.dumps(day), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run_day


def write_day(root, index, frame=None):
    (folder := root / "votes" / f"day={DAYS[index]}").mkdir(parents=True, exist_ok=True)
    (sample(seed=index) if frame is None else frame).to_parquet(folder / "votes.parquet")


def fitted_on(*indexes):
    return fsd.fit(pd.concat([sample(seed=index) for index in indexes]), abstain=-1)


def stored(folder):
    """An output's record has the time."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stem != "_fs_distributed"}


def test_days_a_rerun_a_broken_lf_and_missing_input(environment, tmp_path):
    engine, store, labels = "dask", tmp_path / "dask" / "store", tmp_path / "dask" / "labels"
    for index in (0, 3):
        write_day(tmp_path, index)
    write_day(tmp_path, 1, sample(seed=1).assign(lf_1=lambda f: f.lf_1.map({-1: -1, 0: 1, 1: 0})))
    with airflow(environment, engine, tmp_path) as run_day:
        first = run_day(DAYS[0])
        assert first["states"] == SUCCESS
        assert [(event["interval"], event["labels"]) for event in first["events"]] == [
            (DAYS[0], f"{labels}/day={DAYS[0]}")
        ]
        assert [str(tmp_path) in path and len(path) < 300 for path in first["xcoms"]] == [True] * 5

        broken = run_day(DAYS[1])
        assert [broken["states"][task] for task in TASKS[2:]] == ["failed", "upstream_failed", "upstream_failed"]
        assert fsd.LabelModel.load(store / "current.model.json") == fitted_on(0)
        missing = run_day(DAYS[2])
        assert missing["states"] == dict.fromkeys(TASKS, "skipped")
        assert broken["events"] == missing["events"] == []

        assert run_day(DAYS[3])["states"] == SUCCESS
        before = stored(tmp_path / engine)
        assert run_day(DAYS[0])["states"] == SUCCESS
    assert stored(tmp_path / engine) == before
    assert sorted(path.name for path in labels.iterdir()) == [f"day={DAYS[0]}", f"day={DAYS[3]}"]
    assert fsd.LabelModel.load(store / "current.model.json") == fitted_on(0, 3)
    assert_same_labels(pd.read_parquet(labels / f"day={DAYS[3]}"), fsd.label(sample(seed=3), model=fitted_on(0, 3)))


@pytest.mark.slow
def test_a_backfill_counted_backwards_on_a_cluster_with_functions(environment, cluster, tmp_path):
    (tmp_path / "lfs.py").write_text(
        "import fs_distributed as fsd\n@fsd.labeling_function(vectorized=True)\ndef extra(frame):\n"
        f"    open({str(tmp_path / 'calls')!r}, 'a').write('x' * len(frame))\n    return frame['truth']"
    )
    port = int(cluster.scheduler_address.rsplit(":", 1)[1])
    connection = json.dumps({"conn_type": "generic", "host": "127.0.0.1", "port": port})
    for index in range(3):
        write_day(tmp_path, index)
    write_day(tmp_path, 3, sample(0))
    env, store = {**environment, "AIRFLOW_CONN_FS_DISTRIBUTED_DASK": connection}, tmp_path / "dask" / "store"
    with airflow(env, "dask", tmp_path, functions=str(tmp_path / "lfs.py")) as run_day:
        assert run_day(DAYS[3])["states"]["count"] == "skipped"
        for day in (DAYS[2], DAYS[1], DAYS[0]):
            assert run_day(day)["states"]["count"] == "success"
        shutil.rmtree(tmp_path / "dask" / "labels", ignore_errors=True)
        (tmp_path / "calls").unlink()
        assert [run_day(day)["states"] for day in DAYS[:3]] == [SUCCESS] * 3
    assert len((tmp_path / "calls").read_text()) == 3 * 2000
    counts = [fsd.count(sample(seed=index).assign(lf_extra=lambda f: f.truth), abstain=-1) for index in range(3)]
    for index, day in enumerate(DAYS[:3]):
        assert fsd.LabelModel.load(store / f"{day}.model.json") == fsd.solve(sum(counts[max(index - 1, 0) : index + 1]))


@pytest.mark.parametrize("engine", ["dask", pytest.param("spark", marks=pytest.mark.slow)])
def test_a_day_on_s3(environment, engine, bucket, tmp_path):
    root = bucket.replace("s3:", "s3a:")
    (frame := sample(seed=0).assign(shop=lambda f: f.id % 2)).to_parquet(f"{bucket}/votes/day={DAYS[0]}/votes.parquet")
    sample(seed=0)[:100].rename(columns={"truth": "gold"}).to_csv(f"{bucket}/gold-{DAYS[0]}.csv")
    truth = {"by": "shop", "truth": "gold", "truth_key": "id", "truth_table": root + "/gold-{interval}.csv"}
    env = environment | {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    with airflow(env, engine, tmp_path, url=root, **truth) as run_day:
        first = run_day(DAYS[0])
    assert first["states"] == SUCCESS
    assert [path.startswith(root) for path in first["xcoms"]] == [True] * 5
    expected = fsd.label(frame, abstain=-1, by="shop", truth=frame.truth.where(frame.id < 100))
    assert_same_labels(pd.read_parquet(f"{bucket}/{engine}/labels/day={DAYS[0]}"), expected)


def test_a_cluster_job_that_fails_behind_a_successful_submission_fails_its_task(environment, tmp_path):
    """This `spark-submit` does what the real one does in cluster mode when a driver fails unnoticed."""
    (submit := tmp_path / "spark-submit").write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/arguments')
    submit.chmod(0o755)
    connection = json.dumps({"conn_type": "spark", "host": "yarn", "extra": {"deploy-mode": "cluster"}})
    env = environment | {"AIRFLOW_CONN_FS_DISTRIBUTED_SPARK": connection, "PATH": f"{tmp_path}:{environment['PATH']}"}
    with airflow(env, "spark", tmp_path) as run_day:
        assert run_day(DAYS[0])["states"]["count"] == "failed"
    assert "--deploy-mode cluster" in (tmp_path / "arguments").read_text()


def test_under_a_scheduler_a_failed_day_costs_that_day_alone_and_is_repaired(environment, tmp_path):
    days = [str(datetime.now(UTC).date() - timedelta(ago)) for ago in (2, 1)]
    files = [tmp_path / "votes" / f"day={day}" / "votes.parquet" for day in days]
    for file, frame in zip(files, (sample(seed=0).assign(lf_0=0.5), sample(seed=1)), strict=True):
        file.parent.mkdir(parents=True)
        frame.to_parquet(file)
    (dags := tmp_path / "dags").mkdir()
    shutil.copy(ROOT / "pipelines" / "dags" / "label_on_dask.py", dags)
    port, transport = free_port(), {"type": "file", "log_file_path": str(tmp_path / "lineage"), "append": True}
    env = environment | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
        "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__OPENLINEAGE__TRANSPORT": json.dumps(transport),
        "AIRFLOW_VAR_FS_DISTRIBUTED_ROOT": str(tmp_path),
        "FS_DISTRIBUTED_START": days[0],
        "FS_DISTRIBUTED_OPTIONS": '{"abstain": -1, "window": 2}',
    }
    run("airflow", "db", "migrate", env=env)
    run("airflow", "connections", "import", ROOT / "cluster_configs" / "airflow" / "connections.yaml", env=env)

    def states():
        with closing(sqlite3.connect(tmp_path / "airflow.db", timeout=60)) as database:
            return [state for (state,) in database.execute("SELECT state FROM dag_run ORDER BY logical_date LIMIT 2")]

    with started(["airflow", "api-server"], tmp_path, env=env):
        run("airflow", "dags", "reserialize", env=env)
        wait_for_port(port)
        with started(["airflow", "scheduler", "--skip-serve-logs"], tmp_path, env=env):
            wait_until(lambda: states() == ["failed", "success"], 300)
            assert fsd.LabelModel.load(tmp_path / "dask" / "store" / "current.model.json") == fitted_on(1)
            sample(seed=0).to_parquet(files[0])
            run("airflow", "tasks", "clear", "label_on_dask", "--only-failed", "--yes", env=env)
            wait_until(lambda: states() == ["success", "success"], 300)
    figures = json.loads((tmp_path / "dask" / "store" / f"{days[0]}.figures.json").read_text())
    assert (figures["rows"], figures["status"], figures["stale"]) == (2000, "passed", days[1:])
    events = [json.loads(line) for line in (tmp_path / "lineage").read_text().splitlines()]
    label = next(one for one in events if (one["job"]["name"], one["eventType"]) == ("label_on_dask.label", "COMPLETE"))
    assert label["inputs"][0]["name"] == str(files[1].parent)
    assert [(one["namespace"], one["name"]) for one in label["outputs"]] == [
        ("file", f"{tmp_path}/dask/labels/day={days[1]}")
    ]


def test_parsing_loads_no_engine(environment):
    script = """
import runpy, sys
for file in sys.argv[1:]:
    tasks = runpy.run_path(file)["dag"].tasks
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
assert [task.task_id for task in tasks if isinstance(task, SparkSubmitOperator)] == ["count", "label"]
assert not {"dask", "pyspark", "numba", "fs_distributed._jobs.job"} & set(sys.modules)
"""
    run(sys.executable, "-c", script, *sorted((ROOT / "pipelines" / "dags").glob("*.py")), env=environment)
