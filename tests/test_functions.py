"""Labeling functions, and the worked examples."""

import os
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from support import ROOT, cells, dask_frame, run, spark_frame

import fs_distributed as fsd

TEXTS = pd.DataFrame({"text": ["buy now", "hello", "buy", "what a day"]}, index=list("wxyz"))
EXAMPLES = ROOT / "pipelines" / "examples"


def test_shared_preprocessing_runs_once_a_row_for_both_kinds_of_function():
    calls = []

    @fsd.preprocessor
    def length(row):
        calls.append(row.text)
        return len(row.text)

    @fsd.preprocessor(vectorized=True, pre=[length])
    def long(frame):
        return frame["length"] > 5

    lfs = [
        fsd.labeling_function(lambda row: row.length, name="a", pre=[length]),
        fsd.labeling_function(lambda row: row["long"], name="b", pre=[long], returns=bool),
        fsd.labeling_function(lambda frame: frame["length"][frame["long"]], name="lf_c", vectorized=True, pre=[long]),
    ]
    voted = fsd.apply(TEXTS, lfs)
    assert calls == TEXTS.text.tolist()
    assert voted.index.equals(TEXTS.index)
    assert [cells(voted[lf]) for lf in ("lf_a", "lf_b", "lf_c")] == [
        [7, 5, 3, 10],
        [True, False, False, True],
        [7, None, None, 10],
    ]


def test_snorkels_functions_work_as_they_are():
    from snorkel.labeling import PandasLFApplier, labeling_function
    from snorkel.preprocess import preprocessor

    calls = []

    @preprocessor(memoize=True)
    def split(x):
        calls.append(x.text)
        x.words = x.text.split()
        return x

    @labeling_function(pre=[split], resources={"word": "buy"})
    def buy(x, word):
        return 1 if word in x.words else -1

    @labeling_function(pre=[split])
    def short(x):
        return 0 if len(x.words) == 1 and x.notna().all() else -1

    voted = fsd.apply(TEXTS, [buy, short])
    assert len(calls) == 4
    np.testing.assert_array_equal(
        voted[["lf_buy", "lf_short"]].fillna(-1), PandasLFApplier([buy, short]).apply(TEXTS, progress_bar=False)
    )


def test_a_resource_loads_once_in_each_worker_and_nothing_runs_early(cluster, tmp_path):
    @fsd.resource
    def heavy():
        with open(tmp_path / "loads", "a") as log:
            log.write(f"{os.getpid()}\n")
        return 1

    def vote(row):
        return heavy()

    with Client(cluster):
        voted = fsd.apply(dd.from_pandas(pd.DataFrame({"x": range(100)}), npartitions=20), [vote])
        assert not (tmp_path / "loads").exists()
        assert voted.lf_vote.sum().compute() == voted.lf_vote.count().compute() == 100
    loads = (tmp_path / "loads").read_text().split()
    assert len(loads) == len(set(loads))


def test_a_vectorized_failure_is_traced_to_its_row():
    frame = pd.DataFrame({"n": ["1", "0", "many", "1"]}, index=list("wxyz"))
    number = fsd.labeling_function(lambda frame: frame["n"].astype(int), name="number", vectorized=True)
    typo = fsd.labeling_function(lambda frame: frame["m"], name="typo", vectorized=True)
    with pytest.raises(fsd.LabelingFunctionError, match=r"'number' failed on the row 'y' \(n='many'\)"):
        fsd.apply(frame, [number])
    voted = fsd.apply(frame, [number, typo], on_error="abstain")
    assert cells(voted.lf_number) == [1, 0, None, 1]
    assert fsd.failures(voted) == {"lf_number": 1, "lf_typo": 4}


@pytest.mark.parametrize(
    ("function", "vectorized", "message"),
    [
        (lambda row: "spam", False, "returns=str"),
        (lambda row: 0.5, False, "fractional"),
        (lambda frame: 1, True, "a value per row"),
    ],
)
def test_bad_returns(function, vectorized, message):
    with pytest.raises(fsd.LabelingFunctionError, match=f"'odd'.*{message}"):
        fsd.apply(TEXTS, [fsd.labeling_function(function, name="odd", vectorized=vectorized)])


def test_real_comments_get_identical_votes_on_all_engines(shared_data, spark):
    comments = pd.read_csv(shared_data / "text" / "youtube_comments.csv").reset_index()
    lfs = EXAMPLES / "comment_lfs.py"
    on_dask, on_spark = (
        fsd.apply(dask_frame(comments), lfs).compute(),
        fsd.apply(spark_frame(spark, comments), lfs).toPandas(),
    )
    expected, *others = (
        f.sort_values("index").filter(like="lf_").to_numpy(float, na_value=np.nan)
        for f in (fsd.apply(comments, lfs), on_dask, on_spark)
    )
    assert expected.shape == (1956, 10)
    for votes in others:
        np.testing.assert_array_equal(votes, expected)


def test_the_comments_example():
    mean = run(sys.executable, EXAMPLES / "comments.py").stdout.splitlines()[-1].split()
    assert mean[0] == "mean"
    assert float(mean[1]) > 0.8


def test_the_video_example():
    alone, together = (
        float(line.split()[-4]) for line in run(sys.executable, EXAMPLES / "video.py").stdout.splitlines()[1:3]
    )
    assert together > alone + 0.05
