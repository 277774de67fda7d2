"""An estimator, a layout, a scorer and an engine, each added from outside through public names alone."""

import json
import sqlite3
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.special import softmax
from support import assert_same_labels, dask_frame, sample

import fs_distributed as fsd

VOTES = sample(600)
LFS = list(VOTES.filter(like="lf_"))


def by_coverage(stats, priors):
    """An LF weighs as much as it votes."""
    balance = np.full(stats.n_classes, 1 / stats.n_classes) if priors.class_balance is None else priors.class_balance
    scores = stats.one_hot * stats.coverage[stats.key_lf, None]
    return fsd.Estimate(balance, np.full(stats.n_lfs, 0.7), np.log(balance), scores, stats.coverage, trust=balance[0])


def test_an_estimator_labels_is_saved_and_is_reached_by_name(run_cli, tmp_path):
    model = fsd.fit(dask_frame(VOTES), abstain=-1, method=by_coverage, class_balance=[0.4, 0.6])
    coverage = (VOTES[LFS] >= 0).mean()
    scores = np.column_stack([(VOTES[LFS] == c).astype(float) @ coverage for c in (0, 1)]) + np.log([0.4, 0.6])
    np.testing.assert_allclose(model.predict_proba(VOTES), softmax(scores, axis=1))
    VOTES.to_parquet(votes := tmp_path / "votes.parquet")
    options = "--abstain=-1", f"--method={__name__}:by_coverage", "--class-balance=0.4,0.6", "--json"
    assert json.loads(run_cli("fit", votes, tmp_path / "model.json", *options))["method"] == "by_coverage"
    assert fsd.LabelModel.load(tmp_path / "model.json") == model


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            lambda stats, priors: fsd.Estimate([0.5] * 2, [0.7] * 5, [0, 0], np.ones((3, 2)), [1] * 5),
            r"scores.*\(10, 2\)",
        ),
        (lambda stats, priors: fsd.Estimate([0.5] * 2, [0.7] * 5, [0, np.nan], stats.one_hot, [1] * 5), "bias.*finite"),
        (lambda stats, priors: None, "must return an Estimate"),
        ("no_such_module:estimator", "no_such_module"),
        ("math:pi", "method="),
    ],
)
def test_a_broken_estimator_is_named(method, message):
    with pytest.raises(fsd.OptionError, match=message):
        fsd.fit(VOTES, abstain=-1, method=method)


def test_a_layout_runs_on_every_engine(engine):
    class Joined:
        """All of a row's votes in one text column, such as "1 -1 0"."""

        def _wide(self, frame):
            schema = pa.schema(dict.fromkeys(names, pa.string()))

            def split(part):
                cells = pc.split_pattern(pa.array(list(map(str, part["votes"])), pa.string()), " ")
                return pa.table([pc.list_element(cells, index) for index in range(len(names))], schema=schema)

            return frame.with_columns(["votes"], split, schema)

        def kept_columns(self, frame):
            return frame.columns

        def count(self, frame, abstain):
            return fsd.count(self._wide(frame), abstain=abstain)

        def label(self, frame, model, output):
            labeled = fsd.label(self._wide(frame), model=model, prefix=output.prefix)
            return labeled.select([*frame.columns, *output.schema.names])

    names = LFS
    joined = VOTES[["id"]].assign(votes=VOTES[LFS].astype(str).agg(" ".join, axis=1))
    got = engine.collect(fsd.label(engine.make(joined), abstain=-1, layout=Joined()))
    assert_same_labels(got.drop(columns="votes"), fsd.label(VOTES, abstain=-1).drop(columns=[*LFS, "truth"]))
    with pytest.raises(fsd.OptionError, match="layout= takes the place"):
        fsd.count(joined, layout=Joined(), lfs="votes")


def test_a_scorer_in_sql_needs_only_the_table_and_the_bias():
    model = fsd.fit(VOTES, abstain=-1)
    keys = [(lf, value) for lf in model.lfs for value in model.classes]
    lines = [(*key, second - first) for key, (first, second, _) in zip(keys, model.scorer.table(keys), strict=True)]
    database = sqlite3.connect(":memory:")
    pd.DataFrame(lines, columns=["lf", "vote", "log_odds"]).to_sql("scores", database)
    VOTES.melt("id", LFS, "lf", "vote").to_sql("votes", database)
    query = "SELECT total(log_odds) FROM votes LEFT JOIN scores USING (lf, vote) GROUP BY id ORDER BY id"
    log_odds = np.ravel(database.execute(query).fetchall()) + np.diff(model.scorer.bias)
    database.close()
    np.testing.assert_allclose(1 / (1 + np.exp(-log_odds)), model.predict_proba(VOTES)[:, 1])


def test_the_classes_are_inferred_from_counts_made_elsewhere():
    votes = VOTES[LFS].map({-1: 0, 0: -1, 1: 1}.get)
    keys = [(lf, value) for lf in LFS for value in (-1, 0, 1)]
    one_hot = np.array([votes[lf] == value for lf, value in keys], int)
    space = fsd.infer_label_space(keys, np.triu(one_hot @ one_hot.T), len(votes))
    assert (space.classes, space.abstain) == ((-1, 1), 0)
    assert space == fsd.fit(votes).label_space


class Tables(list):
    """Another library's frame: a list of Arrow tables."""


class TablesFrame(fsd.Frame):
    @property
    def columns(self):
        return self.native[0].column_names

    def map_reduce(self, columns, step, merge):
        return merge([step([table]) for table in self.native])

    def with_columns(self, columns, step, schema):
        def extended(table):
            return reduce(lambda t, new: t.append_column(*new), zip(schema, step(table).columns, strict=True), table)

        return TablesFrame(Tables(map(extended, self.native)))

    def map_partitions(self, columns, step, schema, kept):
        return TablesFrame(Tables(map(step, self.native)))

    def shuffle(self, keys, in_order=False):
        return TablesFrame(Tables([pa.concat_tables(self.native)]))

    def select(self, columns):
        return TablesFrame(Tables(table.select(columns) for table in self.native))


@pytest.mark.parametrize("long", [None, ("id", "lf", "vote")])
def test_an_engine_gets_every_layout(long):
    fsd.register_engine("tables", types=[f"{__name__}:Tables"], frame=f"{__name__}:TablesFrame")
    votes = VOTES.melt("id", LFS, "lf", "vote") if long else VOTES
    table = pa.Table.from_pandas(votes)
    labeled = fsd.label(Tables([table[:250], table[250:]]), abstain=-1, long=long)
    assert isinstance(labeled, Tables)
    assert_same_labels(pa.concat_tables(labeled).to_pandas(), fsd.label(votes, abstain=-1, long=long))
