"""Small, everyday tables whose right answer is plain to see."""

import numpy as np
import pandas as pd
import pytest

import fs_distributed as fsd
from fs_distributed.synthetic import make_votes

APART = np.array([[1, -1, -1]] * 10 + [[-1, 0, -1]] * 45 + [[-1, -1, 0]] * 45)
POSITIVE = np.array([[1, -1, -1]] * 5 + [[-1, 1, -1]] * 3 + [[-1, -1, 1]] * 2 + [[-1, -1, -1]] * 90)
FIRED = (POSITIVE == 1).any(axis=1)
SIZES = pytest.mark.parametrize("times", [1, 30, 3000])


@SIZES
def test_without_overlap_two_votes_beat_one_and_nothing_is_flagged(times):
    model = fsd.fit(APART.repeat(times, axis=0), abstain=-1)
    assert list(model.predict(np.array([[1, 0, 0], [1, -1, -1], [-1, 0, -1]]))) == [0, 1, 0]
    assert list(model.summary()["flags"]) == [""] * 3


@SIZES
@pytest.mark.parametrize("options", [{}, {"class_balance": [0.9, 0.1]}, {"class_balance": [0.99, 0.01]}], ids=str)
def test_rules_for_one_class_label_the_rows_they_fire_on_and_silence_is_the_other(times, options):
    model = fsd.fit(POSITIVE.repeat(times, axis=0), abstain=-1, classes=[0, 1], **options)
    if options.get("class_balance", [0.9])[0] == 0.9:  # At 1%, most of the 10% that fire must be negative.
        assert list(model.predict(POSITIVE)) == list(FIRED)
    none, one, two, three = model.predict_proba(np.array([[-1] * 3, [1, -1, -1], [1, 1, -1], [1] * 3]))[:, 1]
    assert none < min(one, 0.5)
    assert one < two < three


@pytest.mark.parametrize("method", ["auto", "triplet_mean", "majority"])
@pytest.mark.parametrize("default", [0, 1, 2])
def test_a_default_class_is_the_most_probable_class_of_its_rows(method, default):
    votes = make_votes(2000, [0.8] * 4, class_balance=[0.7, 0.2, 0.1], coverage=0.4)
    model = fsd.fit(votes, abstain=-1, method=method, default_class=default)
    silent = fsd.label(votes, model=model).query("fs_n_votes == 0")
    probabilities = silent.filter(like="fs_proba").to_numpy()
    assert set(silent["fs_label"]) == set(probabilities.argmax(axis=1)) == {default}
    np.testing.assert_allclose(silent["fs_confidence"], probabilities[:, default])
    np.testing.assert_allclose(model.predict_proba(silent), probabilities)
    np.testing.assert_allclose(model.explain([-1] * 4).loc["(probability)", [0, 1, 2]].astype(float), probabilities[0])


def test_silent_rows_of_positive_rules_are_probably_negative():
    labeled = fsd.label(POSITIVE, abstain=-1, default_class=0)
    assert list(labeled["fs_label"]) == list(labeled["fs_proba_1"] > 0.5) == list(FIRED)


def test_boolean_rules_are_read_as_asked_or_both_readings_are_named():
    with pytest.raises(fsd.AmbiguousVotesError, match=r"abstain=False.*abstain=None"):
        fsd.fit(POSITIVE == 1)
    with pytest.raises(fsd.AmbiguousVotesError, match=r"abstain=0.*abstain=None"):
        fsd.fit((POSITIVE == 1).astype(int))
    model = fsd.fit(POSITIVE == 1, abstain=False)
    assert model.classes == [False, True]
    assert list(fsd.label(POSITIVE == 1, model=model, abstain=False)["fs_label"]) == list(FIRED)
    assert list(model.predict(POSITIVE == 1)) == list(FIRED)
    assert list(fsd.label((POSITIVE == 1) * 1, abstain=0, classes=[0, 1])["fs_label"]) == list(FIRED)
    assert fsd.fit(POSITIVE == 1, abstain=None).abstain is None


@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.8, 0.2)], ids=str)
def test_boolean_classifiers_need_no_option(balance):
    votes = make_votes(2000, [0.85] * 5, class_balance=balance, coverage=1)
    assert (fsd.label(votes.filter(like="lf_") == 1)["fs_label"] == (votes["truth"] == 1)).mean() > 0.95


@pytest.mark.parametrize("option", ["prior_accuracies", "fixed_accuracies"])
def test_known_accuracies_decide_a_conflict_and_may_be_a_series(option):
    votes = pd.DataFrame([[1, -1, -1]] * 50 + [[-1, 0, -1]] * 40 + [[-1, -1, 0]] * 10, columns=["lf_a", "lf_b", "lf_c"])
    for known, winner in ([0.6, 0.95, np.nan], 0), ([0.95, 0.6, np.nan], 1):
        model = fsd.fit(votes, abstain=-1, **{option: pd.Series(known, votes.columns)})
        assert model.predict(np.array([[1, 0, -1]])) == [winner]


@pytest.mark.parametrize("seed", range(5))
def test_one_vote_against_one_is_nearly_even_among_equal_lfs(seed):
    model = fsd.fit(make_votes(1000, [0.8] * 6, class_balance=[0.1] * 10, seed=seed), abstain=-1)
    rng, rows = np.random.default_rng(seed), np.full((300, 6), -1)
    for row in rows:
        row[rng.choice(6, 2, replace=False)] = rng.choice(10, 2, replace=False)
    confidence = model.predict_proba(rows).max(axis=1)
    assert confidence.mean() == pytest.approx(0.45, abs=0.1)
    assert confidence.max() < 0.7
