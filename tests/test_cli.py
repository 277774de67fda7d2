"""The commands, and what they promise about outputs."""

import json
import signal
import sys
import traceback

import dask.dataframe as dd
import fsspec
import pandas as pd
import polars as pl
import pytest
from support import assert_same_labels, free_port, run, sample, started, wait_for_port, wait_until

import fs_distributed as fsd
from fs_distributed._jobs import job
from fs_distributed._jobs.arguments import to_arguments
from fs_distributed._jobs.tables import publish


@pytest.fixture
def votes(tmp_path):
    sample().to_parquet(tmp_path / "votes.parquet")
    return tmp_path / "votes.parquet"


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_label_writes_what_every_reader_can_read_and_records_it(cli, run_cli, votes, tmp_path):
    printed = cli("label", votes, out := tmp_path / "out", "--abstain=-1", "--save-model", tmp_path / "model.json")
    assert "lf_4" in printed
    assert "-1 abstains" in printed
    expected = fsd.label(sample(), abstain=-1)
    for frame in (pd.read_parquet(out), pl.read_parquet(out).to_pandas(), dd.read_parquet(out).compute()):
        assert_same_labels(frame, expected)
    record = json.loads(run_cli("show", out, "--json", "--save-model", tmp_path / "again.json"))
    assert (record["rows"], record["labeled_rows"]) == (2000, expected.fs_label.count())
    assert (record["fs_distributed"], record["options"]) == (fsd.__version__, {"abstain": "-1"})
    assert fsd.LabelModel.load(tmp_path / "again.json") == fsd.LabelModel.load(tmp_path / "model.json")
    figures = json.loads(cli("evaluate", out, "--truth=truth", "--json"))
    assert figures["scores"][0]["accuracy"] == pytest.approx((expected.fs_label == expected.truth).mean())


def test_count_solve_fit_and_label_with_a_model(cli, run_cli, votes, tmp_path):
    options = {"class_balance": {0: 0.4, 1: 0.6}, "dependencies": [("lf_0", "lf_1")], "fixed_accuracies": {"lf_2": 0.7}}
    expected = fsd.fit(sample(), abstain=-1, **options)
    cli("count", votes, tmp_path / "counts.npz")
    typed = ["--class-balance=0=0.4,1=0.6", "--dependencies=lf_0:lf_1", "--fixed-accuracies=lf_2=0.7"]
    run_cli("solve", tmp_path / "counts.npz", tmp_path / "solved.json", "--abstain=-1", *typed)
    cli("fit", votes, tmp_path / "fitted.json", *to_arguments({"abstain": -1, "lfs": "lf_*", **options}))
    assert fsd.LabelModel.load(tmp_path / "solved.json") == fsd.LabelModel.load(tmp_path / "fitted.json") == expected
    cli("label", votes, tmp_path / "out", "--model", tmp_path / "fitted.json", "--no-probabilities")
    assert_same_labels(pd.read_parquet(tmp_path / "out"), fsd.label(sample(), model=expected, probabilities=False))


def test_an_output_is_kept_unless_it_is_replaced_whole(cli, votes, tmp_path):
    cli("label", votes, out := tmp_path / "out", "--abstain=-1", "--save-model", model := tmp_path / "model.json")
    sample().assign(lf_2=9).to_parquet(bad := tmp_path / "bad.parquet")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="--overwrite"):
        cli("label", votes, out, "--abstain=-1")
    with pytest.raises(SystemExit, match=r"^Error: 'lf_2' holds the value 9[^\n]*$"):
        cli("label", bad, out, "--model", model, "--overwrite")
    assert contents(tmp_path) == before
    cli("label", votes, out, "--abstain=-1", "--overwrite", "--prefix=new_")
    assert list(pd.read_parquet(out).filter(like="_label")) == ["new_label"]
    assert not list(tmp_path.glob("_*"))


def test_the_input_is_never_written_over(run_cli, votes, tmp_path):
    (tmp_path / "link").symlink_to(votes)
    before = contents(tmp_path)
    for arguments in [
        ("label", votes, votes),
        ("label", votes, tmp_path),
        ("label", votes, tmp_path / "link"),
        ("label", tmp_path / "*.parquet", votes),
        ("label", tmp_path, tmp_path / "inside"),
        ("label", votes, tmp_path / "out", "--save-model", votes),
        ("fit", votes, votes),
        ("count", f"file://{votes}", votes),
    ]:
        with pytest.raises(SystemExit, match="the input"):
            run_cli(*arguments, "--abstain=-1", "--overwrite")
    assert contents(tmp_path) == before


def test_a_file_system_without_an_atomic_swap_rolls_back(run_cli, votes, tmp_path, monkeypatch):
    run_cli("label", votes, out := tmp_path / "out", "--abstain=-1")
    before, rename = contents(tmp_path), publish._rename

    def full_disk(source, target):
        if source.name == "parts":
            raise OSError(28, "No space left on device")
        rename(source, target)

    monkeypatch.setattr(publish, "_exchange", lambda one, other: False)
    monkeypatch.setattr(publish, "_rename", full_disk)
    with pytest.raises(SystemExit, match="No space left"):
        run_cli("label", votes, out, "--abstain=-1", "--overwrite", "--prefix=new_")
    assert contents(tmp_path) == before


def test_any_fsspec_url(run_cli, tmp_path):
    root = f"memory://{tmp_path.name}"
    sample().to_parquet(f"{root}/in/a.parquet")
    for _ in range(2):
        run_cli("label", f"{root}/in", f"{root}/out", "--abstain=-1", "--overwrite")
    assert_same_labels(pd.read_parquet(f"{root}/out"), fsd.label(sample(), abstain=-1))
    assert len(fsspec.filesystem("memory").find(root)) == 3


def test_on_a_cluster(run_cli, cluster, votes, tmp_path):
    scheduler = f"--scheduler={cluster.scheduler_address}"
    run_cli("label", votes, tmp_path / "out", "--abstain=-1", scheduler)
    assert_same_labels(pd.read_parquet(tmp_path / "out"), fsd.label(sample(), abstain=-1))
    sample().drop(columns="truth").melt("id").to_parquet(tmp_path / "long.parquet")
    run_cli(
        "label", tmp_path / "long.parquet", tmp_path / "items", "--abstain=-1", "--long=id,variable,value", scheduler
    )
    items = pd.read_parquet(tmp_path / "items")
    assert_same_labels(items, fsd.label(sample(), abstain=-1)[list(items)])


SLOW = """
import pathlib, time
import fs_distributed as fsd

@fsd.labeling_function(vectorized=True)
def slow(frame):
    pathlib.Path({flag!r}).touch()
    time.sleep({seconds})
    return frame["truth"]
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_driver_killed_mid_write_leaves_the_previous_output_whole(run_cli, votes, tmp_path, how):
    run_cli("label", votes, out := tmp_path / "out", "--abstain=-1")
    before, flag = contents(out), tmp_path / "writing"
    (tmp_path / "lfs.py").write_text(SLOW.format(flag=str(flag), seconds=3))
    with started(["fs-distributed", "apply", votes, out, "--functions=lfs.py", "--overwrite"], tmp_path) as driver:
        wait_until(flag.exists)
        assert list(tmp_path.glob("_out.staging-*/parts"))
        driver.send_signal(how)
        assert driver.wait() != 0
    assert contents(out) == before
    assert how == signal.SIGKILL or not list(tmp_path.glob("_out*"))


def test_two_writers_end_with_one_whole_result(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    script = """
import sys
from fs_distributed import CountsStore
from fs_distributed._jobs.job import Job
for _ in range(15):
    with Job.open(sys.argv[1], {"abstain": -1, "overwrite": True}) as job:
        CountsStore("store").put("2027-01-01", job.label("out").counts)
"""
    frames = [sample(seed=1), sample(700, seed=2)]
    for index, frame in enumerate(frames):
        dd.from_pandas(frame, npartitions=3 + index).to_parquet(tmp_path / f"in{index}", write_index=False)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda source: run(sys.executable, "-c", script, source, cwd=tmp_path), ["in0", "in1"]))
    got = pd.read_parquet(tmp_path / "out")
    assert_same_labels(got, fsd.label(frames[len(got) == 700], abstain=-1))
    assert fsd.CountsStore(tmp_path / "store").window() in [fsd.count(frame, abstain=-1) for frame in frames]
    assert not list(tmp_path.rglob("_*-*"))


def test_each_function_runs_once_a_row_and_failures_are_shown(cli, votes, tmp_path):
    (tmp_path / "lfs.py").write_text(f"""
import fs_distributed as fsd

@fsd.labeling_function
def logged(row):
    with open({str(tmp_path / "calls")!r}, "a") as log:
        log.write("x")
    return row.truth // (row.id % 100 > 0)
""")
    arguments = ("label", votes, tmp_path / "out", "--abstain=-1", "--functions", tmp_path / "lfs.py")
    assert "lf_logged on 20 rows" in cli(*arguments, "--on-error=abstain")
    assert len((tmp_path / "calls").read_text()) == 2000
    with pytest.raises(SystemExit, match=r"'logged' failed on the row.*ZeroDivisionError"):
        cli(*arguments, "--overwrite")


def test_demo_beats_majority_vote(run_cli):
    figures = json.loads(run_cli("demo", "--rows=20000", "--json"))
    assert figures["scores"][0]["accuracy"] > figures["scores"][1]["accuracy"] + 0.05
    assert all(abs(lf["true_accuracy"] - lf["estimated_accuracy"]) < 0.03 for lf in figures["lfs"])


def test_names_stay_text_in_the_terminal(run_cli, tmp_path):
    sample().rename(columns={"lf_0": "lf_[/red]\x1b[2J"}).to_parquet(tmp_path / "votes.parquet")
    printed = run_cli("fit", tmp_path / "votes.parquet", tmp_path / "model.json", "--abstain=-1")
    assert "lf_[/red] [2J" in printed


def test_an_error_is_one_line_and_a_failing_exit(votes, tmp_path):
    done = run(sys.executable, "-m", "fs_distributed", "label", votes, tmp_path / "out", check=False)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "abstain=-1" in done.stderr


def test_importing_loads_no_engine():
    script = "import sys, fs_distributed as f, fs_distributed.cli; {}; print(*{{m.split('.')[0] for m in sys.modules}})"
    engines = {"dask", "distributed", "pyspark", "airflow", "torch"}
    assert not {*engines, "numpy"} & set(run(sys.executable, "-c", script.format("pass")).stdout.split())
    assert not engines & set(
        run(sys.executable, "-c", script.format("[getattr(f, n) for n in f.__all__]")).stdout.split()
    )


@pytest.mark.parametrize("kept", ["main.py", "raw.csv", "src/part-0.parquet", ".git/HEAD"])
def test_overwrite_replaces_only_a_table(cli, votes, tmp_path, kept):
    dd.from_pandas(sample(), npartitions=2).to_parquet(out := tmp_path / "out", partition_on="truth")
    cli("label", votes, out, "--abstain=-1", "--overwrite")
    (out / kept).parent.mkdir(exist_ok=True)
    (out / kept).write_text("mine")
    before = contents(tmp_path)
    for target in [out, out / kept][: 1 + kept.endswith(".py")]:
        with pytest.raises(SystemExit, match=f"only a table.*{kept}"):
            cli("label", votes, target, "--abstain=-1", "--overwrite")
    assert contents(tmp_path) == before


def test_a_model_never_replaces_a_table(run_cli, votes, tmp_path):
    (tmp_path / "more.csv").write_text("mine")
    with pytest.raises(SystemExit, match="is a table"):
        run_cli("fit", votes, tmp_path / "more.csv", "--abstain=-1", "--overwrite")


@pytest.mark.parametrize("path", ["folder", "file/model.json"])
def test_a_bad_place_for_the_model_is_refused_before_anything_is_published(cli, votes, tmp_path, path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="Cannot write"):
        cli("label", votes, tmp_path / "out", "--abstain=-1", "--overwrite", "--save-model", tmp_path / path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "arguments", [("fit", "taken"), ("label", "taken.csv"), ("label", "out", "--save-model", "taken")]
)
def test_of_two_jobs_with_one_path_the_later_fails(cli, votes, tmp_path, monkeypatch, arguments):
    taken, solve = tmp_path / arguments[-1], job.solve_quietly
    monkeypatch.setattr(job, "solve_quietly", lambda *given: taken.write_text("the other's") and solve(*given))
    paths = [argument if argument.startswith("--") else tmp_path / argument for argument in arguments[1:]]
    with pytest.raises(SystemExit, match="exists"):
        cli(arguments[0], votes, *paths, "--abstain=-1")
    assert (taken.read_text(), {*tmp_path.iterdir()}) == ("the other's", {votes, taken})


def test_a_secret_in_a_url_is_never_shown(votes, tmp_path):
    port = free_port()
    url = f"http://me:hunter2@127.0.0.1:{port}/{{}}?X-Amz-Signature=hunter2&key=hunter2"
    (tmp_path / "bad.csv").write_text("lf_a,lf_b\n1,0,1\n")
    with started([sys.executable, "-m", "http.server", "--bind=127.0.0.1", str(port)], tmp_path):
        wait_for_port(port)
        for name in ("missing.csv", "bad.csv"):
            done = run("fs-distributed", "label", url.format(name), tmp_path / "out", check=False)
            assert (name in done.stderr, "hunter2" in done.stdout + done.stderr) == (True, False)
        with pytest.raises(fsd.StorageError) as raised:
            fsd.LabelModel.load(url.format("missing.json"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_control_characters_never_reach_the_terminal(run_cli, tmp_path):
    name, frame = "lf_\x1b]0;title\x07\x9b", sample()
    frame.assign(**{name: frame.lf_0, "\x1b lf": 1}).to_parquet(tmp_path / "votes.parquet")
    printed = run_cli("fit", tmp_path / "votes.parquet", tmp_path / "model.json", "--abstain=-1")
    (tmp_path / f"{name}.csv").write_text("lf_a,lf_b\n1,0,1\n")
    with pytest.raises(SystemExit) as raised:
        run_cli("fit", tmp_path / f"{name}.csv", tmp_path / "other.json")
    assert "Dependent LFs" in printed
    assert all(line.isprintable() for line in (printed + str(raised.value)).split("\n"))
