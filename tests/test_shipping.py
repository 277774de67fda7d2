"""LFs from a team's folder: they reach the workers, have versions, and serve single records."""

import json
import os
import pickle
import shutil
import sys
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import ROOT, cells, dask_frame, run, spark_frame

import fs_distributed as fsd

LFS = """
    from pathlib import Path

    import fs_distributed as fsd
    from team_helpers import LIMIT, split

    HERE = Path(__file__).parent

    @fsd.resource
    def bad_words():
        return set((HERE / "lists" / "bad.txt").read_text().split())

    @fsd.preprocessor
    def words(row):
        return split(row.text)

    @fsd.labeling_function(pre=[words])
    def bad(row):
        return 1 if bad_words() & set(row.words) else None

    @fsd.labeling_function
    def short(row):
        return 0 if len(row.text) < LIMIT else None

    @fsd.labeling_function
    def polite(row):
        from team_rules.manners import is_polite

        return 0 if is_polite(row.text) else 1

    def has(word):
        return fsd.labeling_function(lambda row: int(word in row.text), name=word)

    now, win = has("now"), has("win")
"""
FILES = {
    "lfs.py": dedent(LFS),
    "team_helpers.py": "LIMIT = 12\n\ndef split(text):\n    return text.split()\n\ndef unused():\n    import no_such\n",
    "team_rules/__init__.py": "",
    "team_rules/manners.py": "from .terms import PLEASE\n\ndef is_polite(text):\n    return PLEASE in text\n",
    "team_rules/terms.py": "PLEASE = 'thanks'\n",
    "lists/bad.txt": "buy\nfree\n",
    ".env": "SECRET=1",
    "notes.csv": "of no concern to the LFs",
}
_WORDS = np.array([["hi", "thanks", "thanks", "song", "now"], ["buy", "free", "now", "win", "thanks"]])
_RNG = np.random.default_rng(0)
ROWS = pd.DataFrame({"id": range(400), "text": [" ".join(_RNG.choice(_WORDS[i % 2], 2 + i % 2)) for i in range(400)]})


def write_project(folder, *edits):
    for name, text in FILES.items():
        for old, new in edits:
            text = text.replace(old, new)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "lfs.py"


@pytest.fixture
def project(tmp_path):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    return lambda *edits: write_project(tmp_path / "project", *edits)


def votes_of(frame):
    return frame.sort_values("id").filter(like="lf_").to_numpy(float, na_value=np.nan)


@pytest.mark.parametrize("engine", ["dask", "spark"])
def test_modules_and_files_reach_workers_that_lack_them_and_replace_older_ones(engine, project, request):
    for edit in (("", ""), ("12", "19")):
        lfs = fsd.load_functions(file := project(edit))
        expected = fsd.apply(ROWS, lfs)
        assert set(lfs.project.files) == set(FILES) - {".env", "notes.csv"}
        shutil.rmtree(file.parent)
        if engine == "dask":
            with Client(request.getfixturevalue("cluster")):
                got = fsd.apply(dask_frame(ROWS), lfs).compute()
        else:
            got = fsd.apply(spark_frame(request.getfixturevalue("spark"), ROWS), lfs).toPandas()
        np.testing.assert_array_equal(votes_of(got), votes_of(expected))
        assert expected.lf_short.count() == (ROWS.text.str.len() < int(edit[1] or 12)).sum()


def test_a_cached_function_travels_and_a_lock_is_refused_by_its_cause(project):
    lfs = fsd.load_functions(project(("@fsd.resource", "import functools\n@functools.cache")))
    assert fsd.apply({"text": "buy"}, pickle.loads(pickle.dumps(lfs)))["lf_bad"] == 1
    lfs = fsd.load_functions(project(("HERE =", "import threading\nLIMIT = threading.Lock()\nHERE =")))
    with pytest.raises(fsd.LabelingFunctionError, match=r"cannot be sent.*lock.*resource"):
        pickle.dumps(lfs)


@pytest.mark.parametrize("engine", ["dask", "spark"])
@pytest.mark.parametrize("where", ["import fs_distributed as fsd\n", "    from team_rules"])
def test_a_package_that_only_the_driver_has_is_one_line(
    engine, where, project, run_cli, tmp_path, request, monkeypatch
):
    (site := tmp_path / "site-packages").mkdir()
    (site / "driver_only.py").write_text("def one():\n    return 1\n")
    option = (
        f"--scheduler={request.getfixturevalue('cluster').scheduler_address}" if engine == "dask" else "--engine=spark"
    )
    request.getfixturevalue("spark") if engine == "spark" else None
    monkeypatch.syspath_prepend(site)
    added = "    import driver_only\n" if where[0] == " " else "import driver_only\n"
    file = project((where, added + where), ("else 1", "else driver_only.one()"))
    with pytest.raises(SystemExit, match=r"\AError: The LF.* 'driver_only', which is not installed on [^\n]*\Z"):
        run_cli("label", tmp_path / "rows.parquet", tmp_path / "out", "--functions", file, option)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("def short(row):", 'def short(\n    row: object,  # a comment\n):\n    """A docstring."""', []),
        ('"lists" / "bad.txt"', "'lists'/'bad.txt'", []),
        ("import no_such", "import another", []),
        ("of no concern", "still of no concern", []),
        ("LIMIT = 12", "LIMIT = 13", ["lf_short"]),
        ("text.split()", "text.lower().split()", ["lf_bad"]),
        ("free", "cheap", ["lf_bad"]),
        ("thanks", "please", ["lf_polite"]),
        ("word in row", "word not in row", ["lf_now", "lf_win"]),
        ("@fsd.labeling_function\ndef short", "@fsd.labeling_function(version=2)\ndef short", ["lf_short"]),
    ],
)
def test_a_version_changes_with_what_the_lf_reaches_and_with_nothing_else(old, new, changed, tmp_path):
    assert any(old in text for text in FILES.values())
    before = fsd.load_functions(write_project(tmp_path / "here")).versions
    after = fsd.load_functions(write_project(tmp_path / "elsewhere", (old, new))).versions
    assert [lf for lf in before if before[lf] != after[lf]] == changed


@pytest.mark.parametrize("path", ['HERE / f"lists/{NAME}.txt"', 'next((HERE / "lists").iterdir())'])
def test_a_file_whose_name_is_computed_counts_too(path, project):
    computed = 'HERE / "lists" / "bad.txt"', path
    before, after = (fsd.load_functions(project(computed, ("free", word))) for word in ("free", "cheap"))
    assert before.versions["lf_bad"] != after.versions["lf_bad"]
    assert after.project.files["lists/bad.txt"] == b"buy\ncheap\n"


def test_versions_are_a_format(project):
    """Models store them. These were taken on Python 3.14, and again on 3.15."""
    versions = fsd.load_functions(project()).versions
    assert list(versions.values()) == ["df45cd037b40", "9e7712b76064", "44afef15ac7c", "f6140b0ab7d2", "98a1893854b6"]


def test_values_in_closures_count_and_caches_do_not():
    from snorkel.labeling import LabelingFunction
    from snorkel.preprocess import LambdaPreprocessor

    def version(*lfs):
        return fsd.count(fsd.apply(ROWS, lfs), abstain=None, lfs="lf_*").provenance.lf_versions["lf_a"]

    def snorkels(terms, pre):
        return LabelingFunction("a", lambda x, terms: int(x.text in terms), {"terms": terms}, [pre])

    pre = LambdaPreprocessor("same", lambda x: x, memoize=True)
    assert version(snorkels({"a", "b"}, pre)) == version(snorkels({"b", "a"}, pre)) != version(snorkels({"a"}, pre))
    one, two = (fsd.labeling_function(f, name="a") for f in (lambda row: 0, lambda row: 1))
    assert version(one) != version(two)

    def holding(table):
        return version(fsd.labeling_function(lambda row: len(table), name="a"))

    assert holding(np.arange(3)) == holding(np.arange(3)) != holding(np.ones(3, int))
    assert holding(ROWS) == holding(ROWS.copy()) != holding(ROWS.assign(id=0))


def test_other_code_than_the_models_is_refused_on_every_engine(engine, project, request):
    old, new = (fsd.apply(engine.make(ROWS), project(edit)) for edit in (("", ""), ("12", "19")))
    model = fsd.fit(old, abstain=None)
    if "polars" in request.node.name:  # Its frames hold no metadata.
        return
    fsd.label(old, model=model)
    with pytest.raises(fsd.LabelingFunctionError, match=r"other code for 'lf_short' \(version"):
        fsd.label(new, model=model)
    with pytest.raises(fsd.LabelingFunctionError, match="different versions of 'lf_short'"):
        fsd.count(old) + fsd.count(new)


def test_a_job_refuses_other_code_and_an_lf_that_the_model_lacks(project, run_cli, tmp_path):
    rows, model, out = tmp_path / "rows.parquet", tmp_path / "model.json", tmp_path / "out"
    run_cli("fit", rows, model, "--functions", project(), "--abstain=", "--lfs=lf_bad,lf_short,lf_polite,lf_now")
    run_cli(
        "label", rows, tmp_path / "fine", "--functions", project(("in row.text),", "in row.text), ")), "--model", model
    )
    edits = {"other code for 'lf_short'": ("12", "19"), "no LF 'lf_hi'": ("now, win =", "hi = has('hi')\nnow, win =")}
    for message, edit in edits.items():
        with pytest.raises(SystemExit, match=message):
            run_cli("label", rows, out, "--functions", project(edit), "--model", model)
    run_cli("apply", rows, tmp_path / "votes.csv", "--functions", project(("12", "19")))
    with pytest.raises(SystemExit, match="other code for 'lf_short'"):
        run_cli("label", tmp_path / "votes.csv", out, "--model", model)
    assert not out.exists()


@pytest.mark.parametrize("form", ["parquet", "delta"])
def test_only_the_changed_lf_runs_again_over_stored_votes(form, project, run_cli, tmp_path):
    log = tmp_path / "calls"
    logged = "return text.split()", f"return open({str(log)!r}, 'a').write('.') and text.split()"
    stored, again, fresh = (tmp_path / name for name in ("stored", "again", "fresh"))
    run_cli("apply", tmp_path / "rows.parquet", stored, "--functions", project(logged), f"--output-format={form}")
    file = project(logged, ("12", "19"), ('now, win = has("now"), has("win")', "now, hi = has('now'), has('hi')"))
    figures = json.loads(run_cli("label", stored, again, "--functions", file, "--abstain=", "--json"))
    assert (figures["reused_lfs"], len(log.read_text())) == (["lf_bad", "lf_polite", "lf_now"], len(ROWS))
    run_cli("label", tmp_path / "rows.parquet", fresh, "--functions", file, "--abstain=")
    pd.testing.assert_frame_equal(pd.read_parquet(again), pd.read_parquet(fresh), check_like=True)


def test_partitions_of_different_versions_are_not_fitted_together(project, run_cli, tmp_path):
    for day, edit in enumerate([("", ""), ("12", "19")]):
        ROWS.assign(day=day).to_parquet(rows := tmp_path / f"{day}.parquet")
        run_cli("apply", rows, tmp_path / "votes", "--functions", file := project(edit), "--partition-by=day")
    fit = "fit", tmp_path / "votes", tmp_path / "model.json", "--abstain=", "--overwrite", "--json"
    with pytest.raises(SystemExit, match="several versions of 'lf_short'"):
        run_cli(*fit)
    assert json.loads(run_cli(*fit, "--where=day = 0"))["rows"] == len(ROWS)
    assert "lf_short" not in json.loads(run_cli(*fit, "--functions", file))["reused_lfs"]


def test_a_store_and_a_stream_keep_versions_apart(project, tmp_path):
    old, new = (fsd.apply(ROWS, project(edit)) for edit in (("", ""), ("0 if len", "1 if len")))
    store, online = fsd.CountsStore(tmp_path / "store"), fsd.OnlineModel(abstain=None, window=2)
    for day, votes in enumerate([old, old, new, new, new]):
        store.put(day, fsd.count(votes, abstain=None), gated=True)
        assert store.gate(day).added == (("lf_short",) if day == 2 else ())
        for counts in (store.window(day), online.partial_fit(votes).counts):
            assert [value for lf, value in counts.keys if lf == "lf_short"] == [int(day >= 2)]
    assert store.solve(4).provenance.lf_versions == fsd.count(new).provenance.lf_versions


def test_records_get_what_a_frame_gets(project):
    lfs = [*fsd.load_functions(project()), fsd.labeling_function(lambda f: f.id % 2, name="odd", vectorized=True)]
    model = fsd.fit(voted := fsd.apply(ROWS, lfs), abstain=None)
    records = fsd.apply(ROWS.to_dict("records"), lfs)
    assert [record["lf_bad"] for record in records] == cells(voted.lf_bad)
    for some in (records[:50], records):
        assert model.predict(some).tolist() == model.predict(voted)[: len(some)].tolist()
        np.testing.assert_allclose(model.predict_proba(some), model.predict_proba(voted)[: len(some)], atol=1e-12)
    one = fsd.apply({"id": 1, "text": "buy now"}, lfs)
    assert (model.predict(one), model.predict_proba(one).shape, model.predict([]).shape) == (1, (2,), (0,))
    assert (model.predict({"LF_Bad": " 1"}), model.predict({}), fsd.apply([], lfs)) == (1, None, [])


def test_bad_records(project):
    model = fsd.fit(fsd.apply(ROWS, lfs := fsd.load_functions(project())), abstain=None)
    voted = fsd.apply({"text": "hi"}, lfs)
    problems = {
        "other code": fsd.apply({"text": "hi"}, project(("12", "19"))),
        "needs the LF 'lf_win'": fsd.apply({"text": "hi"}, list(lfs)[:-1]),
        "no LF 'lf_bda'": {"lf_bda": 1, "lf_now": 1},
        "holds the value 7": voted | {"lf_now": 7},
        "fractional": voted | {"lf_now": 0.5},
    }
    for message, record in problems.items():
        with pytest.raises(fsd.FlyingSquidError, match=message):
            model.predict(record)
    with pytest.raises(fsd.LabelingFunctionError, match=r"'words' failed on the row \(body='hi'\)"):
        fsd.apply({"body": "hi"}, lfs)
    assert fsd.apply({"body": "hi"}, lfs, on_error="abstain")["fs_lf_errors"].split() == list(lfs.versions)


def test_a_scikit_learn_pipeline_from_raw_rows(project):
    from sklearn.base import clone
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline

    from fs_distributed.sklearn import FlyingSquid, LabelingFunctions

    pipeline = make_pipeline(LabelingFunctions(file := project()), FlyingSquid(abstain=None))
    assert cross_val_score(pipeline, ROWS, ROWS.id % 2, cv=2, error_score="raise").min() > 0.8
    fitted = clone(pipeline).set_params(flyingsquid__method="majority").fit(ROWS)
    expected = fsd.fit(voted := fsd.apply(ROWS, file), abstain=None, method="majority").predict_proba(voted)
    assert clone(pipeline).fit(ROWS.to_dict("records")).predict([{"text": "buy free win"}]).tolist() == [1]
    saved = pickle.dumps(fitted)
    shutil.rmtree(file.parent)
    np.testing.assert_allclose(pickle.loads(saved).predict_proba(ROWS), expected)


def test_a_saved_spark_pipeline_takes_raw_text(project, spark, tmp_path):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.classification import LogisticRegression
    from pyspark.ml.feature import HashingTF, Tokenizer

    from fs_distributed.spark.ml import FlyingSquid, LabelingFunctions

    rows = spark.createDataFrame(ROWS).coalesce(1)
    stages = [
        LabelingFunctions(file := project()),
        FlyingSquid(lfs=["lf_bad", "lf_short"], method="majority", drop_unlabeled=True),
    ]
    stages += [
        Tokenizer(inputCol="text", outputCol="tokens"),
        HashingTF(inputCol="tokens", outputCol="features", numFeatures=64),
    ]
    Pipeline(stages=[*stages, LogisticRegression(labelCol="fs_label", maxIter=3)]).fit(rows).save(
        str(tmp_path / "saved")
    )
    shutil.rmtree(file.parent)
    loaded = PipelineModel.load(str(tmp_path / "saved"))
    assert loaded.transform(rows).count() < len(ROWS)
    loaded.stages[1].setParams(drop_unlabeled=False)
    scored = loaded.transform(rows).select("id", "prediction").toPandas()
    assert len(scored) == len(ROWS)
    assert (scored.prediction == scored.id % 2).mean() > 0.8
    in_a_list = LabelingFunctions([fsd.labeling_function(lambda row: row.id % 2, name="odd")])
    assert in_a_list.transform(rows).where("lf_odd = 1").count() == len(ROWS) // 2


def test_the_mlflow_example(tmp_path):
    ROWS.to_csv(tmp_path / "comments.csv")
    settings = {"MLFLOW_TRACKING_URI": (tmp_path / "runs").as_uri(), "MLFLOW_ALLOW_FILE_STORE": "true"}
    settings |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    example = ROOT / "pipelines" / "examples" / "mlflow_model.py"
    done = run(sys.executable, example, "comments.csv", cwd=tmp_path, env=os.environ | settings)
    assert "labels 400 comments as the model" in done.stdout
