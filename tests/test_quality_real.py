"""The default estimator on the public sets, scored by the benchmark's own code."""

import json
import re

import numpy as np
import public_sets
import pytest
import quality
import truth
import truth_sets
from support import ROOT

import fs_distributed as fsd


@pytest.fixture(scope="module")
def loaded(shared_data):
    return public_sets.load(shared_data)


def test_the_scorer_reproduces_the_majority_column(loaded):
    listing, sets = loaded
    points, brier = np.transpose([one.majority for one in sets.values()])
    np.testing.assert_allclose(points, listing["majority"], atol=0.006)
    np.testing.assert_allclose(brier, listing["majority_brier"], atol=1e-4)


@pytest.mark.parametrize("name", ["trec", "crowd_rte", "llm_css_ibc"])
def test_the_benchmark_scores_what_users_get(loaded, name):
    one = loaded[1][name]
    model = fsd.fit(one.votes, abstain=-1, classes=range(one.n_classes))
    rows = (one.truth >= 0) & (one.votes >= 0).any(axis=1)
    errors = model.predict_proba(one.votes[rows]) - np.eye(one.n_classes)[one.truth[rows]]
    assert one.score(one.probabilities(quality.auto(one.stats, quality.PRIORS["nothing"](one))))[1] == (
        pytest.approx((errors**2).sum(axis=1).mean())
    )


def test_each_origin_is_left_out_of_one_fold(loaded):
    left_out = [origin for fold in json.loads(quality.FOLDS.read_text()) for origin in fold["left_out"]]
    assert sorted(left_out) == sorted(set(loaded[0]["origin"]))


def test_cross_validated_it_beats_majority_vote_and_every_peer_and_seldom_loses(loaded):
    listing, sets = loaded
    ours = quality.cross_validated(sets)
    gains = ours["points"].clip(-10, 10)
    for peer in quality.PEERS:
        theirs = (listing[peer] - listing["majority"]).dropna().clip(-10, 10)
        assert gains[theirs.index].mean() > theirs.mean()
    assert (gains < -3).sum() <= 2
    assert ours["brier"].mean() < -0.04
    assert (gains.groupby(listing["family"]).mean() > 0).all()
    assert (ours["brier"].groupby(listing["family"]).mean() < 0).all()
    headline = re.search(r"([\d.]+) points above majority vote", (ROOT / "README.md").read_text())
    assert gains.mean() == pytest.approx(float(headline[1]), abs=0.05)


@pytest.mark.parametrize("given", list(quality.PRIORS)[1:])
@pytest.mark.slow
def test_what_a_user_knows_helps(loaded, given):
    plain, told = (quality.cross_validated(loaded[1], quality.PRIORS[what]) for what in ("nothing", given))
    assert told["points"].clip(-10, 10).mean() > plain["points"].clip(-10, 10).mean()
    assert told["brier"].mean() < plain["brier"].mean()


@pytest.fixture(scope="module")
def solved(shared_data):
    return truth_sets.solved_sets(shared_data)


@pytest.mark.slow
def test_fifty_true_labels_gain_three_points_and_the_intervals_hold(solved):
    assert float(truth.quality(solved, 50)["gain"]) >= 3
    for size in (0, 50):
        assert float(truth.lfs(solved, size)["intervals that hold"].rstrip("%")) >= 90
