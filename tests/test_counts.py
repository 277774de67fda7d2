"""Counts against plain NumPy, and the laws of merging."""

from itertools import permutations

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from support import sample

import fs_distributed as fsd
from fs_distributed._core import counting, limits
from fs_distributed._core.votes.distinct import factorize


@st.composite
def vote_arrays(draw, max_rows=300):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = draw(st.integers(0, max_rows)), draw(st.integers(1, 40))
    n_classes, coverage = draw(st.sampled_from([2, 3, 12])), draw(st.sampled_from([0.02, 0.5, 1.0]))
    return np.where(rng.random(shape) < coverage, rng.integers(0, n_classes, shape), -1)


def assert_counts_are(got, votes):
    keys = [(lf, value) for lf in range(votes.shape[1]) for value in np.unique(votes[:, lf]) if value >= 0]
    one_hot = sparse.csr_array(
        np.array([votes[:, lf] == value for lf, value in keys]).reshape(len(keys), len(votes)).astype(int)
    )
    assert got.keys == tuple((str(lf), value) for lf, value in keys)
    assert got.n_rows == len(votes)
    assert got.pairs.dtype == np.int64
    assert (got.pairs != sparse.triu(one_hot @ one_hot.T)).nnz == 0


def with_nulls(votes):
    """Sliced and chunked, with rubbish under the nulls."""
    columns = [
        pa.array(np.r_[0, 0, 0, np.where(c < 0, 999, c)], mask=np.r_[False, True, True, c < 0])[3:] for c in votes.T
    ]
    return pa.table({str(lf): pa.chunked_array([c[:13], c[13:]]) for lf, c in enumerate(columns)})


FORMS = {
    "row-major int8": lambda votes: votes.astype(np.int8),
    "column-major int64": np.asfortranarray,
    "strided": lambda votes: np.repeat(votes, 2, axis=1)[:, ::2],
    "big-endian": lambda votes: votes.astype(">i4"),
    "floats": lambda votes: np.where(votes < 0, np.nan, votes),
    "half floats": lambda votes: votes.astype(np.float16),
    "masked": lambda votes: np.ma.masked_array(np.abs(votes), votes < 0),
    "objects": lambda votes: np.where(votes < 0, None, votes),
    "text": lambda votes: votes.astype(str),
    "pandas around an array": lambda votes: pd.DataFrame(votes, copy=False),
    "nullable": lambda votes: pd.DataFrame(votes).astype("Int16").mask(votes < 0),
    "categorical": lambda votes: pd.DataFrame(votes).astype(pd.CategoricalDtype([0.5, *range(12, -2, -1)])),
    "arrow in pandas": lambda votes: with_nulls(votes).to_pandas(types_mapper=pd.ArrowDtype),
    "arrow": with_nulls,
    "sparse": lambda votes: sparse.coo_array((votes[votes >= 0], np.nonzero(votes >= 0)), votes.shape),
}


@pytest.mark.parametrize("form", FORMS)
@given(vote_arrays())
def test_counts_equal_numpy(form, votes):
    assert_counts_are(fsd.count(FORMS[form](votes), abstain=-1), votes)


@pytest.mark.parametrize(
    ("n_rows", "n_lfs", "n_classes", "coverage"), [(300_001, 30, 2, 0.7), (40_000, 300, 3, 0.01), (3000, 3, 400, 1)]
)
def test_counts_span_blocks_and_threads(n_rows, n_lfs, n_classes, coverage):
    rng = np.random.default_rng(0)
    votes = np.where(rng.random((n_rows, n_lfs)) < coverage, rng.integers(0, n_classes, (n_rows, n_lfs)), -1)
    votes[-1, 0] = n_classes  # A value that only the last block has.
    assert_counts_are(fsd.count(votes, abstain=-1), votes)


@given(vote_arrays())
def test_counts_of_more_keys_than_the_table_holds(votes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_SMALL_TABLE_KEYS", 2)
        patch.setattr(counting, "_TABLE_KEYS", 3)
        patch.setattr(counting, "_HELD_VOTES", 20)
        assert_counts_are(fsd.count(votes, abstain=-1), votes)


@given(vote_arrays(), st.integers(0, 300), st.integers(0, 300), st.sampled_from([{}, {"abstain": -1}]))
def test_merging_is_associative_and_commutative_with_a_zero(votes, one, other, options):
    a, b, c = (fsd.count(part, **options) for part in np.split(votes, sorted([one, other])))
    whole = fsd.count(votes, **options)
    assert (a + b) + c == a + (b + c) == c + b + a == sum([a, b, c]) == whole
    assert fsd.VoteCounts() + whole == whole + fsd.VoteCounts() == whole


@given(st.integers(0, 10**6), st.integers(1, 6), st.sampled_from(["auto", "triplet_mean", "majority"]))
def test_partitioning_and_order_change_neither_model_nor_labels(seed, n_parts, method):
    frame, rng = sample(400, seed=seed), np.random.default_rng(seed)
    parts = [
        frame.iloc[rows, rng.permutation(frame.shape[1])] for rows in np.array_split(rng.permutation(400), n_parts)
    ]
    model = fsd.solve(sum(fsd.count(part, abstain=-1) for part in parts), method=method)
    assert model == fsd.fit(frame, abstain=-1, method=method)
    pieced = pd.concat([fsd.label(part, model=model) for part in parts]).sort_index()
    pd.testing.assert_frame_equal(pieced, fsd.label(frame, model=model), check_like=True, check_exact=True)


@given(vote_arrays(20))
def test_triples_equal_numpy(votes):
    votes = np.minimum(votes[:, :6], 1)
    signs = np.array([-1, 1, 0])[votes]
    products = np.array([signs[:, trio].prod(axis=1) for trio in permutations(range(votes.shape[1]), 3)])
    if len(votes):
        assert fsd.count(votes).abstaining(-1).statistics(
            fsd.LabelSpace((0, 1), -1, "given")
        ).segment_triples.tolist() == [[products.sum(), abs(products).sum()]]


@given(
    st.lists(st.none() | st.text("ab", max_size=2) | st.text("xé", max_size=3).map(("y" * 15).__add__)),
    st.integers(0, 3),
)
def test_distinct_strings_equal_pythons(cells, skipped):
    for kind in (pa.string(), pa.large_string()):
        indexes, distinct = factorize(pa.array(cells, kind)[skipped:])
        assert [distinct[i].as_py() if i >= 0 else None for i in indexes.tolist()] == cells[skipped:]
        assert len(set(distinct.to_pylist())) == len(distinct)


def test_agreement_is_the_n_matrix():
    signs = np.array([-1, 1, 0])[sample().filter(like="lf_")]
    np.testing.assert_allclose(fsd.count(signs, abstain=0).agreement, signs.T @ signs / len(signs))


def test_a_pair_is_estimated_from_the_rows_where_both_existed():
    early, late = sample(seed=1).drop(columns="lf_4"), sample(500, seed=2)
    merged = fsd.count(early, abstain=-1) + fsd.count(late, abstain=-1)
    assert merged.agreement.loc["lf_0", "lf_4"] == pytest.approx(
        fsd.count(late, abstain=-1).agreement.loc["lf_0", "lf_4"]
    )
    assert fsd.solve(merged).summary().coverage["lf_4"] == pytest.approx((late.lf_4 >= 0).mean())


def test_counts_of_different_readings_do_not_mix():
    with pytest.raises(fsd.OptionError, match=r"abstain=0.*abstain=-1"):
        fsd.count(sample(), abstain=-1) + fsd.count(sample(), abstain=0)
    assert fsd.solve(fsd.count(sample()), abstain=-1) == fsd.fit(sample(), abstain=-1)


def test_too_many_keys_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_KEYS", 9)
    with pytest.raises(fsd.LimitError, match="limits are 9"):
        fsd.count(sample(), abstain=-1) + fsd.count(sample(), abstain=-1)


def test_counts_and_models_are_immutable():
    counted = fsd.count(sample(), abstain=-1)
    model = fsd.solve(counted)
    for array in (counted.pairs.data, model.class_balance, model.estimate.scores):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    with pytest.raises(AttributeError):
        model.method = "majority"


@pytest.mark.parametrize(("n_classes", "message"), [(1000, "10,000,000 scores"), (120, "votes times classes")])
def test_a_fit_past_a_limit_is_refused_before_any_pair_is_counted(monkeypatch, n_classes, message):
    monkeypatch.delattr(counting.Accumulator, "_add")
    with pytest.raises(fsd.LimitError, match=message):
        fsd.fit(np.random.default_rng(0).integers(0, n_classes, (20_000, 100), np.int16))
