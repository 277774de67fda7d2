"""Every engine gives the counts, labels and errors that pandas gives."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import _arrow, assert_same_labels, cells, sample

import fs_distributed as fsd
from fs_distributed._api.layouts import chunks
from fs_distributed.synthetic import make_sequences

LFS = [f"lf_{i}" for i in range(5)]


def mixed_types():
    frame = sample(600)
    return frame.assign(
        lf_0=frame.lf_0.astype("Int8").replace(-1, pd.NA),
        lf_1=frame.lf_1.astype(float).replace(-1, np.nan),
        lf_2=frame.lf_2.astype(np.int64),
        lf_3=frame.lf_3.map({-1: "", 0: "0", 1: " 1.0"}),
        lf_silent=pd.array([None] * 600, "Int32"),
    )


def recoded(mapping, dtype, **options):
    frame = sample(600, **options)
    return frame.assign(**{lf: frame[lf].map(mapping).astype(dtype) for lf in LFS})


def awkward_names():
    frame = recoded({-1: None, 0: 'it\'s "ham"', 1: "`spam`; --"}, "string")
    return frame.rename(columns={"lf_0": "lf_a.b", "lf_1": "lf_with space", "lf_2": "lf_`tick`", "truth": "a.truth"})


def class_in_one_partition():
    frame = sample(600)
    frame.loc[590:, LFS] = 2
    return frame


CASES = {
    "nulls and mixed types": (mixed_types, {"abstain": -1}),
    "numbers of every type": (
        lambda: mixed_types().assign(lf_3=lambda f: f.lf_2 > 0),
        {"abstain": -1, "default_class": 1},
    ),
    "ties": (
        lambda: sample(600, accuracies=[0.8, 0.8]),
        {"abstain": -1, "class_balance": [0.5, 0.5], "fixed_accuracies": {"lf_0": 0.8, "lf_1": 0.8}},
    ),
    "flyingsquid's convention": (lambda: recoded({-1: 0, 0: -1, 1: 1}, "int8"), {}),
    "awkward names and strings": (awkward_names, {}),
    "booleans": (lambda: recoded({-1: None, 0: False, 1: True}, "boolean"), {"prefix": "y_x", "probabilities": False}),
    "many LFs": (lambda: sample(600, accuracies=[0.7] * 20), {"abstain": -1}),
    "many classes": (lambda: sample(1500, class_balance=[1 / 40] * 40), {"method": "triplet_median"}),
    "large values": (lambda: recoded({-1: -999, 0: -128, 1: 2**40}, "int64"), {"abstain": -999}),
    "classes past 2^53": (lambda: recoded({-1: None, 0: "9007199254740992", 1: "9007199254740993"}, "Int64"), {}),
    "stray answers that abstain": (
        lambda: recoded({-1: -7, 0: 0, 1: 1}, "int64").assign(lf_0=lambda f: f.lf_0.where(f.id % 9 > 0, 2**40)),
        {"classes": [0, 1], "on_unknown": "abstain"},
    ),
    "a class in one partition": (class_in_one_partition, {"default_class": 0}),
}


@pytest.mark.parametrize("case", CASES)
def test_counts_and_labels(engine, case):
    make, options = CASES[case]
    frame, reading = make(), {name: options[name] for name in options.keys() & {"abstain"}}
    assert fsd.count(engine.make(frame), **reading) == fsd.count(frame, **reading)
    labeled = fsd.label(data := engine.make(frame), **options)
    assert type(labeled) is type(data)
    got, expected = (
        f.rename(columns=lambda c: c.replace("y_x", "fs_"))
        for f in (engine.collect(labeled), fsd.label(frame, **options))
    )
    assert_same_labels(got, expected)


BAD = {
    "fractional": (lambda f: f.assign(lf_2=np.where(f.id == 77, 0.5, 1.0)), fsd.VoteError, "'lf_2'.*0.5"),
    "ids": (lambda f: f.assign(lf_id=f.id), fsd.VoteError, "'lf_id'.*an id"),
    "no vote columns": (lambda f: f[["id", "truth"]], fsd.ColumnError, "'id', 'truth'"),
    "no rows": (lambda f: f.iloc[:0], fsd.NotEnoughDataError, "no rows"),
    "ambiguous": (lambda f: f, fsd.AmbiguousVotesError, "abstain=-1.*abstain=0"),
    "taken column": (lambda f: f.assign(fs_label=1), fsd.ColumnError, "'fs_label'.*prefix="),
}


@pytest.mark.parametrize("case", BAD)
def test_errors_of_fitting(engine, case):
    spoil, error, message = BAD[case]
    with pytest.raises(error, match=message):
        fsd.label(engine.make(spoil(sample(3000))))


@pytest.mark.parametrize(("value", "method"), [(7, "auto"), (0.25, "auto"), (2**32 + 1, "auto"), (0.25, "majority")])
def test_errors_of_labeling(engine, value, method):
    frame = sample(300)
    model = fsd.fit(frame, abstain=-1, method=method)
    with pytest.raises(fsd.ColumnError, match="'lf_3'"):
        fsd.label(engine.make(frame.drop(columns="lf_3")), model=model)
    spoiled = engine.make(frame.assign(lf_3=np.where(frame.id == 200, value, frame.lf_3.astype(int))))
    with pytest.raises(fsd.VoteError, match=f"'lf_3' holds the .*value {value}"), engine.errors():
        engine.collect(fsd.label(spoiled, model=model))


def test_long_table(engine):
    wide = sample(500)
    long = wide.melt("id", LFS, "source", "vote").query("vote >= 0").sample(frac=1, random_state=0)
    wide = wide[wide.id.isin(long.id)]
    expected = fsd.label(wide, abstain=-1).drop(columns=[*LFS, "truth"])
    repeated = pd.concat([long, long.head(20)], ignore_index=True)
    assert_same_labels(engine.collect(fsd.label(engine.make(repeated), long=("id", "source", "vote"))), expected)
    conflict = long.head(1).assign(vote=lambda f: 1 - f.vote)
    with pytest.raises(fsd.VoteError, match=f"'{conflict.source.item()}'.*conflicting.*item {conflict.id.item()}"):
        fsd.fit(engine.make(pd.concat([conflict, long], ignore_index=True)), long=("id", "source", "vote"))


@pytest.mark.parametrize("sequence", ["video", None])
def test_sequences_in_any_order(engine, sequence, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 170)
    frame = make_sequences(6, 150, [0.8, 0.75, 0.7, 0.7], seed=1).assign(id=np.arange(900))
    options = {"abstain": -1, "sequence": sequence, "order_by": "frame" if sequence else "id"}
    shuffled = engine.make(frame.sample(frac=1, random_state=0).reset_index(drop=True))
    model = fsd.fit(frame, **options)
    assert fsd.count(shuffled, **options) == fsd.count(frame, **options)
    assert_same_labels(engine.collect(fsd.label(shuffled, model=model)), fsd.label(frame, model=model))
    with pytest.raises(fsd.VoteError, match="duplicate position 7"):
        fsd.count(engine.make(pd.concat([frame, frame.iloc[[7]]], ignore_index=True)), **options)


def test_labeling_functions(engine):
    @fsd.preprocessor
    def words(row):
        return (row.text or "").split()

    @fsd.labeling_function(pre=[words])
    def short(row):
        return 0 if len(row.words) < 2 else None

    @fsd.labeling_function(vectorized=True)
    def link(frame) -> str:
        return np.where(frame["text"].str.contains("http", na=False), "spam", None)

    def fragile(row):
        return 1 // row["likes"]

    frame = pd.DataFrame({"id": range(4), "text": ["see http x", "hi", None, "a b"], "likes": [1, 0, 1, 2]})
    with pytest.warns(fsd.FlyingSquidWarning, match="lf_fragile on 1 rows"):
        fsd.apply(frame, [fragile], on_error="abstain")
    voted = fsd.apply(engine.make(frame), [short, link, fragile], on_error="abstain")
    got = engine.collect(voted).sort_values("id")
    assert cells(got.lf_short) == [None, 0, 0, None]
    assert cells(got.lf_link) == ["spam", None, None, None]
    assert cells(got.lf_fragile) == [1, None, 1, 0]
    assert fsd.failures(voted) == {"lf_fragile": 1}
    with pytest.raises(fsd.LabelingFunctionError, match=r"'fragile'.*id=1, text='hi'.*ZeroDivision"), engine.errors():
        engine.collect(fsd.apply(engine.make(frame), [fragile]))


def test_evaluation(engine):
    frame = sample(800)
    model = fsd.fit(frame, abstain=-1)
    frame.loc[:99, "truth"] = -1
    got = fsd.evaluate(fsd.label(engine.make(frame), model=model), truth="truth", model=model)
    expected = fsd.evaluate(fsd.label(frame, model=model), truth="truth")
    assert got.n_rows == 700
    pd.testing.assert_frame_equal(got.scores, expected.scores)
    pd.testing.assert_frame_equal(got.lfs, expected.lfs)


def test_a_vectorized_function_sees_long_integers_exactly(engine):
    frame = pd.DataFrame({"id": range(6), "user": pd.array([2**53, 2**53 + 1, None] * 2)})
    is_odd = fsd.labeling_function(lambda rows: rows["user"] % 2, name="odd", vectorized=True)
    got = engine.collect(fsd.apply(engine.make(frame), [is_odd])).sort_values("id")
    assert cells(got.lf_odd) == [0, 1, None] * 2


def test_a_sequence_without_votes_has_no_label(engine):
    frame = make_sequences(1, 200, [0.8] * 3).assign(id=range(200))
    model, silent = fsd.fit(frame, abstain=-1, order_by="id"), frame.assign(lf_0=-1, lf_1=-1, lf_2=-1)
    assert cells(engine.collect(fsd.label(engine.make(silent), model=model)).fs_label) == [None] * 200


def test_a_list_of_votes_is_read_as_its_columns(engine):
    frame = sample(300)
    listed = frame[["id"]].assign(weak_labels=pd.arrays.ArrowExtensionArray(pa.array(frame[LFS].to_numpy().tolist())))
    if engine.make in (pd.DataFrame.copy, _arrow):
        listed["weak_labels"] = frame[LFS].to_numpy().tolist()
    model = fsd.fit(engine.make(listed), abstain=-1)
    assert model.lfs == tuple(f"weak_labels[{i}]" for i in range(5))
    got = engine.collect(fsd.label(engine.make(listed), model=model)).drop(columns="weak_labels")
    assert_same_labels(got, fsd.label(frame, abstain=-1)[list(got)])


@pytest.mark.parametrize("order_by", [None, "time"])
def test_the_last_answer_of_a_source_is_kept(engine, order_by):
    final = sample(100).melt("id", LFS, "source", "vote").assign(time=2)
    answers = pd.concat([final.assign(vote=1, time=1), final][:: -1 if order_by else 1], ignore_index=True)
    options = {"long": (["tens", "id"], "source", "vote"), "abstain": -1, "repeats": "last", "order_by": order_by}
    got = engine.collect(fsd.label(engine.make(answers.assign(tens=answers.id // 10)), **options))
    assert_same_labels(got.drop(columns="tens"), fsd.label(final, long=("id", "source", "vote"), abstain=-1))


def test_an_lf_that_the_model_lacks_votes_with_the_prior_if_it_is_chosen(engine):
    frame = sample(300)
    model = fsd.fit(frame, abstain=-1, lfs=LFS[1:])
    with pytest.warns(fsd.FlyingSquidWarning, match="vote with the prior: 'lf_0'"):
        labeled = engine.collect(fsd.label(engine.make(frame), model=model, lfs="lf_*")).sort_values("id")
    added = np.log(labeled.fs_proba_1 / labeled.fs_proba_0) - np.diff(np.log(model.predict_proba(frame)))[:, 0]
    weight = np.median(model.estimate.unseen_weights)
    np.testing.assert_allclose(added, frame.lf_0.map({-1: 0, 0: -weight, 1: weight}), atol=1e-6)
    assert 0 < weight < model.summary().weight.max()
