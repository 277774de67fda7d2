"""Fitting with true labels, the goals that they allow, honest scores, and the rows to label next."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import assert_same_labels, sample

import fs_distributed as fsd

LFS = [f"lf_{i}" for i in range(5)]


def shared_mistakes(n_rows=3000, seed=0, **options):
    """Three LFs mostly follow one poor source, so that agreement alone prefers them to the two good ones."""
    frame = sample(n_rows, seed, accuracies=[0.6, 0.6, 0.6, 0.9, 0.85], coverage=0.9, **options)
    follows = np.random.default_rng(seed).random((2, n_rows)) < 0.7
    return frame.assign(lf_1=frame.lf_1.mask(follows[0], frame.lf_0), lf_2=frame.lf_2.mask(follows[1], frame.lf_0))


def given(frame, rows=200):
    known = frame.index < rows if isinstance(rows, int) else frame.index.isin(rows)
    return frame.assign(label=frame.truth.astype("Int8").where(known))


def accuracy(model, frame):
    return (model.predict(frame) == frame.truth)[frame.label.isna()].mean()


@cache
def expected():
    return fsd.fit(given(shared_mistakes(900)), abstain=-1, truth="label", optimize="f1", min_precision=0.9)


def test_every_engine_fits_labels_scores_and_suggests_alike(engine):
    frame, model = given(shared_mistakes(900)), expected()
    votes, goals = engine.make(frame), {"abstain": -1, "truth": "label", "optimize": "f1", "min_precision": 0.9}
    labeled = fsd.label(votes, **goals)
    assert_same_labels(engine.collect(labeled), local := fsd.label(frame, model=model))
    table = engine.make(frame.loc[:199, ["id", "label"]])
    assert fsd.fit(engine.make(frame.drop(columns="label")), **goals, truth_table=table, truth_key="id") == model
    scores, same = (fsd.evaluate(one, model=model, truth="label") for one in (labeled, local))
    assert scores.out_of_fold
    pd.testing.assert_frame_equal(scores.scores, same.scores, atol=1e-6)
    chosen = fsd.suggest(votes, model=model, n=20)
    assert (len(set(chosen.id)), chosen.id.min() >= 200) == (20, True)


def test_a_few_labels_correct_what_agreement_gets_wrong():
    frame = given(shared_mistakes())
    plain, told = fsd.fit(frame, abstain=-1), fsd.fit(frame, abstain=-1, truth="label")
    assert accuracy(told, frame) > accuracy(plain, frame) + 0.03
    before, after = (metrics.brier_score_loss(frame.truth, one.predict_proba(frame)[:, 1]) for one in (plain, told))
    assert after < 0.8 * before
    assert (told.supervision.column, told.supervision.n_rows, told.supervision.chosen) == ("label", 200, "at random")


def test_labels_that_only_confirm_a_model_leave_it_nearly_alone():
    frame = given(sample(20_000), 50)
    plain, told = fsd.fit(frame, abstain=-1), fsd.fit(frame, abstain=-1, truth="label")
    assert accuracy(told, frame) > accuracy(plain, frame) - 0.01


def test_the_column_never_votes_is_never_changed_and_is_not_copied_to_the_label():
    frame = given(shared_mistakes()).rename(columns={"label": "lf_gold"})
    labeled = fsd.label(frame, abstain=-1, truth="lf_gold")
    pd.testing.assert_frame_equal(labeled[frame.columns], frame)
    assert (labeled.fs_n_votes == (frame[LFS] >= 0).sum(axis=1)).all()
    assert (labeled.groupby(LFS).fs_label.nunique() <= 1).all()


SPELLINGS = {
    "the abstain value": lambda f: (f.assign(label=f.label.fillna(-1)), {}),
    "floats": lambda f: (f.assign(label=f.label.astype(float)), {}),
    "text": lambda f: (f.assign(label=f.label.astype("string").fillna("")), {}),
    "an array": lambda f: (f, {"truth": f.label.fillna(-1).to_numpy()}),
    "a key as text": lambda f: (
        f.drop(columns="label"),
        {"truth_table": f[:200].astype({"id": float}).astype({"id": str}), "truth_key": "id"},
    ),
    "two keys": lambda f: (
        (f := f.assign(a=f.id // 7, b=f.id % 7)).drop(columns="label"),
        {"truth_table": f[::-1], "truth_key": ["a", "b"]},
    ),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_however_the_labels_are_written(spelling):
    frame = given(shared_mistakes())
    changed, options = SPELLINGS[spelling](frame)
    model = fsd.fit(changed, abstain=-1, **{"truth": "label"} | options)
    np.testing.assert_allclose(
        model.predict_proba(frame), fsd.fit(frame, abstain=-1, truth="label").predict_proba(frame)
    )


def test_a_long_table_gives_the_model_of_the_wide_one():
    frame = given(shared_mistakes().loc[lambda f: (f[LFS] >= 0).any(axis=1)])
    long = frame.melt(["id", "label"], LFS, "source", "vote").query("vote >= 0")
    wide, options = fsd.fit(frame, abstain=-1, truth="label"), {"long": ["id", "source", "vote"], "truth": "label"}
    joined = {"truth_table": frame[["id", "label"]], "truth_key": "id"}
    for model in (
        fsd.fit(long, abstain=-1, **options),
        fsd.fit(long.drop(columns="label"), abstain=-1, **options, **joined),
    ):
        np.testing.assert_allclose(model.predict_proba(frame), wide.predict_proba(frame), atol=1e-6)


def test_past_its_bound_the_sample_stops_growing_and_ignores_partitions():
    frame = sample(120_000, accuracies=[0.7] * 30)
    whole, half = (fsd.count(rows, abstain=-1, truth="truth") for rows in (frame, frame[:60_000]))
    shuffled = frame.sample(frac=1, random_state=0)
    parts = [fsd.count(shuffled[a:b], abstain=-1, truth="truth") for a, b in ((0, 9), (9, 50_000), (50_000, None))]
    assert sum(parts) == sum(reversed(parts)) == whole == fsd.VoteCounts.from_bytes(whole.to_bytes(), "")
    assert len(whole.to_bytes()) < 1.3 * len(half.to_bytes())
    assert fsd.solve(whole).supervision.n_rows == pytest.approx(120_000, rel=0.05)


def test_labels_last_in_a_store_and_leave_with_their_interval(tmp_path):
    days = [given(shared_mistakes(seed=seed), 100 * (seed != 2)) for seed in range(4)]
    store, online = fsd.CountsStore(tmp_path), fsd.OnlineModel(abstain=-1, truth="label", window=3)
    for index, day in enumerate(days):
        store.put(f"day{index}", fsd.count(day, abstain=-1, truth="label"))
        online.partial_fit(day)
    assert store.solve(window=3) == online.model == fsd.fit(pd.concat(days[1:]), abstain=-1, truth="label")
    assert online.model.supervision.n_rows == 200


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"truth": "lable"}, fsd.ColumnError, "lable"),
        ({"truth": "id"}, fsd.VoteError, "'id' holds"),
        ({"truth": [0, 1]}, fsd.OptionError, "2 labels, and the votes 2,000 rows"),
        ({"optimize": "f1"}, fsd.OptionError, "truth="),
        ({"truth": "truth", "optimize": "auc"}, fsd.OptionError, "auc"),
        ({"truth": "truth", "min_precision": 95}, fsd.OptionError, "95"),
        ({"truth": "y", "truth_key": "id"}, fsd.OptionError, "truth_table="),
        ({"truth": "y", "truth_key": "id", "truth_table": {"id": [3, 3], "y": [0, 1]}}, fsd.VoteError, "'id': 3"),
        ({"truth": "y", "truth_key": "id", "truth_table": {"id": [None, 3], "y": [0, 1]}}, fsd.ColumnError, "empty"),
    ],
)
def test_bad_input_is_named(options, error, message):
    with pytest.raises(error, match=message):
        fsd.fit(sample(), abstain=-1, **options)


def test_keys_that_match_no_row_are_remarked():
    with pytest.warns(fsd.FlyingSquidWarning, match="No row has a true label in 'y'"):
        fsd.fit(sample(), abstain=-1, truth="y", truth_key="id", truth_table={"id": [-5], "y": [1]})


CHOICES = {
    "positives only": lambda frame, model: frame.index[frame.truth == 1][:200],
    "as many of each": lambda frame, model: frame.groupby("truth").head(100).index,
    "the least confident": lambda frame, model: np.argsort(model.predict_proba(frame).max(axis=1), kind="stable")[:200],
}


@pytest.mark.parametrize("choice", CHOICES)
def test_chosen_labels_bend_no_balance_and_pass_for_no_fair_test(choice):
    frame = sample(10_000, class_balance=(0.85, 0.15))
    plain = fsd.fit(frame, abstain=-1)
    frame = given(frame, CHOICES[choice](frame, plain))
    with pytest.warns(fsd.FlyingSquidWarning, match="no fair test"):
        model = fsd.fit(frame, abstain=-1, truth="label")
    np.testing.assert_array_equal(model.class_balance, plain.class_balance)
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(0.15, abs=0.04)
    with pytest.warns(fsd.FlyingSquidWarning, match="no fair test"):
        scores = fsd.evaluate(fsd.label(frame, model=model), model=model, truth="label")
    assert set(scores.comparison.verdict) == {"not a fair test"}


def test_suggested_rows_are_new_repeatable_and_like_the_table():
    frame = given(sample(10_000, class_balance=(0.85, 0.15), coverage=0.3), 50)
    rows = fsd.suggest(frame, n=200, abstain=-1, truth="label")
    assert rows.label.isna().all()
    assert (rows[LFS] >= 0).any(axis=1).all()
    pd.testing.assert_frame_equal(rows, frame.loc[rows.index])
    assert set(rows.id) == set(fsd.suggest(frame, n=200, abstain=-1, truth="label").id)
    assert len(set(rows.id) & set(fsd.suggest(frame, n=200, abstain=-1, truth="label", seed=1).id)) < 50
    assert fsd.fit(given(frame, rows.index), abstain=-1, truth="label").class_balance[1] == pytest.approx(
        0.15, abs=0.03
    )


def test_the_precision_that_is_asked_for_is_met_on_the_other_rows():
    met = []
    for seed in range(10):
        frame = given(shared_mistakes(seed=seed), 300)
        model = fsd.fit(frame, abstain=-1, truth="label", min_precision=0.93)
        rest = fsd.label(frame[300:], model=model)
        kept = rest[rest.fs_label.notna()]
        met.append(len(kept) > 0.2 * len(rest) and (kept.fs_label == kept.truth).mean() >= 0.93)
        assert model.decision.coverage == pytest.approx(len(kept) / len(rest), abs=0.1)
    assert sum(met) >= 9


def test_too_few_labels_for_a_precision_label_nothing_and_say_how_many_it_takes():
    with pytest.warns(fsd.FlyingSquidWarning, match="at least 299"):
        labeled = fsd.label(given(sample(), 50), abstain=-1, truth="label", min_precision=0.99)
    assert labeled.fs_label.isna().all()


def test_optimizing_f1_finds_more_of_a_rare_class_with_the_same_probabilities():
    frame = given(sample(20_000, accuracies=[0.75] * 4, class_balance=(0.93, 0.07)), 500)
    plain, tuned = (fsd.fit(frame, abstain=-1, truth="label", optimize=goal) for goal in (None, "f1"))
    np.testing.assert_array_equal(plain.predict_proba(frame), tuned.predict_proba(frame))
    before, after = (metrics.f1_score(frame.truth, model.predict(frame) == 1) for model in (plain, tuned))
    assert after > before + 0.03


@pytest.mark.parametrize("knows_model", [True, False])
def test_labels_that_were_fitted_on_are_scored_out_of_fold(knows_model):
    """Forty LFs that guess can be fitted to a hundred rows, and are still worth nothing."""
    frame = given(sample(2000, accuracies=[0.5] * 40), 100)
    model = fsd.fit(frame, abstain=-1, truth="label")
    labeled = fsd.label(frame, model=model)
    result = fsd.evaluate(labeled, truth="label", **{"model": model} if knows_model else {"abstain": -1})
    score = result.scores.loc["model"]
    assert result.out_of_fold
    assert score.accuracy_low < 0.5 < score.accuracy_high < (labeled.fs_label == labeled.truth)[:100].mean() + 0.05
    assert result.comparison.verdict["accuracy"] == "no clear difference"


def test_intervals_of_scores_hold_the_tables_score():
    labeled = fsd.label(shared_mistakes(8000), model=(model := expected()))
    whole, held = fsd.evaluate(labeled[900:], model=model, truth="truth"), []
    for start in range(1000, 8000, 200):
        part = fsd.evaluate(labeled[start : start + 200], model=model, truth="truth")
        low, high = (
            part.scores.loc["model", [f"{name}_{end}" for name in part.comparison.index]] for end in ("low", "high")
        )
        actual, gaps = whole.scores.loc["model", part.comparison.index].to_numpy(), whole.comparison.difference
        held += [
            *((low.to_numpy() <= actual) & (actual <= high.to_numpy())),
            *gaps.between(part.comparison.low, part.comparison.high),
        ]
    assert 0.9 <= np.mean(held) < 1


def test_verdicts_follow_the_true_labels_and_admit_what_is_unknown():
    frame = given(sample(4000, accuracies=[0.9, 0.85, 0.8, 0.5, 0.2], coverage=0.9), 400)
    frame = frame.assign(lf_twin=frame.lf_0, lf_alone=-1)
    frame.loc[3980:, [*LFS, "lf_twin"]], frame.loc[3980:, "lf_alone"] = -1, 1
    summary = fsd.fit(frame, abstain=-1, truth="label").summary()
    assert summary.verdict.tolist() == ["keep", "keep", "keep", "drop", "fix", "cannot tell", "copy of lf_0"]
    assert np.isnan(summary.accuracy["lf_alone"])
    voted = frame[:400].query("lf_4 >= 0")
    assert summary.true_accuracy["lf_4"] == pytest.approx((voted.lf_4 == voted.truth).mean())


def test_the_loop_on_the_command_line(cli, tmp_path):
    """Rows are suggested, labeled in a spreadsheet, fitted on, and scored with the model in the output's record."""
    frame, votes, output = shared_mistakes(), tmp_path / "votes.parquet", tmp_path / "labeled"
    frame.drop(columns="truth").to_parquet(votes)
    cli("suggest", votes, tmp_path / "todo.csv", "-n", 150, "--abstain=-1", "--columns=id")
    table = pd.read_csv(tmp_path / "todo.csv").assign(gold=lambda todo: frame.truth[todo.id].to_numpy())
    table.to_csv(tmp_path / "done.csv", sep=";", index=False)
    truth = "--truth=gold", f"--truth-table={tmp_path / 'done.csv'}", "--truth-key=id"
    cli("label", votes, output, "--abstain=-1", "--dependencies=lf_0:lf_1", *truth)
    joined = {"truth": "gold", "truth_table": table, "truth_key": "id"}
    model = fsd.fit(frame, abstain=-1, dependencies=[("lf_0", "lf_1")], **joined)
    assert_same_labels(pd.read_parquet(output), labeled := fsd.label(frame.drop(columns="truth"), model=model))
    scores, same = json.loads(cli("evaluate", output, truth[1], "--json")), fsd.evaluate(labeled, model=model, **joined)
    assert (scores["rows"], scores["out_of_fold"]) == (150, True)
    assert scores["scores"][0]["brier"] == pytest.approx(same.scores.brier["model"])


def test_the_report_says_what_to_do_and_shows_rows_as_text(run_cli, tmp_path):
    frame = given(sample(3000, accuracies=[0.9, 0.85, 0.8, 0.5, 0.2], coverage=0.9), 300)
    frame.assign(text="<b>private</b>").to_parquet(votes := tmp_path / "votes.parquet")
    options = "--abstain=-1", "--truth=label", "--classes=0,1,2"
    found = json.loads(run_cli("report", votes, tmp_path / "all.html", *options, "--json"))
    assert found["evaluation"]["out_of_fold"]
    assert [row["verdict"] for row in found["by_class"]] == ["covered", "covered", "no LF"]
    saved = {row["lf"]: row["rows_saved"] - row["rows_spoiled"] for row in found["lfs"]}
    assert saved["lf_0"] > abs(saved["lf_3"])
    page = (tmp_path / "all.html").read_text()
    assert ("&lt;b&gt;private" in page, "<b>private" in page, "Fix these LFs" in page) == (True, False, True)
    run_cli("report", votes, tmp_path / "none.html", *options, "--examples=0")
    assert "private" not in (tmp_path / "none.html").read_text()
