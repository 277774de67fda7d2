"""Which columns vote, how their values are read, and what labeling returns."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special
from support import cells, sample

import fs_distributed as fsd

LFS = [f"lf_{i}" for i in range(5)]


def recoded(mapping, **options):
    return sample(**options)[LFS].apply(lambda column: column.map(mapping))


def test_only_lf_columns_vote_unless_chosen():
    frame = sample().rename(columns={"lf_0": "LF0", "lf_1": " Lf_one ", "lf_2": "lfx", "lf_3": "rule[1]"})
    assert fsd.count(frame).lfs == ("LF0", "Lf_one", "lf_4")
    assert fsd.count(frame, lfs="lf*").lfs == ("LF0", "Lf_one", "lf_4", "lfx")
    assert fsd.count(frame, lfs=["rule[1]", "LFX"]).lfs == ("lfx", "rule[1]")
    with pytest.raises(fsd.ColumnError, match="'nope'"):
        fsd.count(frame, lfs=["lfx", "nope"])
    with pytest.raises(fsd.ColumnError, match="More than one column is named 'lf_4'"):
        fsd.count(pd.concat([frame, frame.lf_4], axis=1))


def test_an_array_is_read_in_the_order_of_the_fitted_columns():
    frame = sample()[LFS[::-1]]
    model = fsd.fit(frame, abstain=-1)
    np.testing.assert_array_equal(model.predict_proba(frame.to_numpy()), model.predict_proba(frame))
    with pytest.raises(fsd.ColumnError, match="4 unnamed columns"):
        model.predict(frame.to_numpy()[:, :4])


@pytest.mark.parametrize(
    ("mapping", "classes", "abstain"),
    [
        ({-1: 0, 0: -1, 1: 1}, [-1, 1], 0),
        ({-1: -1, 0: 0, 1: 2}, [0, 2], -1),
        ({-1: None, 0: -1, 1: 1}, [-1, 1], None),
        ({-1: None, 0: False, 1: True}, [False, True], None),
        ({-1: "NA", 0: "0", 1: "1.0"}, [0, 1], None),
        ({-1: -1, 0: "ham ", 1: "spam"}, ["ham", "spam"], -1),
    ],
)
def test_readings_that_need_no_option(mapping, classes, abstain):
    model = fsd.fit(recoded(mapping))
    assert (repr(model.classes), model.abstain) == (repr(classes), abstain)
    np.testing.assert_allclose(
        model.predict_proba(recoded(mapping)), fsd.fit(sample(), abstain=-1).predict_proba(sample())
    )


@pytest.mark.parametrize("balance", [(0.5, 0.5), (0.9, 0.1), (0.1, 0.9)])
@pytest.mark.parametrize("coverage", [0.2, 0.9])
def test_the_two_conventions_are_told_apart(balance, coverage):
    options = {"n_rows": 20_000, "class_balance": balance, "coverage": coverage}
    assert fsd.fit(recoded({-1: 0, 0: -1, 1: 1}, **options)).abstain == 0
    with pytest.raises(fsd.AmbiguousVotesError):
        fsd.fit(sample(**options))


def test_no_real_snorkel_votes_pass_for_flyingsquids(shared_data):
    for file in (shared_data / "votes").iterdir():
        votes = pd.read_parquet(file).filter(like="lf_").to_numpy()
        for either in (votes, np.where(votes < 0, votes, 1 - votes)) if (votes.min(), votes.max()) == (-1, 1) else ():
            with pytest.raises(fsd.AmbiguousVotesError):
                fsd.fit(either)


def test_spellings_of_a_class_never_split_silently():
    clean = recoded({-1: None, 0: "ham", 1: "spam"})
    mixed = clean.assign(
        lf_1=clean.lf_1.str.title(), lf_2=clean.lf_2.mask(clean.index % 2 == 0, clean.lf_2.str.upper())
    )
    with pytest.raises(fsd.AmbiguousVotesError, match=r"letter case.*classes="):
        fsd.fit(mixed)
    # With four spellings no triples are counted, which moves the estimates a little.
    np.testing.assert_allclose(fsd.fit(mixed, classes=["ham", "spam"]).accuracies, fsd.fit(clean).accuracies, atol=1e-3)
    assert cells(fsd.fit(clean).predict(mixed)) == cells(fsd.fit(clean).predict(clean))


@pytest.mark.parametrize("word", ["None", "NA"])
def test_a_class_that_sounds_like_an_abstention(word):
    votes = recoded({-1: "", 0: word, 1: "some"})
    with pytest.raises(fsd.AmbiguousVotesError, match=f"'{word}'.*abstain=.*classes="):
        fsd.fit(votes)
    assert fsd.fit(votes, classes=[word, "some"]).classes == fsd.fit(votes, abstain=None).classes == [word, "some"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_balance": [0.5, 0.6]}, "summing to 1"),
        ({"class_balance": [1, 0]}, "above 0"),
        ({"class_balance": 0.3}, "for each class"),
        ({"class_balance": [0.2, 0.3, 0.5]}, "3 shares"),
        ({"class_balance": {0: 0.5, 7: 0.5}}, "names 7"),
        ({"class_balance": [0.2, 0.8], "classes": [1, 0]}, "not sorted"),
        ({"method": "best"}, "triplet_mean"),
        ({"abstian": 0}, "Unknown option 'abstian'"),
        ({"dependencies": [("lf_0", "lf_9")]}, "'lf_9'"),
        ({"dependencies": ("lf_0", "lf_1")}, "pairs"),
        ({"fixed_accuracies": {"lf_0": 90}}, "from 0 to 1"),
        ({"default_class": 5}, "names 5"),
        ({"classes": [0, 0]}, "different classes"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(fsd.OptionError, match=message):
        fsd.fit(sample(), abstain=-1, **options)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([{"a": 1}] * 2000, "nested"),
        (pd.Timestamp("2027-01-01"), "type datetime"),
        (np.inf, "inf"),
        (["0", "oops"] * 1000, "'oops'"),
    ],
)
def test_values_that_are_not_votes(column, message):
    with pytest.raises(fsd.VoteError, match=f"'lf_1'.*{message}"):
        fsd.fit(sample().assign(lf_1=column), abstain=-1)


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 9]), st.integers(1, 5000))
def test_probabilities_are_the_softmax_of_the_table(seed, n_classes, n_rows):
    model = fsd.fit(sample(class_balance=[1 / n_classes] * n_classes), abstain=-1)
    votes = np.random.default_rng(seed).integers(-1, n_classes, (n_rows, 5))
    cast = votes[:, model.key_lf] == model.key_class
    expected = special.softmax(model.estimate.bias + cast @ model.estimate.scores, axis=1)
    np.testing.assert_allclose(model.predict_proba(votes), expected, atol=1e-12)
    np.testing.assert_array_equal(fsd.label(votes, model=model).fs_n_votes, (votes >= 0).sum(axis=1))


def test_a_row_of_totals_adds_no_class():
    votes = sample()[LFS]
    with pytest.raises(fsd.AmbiguousVotesError, match=r"once, far from the classes 0, 1\. Remove"):
        fsd.fit(pd.concat([votes, votes.sum().to_frame().T]), abstain=-1)
    assert fsd.fit(pd.concat([votes, votes[:1] * 0 + 2]), abstain=-1).classes == [0, 1, 2]


def test_ties_and_rows_without_votes_get_no_label():
    votes = np.array([[1, 1, 0], [1, 0, -1], [-1, -1, -1], [0, -1, -1]])
    labeled = fsd.label(votes, abstain=-1, method="majority")
    assert cells(labeled.fs_label) == [1, None, None, 0]
    np.testing.assert_allclose(labeled.fs_confidence, [2 / 3, 0.5, 0.5, 1])
    assert fsd.fit(votes, abstain=-1, method="majority").predict(votes).tolist() == [1, -1, -1, 0]
    assert cells(fsd.label(votes, abstain=-1, method="majority", default_class=0).fs_label) == [1, None, 0, 0]


def test_a_class_that_an_lf_never_named_still_counts():
    frame = sample()
    model = fsd.fit(frame.assign(lf_0=frame.lf_0.replace(0, -1)), abstain=-1, class_balance=[0.5, 0.5])
    assert model.predict_proba([[0, -1, -1, -1, -1]])[0, 0] > model.predict_proba([[-1] * 5])[0, 0]


@pytest.mark.parametrize("method", ["auto", "triplet_mean", "triplet_median", "majority"])
def test_odd_but_ordinary_lfs_give_finite_probabilities(method):
    frame = sample()
    half = frame.id < 1000
    frame = frame.assign(
        lf_silent=-1, lf_same=1, lf_copy=frame.lf_0, lf_a=frame.lf_1.where(half, -1), lf_b=frame.lf_2.mask(half, -1)
    )
    probabilities = fsd.fit(frame, abstain=-1, method=method, classes=[0, 1, 2]).predict_proba(frame)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


def test_pandas_keeps_its_index_and_is_not_changed():
    frame = sample(100).set_axis(pd.Index(["x", "y"] * 50, name="key"))
    before = frame.copy()
    labeled = fsd.label(frame, abstain=-1)
    pd.testing.assert_frame_equal(labeled[list(frame)], before)
    pd.testing.assert_frame_equal(frame, before)
    assert list(labeled)[-5:] == ["fs_label", "fs_confidence", "fs_n_votes", "fs_proba_0", "fs_proba_1"]


def test_a_record_batch_comes_back_as_one():
    assert isinstance(fsd.label(pa.RecordBatch.from_pandas(sample()), abstain=-1), pa.RecordBatch)


def test_sparse_matrices():
    votes = sample()[LFS].to_numpy()
    matrix = sparse.csr_matrix(votes + 1)
    np.testing.assert_allclose(fsd.fit(matrix).predict_proba(matrix), fsd.fit(votes, abstain=-1).predict_proba(votes))
    with pytest.raises(fsd.AmbiguousVotesError, match="class 0"):
        fsd.fit(sparse.csr_matrix(votes), abstain=-1)
    with pytest.raises(fsd.VoteError, match="conflicting votes, 1 and 2, for row 0"):
        fsd.fit(sparse.coo_array(([1, 2], ([0, 0], [1, 1]))))


def test_options_that_contradict_a_model_are_refused():
    model = fsd.fit(sample(), abstain=-1)
    for options in ({"class_balance": [0.5, 0.5]}, {"abstain": 0}, {"order_by": "id"}):
        with pytest.raises(fsd.OptionError):
            fsd.label(sample(), model=model, **options)


@pytest.mark.parametrize("classes", [["fake", "true"], ["false", "mixed", "true"], ["FALSE", "Half-true", "TRUE"]])
def test_true_and_false_beside_other_words_are_words(classes):
    balance = [1 / len(classes)] * len(classes)
    words = recoded(dict(enumerate(classes)), class_balance=balance)
    labels = fsd.label(sample(class_balance=balance), abstain=-1).fs_label
    for options in ({}, {"classes": classes}):
        assert cells(fsd.label(words, **options).fs_label) == cells(labels.map(dict(enumerate(classes))))


def test_true_and_false_alone_are_booleans_however_they_are_saved():
    expected = fsd.label(recoded({0: False, 1: True}))
    for spelled in ({0: "false", 1: "TRUE"}, {-1: "NA", 0: "False", 1: "True"}):
        pd.testing.assert_frame_equal(fsd.label(recoded(spelled)).filter(like="fs_"), expected.filter(like="fs_"))
    fired = sample(accuracies=[0.9] * 5, coverage=0.2)[LFS] == 1
    assert fsd.fit(fired.astype(str), abstain=False) == fsd.fit(fired, abstain=False)
    assert fsd.fit(recoded({-1: "False", 0: "ham", 1: "spam"}), abstain=False).classes == ["ham", "spam"]


@pytest.mark.parametrize("stray", ["cat.", "**Cat**", "I cannot tell", "It is a photo of a pet", "0,5"])
def test_a_stray_answer_never_becomes_a_class(stray):
    clean = recoded({0: "cat", 1: "dog"})
    votes = clean.assign(lf_1=clean.lf_1.mask(clean.index % 50 == 0, stray))
    with pytest.raises(fsd.AmbiguousVotesError, match=r"'lf_[01]'.*classes="):
        fsd.fit(votes)
    model = fsd.fit(votes, classes=["cat", "dog"], on_unknown="abstain")
    meant = votes.replace(stray, "cat" if "cat" in stray.lower() else None)
    stored = fsd.LabelModel.from_bytes(model.to_bytes(), "model")
    np.testing.assert_allclose(stored.predict_proba(votes), fsd.fit(meant).predict_proba(meant), atol=0.02)


def test_a_rare_word_that_the_lfs_agree_on_is_a_class():
    votes = recoded({0: "cat", 1: "dog", 2: "C++", 3: "C"}, class_balance=[0.49, 0.49, 0.01, 0.01])
    assert fsd.fit(votes).classes == ["C", "C++", "cat", "dog"]


@pytest.mark.parametrize("options", [{}, {"abstain": -1}])
@pytest.mark.parametrize("one_sided", [False, True])
def test_a_zero_that_means_no_vote_is_not_taken_for_a_class(options, one_sided):
    votes = sample(class_balance=[0.4, 0.3, 0.3])[LFS] + 1
    votes = votes.where(votes == [1, 2, 3, 1, 2], 0) if one_sided else votes
    with pytest.raises(fsd.AmbiguousVotesError, match="abstain=0"):
        fsd.fit(votes, **options)
    assert fsd.fit(votes, abstain=0).classes == [1, 2, 3]
    dense = fsd.fit(sample(class_balance=[0.6, 0.2, 0.2], coverage=1), **options)
    assert (dense.classes, any("abstain=0" in note for note in dense.notes)) == ([0, 1, 2], True)


@pytest.mark.parametrize("name", ["LF-5", "lf.spam", "lfSpam", "spam_lf", "keywordLF", "Labeling function 5"])
def test_a_column_that_was_meant_to_vote_is_remarked(name):
    with pytest.warns(fsd.FlyingSquidWarning, match=f"Left out of the votes: '{name}'\\."):
        fsd.count(sample().assign(**{name: 1, "half": 1, "self_id": 1}))


def test_an_lf_that_the_model_lacks_is_remarked():
    with pytest.warns(fsd.FlyingSquidWarning, match="no LF 'lf_new'"):
        fsd.label(sample().assign(lf_new=1), model=fsd.fit(sample(), abstain=-1))


def test_lists_of_votes_must_be_of_one_length():
    model = fsd.fit(pd.DataFrame({"weak_labels": sample()[LFS].to_numpy().tolist()}), abstain=-1)
    for rows in ([[1, 0, 1, 0, 1], [1, 0]], [[1, 0, 1, 0, 1], None], [[1, 0]]):
        with pytest.raises(fsd.VoteError, match="where 5 are expected"):
            model.predict(pd.DataFrame({"weak_labels": rows}))


def test_made_up_votes_of_many_classes():
    votes = sample(class_balance=[1 / 300] * 300, accuracies=[0.7] * 3, coverage=1)
    assert (votes.truth.min(), votes.lf_0.min(), votes.lf_0.max()) == (0, 0, 299)
    assert (votes.lf_0 == votes.truth).mean() == pytest.approx(0.7, abs=0.03)
