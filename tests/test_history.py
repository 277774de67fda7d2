"""The counts store, its windows, its verdicts and online learning."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import ACCURACIES, counted, flipped, sample

import fs_distributed as fsd

DAYS = [f"2027-01-{day:02}" for day in range(1, 7)]


@pytest.fixture
def store(tmp_path):
    return fsd.CountsStore(tmp_path / "store")


def test_a_windowed_model_equals_a_fresh_fit_and_ignores_later_intervals(store):
    for seed, day in reversed(list(enumerate(DAYS))):
        store.put(day, counted(99))
        store.put(day, counted(seed))
    rows = pd.concat([sample(seed=seed) for seed in (1, 2, 3)])
    assert store.solve(DAYS[3], window=3) == fsd.fit(rows, abstain=-1)
    assert store.window().n_rows == 6 * 2000
    assert store.window(DAYS[2], decay=0.5) == counted(0).scaled(0.25) + counted(1).scaled(0.5) + counted(2)


def test_lfs_come_and_go():
    store = fsd.CountsStore("memory://lfs-come-and-go")
    store.put("day 9", counted(0, 20_000, lambda frame: frame.drop(columns="lf_0")))
    store.put("day 10", counted(1, 20_000, lambda frame: frame.drop(columns="lf_4")))
    model, found = store.solve(), store.gate("day 10")
    assert model.lfs == ("lf_0", "lf_1", "lf_2", "lf_3")
    np.testing.assert_allclose(model.accuracies, ACCURACIES[:4], atol=0.02)
    assert (found.added, found.retired, found.moved) == (("lf_0",), ("lf_4",), [])


def test_a_rejected_interval_stays_out_until_it_is_accepted(store, run_cli):
    for seed, day in enumerate(DAYS[:3]):
        store.put(day, counted(seed, change=flipped) if seed == 1 else counted(seed))
    with pytest.raises(SystemExit, match="lf_1 flipped"):
        run_cli("gate", store.location, DAYS[1])
    assert json.loads(run_cli("drift", store.location, DAYS[1], "--json"))["broken"] == ["lf_1"]
    assert store.window(DAYS[2]) == counted(0) + counted(2)
    run_cli("accept", store.location, DAYS[1])
    store.put(DAYS[1], counted(1, change=flipped), gated=True)
    assert store.gate(DAYS[1]).broken == ["lf_1"]
    assert store.window(DAYS[2]).n_rows == 6000
    store.put(DAYS[1], counted(7, change=flipped))
    assert store.window(DAYS[2]).n_rows == 4000


def test_the_order_of_counting_leaves_no_trace_even_with_a_broken_interval(tmp_path):
    days = {day: counted(seed, change=flipped) if seed == 2 else counted(seed) for seed, day in enumerate(DAYS)}
    daily, backfill = fsd.CountsStore(tmp_path / "daily"), fsd.CountsStore(tmp_path / "backfill")
    models = {}
    for day, counts in days.items():
        daily.put(day, counts, gated=True)
        models[day] = daily.solve(day, window=3)
    for day in reversed(days):
        backfill.put(day, days[day], gated=True)
    assert {day: backfill.solve(day, window=3) for day in reversed(days)} == models
    assert backfill.status(DAYS[2]) == "pending"
    backfill.gate(DAYS[-1], window=3)
    assert backfill.status(DAYS[2]) == "rejected"


def test_the_store_from_the_command_line(run_cli, tmp_path):
    for seed, day in enumerate(DAYS[:3]):
        sample(seed=seed).to_parquet(tmp_path / "votes.parquet")
        run_cli("count", tmp_path / "votes.parquet", tmp_path / "store", "--interval", day, "--abstain=-1")
    run_cli("solve", tmp_path / "store", tmp_path / "model.json", "--window=2")
    assert fsd.LabelModel.load(tmp_path / "model.json") == fsd.solve(counted(1) + counted(2))


def test_online_learning_is_the_stores_window(store):
    for options in ({"window": 2}, {"decay": 0.5}, {}):
        online = fsd.OnlineModel(abstain=-1, **options)
        for seed, day in enumerate(DAYS):
            online.partial_fit(sample(seed=seed))
            store.put(day, counted(seed))
            assert online.model == store.solve(day, **options)


def test_what_leaves_the_window_leaves_no_trace():
    online = fsd.OnlineModel(abstain=-1, window=1).partial_fit(sample(class_balance=[0.25] * 4).assign(lf_old=1))
    assert online.partial_fit(sample()).counts == counted(0)


@pytest.mark.parametrize("options", [{"window": 1}, {"decay": 1e-14}])
def test_a_source_that_has_left_is_forgotten_and_a_new_one_votes(options):
    def batch(*sources):
        named = sample().rename(columns={f"lf_{i}": name for i, name in enumerate(sources)})
        return named.melt("id", list(sources), "source", "vote").query("vote >= 0")

    long = ["id", "source", "vote"]
    online = fsd.OnlineModel(long=long, **options).partial_fit(batch(*"abc")).partial_fit(batch(*"bcd"))
    assert online.model.lfs == ("b", "c", "d")
    rows = pd.DataFrame({"id": [1, 2, 2], "source": ["new", "new", "b"], "vote": [1, 1, 0]})
    with pytest.warns(fsd.FlyingSquidWarning, match="vote with the prior: 'new'"):
        labeled = fsd.label(rows, model=online.model, long=long)
    assert (labeled.fs_label.tolist(), labeled.fs_n_votes.tolist()) == ([1, 0], [1, 2])


def test_a_window_follows_drifting_accuracies():
    windowed, everything, gains = fsd.OnlineModel(abstain=-1, window=3), fsd.OnlineModel(abstain=-1), []
    for step, shift in enumerate(np.linspace(0, 0.4, 20)):
        batch = sample(seed=step, accuracies=[0.95 - shift, 0.9 - shift, 0.7, 0.55 + shift, 0.55 + shift])
        right = [(model.partial_fit(batch).predict(batch) == batch.truth).mean() for model in (windowed, everything)]
        gains.append(right[0] - right[1])
    assert np.mean(gains[10:]) > 0.01


@pytest.mark.parametrize("options", [{"window": 0}, {"decay": 1.5}, {"window": 2, "decay": 0.5}])
def test_bad_windows(options):
    with pytest.raises(fsd.OptionError):
        fsd.OnlineModel(**options)


def test_threads_that_share_an_online_model_lose_no_batch():
    online, batch, interval = fsd.OnlineModel(abstain=-1), sample(50), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: online.partial_fit(batch).model, range(100)))
    finally:
        sys.setswitchinterval(interval)
    assert pickle.loads(pickle.dumps(online)).model.n_rows == 5000
