"""A store through broken, late and repaired days, people's decisions, races and kills."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import s3fs
import year
from public_sets import VoteSet
from support import ROOT, counted, flipped, sample

import fs_distributed as fsd
from fs_distributed._core.files import Location
from fs_distributed._jobs.history import scheduled
from fs_distributed._jobs.job import Job

DAYS = year.DAYS
WINDOWS = [{"window": 3}, {"decay": 0.7}, {}]


@pytest.fixture
def store(tmp_path):
    return fsd.CountsStore(tmp_path / "store")


def run(store, index, counts=None, **options):
    """A day's steps, without the rows."""
    store.put(DAYS[index], counts or counted(index), gated=True)
    with suppress(fsd.DriftError):
        scheduled.solve_interval(store, DAYS[index], options)
        scheduled.gate_interval(store, DAYS[index], options)
        scheduled.publish_interval(store, DAYS[index])
    return store.status(DAYS[index])


def current(store):
    return fsd.LabelModel.load(store.location / "current.model.json")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


STRAYS = {
    "a word": lambda f: fsd.count(f.assign(lf_2=f.lf_2.astype(str).mask(f.id == 5, "see note")), abstain=-1),
    "a total": lambda f: fsd.count(f.assign(lf_2=f.lf_2.astype(int).mask(f.id == 5, 4711)), abstain=-1),
    "a true label": lambda f: fsd.count(f.assign(truth=f.truth.mask(f.id == 5, 7)), abstain=-1, truth="truth"),
}


@pytest.mark.parametrize("position", [0, 1])
@pytest.mark.parametrize("stray", STRAYS)
def test_a_stray_cell_costs_its_day_alone_and_cannot_be_accepted(store, stray, position):
    statuses = [run(store, index, STRAYS[stray](sample()) if index == position else None) for index in range(3)]
    assert statuses == ["rejected" if index == position else "passed" for index in range(3)]
    assert current(store) == fsd.solve(counted(1 - position) + counted(2))
    with pytest.raises(fsd.DriftError, match=r"'(lf_2|truth)' holds"):
        store.accept(DAYS[position])
    assert store.status(DAYS[position]) == "rejected"


@pytest.mark.parametrize("options", WINDOWS, ids=str)
def test_one_accept_settles_a_lasting_change_and_the_other_lfs_keep_their_history(store, options):
    days = [counted(index, change=flipped) if index >= 3 else counted(index) for index in range(6)]
    assert [run(store, index, days[index], **options) for index in range(5)][2:] == ["passed", "rejected", "rejected"]
    store.accept(DAYS[3])
    assert [run(store, index, days[index], **options) for index in (3, 4, 5)] == ["accepted", "passed", "passed"]
    model = fsd.LabelModel.load(store.location / f"{DAYS[3]}.model.json")
    assert model.profile.votes[1] == (sample(seed=3).lf_1 >= 0).sum() < model.profile.votes[0] / 2
    assert model.accuracies["lf_1"] < 0.3


def test_an_accepted_jump_in_the_labels_lasts_and_one_accepted_once_does_not(store):
    shifted = [counted(index, class_balance=(0.9, 0.1)) for index in range(4)]
    assert [run(store, 0), run(store, 1, shifted[1]), run(store, 2)] == ["passed", "rejected", "passed"]
    store.accept(DAYS[1], once=True)
    assert [run(store, 1, shifted[1]), run(store, 2), store.stale()] == ["accepted", "passed", []]
    store.accept(DAYS[1])
    assert [run(store, 2), run(store, 3, shifted[3])] == ["rejected", "passed"]
    assert current(store) == fsd.solve(shifted[1] + shifted[3])


def test_a_class_that_was_accepted_may_come_back_after_it_has_left_the_window(store):
    rare = counted(9, change=lambda frame: frame.assign(lf_3=frame.lf_3.mask(frame.id < 2, 2)))
    assert [run(store, 0, window=1), run(store, 1, rare, window=1)] == ["passed", "rejected"]
    store.accept(DAYS[1])
    assert [run(store, 2, window=1), run(store, 3, rare, window=1)] == ["passed", "passed"]


def test_rows_delivered_twice_are_stopped_and_a_busy_day_is_not(store):
    assert [run(store, 0), run(store, 1, counted(1) + counted(1)), run(store, 2, counted(2, 4000))] == [
        "passed",
        "rejected",
        "passed",
    ]


@pytest.mark.parametrize("options", WINDOWS, ids=str)
def test_a_repair_names_the_stale_days_and_rerunning_them_gives_a_clean_history(store, tmp_path, options):
    for index in range(7):
        run(store, index, counted(index, change=flipped) if index == 2 else None, **options)
    assert store.stale() == []
    run(store, 2, **options)
    assert store.stale() == DAYS[3 : 5 if "window" in options else 7]
    for day in reversed(store.stale()):
        run(store, DAYS.index(day), **options)
    clean = fsd.CountsStore(tmp_path / "clean")
    for index in range(7):
        run(clean, index, **options)
    pd.testing.assert_frame_equal(store.summary(), clean.summary())
    for name in (*DAYS[:7], "current"):
        assert (store.location / f"{name}.model.json").read() == (clean.location / f"{name}.model.json").read()
    assert len(list((tmp_path / "store" / "counts").iterdir())) == 7 + ("window" not in options)


def test_a_month_of_faults_and_kills_ends_as_a_clean_one_would(tmp_path):
    frame = sample(20_000)
    found = year.pipeline_year(
        VoteSet(frame.filter(like="lf_").to_numpy(), frame.truth, 2), 1000, tmp_path, DAYS[:30], 3
    )
    assert found.pop("lost, doubled or different") == 0
    assert min(found.values()) > 0


def test_a_kill_at_any_write_leaves_the_current_model_whole_and_a_rerun_finishes(store, tmp_path):
    run(store, 0)
    old, new = current(store), fsd.solve(counted(0) + counted(1))
    for n_writes in range(200):
        copy = fsd.CountsStore(shutil.copytree(tmp_path / "store", tmp_path / str(n_writes)))
        with year.killed_after(n_writes):
            run(copy, 1)
            break
        assert current(copy) in (old, new)
        assert (run(copy, 1), current(copy), copy.stale()) == ("passed", new, [])
    assert 20 < n_writes < 199


def test_reading_writes_nothing(store, tmp_path, run_cli):
    for index in range(4):
        store.put(DAYS[index], counted(index, change=flipped) if index == 1 else counted(index), gated=True)
    before = contents(tmp_path / "store")
    assert (store.solve().n_rows, store.drift(DAYS[3]).faults, store.stale()) == (6000, [], [])
    assert store.summary().status.tolist() == ["pending"] * 4
    run_cli("report", store.location, tmp_path / "report.html")
    assert contents(tmp_path / "store") == before


@pytest.mark.parametrize("place", ["disk", "s3"])
def test_writers_at_once_lose_nothing(tmp_path, request, place):
    root, counts = request.getfixturevalue("bucket") if place == "s3" else tmp_path, counted(0)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda day: fsd.CountsStore(f"{root}/store").put(day, counts), DAYS[:18]))
    assert fsd.CountsStore(f"{root}/store").intervals() == DAYS[:18]


@pytest.mark.parametrize("options", [{"window": 3}, {}], ids=str)
def test_a_late_day_makes_as_many_requests_as_an_early_one(bucket, monkeypatch, options):
    async def counting(self, *arguments, **given):
        made[-1] += 1
        return await call(self, *arguments, **given)

    call, made, store = s3fs.S3FileSystem._call_s3, [], fsd.CountsStore(f"{bucket}/store")
    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counting)
    for index in range(24):
        made.append(0)
        run(store, index, **options) if index in (8, 9, 22, 23) else store.put(DAYS[index], counted(index), gated=True)
    assert made[23] == made[9]


def test_a_backlog_reads_each_day_once(store, monkeypatch):
    for index in range(40):
        store.put(DAYS[index], counted(index), gated=True)
    read, files = Location.read, []
    monkeypatch.setattr(Location, "read", lambda file: files.append(file) or read(file))
    assert store.solve(window=7).n_rows == 14_000
    assert len(files) == 41


def test_status_reject_and_rollback(store, run_cli, tmp_path):
    for index in (0, 1, 3, 4):
        run(store, index, window=2)
    run_cli("count", tmp_path / "nothing", store.location, "--interval", DAYS[2], "--scheduled")
    assert f"stale, and need another run: {DAYS[1]}, {DAYS[3]}." in run_cli("reject", store.location, DAYS[1])
    assert DAYS[3] in run_cli("rollback", store.location)
    assert current(store) == fsd.solve(counted(1) + counted(3))
    rows = pd.DataFrame(json.loads(run_cli("status", store.location, "--json")))
    assert rows.status.tolist() == ["passed", "rejected", "no input", "passed", "rejected"]
    assert rows.model.tolist() == ["published", "published", "", "current", "published"]
    assert json.loads(run_cli("status", store.location, DAYS[0]))["run"]["fitted_rows"] == 2000
    assert (run(store, 4, window=2), run(store, 5, window=2)) == ("rejected", "passed")
    assert current(store) == fsd.solve(counted(3) + counted(5))
    with pytest.raises(SystemExit, match=f"no model of {DAYS[1]}"):
        run_cli("rollback", store.location, DAYS[1])


def test_an_input_that_grew_after_the_gate_is_not_labeled(store, tmp_path):
    run(store, 0)
    sample(2001).to_parquet(tmp_path / "votes.parquet")
    with Job.open(tmp_path / "votes.parquet", {}) as job, pytest.raises(fsd.StorageError, match="2,001 labeled"):
        scheduled.label_interval(job, store, DAYS[0], str(tmp_path / "labels"))
    assert not (tmp_path / "labels").exists()


def test_counting_again_repairs_a_damaged_file(store, tmp_path):
    store.put("1", counted(0))
    next((tmp_path / "store" / "counts").iterdir()).write_bytes(b"half")
    with pytest.raises(fsd.StorageError, match="damaged"):
        store.solve()
    store.put("1", counted(0))
    assert store.get("1") == counted(0)


def test_a_store_of_the_first_release_opens_whole_and_goes_on(tmp_path):
    """These files are never made again."""
    store = fsd.CountsStore(folder := shutil.copytree(ROOT / "tests/data/version1/store", tmp_path / "store"))
    days = [counted(seed, change=flipped) if seed in (3, 4) else counted(seed) for seed in range(1, 8)]
    before, statuses = contents(folder), ["ungated", "passed", "rejected", "accepted", "passed", "pending"]
    assert store.summary().status.tolist() == statuses
    assert store.window(DAYS[4], window=3) == days[1] + days[3] + days[4]
    assert contents(folder) == before
    store.put(DAYS[3], days[3], gated=True)
    assert run(store, 6, days[6], window=3) == "passed"
    assert store.summary().status.tolist() == [*statuses[:5], "passed", "passed"]
    assert (store.stale(), store.rollback()) == ([], DAYS[4])
    np.testing.assert_equal(
        (folder / "current.model.json").read_bytes(), (folder / f"{DAYS[4]}.model.json").read_bytes()
    )
