"""Votes that are probabilities, sets or parents, votes in groups, and votes in one column."""

import json

import forms
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.special import expit, softmax
from support import assert_same_labels, sample

import fs_distributed as fsd

LFS = [f"lf_{i}" for i in range(5)]


def numbered(made):
    votes, truth, _, options = made
    return votes.assign(truth=truth, id=np.arange(len(votes))), options


def judges(n_rows=600, seed=0):
    """Each is independent, and off by a factor of its own."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, size=n_rows)
    odds = (2 * truth[:, None] - 1) * [1, 0.8, 0.6, 0.5] + rng.normal(size=(n_rows, 4))
    frame = pd.DataFrame(expit(odds * [0.2, 1, 5, 10]), columns=LFS[:4]).mask(rng.random((n_rows, 4)) < 0.1)
    return frame.assign(truth=truth, id=np.arange(n_rows)), {"soft": "lf_*"}


def per_class(seed=0):
    frame, rng = sample(600, seed, class_balance=(0.4, 0.3, 0.3))[["lf_0", "truth", "id"]], np.random.default_rng(seed)
    for source in "ab":
        said = softmax(2 * np.eye(3)[frame.truth] + rng.normal(size=(600, 3)), axis=1)
        frame[[f"p_{source}_{name}" for name in range(3)]] = said
    return frame, {"soft": "p_*_*", "abstain": -1}


FORMS = {
    "probabilities": lambda seed=0: judges(seed=seed),
    "a column a class, beside plain votes": per_class,
    "sets": lambda seed=0: numbered(forms.set_votes(np.random.default_rng(seed), 600)),
    "parents": lambda seed=0: numbered(forms.parent_votes(np.random.default_rng(seed), 600)),
    "tasks": lambda seed=0: numbered(forms.task_votes(np.random.default_rng(seed), 900)),
    "groups": lambda seed=0: numbered(forms.group_votes(np.random.default_rng(seed), 900, 3, 0.7)),
}


def made(form, seed=0):
    frame, options = FORMS[form](seed)
    if form in ("sets", "parents"):
        frame["truth"] = np.array(forms.CLASSES)[frame.truth]
    if form == "tasks":
        frame["truth"] = ["/".join(f"{index:04b}") for index in frame.truth]
    return frame, options


@pytest.mark.parametrize("form", FORMS)
def test_every_engine_gives_the_same_model_and_labels(engine, form):
    frame, options = made(form)
    model = fsd.fit(votes := engine.make(frame), **options)
    assert model == fsd.fit(frame, **options)
    assert_same_labels(engine.collect(fsd.label(votes, model=model)), fsd.label(frame, model=model))


@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_saved_explained_scored_and_helped_by_true_labels(form, tmp_path):
    frame, options = made(form)
    frame["gold"] = frame.truth.where(frame.id < 200)
    counting = {name: options[name] for name in options.keys() & {"soft", "by", "abstain"}}
    counts, model = fsd.count(frame, **counting, truth="gold"), fsd.fit(frame, **options, truth="gold")
    assert counts == sum(fsd.count(part, **counting, truth="gold") for part in (frame[250:], frame[:250]))
    for one in (counts, model):
        one.save(tmp_path / "file")
        assert type(one).load(tmp_path / "file") == one
    loaded = fsd.LabelModel.load(tmp_path / "file")
    np.testing.assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    explained = loaded.explain(frame.iloc[[3]])[model.classes].astype(float)
    np.testing.assert_allclose(softmax(explained.iloc[:-1].sum()), model.predict_proba(frame)[3])
    result = fsd.evaluate(fsd.label(frame, model=model), model=model, truth="gold")
    assert result.out_of_fold
    assert result.scores.brier["model"] < result.scores.brier["majority vote"]
    np.testing.assert_allclose(result.lfs.true_accuracy, model.summary().true_accuracy)
    assert len(fsd.suggest(frame, model=model, n=5)) == 5


@pytest.mark.parametrize("form", FORMS)
def test_each_form_on_the_command_line_from_csv_and_through_the_gate(run_cli, form, tmp_path):
    from fs_distributed._jobs.arguments import to_arguments

    frame, options = made(form)
    frame.to_csv(votes := tmp_path / "votes.csv", index=False)
    run_cli("label", votes, tmp_path / "out", *to_arguments(options))
    labeled = pd.read_parquet(tmp_path / "out").astype({"id": int})
    assert_same_labels(labeled, fsd.label(frame, **options))
    assert json.loads(run_cli("evaluate", tmp_path / "out", "--truth=truth", "--json"))["rows"] == len(frame)
    report = json.loads(
        run_cli("report", votes, tmp_path / "page.html", "--truth=truth", "--json", *to_arguments(options))
    )
    assert "keep" in {row["verdict"] for row in report["lfs"]}

    store, rng = fsd.CountsStore(tmp_path / "store"), np.random.default_rng(0)
    counting = {name: options.pop(name) for name in options.keys() & {"soft", "by", "abstain"}}
    days = [frame.sample(5000, replace=True, random_state=rng) for _ in range(3)]
    days[2]["lf_0"] = rng.permutation(days[2].lf_0)
    for name, day in zip("abc", days, strict=True):
        store.put(name, fsd.count(day, **counting), gated=True)
    assert store.solve(**options) == fsd.fit(pd.concat(days[:2]), **counting, **options)
    with pytest.raises(fsd.DriftError, match="lf_0"):
        store.gate("c", **options)


@pytest.mark.parametrize(
    "name", [name for name in forms.SYNTHETIC if "10,000" not in name and "2,000 rows" not in name]
)
def test_near_the_bayes_classifier(name):
    found = forms.synthetic(name, [0, 1])
    assert float(found["ours"]) > -0.3


def test_ten_thousand_groups_and_an_unseen_one():
    votes, truth, _, options = forms.group_votes(np.random.default_rng(0), 500_000, 10_000, 0.7)
    model, pooled = fsd.fit(votes, **options), fsd.fit(votes, abstain=-1)
    assert model.groups.shape == (10_000, 1 + 2 + 8)
    assert (model.predict(votes) == truth).mean() > (pooled.predict(votes) == truth).mean() + 0.005
    for unseen in ("elsewhere", None):
        np.testing.assert_allclose(
            model.predict_proba(votes[:50].assign(group=unseen)), pooled.predict_proba(votes[:50])
        )


def test_badly_calibrated_probabilities_beat_their_mean_and_their_thresholds():
    frame, _ = judges(20_000)
    said = frame[LFS[:4]].to_numpy()
    scores = [
        list(map(float, text.split(",")))
        for text in list(forms.soft("", np.stack([1 - said, said], 2), frame.truth.to_numpy()).values())[1:]
    ]
    assert scores[2][0] > max(scores[0][0], scores[1][0]) + 1
    assert scores[2][1] < min(scores[0][1], scores[1][1])


@pytest.mark.parametrize("form", ["probabilities", "groups"])
def test_in_a_long_table(form):
    frame, options = made(form)
    keys, lfs = ["id", *["group"] * (form == "groups")], frame.filter(like="lf_").columns
    long = frame.melt(keys, lfs, "source", "vote")
    model = fsd.fit(long, long=["id", "source", "vote"], **options | ({"soft": "vote"} if "soft" in options else {}))
    labeled = fsd.label(long, model=model, long=["id", "source", "vote"]).sort_values("id")
    np.testing.assert_allclose(labeled.fs_proba_1, fsd.fit(frame, **options).predict_proba(frame)[:, 1], atol=1e-6)


SPELLINGS = {
    "bars": lambda vote: vote.replace(" or ", "|").replace("not ", "!"),
    "capitals": lambda vote: vote.replace(" or ", " OR ").replace("not ", "NOT "),
    "lists as text": lambda vote: str(SPELLINGS["lists"](vote)),
    "lists": lambda vote: [name for name in forms.CLASSES[:5] if (name in vote) != vote.startswith("not")],
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("classes", [None, forms.CLASSES[:5]], ids=["inferred", "given"])
def test_however_a_set_is_written(spelling, classes):
    frame, options = made("sets")
    votes = frame.filter(like="lf_").astype(object).map(SPELLINGS[spelling], na_action="ignore")
    votes = votes.where(votes.notna(), None)
    model = fsd.fit(votes, classes=classes)
    np.testing.assert_allclose(model.predict_proba(votes), fsd.fit(frame, **options).predict_proba(frame))


def test_a_set_that_the_model_never_saw_still_rules_out():
    model = fsd.fit(made("parents")[0], hierarchy=forms.HIERARCHY)
    before, after = (model.explain({"lf_0": vote}).loc["(probability)", model.classes] for vote in (None, "not pet"))
    assert [name for name in model.classes if after[name] < before[name]] == ["cat", "dog"]


def words(*names):
    return sample(class_balance=[1 / len(names)] * len(names))[LFS].map(lambda vote: [*names, None][vote])


def test_classes_that_only_sound_like_sets_stay_classes():
    for names in (["not spam", "spam"], ["no", "yes or maybe"], ["a|b", "c|d"]):
        assert fsd.fit(words(*names)).classes == names
    with pytest.raises(fsd.AmbiguousVotesError, match="'not toxic' may be a class"):
        fsd.fit(words("not toxic", "spam", "toxic", "unsure"))


@pytest.mark.parametrize(
    ("form", "change", "options", "message"),
    [
        ("probabilities", {"lf_2": 87.0}, {}, r"'lf_2' holds 87, and a probability lies in \[0, 1\]"),
        ("probabilities", {"lf_2": "likely"}, {}, "'lf_2' does not hold probabilities"),
        ("probabilities", {}, {"method": "triplet_mean"}, "takes plain votes"),
        ("probabilities", {}, {"classes": ["spam", "ham"]}, "not sorted"),
        ("probabilities", {}, {"classes": [0, 1, 2]}, "gives an LF 2 classes"),
        ("a column a class, beside plain votes", {"p_b_1": -0.2}, {}, "'p_b_1' holds -0.2"),
        ("a column a class, beside plain votes", {}, {"soft": "p_*"}, "add up to 1"),
        ("sets", {"lf_0": "cat or cow"}, {}, "'cat or cow'"),
        ("parents", {}, {"hierarchy": {"a": ["b", "cat"], "b": ["a"]}}, "cycle: '.' > '.' > '.'"),
        ("parents", {}, {"classes": forms.CLASSES[1:]}, "hierarchy= names 'bus'"),
        ("groups", {}, {"by": "market"}, "by= names 'market'"),
        ("groups", {}, {"order_by": "id"}, "Sequences take plain votes"),
    ],
)
def test_bad_input_is_named(form, change, options, message):
    frame, own = made(form)
    with pytest.raises(fsd.FlyingSquidError, match=message):
        fsd.fit(frame.assign(**change), **own | options)


@pytest.mark.parametrize("form", ["probabilities", "sets", "groups"])
def test_copies_of_an_lf_count_once(form):
    frame, options = made(form)
    copied = frame.assign(**{f"lf_copy{index}": frame.lf_3 for index in range(4)})
    before, after = ((fsd.fit(one, **options).predict(one) == frame.truth).mean() for one in (frame, copied))
    assert after > before - 0.025


def test_a_group_is_the_same_however_a_file_spells_it():
    frame, options = made("groups")
    model = fsd.fit(frame.assign(group=pd.Timestamp("2027-01-01") + pd.to_timedelta(frame.group, "D")), **options)
    assert model.groups.index.tolist() == ["2027-01-01", "2027-01-02", "2027-01-03"]
    assert fsd.fit(frame.assign(group=frame.group.astype(float).astype(str)), **options) == fsd.fit(frame, **options)


def test_each_task_gets_a_label_and_learns_from_its_neighbours():
    votes, truth, _, options = forms.task_votes(np.random.default_rng(0), 20_000)
    labeled, alone = fsd.label(votes, **options), fsd.label(votes, lfs=options["tasks"]["t1"])
    np.testing.assert_allclose(labeled.fs_t1_proba_1, labeled.filter(regex="fs_proba_./1/").sum(axis=1))
    together, apart = ((one.fillna(0) == truth >> 2 & 1).mean() for one in (labeled.fs_t1_label, alone.fs_label))
    assert together > apart + 0.02


def test_tasks_may_have_classes_of_their_own_and_the_gate_notices_a_new_one():
    frame = words("cat", "dog", "owl").join(sample()[LFS[:3]].add_suffix("u"))
    tasks = {"animal": LFS, "urgent": "lf_*u"}
    labeled = fsd.label(frame, tasks=tasks, abstain=-1, probabilities=False)
    assert (set(labeled.fs_animal_label.dropna()), set(labeled.fs_urgent_label.dropna())) == (
        {"cat", "dog", "owl"},
        {0, 1},
    )
    before, after = (
        fsd.count(one, abstain=-1) for one in (frame, frame.assign(lf_0u=frame.lf_0u.mask(frame.index < 9, 2)))
    )
    assert fsd.drift(after, before, tasks=tasks).broken == ["lf_0u"]
    with pytest.raises(fsd.OptionError, match="gives 'lf_4' no task"):
        fsd.fit(frame, tasks=tasks | {"animal": LFS[:4]})


def test_too_many_groups_are_refused():
    with pytest.raises(fsd.LimitError, match="100,000 groups"):
        fsd.fit(sample(200_000), abstain=-1, by="id")


def nested(kind):
    frame = sample(600)
    rows = frame[LFS].to_dict("records")
    if kind == "map":
        return pa.array(
            [[pair for pair in row.items() if pair[1] >= 0] for row in rows], pa.map_(pa.string(), pa.int8())
        )
    return pa.array(rows if kind == "struct" else [list(row.values()) for row in rows])


@pytest.mark.parametrize("kind", ["array", "struct", "map"])
def test_votes_in_one_column(cli, kind, tmp_path):
    import dask.dataframe as dd

    expected = fsd.label(sample(600), abstain=-1).drop(columns=[*LFS, "truth"])
    pq.write_table(pa.table({"votes": nested(kind), "id": np.arange(600)}), file := tmp_path / "in.parquet")
    cli("label", file, tmp_path / "out", "--lfs=votes", "--abstain=-1", f"--save-model={tmp_path / 'model.json'}")
    assert_same_labels(pd.read_parquet(tmp_path / "out").drop(columns="votes"), expected)
    model = fsd.LabelModel.load(tmp_path / "model.json")
    assert model.lfs[0] == ("votes[0]" if kind == "array" else "votes[lf_0]")
    assert_same_labels(fsd.label(pd.read_parquet(file), model=model).drop(columns="votes"), expected)
    assert_same_labels(
        fsd.label(dd.read_parquet(file), lfs="votes", abstain=-1).compute().drop(columns="votes"), expected
    )
