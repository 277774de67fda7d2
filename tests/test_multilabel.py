"""Several labels a row."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import fs_distributed as fsd

LABELS = np.array(["anger", "fear", "joy", "love"])
LFS = ["lf_a", "lf_b", "lf_c", "lf_d", "lf_joy"]


def as_lists(members):
    return [LABELS[line].tolist() for line in members]


def emotions(n_rows=600, seed=0):
    """Four LFs give lists, each with its own misses and false alarms, and a rule knows one label."""
    rng = np.random.default_rng(seed)
    truth = rng.random((n_rows, 4)) < [0.1, 0.2, 0.4, 0.3]
    frame = pd.DataFrame({"id": np.arange(n_rows), "truth": as_lists(truth)})
    for lf, (found, false) in zip(LFS, [(0.9, 0.03), (0.7, 0.1), (0.6, 0.25), (0.5, 0.3)], strict=False):
        said = as_lists(rng.random(truth.shape) < np.where(truth, found, false))
        frame[lf] = [own if answers else None for own, answers in zip(said, rng.random(n_rows) < 0.85, strict=True)]
    return frame.assign(lf_joy=np.where(rng.random(n_rows) < np.where(truth[:, 2], 0.4, 0.02), "joy", None)), truth


def plain(labeled):
    labeled = labeled.sort_values("id")
    lists = [list(own) if np.ndim(own) else None for own in labeled.fs_label]
    return lists, labeled.filter(regex="fs_[^l]").to_numpy(float).round(8).tolist()


def test_every_engine_gives_the_same_lists_and_micro_f1(engine):
    frame, truth = emotions()
    model = fsd.fit(votes := engine.make(frame), multilabel=True)
    assert model == fsd.fit(frame, multilabel=True)
    labeled = fsd.label(votes, model=model)
    assert plain(engine.collect(labeled)) == plain(fsd.label(frame, model=model))
    f1 = fsd.evaluate(labeled, model=model, truth="truth").scores.f1["model"]
    assert f1 == pytest.approx(metrics.f1_score(truth, model.predict(frame), average="micro"))


def test_it_beats_the_union_and_the_majority_and_knows_each_labels_share():
    frame, truth = emotions(5000)
    model = fsd.fit(frame, multilabel=True)
    labeled, union = fsd.label(frame, model=model), np.zeros_like(truth)
    for lf in LFS:
        union |= [[label in (own if isinstance(own, list | str) else ()) for label in LABELS] for own in frame[lf]]
    scores = fsd.evaluate(labeled, model=model, truth="truth").scores
    assert scores.f1["model"] > max(metrics.f1_score(truth, union, average="micro"), scores.f1["majority vote"]) + 0.05
    assert model.classes == LABELS.tolist()
    np.testing.assert_allclose(model.class_balance, truth.mean(axis=0), atol=0.04)
    assert plain(labeled[:5])[0] == as_lists(model.predict_proba(frame[:5]) > 0.5)


def test_rules_give_their_labels_and_an_empty_list_where_none_fires():
    votes = pd.DataFrame({"lf_a": [0, -1, 0, -1] * 50, "lf_b": [2, 2, -1, -1] * 50, "lf_c": [-1, 2, -1, -1] * 50})
    assert list(map(list, fsd.label(votes, multilabel=True).fs_label[:4])) == [[0, 2], [2], [0], []]


def test_a_long_table_of_lists_or_of_single_labels():
    frame, _ = emotions()
    frame = frame[frame[LFS].notna().any(axis=1)]
    long = frame.melt("id", LFS, "source", "vote").dropna()
    long["vote"] = [own if isinstance(own, str) else json.dumps(own) for own in long.vote]
    options, expected = {"long": ["id", "source", "vote"], "multilabel": True}, fsd.label(frame, multilabel=True)
    one_a_row = frame.melt("id", LFS, "source", "vote").dropna().explode("vote").fillna("[]")
    for table in (long, one_a_row):
        got = fsd.label(table, **options).sort_values("id")
        np.testing.assert_allclose(got.filter(like="proba"), expected.filter(like="proba"), atol=0.05)


def test_it_is_saved_explained_and_fitted_with_true_labels(tmp_path):
    frame, truth = emotions()
    frame["gold"] = frame.truth.where(frame.id < 200, None)
    counts = fsd.count(frame, multilabel=True, truth="gold")
    assert counts == sum(fsd.count(part, multilabel=True, truth="gold") for part in (frame[250:], frame[:250]))
    for one in (counts, model := fsd.solve(counts)):
        one.save(tmp_path / "file")
        assert type(one).load(tmp_path / "file") == one
    said = np.array([[label in own for label in LABELS] for own in frame.lf_a[:200].dropna()])
    assert model.summary().true_accuracy["lf_a"] == pytest.approx(
        (said == truth[:200][frame.lf_a[:200].notna()]).mean()
    )
    assert model.supervision.n_rows == 200
    explained = fsd.LabelModel.load(tmp_path / "file").explain(frame.iloc[[3]])[LABELS].astype(float)
    np.testing.assert_allclose(1 / (1 + np.exp(-explained.iloc[:-1].sum())), model.predict_proba(frame)[3])
    assert fsd.suggest(frame, model=model, n=20).gold.isna().all()


def test_on_the_command_line_from_csv_and_through_the_gate(cli, run_cli, tmp_path):
    frame, truth = emotions(3000)
    frame.to_csv(votes := tmp_path / "votes.csv", index=False)
    cli("label", votes, tmp_path / "out", "--multilabel")
    assert plain(pd.read_parquet(tmp_path / "out").astype({"id": int})) == plain(fsd.label(frame, multilabel=True))
    cli("label", votes, tmp_path / "out.jsonl", "--multilabel")
    scores = json.loads(cli("evaluate", tmp_path / "out.jsonl", "--truth=truth", "--json"))["scores"]
    assert scores[0]["f1"] == pytest.approx(
        metrics.f1_score(truth, fsd.fit(frame, multilabel=True).predict(frame), average="micro")
    )

    store, today = fsd.CountsStore(tmp_path / "store"), emotions(3000, seed=1)[0]
    days = [
        frame,
        today,
        today.assign(lf_a=today.lf_a[::-1].tolist()),
        today.assign(lf_joy=today.lf_joy.replace("joy", "awe")),
    ]
    for name, day in zip("abcd", days, strict=True):
        store.put(name, fsd.count(day, multilabel=True), gated=True)
    with pytest.raises(fsd.DriftError, match="lf_joy names a new class: votes for 'awe'"):
        store.gate("d")
    assert store.summary().status.tolist() == ["passed", "passed", "rejected", "rejected"]
    for source in ((votes, "--multilabel", "--truth=truth"), (store.location,)):
        found = json.loads(run_cli("report", source[0], tmp_path / "page.html", *source[1:], "--json", "--overwrite"))
        assert found["lfs"][0]["verdict"] == "keep"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["joy", "fear"]}, "'anger', which is not among the labels"),
        ({"by": "id"}, "cannot be combined"),
        ({"optimize": "f1", "truth": "truth"}, "no use for 'optimize'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(fsd.FlyingSquidError, match=message):
        fsd.fit(emotions()[0], multilabel=True, **options)
