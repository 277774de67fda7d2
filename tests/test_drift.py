"""What the gate takes for broken, and what it lets pass."""

import numpy as np
import pandas as pd
import pytest
import year
from public_sets import load
from support import ACCURACIES, counted, flipped, sample

import fs_distributed as fsd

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


def rules(frame):
    """Each LF names one class, or abstains."""
    return frame.assign(**{f"lf_{i}": frame[f"lf_{i}"].replace(i % 2, -1) for i in range(5)})


def test_a_rule_that_keeps_its_coverage_and_fires_on_the_wrong_rows():
    found = fsd.drift(counted(1, change=lambda f: BREAKS["lost its agreement"](rules(f))), counted(2, 14_000, rules))
    assert [(change.lf, change.fault) for change in found.faults] == [("lf_1", "fires on the wrong rows")]


def test_each_shuffled_rule_of_youtube_is_named(shared_data):
    votes, rng = pd.read_parquet(shared_data / "votes" / "youtube.parquet").filter(like="lf_"), np.random.default_rng(0)
    window = fsd.count(votes.sample(7 * len(votes), replace=True, random_state=rng), abstain=-1)
    for lf in votes:
        day = votes.sample(frac=1, replace=True, random_state=rng)
        assert not fsd.drift(fsd.count(day, abstain=-1), window).faults
        assert fsd.drift(fsd.count(day.assign(**{lf: rng.permutation(day[lf])}), abstain=-1), window).broken == [lf]


def test_two_months_of_real_votes(shared_data):
    days = year.gate_year(load(shared_data)[1]["trec"], 2000, year.DAYS[:60])
    costly = days[(days.cost >= 1) | days.fault.isin(year.OTHER_FAULTS)]
    assert (len(costly) >= 5, costly.stopped.all(), days.stopped[days.fault == "none"].any()) == (True, True, False)


def test_an_lf_that_always_votes_and_floods_one_class():
    def always(seed, change=lambda frame: frame):
        return counted(seed, change=change, accuracies=[0.7] * 3, coverage=1.0)

    found = fsd.drift(always(1, lambda frame: frame.assign(lf_1=frame.lf_1.mask(frame.id % 2 == 0, 1))), always(2))
    assert (found.broken, "floods" in [change.fault for change in found.faults]) == (["lf_1"], True)


@pytest.mark.parametrize("window", [1, 7])
def test_a_crowd_that_guesses_has_no_agreement_to_lose(window):
    days = [counted(seed, accuracies=[0.5] * 150, coverage=0.06) for seed in range(17)]
    assert not any(fsd.drift(days[day], sum(days[day - window : day])).broken for day in range(7, 17))


def test_a_new_class_is_a_fault_unless_it_was_declared():
    today = counted(1, change=lambda frame: frame.assign(lf_3=frame.lf_3.mask(frame.id == 7, 2)))
    assert list(map(str, fsd.drift(today, counted(2)).faults)) == [
        "lf_3 names a new class: votes for 2 went from 0 to 1"
    ]
    assert not fsd.drift(today, counted(2), classes=[0, 1, 2]).faults


def without_votes(frame):
    return frame.mask(np.outer(frame.id % 2, frame.columns.str.startswith("lf_")) > 0, -1)


@pytest.mark.parametrize(
    ("options", "fault"),
    [({"class_balance": (0.9, 0.1)}, "changed class"), ({"change": without_votes}, "lost coverage")],
)
def test_a_jump_in_the_labels_is_a_fault_of_no_lf(options, fault):
    found = fsd.drift(counted(1, **options), counted(2, 14_000))
    assert ([change.fault for change in found.faults], found.broken) == ([fault], [])


def test_a_fall_in_accuracy_that_only_true_labels_show():
    def labeled(seed, wrong):
        frame = sample(seed=seed)
        truth = (frame.truth ^ (frame.id % 100 < wrong)).where(frame.id < 200, -1)
        return fsd.count(frame.assign(truth=truth), abstain=-1, truth="truth")

    window = sum(labeled(seed, 0) for seed in range(7))
    assert not fsd.drift(labeled(7, 0), window).faults
    assert [change.fault for change in fsd.drift(labeled(7, 30), window).faults] == ["got worse"]
