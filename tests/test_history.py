"""The counts store, its windows, drift, the gate and online learning."""

import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ACCURACIES, sample

import fs_distributed as fsd

DAYS = [f"2027-01-{day:02}" for day in range(1, 7)]


def counted(seed, n_rows=2000, change=lambda frame: frame, **options):
    return fsd.count(change(sample(n_rows, seed=seed, **options)), abstain=-1)


def flipped(frame):
    return frame.assign(lf_1=frame.lf_1.map({-1: -1, 0: 1, 1: 0}))


@pytest.fixture
def store(tmp_path):
    return fsd.CountsStore(tmp_path / "store")


def test_a_windowed_model_equals_a_fresh_fit_and_ignores_later_intervals(store):
    import pandas as pd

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


BREAKS = {
    "flipped": flipped,
    "went silent": lambda frame: frame.assign(lf_1=-1),
    "got stuck on one class": lambda frame: frame.assign(lf_1=frame.lf_1.replace(0, 1)),
    "lost its agreement": lambda frame: frame.assign(lf_1=frame.lf_1.to_numpy()[::-1]),
}


@pytest.mark.parametrize("fault", BREAKS)
@pytest.mark.parametrize(("n_rows", "n_lfs"), [(1000, 5), (5000, 3), (100_000, 5)])
def test_the_broken_lf_is_named_and_no_other(fault, n_rows, n_lfs):
    accuracies = ACCURACIES[:n_lfs]
    found = fsd.drift(
        counted(1, n_rows, BREAKS[fault], accuracies=accuracies), counted(2, 7 * n_rows, accuracies=accuracies)
    )
    assert found.broken == ["lf_1"]
    assert fault in [change.fault for change in found.changes]


def test_a_one_sided_lf_that_flips():
    one_sided = lambda frame: frame.assign(lf_1=frame.lf_1.replace(0, -1))  # noqa: E731
    assert fsd.drift(counted(1, change=lambda f: flipped(one_sided(f))), counted(2, change=one_sided)).broken == [
        "lf_1"
    ]


def test_changes_that_break_nothing():
    window = counted(0, 50_000)
    worse = fsd.drift(counted(1, 50_000, accuracies=[0.8, *ACCURACIES[1:]]), window)
    assert (worse.moved, worse.broken) == (["lf_0"], [])
    assert not fsd.drift(counted(1, 50_000, class_balance=(0.9, 0.1)), window).broken


@pytest.mark.parametrize("n_rows", [1000, 10_000_000])
def test_a_steady_stream_is_quiet_for_100_intervals(n_rows):
    """Draws how often each of the 3^5 patterns of votes occurs, which is all that counts depend on."""
    import itertools

    from scipy import sparse

    patterns = np.array(list(itertools.product((-1, 0, 1), repeat=5)))
    rng, right = np.random.default_rng(0), np.array(ACCURACIES)
    chances = sum(
        np.where(patterns < 0, 0.3, 0.7 * np.where(patterns == y, right, 1 - right)).prod(axis=1) / 2 for y in (0, 1)
    )
    shape = fsd.count(patterns, abstain=-1)
    one_hot = np.array([patterns[:, int(lf)] == value for lf, value in shape.keys]).astype(np.int64)

    def interval():
        pairs = (one_hot * rng.multinomial(n_rows, chances)) @ one_hot.T
        segment = shape.segments[0]._replace(n_rows=n_rows, key_counts=pairs.diagonal().copy(), triples={})
        return fsd.VoteCounts(shape.lfs, shape.keys, sparse.csr_array(np.triu(pairs)), (segment,), -1, False)

    stream = [interval() for _ in range(101)]
    assert not any(fsd.drift(stream[day], sum(stream[max(day - 7, 0) : day])).moved for day in range(1, 101))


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
