"""What is particular to Dask: laziness, projection, memory and a lost worker."""

import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import sample

import fs_distributed as fsd
import fs_distributed.dask
from fs_distributed._jobs.job import Job


class CountingScheduler:
    computes = 0

    def __call__(self, graph, keys, **options):
        self.computes += 1
        return dask.get(graph, keys)


def test_fitting_computes_once_and_labeling_not_at_all():
    frame = dd.from_pandas(sample().set_index("id"), npartitions=7)
    with dask.config.set(scheduler=(scheduler := CountingScheduler())):
        model = frame.flyingsquid.fit(abstain=-1)
        labeled = frame.flyingsquid.label(model=model)
        assert scheduler.computes == 1
    assert labeled.divisions == frame.divisions
    pd.testing.assert_frame_equal(labeled.compute(), fsd.label(sample().set_index("id"), model=model))
    assert labeled.dtypes.equals(labeled.compute().dtypes)
    pd.testing.assert_frame_equal(frame.flyingsquid.summary(abstain=-1), model.summary())


def test_only_the_vote_columns_are_read(tmp_path):
    """The text column is damaged on disk, so reading it would fail."""
    import pyarrow.parquet as pq

    file = tmp_path / "votes.parquet"
    sample().assign(text="words").to_parquet(file)
    start = pq.read_metadata(file).row_group(0).column(7).dictionary_page_offset
    with open(file, "r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 20)
    frame = dd.read_parquet(file)
    with pytest.raises(OSError, match="deserialize"):
        frame.compute()
    assert len(frame.flyingsquid.label(abstain=-1)[["id", "fs_label"]].compute()) == 2000


def test_partitions_are_not_held_between_the_passes():
    alive, most, lock = [], [0], threading.Lock()

    def load(seed):
        part = sample(200, seed=seed)
        with lock:
            alive.append(weakref.ref(part))
            most[0] = max(most[0], sum(ref() is not None for ref in alive))
        return part

    frame = dd.from_delayed([dask.delayed(load)(seed) for seed in range(64)], meta=sample(0))
    with dask.config.set(scheduler="threads", num_workers=2):
        assert frame.flyingsquid.label(abstain=-1).fs_n_votes.count().compute() == 64 * 200
    assert len(alive) == 2 * 64
    assert most[0] <= 12


def test_the_model_is_in_the_graph_once():
    import cloudpickle

    model = fsd.fit(sample(accuracies=[0.7] * 200), abstain=-1)

    def copies(n_parts):
        frame = dd.from_pandas(sample(200, accuracies=[0.7] * 200), npartitions=n_parts)
        tasks = frame.flyingsquid.label(model=model).optimize().__dask_graph__().values()
        return sum(b"Scorer" in cloudpickle.dumps(task) for task in tasks)

    assert copies(20) == 1


def test_an_object_column_that_dask_turned_into_text():
    frame = sample()
    objects = frame.assign(lf_0=frame.lf_0.astype(object).mask(frame.lf_0 < 0, None))
    assert dd.from_pandas(objects, npartitions=3).flyingsquid.count(abstain=-1) == fsd.count(frame, abstain=-1)


def test_a_killed_worker_leaves_the_counts_identical(tmp_path):
    from fs_distributed.synthetic import make_votes

    def load(seed):
        if seed == 9 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), 9)
        return make_votes(500, [0.8] * 4, seed=seed)

    expected = sum(fsd.count(make_votes(500, [0.8] * 4, seed=seed)) for seed in range(20))
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as own,
        Client(own),
    ):
        counts = dd.from_map(load, range(20), meta=make_votes(0, [0.8] * 4)).flyingsquid.count()
    assert (tmp_path / "killed").exists()
    assert counts == expected


def test_a_job_on_a_cluster_reports_its_progress(cluster, tmp_path):
    from fs_distributed._jobs.job import Job

    dd.from_pandas(sample(), npartitions=40).to_parquet(tmp_path / "votes")
    reports, options = [], {"abstain": -1, "scheduler": cluster.scheduler_address}
    with Job.open(tmp_path / "votes", options, progress=lambda *report: reports.append(report)) as job:
        assert job.label(tmp_path / "out").written.rows == 2000
    assert {"Counting", "Labeling"} <= {activity for activity, done, total in reports if total and 0 <= done <= total}


def test_a_job_leaves_dasks_scheduler_alone_even_while_it_runs(cluster, tmp_path):
    sample().melt("id", ["lf_0", "lf_1", "lf_2"]).to_parquet(tmp_path / "long.parquet")
    options = {"abstain": -1, "long": ["id", "variable", "value"]}
    for scheduler in (None, cluster.scheduler_address):
        with (
            Job.open(tmp_path / "long.parquet", options | {"scheduler": scheduler}) as job,
            ThreadPoolExecutor() as pool,
        ):
            assert job.fit(job.read()).n_rows == 2000
            assert dask.config.get("scheduler", None) is None
            assert pool.submit(dask.base.get_scheduler).result() is None
