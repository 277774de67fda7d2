import numpy as np
import pandas as pd
import pytest
from support import ROOT

import fs_distributed as fsd

pytestmark = pytest.mark.filterwarnings("ignore::fs_distributed.FlyingSquidWarning")
both_methods = pytest.mark.parametrize("method", ["triplet_mean", "triplet_median"])
ACCURACIES = np.array([0.9, 0.85, 0.8, 0.75, 0.7, 0.65])


def draw(n_rows, balance=(0.5, 0.5), accuracies=ACCURACIES, seed=0):
    rng, k, shape = np.random.default_rng(seed), len(balance), (n_rows, len(accuracies))
    truth = rng.choice(k, n_rows, p=balance)
    votes = (truth[:, None] + (rng.random(shape) > accuracies) * rng.integers(1, k, shape)) % k
    return pd.DataFrame(np.where(rng.random(shape) < 0.7, votes, -1)).add_prefix("lf_")


@both_methods
def test_matches_the_authors_package(method):
    reference = pd.read_csv(ROOT / "tests" / "data" / "triplets.csv")
    proba = fsd.fit(reference, abstain=0, method=method).predict_proba(reference)
    np.testing.assert_allclose(proba[:, 1], reference[f"p_{method}"], rtol=0, atol=1e-6)


@both_methods
@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.85, 0.15), (0.6, 0.3, 0.1)])
def test_error_falls_as_the_root_of_the_rows(method, balance):
    def error(n_rows, seed):
        model = fsd.fit(draw(n_rows, balance, seed=seed), abstain=-1, method=method, class_balance=balance)
        return np.linalg.norm(model.accuracies - ACCURACIES)

    sizes = [2_000, 8_000, 32_000]
    errors = [np.mean([error(size, size + seed) for seed in range(20)]) for size in sizes]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.1)


@both_methods
def test_the_class_balance_is_used_once(method):
    votes = draw(100_000, (0.8, 0.2))
    proba = fsd.fit(votes, abstain=-1, method=method, class_balance=[0.8, 0.2]).predict_proba(votes)
    signs = np.where(votes < 0, 0, 2 * votes - 1)
    odds = 0.25 * np.exp(signs @ np.log(ACCURACIES / (1 - ACCURACIES)))
    assert np.abs(proba[:, 1] - odds / (1 + odds)).mean() < 0.01


@both_methods
def test_triplets_that_never_overlap_are_skipped(method):
    votes = draw(200_000)
    votes.loc[:99_999, "lf_4"] = votes.loc[100_000:, "lf_5"] = -1
    np.testing.assert_allclose(fsd.fit(votes, abstain=-1, method=method).accuracies, ACCURACIES, atol=0.015)


@both_methods
def test_two_voting_lfs_are_refused_with_the_remedy(method):
    with pytest.raises(fsd.NotEnoughDataError, match=r"three LFs.*'auto'"):
        fsd.fit(draw(100).iloc[:, :2].assign(lf_silent=-1), abstain=-1, method=method)


@both_methods
def test_an_lf_in_no_triplet_is_named(method):
    votes = draw(2_000).assign(lf_apart=-1)
    votes.loc[:99] = [-1] * 6 + [1]
    (note,) = fsd.fit(votes, abstain=-1, method=method).notes
    assert "lf_apart" in note


@both_methods
def test_hundreds_of_lfs_use_a_bounded_set_of_partners(method):
    accuracies = np.linspace(0.6, 0.9, 300)
    model = fsd.fit(draw(10_000, accuracies=accuracies), abstain=-1, method=method)
    np.testing.assert_allclose(model.accuracies, accuracies, atol=0.025)
