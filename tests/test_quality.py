"""The estimators on synthetic votes, whose true model is known."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import fs_distributed as fsd
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators import METHODS
from fs_distributed.synthetic import make_votes

pytestmark = pytest.mark.filterwarnings("ignore::fs_distributed.FlyingSquidWarning")
BALANCES = [(0.5, 0.5), (0.8, 0.2), (0.95, 0.05), (0.2,) * 5, (0.5, 0.2, 0.15, 0.1, 0.05), (0.95, *[0.0125] * 4)]


def rates(n_lfs, k, one_sided=0, by_class=False):
    """(LFs, true class, vote). The first `one_sided` LFs keep their votes for one class."""
    rng = np.random.default_rng(0)
    right = rng.uniform(0.6, 0.9, (n_lfs, k if by_class else 1, 1))
    table = np.where(np.eye(k), right, (1 - right) / (k - 1)) * rng.uniform(0.3, 0.9, (n_lfs, 1, 1))
    table[:one_sided] *= np.eye(k)[np.arange(one_sided) % k, None]
    return table


@dataclass
class World:
    rates: np.ndarray
    balance: tuple
    n_rows: int = 200_000

    def __post_init__(self):
        rng, k = np.random.default_rng(1), len(self.balance)
        self.truth = rng.choice(k, self.n_rows, p=self.balance)
        self.accuracies = np.einsum("iyy,y->i", self.rates, self.balance) / (self.rates.sum(2) @ self.balance)
        posterior, columns = np.log(self.balance), {}
        for lf, table in enumerate(self.rates):
            vote = (rng.random((self.n_rows, 1)) > table.cumsum(1)[self.truth]).sum(1)
            posterior = posterior + np.log(np.vstack([table.T, 1 - table.sum(1)]).clip(1e-30))[vote]
            columns[f"lf_{lf:02}"] = np.where(vote == k, -1, vote).astype(np.int8)
        self.votes, self.bayes = pd.DataFrame(columns), posterior.argmax(1)

    def points(self, votes=None, **options):
        votes = self.votes if votes is None else votes
        proba = fit(votes, **options).predict_proba(votes)
        voted = (self.votes >= 0).any(axis=1)
        return 100 * (proba.argmax(1) == self.truth)[voted].mean()

    def assert_recovered(self, model, accuracy_margin=0.02):
        proba = model.predict_proba(self.votes)
        right, confidence = proba.argmax(1) == self.truth, proba.max(1)
        voted = (self.votes >= 0).any(axis=1)
        assert right[voted].mean() > (self.bayes == self.truth)[voted].mean() - 0.005
        np.testing.assert_allclose(model.accuracies, self.accuracies, atol=accuracy_margin)
        np.testing.assert_allclose(model.class_balance, self.balance, atol=0.02)
        gaps = np.bincount((confidence * 10).astype(int), confidence - right)
        assert np.abs(gaps).sum() / self.n_rows < 0.02
        assert not model.dependencies
        assert not model.notes


def fit(votes, **options):
    return fsd.fit(votes, abstain=-1, **options)


def with_copies(votes, name, noise=0.0):
    rng, column = np.random.default_rng(2), votes[name].to_numpy()
    copies = [np.where(rng.random(len(column)) < noise, rng.permutation(column), column) for _ in range(5)]
    return votes.assign(**{f"lf_copy{i}": copy for i, copy in enumerate(copies)})


@pytest.mark.parametrize("balance", BALANCES, ids=str)
@pytest.mark.parametrize("kind", ["two-sided", "mixed", "one-sided"])
def test_independent_votes_lose_nothing(kind, balance):
    k = len(balance)
    n_lfs, one_sided = {"two-sided": (8, 0), "mixed": (20, 15), "one-sided": (20, 20)}[kind]
    world = World(rates(n_lfs, k, one_sided), balance)
    # A rule for a class of 1.25% has too few true rows here for its precision to be known to 0.02.
    margin = 0.04 if one_sided and min(balance) < 0.02 else 0.02
    world.assert_recovered(fit(world.votes), margin)


@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.6, 0.4)], ids=str)
def test_triples_tell_apart_two_worlds_with_the_same_pairs(balance):
    even = rates(10, 2, one_sided=10).sum(axis=2)
    mean, gap = even.mean(axis=1), even[:, 1] - even[:, 0]
    table = mean[:, None] + np.outer(gap * np.sqrt(0.25 / np.prod(balance)), [-balance[1], balance[0]])
    np.testing.assert_allclose(even * 0.5 @ even.T, table * balance @ table.T)
    world = World(table[:, :, None] * np.eye(2)[np.arange(10) % 2, None], balance)
    world.assert_recovered(fit(world.votes))


@pytest.mark.parametrize("n_rows", [1_500, 20_000])
def test_a_contrary_and_a_constant_lf_do_no_harm(n_rows):
    votes = make_votes(n_rows, [0.9, 0.85, 0.8, 0.8, 0.5, 0.2]).assign(lf_constant=1)
    assert (fit(votes).predict(votes) == votes.truth).mean() > 0.9


@pytest.mark.parametrize("balance", [(0.7, 0.3), (0.4, 0.2, 0.2, 0.1, 0.1)], ids=str)
def test_accuracy_may_differ_by_class(balance):
    world = World(rates(20, len(balance), by_class=True), balance)
    world.assert_recovered(fit(world.votes))


def expected_counts(table, balance, n_rows):
    n_lfs, k, _ = table.shape
    lf, by_key = np.arange(n_lfs).repeat(k), table.transpose(0, 2, 1).reshape(-1, k)
    pairs = n_rows * ((by_key * balance) @ by_key.T * (lf[:, None] < lf) + np.diag(by_key @ balance))
    names, present = tuple(map(str, range(n_lfs))), np.ones((1, n_lfs), bool)
    return SufficientStatistics(
        names, tuple(range(k)), lf, np.tile(np.arange(k), n_lfs), sparse.csr_array(pairs),
        np.array([n_rows]), present, np.zeros((1, 2)),
    )  # fmt: skip


@pytest.mark.parametrize("balance", BALANCES, ids=str)
@pytest.mark.parametrize("n_rows", [1e9, 1e12])
def test_billions_of_rows_converge_to_the_truth(balance, n_rows):
    table = rates(50, len(balance))
    solved = METHODS["auto"](expected_counts(table, balance, n_rows), Priors())
    np.testing.assert_allclose(solved.accuracies, table[:, 0, 0] / table[:, 0].sum(1), atol=0.001)
    np.testing.assert_allclose(solved.class_balance, balance, atol=0.001)
    assert not solved.dependencies


def test_slight_misfit_stays_harmless_when_rows_make_it_significant():
    world = World(rates(10, 2), (0.7, 0.3))
    counts = fsd.count(world.votes, abstain=-1)
    world.assert_recovered(fsd.solve(counts.scaled(10_000)))


def test_a_sparse_crowd_is_weighed_by_accuracy():
    rng, n_rows = np.random.default_rng(0), 20_000
    truth, accuracies = (rng.random(n_rows) < 0.15).astype(int), rng.uniform(0.55, 0.95, 200)
    who = rng.random((n_rows, 200)).argsort(axis=1)[:, :5]
    votes = np.full((n_rows, 200), -1, np.int8)
    np.put_along_axis(votes, who, truth[:, None] ^ (rng.random(who.shape) > accuracies[who]), axis=1)
    model = fit(votes)
    assert np.abs(model.accuracies - accuracies).mean() < 0.03
    np.testing.assert_allclose(model.class_balance, [0.85, 0.15], atol=0.03)
    majority = fit(votes, method="majority")
    right = [(one.predict_proba(votes).argmax(1) == truth).mean() for one in (model, majority)]
    assert right[0] > right[1] + 0.04


def test_lfs_that_were_added_or_retired_are_judged_on_their_own_rows():
    world = World(rates(8, 2), (0.7, 0.3))
    early, late = world.votes.iloc[:80_000, :6], world.votes.iloc[80_000:, 2:]
    world.assert_recovered(fsd.solve(fsd.count(early, abstain=-1) + fsd.count(late, abstain=-1).scaled(0.7)))


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("n_rows", [2_000, 50_000])
@pytest.mark.parametrize(("n_lfs", "k", "one_sided"), [(5, 2, 0), (6, 5, 0), (10, 2, 10), (15, 5, 15)])
def test_five_undeclared_copies_cost_little(n_lfs, k, one_sided, n_rows, noise):
    world = World(rates(n_lfs, k, one_sided), (1 / k,) * k, n_rows)
    mediocre = world.votes.columns[np.argsort(world.accuracies)[n_lfs // 4]]
    votes = with_copies(world.votes, mediocre, noise)
    # Two samples of 2,000 rows differ by about a point from noise alone.
    assert world.points(votes) > world.points() - (1 if n_rows > 2_000 else 1.5)
    family = [mediocre, *votes.columns[n_lfs:]]
    assert set(map(frozenset, fit(votes).dependencies)) == set(map(frozenset, combinations(family, 2)))


@pytest.mark.parametrize("n_rows", [150, 1_000, 50_000])
@pytest.mark.parametrize("k", [2, 3])
def test_lfs_that_agree_because_they_are_accurate_are_not_taken_for_copies(k, n_rows):
    votes = make_votes(n_rows, [0.97] * 7 + [0.55] * 4, 1, [1 / k] * k)
    assert (fit(votes).predict(votes) == votes["truth"]).mean() > 0.99


@pytest.mark.parametrize("copied", range(2))
def test_copies_of_a_rule_do_not_change_who_wins_a_conflict(copied):
    votes = pd.DataFrame([[0, -1]] * 300 + [[-1, 1]] * 200 + [[0, 1]] * 50 + [[-1, -1]] * 450, columns=["lf_a", "lf_b"])
    more = with_copies(votes, votes.columns[copied])
    assert list(fit(more).predict(more)) == list(fit(votes).predict(votes))


@pytest.mark.parametrize("method", METHODS)
def test_declared_copies_are_not_counted_twice(method):
    world = World(rates(6, 2), (0.5, 0.5), 50_000)
    votes = with_copies(world.votes, "lf_02")
    pairs = list(combinations(["lf_02", *votes.columns[6:]], 2))
    model = fit(votes, method=method, dependencies=pairs)
    plain = fit(world.votes, method=method).predict_proba(world.votes)
    assert np.abs(model.predict_proba(votes) - plain).mean() < 0.01
    assert len(model.dependencies) == 15


@pytest.mark.parametrize("method", ["auto", "triplet_mean", "triplet_median"])
class TestPriors:
    def test_a_needless_dependency_costs_nothing(self, method):
        world = World(rates(6, 2), (0.5, 0.5), 50_000)
        assert world.points(method=method, dependencies=[("lf_00", "lf_01")]) > world.points(method=method) - 0.2

    @pytest.mark.parametrize("n_rows", [1_000, 50_000])
    def test_a_fixed_accuracy_sets_the_weight_of_a_vote(self, method, n_rows):
        votes = World(rates(6, 2), (0.5, 0.5), n_rows).votes
        model = fit(votes, method=method, class_balance=[0.5, 0.5], fixed_accuracies={"lf_02": 0.9})
        assert model.accuracies["lf_02"] == pytest.approx(0.9)
        alone = (votes[:1] * 0 - 1).assign(lf_02=1)
        # Few rows cannot show that the LFs are independent, so `auto` tempers its probabilities.
        assert model.predict_proba(alone)[0, 1] == pytest.approx(0.9, abs=0.04 if n_rows > 1_000 else 0.1)

    def test_a_prior_accuracy_gives_way_to_evidence(self, method):
        world = World(rates(6, 2), (0.5, 0.5), 50_000)
        few, options = world.votes[:60], {"method": method, "prior_accuracies": {"lf_02": 0.98}}
        assert fit(few, **options).accuracies["lf_02"] > fit(few, method=method).accuracies["lf_02"] + 0.05
        assert fit(world.votes, **options).accuracies["lf_02"] == pytest.approx(world.accuracies[2], abs=0.02)


@pytest.mark.parametrize("n_rows", [1_500, 100_000])
def test_a_given_balance_is_used_once(n_rows):
    world = World(rates(6, 2), (0.8, 0.2), n_rows)
    model = fit(world.votes, class_balance=[0.8, 0.2])
    np.testing.assert_allclose(model.class_balance, [0.8, 0.2])
    silent = model.predict_proba(world.votes[:1] * 0 - 1)[0]
    np.testing.assert_allclose(silent, [0.8, 0.2], atol=5 / np.sqrt(n_rows))
    assert model.predict_proba(world.votes)[:, 1].mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("thin", ["one LF", "two LFs", "no overlap"])
def test_thin_evidence_gives_majority_vote_and_says_so(thin):
    votes = World(rates(6, 2), (0.9, 0.1), 20_000).votes
    apart = votes.where(np.arange(len(votes))[:, None] % 6 == np.arange(6), -1)
    votes = {"one LF": votes.iloc[:, :1], "two LFs": votes.iloc[:, :2], "no overlap": apart}[thin]
    with pytest.warns(fsd.FlyingSquidWarning, match="majority vote"):
        proba = fit(votes).predict_proba(votes)
    lead = ((votes == 1).sum(axis=1) - (votes == 0).sum(axis=1)).to_numpy()
    assert (proba.argmax(1) == (lead > 0))[lead != 0].all()


@pytest.mark.parametrize("n_rows", [300, 5_000, 50_000])
@pytest.mark.parametrize(("n_lfs", "one_sided"), [(7, 0), (7, 7), (10, 6)])
def test_a_unanimous_row_keeps_its_class_when_classes_are_balanced(n_lfs, one_sided, n_rows):
    votes = World(rates(n_lfs, 3, one_sided), (1 / 3,) * 3, n_rows).votes
    top = votes.max(axis=1)
    unanimous = (top >= 0) & (votes.eq(top, axis=0) | (votes < 0)).all(axis=1)
    assert (fit(votes).predict_proba(votes).argmax(1) == top)[unanimous].all()


@pytest.mark.parametrize("n_rows", [2_000, 100_000])
def test_a_rare_accurate_lf_is_believed(n_rows):
    rare = np.array([[[0, 0.0001], [0, 0.01]]])
    votes = World(np.vstack([rates(5, 2), rare]), (0.5, 0.5), n_rows).votes
    assert fit(votes).predict_proba((votes[:1] * 0 - 1).assign(lf_05=1))[0, 1] > 0.75


@pytest.mark.parametrize("method", METHODS)
def test_identical_lfs_are_followed(method):
    votes = with_copies(World(rates(1, 2), (0.5, 0.5), 20_000).votes, "lf_00")
    proba = fit(votes, method=method).predict_proba(votes)
    assert np.isfinite(proba).all()
    assert (proba.argmax(1) == votes["lf_00"])[votes["lf_00"] >= 0].all()


@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.9, 0.1), (0.2,) * 5], ids=str)
def test_blocks_that_abstain_together_do_not_flip_labels(balance):
    world = World(rates(12, len(balance)), balance, 50_000)
    world.votes = world.votes.where(np.arange(50_000)[:, None] % 3 == np.arange(12) // 4, -1)
    assert world.points() > world.points(method="majority")
    model = fit(world.votes)
    np.testing.assert_allclose(model.accuracies, world.accuracies, atol=0.05)
    assert not model.dependencies


def test_lfs_that_only_vote_positive_are_pointed_out():
    votes = World(rates(5, 2) * [0, 1], (0.7, 0.3), 20_000).votes
    with pytest.warns(fsd.FlyingSquidWarning, match="Every vote names the class 1"):
        model = fit(votes, classes=[0, 1])
    assert np.isfinite(model.predict_proba(votes)).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_rows", [500, 5_000, 30_000])
def test_lf_order_and_class_names_do_not_matter(method, n_rows):
    votes = with_copies(World(rates(9, 3, 4, by_class=True), (0.5, 0.3, 0.2), n_rows).votes, "lf_05", 0.2)
    renamed = np.array([2, 0, 1, -1])[votes.to_numpy()[:, ::-1]]
    proba = fit(renamed, method=method).predict_proba(renamed)[:, [2, 0, 1]]
    np.testing.assert_allclose(proba, fit(votes, method=method).predict_proba(votes), atol=1e-6)


def test_the_model_is_continuous_as_rows_grow():
    votes = World(rates(10, 2, 6), (0.7, 0.3), 12_000).votes
    counts, weights = fsd.count(votes, abstain=-1), np.geomspace(0.001, 1, 150)
    probas = [fsd.solve(counts.scaled(weight)).predict_proba(votes[:200]) for weight in weights]
    assert np.abs(np.diff(probas, axis=0)).max() < 0.04


@settings(max_examples=150)
@given(
    arrays(np.int8, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(-1, 2)),
    st.sampled_from([1, 1e-3, 1e5]),
    st.sampled_from([None, (0.97, 0.01, 0.01, 0.01)]),
    st.sampled_from(list(METHODS)),
)
def test_any_small_table_gives_probabilities(votes, weight, balance, method):
    counts = fsd.count(votes, abstain=-1) + fsd.count(votes[:, :3], abstain=-1)
    voting = (votes >= 0).any(axis=0)
    options = {"method": method, "classes": [0, 1, 2, 3], "class_balance": balance}
    if voting.sum() < (3 if "triplet" in method else 1):
        with pytest.raises(fsd.NotEnoughDataError):
            fsd.solve(counts, **options)
        return
    model = fsd.solve(counts.scaled(weight), **options)
    np.testing.assert_allclose(model.predict_proba(votes).sum(axis=1), 1)
    assert list(model.accuracies.between(0, 1)) == list(voting)


@pytest.mark.parametrize(("method", "limit"), [("auto", 10_000), ("triplet_mean", 5_000)])
def test_too_many_lfs_are_refused_by_name(method, limit):
    votes = np.full((2, limit + 1), -1, np.int8)
    votes[:, :3] = [[0], [1]]
    with pytest.raises(fsd.LimitError, match=f"{limit:,} LFs"):
        fit(votes, method=method)
