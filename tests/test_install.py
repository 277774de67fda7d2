"""The package as users install it, and the local Dask cluster's script."""

import os
import sys

import pandas as pd
import pytest
from support import ROOT, assert_same_labels, free_port, run, sample, started, wait_for_port

import fs_distributed as fsd


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.slow
def test_the_main_job_runs_from_a_zipped_wheel_where_nothing_can_be_cached(wheel, tmp_path):
    sample().to_parquet(tmp_path / "votes.parquet")
    script = "import fs_distributed.cli as cli; assert '.whl' in cli.__file__; cli.main()"
    env = {**os.environ, "PYTHONPATH": str(wheel), "HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    run(sys.executable, "-c", script, "label", "votes.parquet", "out", "--abstain=-1", cwd=tmp_path, env=env)
    assert_same_labels(pd.read_parquet(tmp_path / "out"), fsd.label(sample(), abstain=-1))


def test_the_local_dask_cluster(run_cli, tmp_path):
    sample().to_parquet(tmp_path / "votes.parquet")
    env = {**os.environ, "DASK_PORT": str(port := free_port()), "DASK_WORKERS": "1"}
    with started([ROOT / "cluster_configs" / "dask" / "local.sh"], tmp_path, env=env):
        wait_for_port(port)
        run_cli("count", tmp_path / "votes.parquet", tmp_path / "counts.npz", f"--scheduler=tcp://127.0.0.1:{port}")
    assert fsd.VoteCounts.load(tmp_path / "counts.npz") == fsd.count(sample())
