"""From a label back to what made it: show, diff, explain and backfill."""

import json

import numpy as np
import pandas as pd
import pytest
from support import cells, flipped, sample
from test_shipping import ROWS, write_project

import fs_distributed as fsd


@pytest.fixture
def ask(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def both_ways(*arguments):
        return json.loads(run_cli(*arguments, "--json")), run_cli(*arguments)

    return both_ways


def test_everything_stored_says_what_made_it(ask, run_cli, tmp_path):
    ROWS.to_csv("rows.csv", index=False)
    ROWS.to_parquet("rows.parquet")
    options = "--functions", (file := write_project(tmp_path / "project")), "--abstain="
    run_cli("fit", "rows.csv", "model.json", *options, "--class-balance=0.5,0.5", "--where=text != 'hi hi'")
    run_cli("count", "rows.csv", "counts.npz", *options)
    run_cli("label", "rows.parquet", "out", "--functions", file, "--model", "model.json")
    versions, (output, printed) = fsd.load_functions(file).versions, ask("show", "out")
    assert (output["input"], output["model"]) == (f"{tmp_path}/rows.parquet", f"{tmp_path}/model.json")
    assert (output["options"], output["lf_versions"]) == ({"functions": str(file)}, versions)
    assert abs(pd.Timestamp(output["time"]) - pd.Timestamp.now("UTC")) < pd.Timedelta("1h")
    made = output["provenance"]
    assert made == ask("show", "model.json")[0]["provenance"]
    assert made["options"] == {"abstain": "", "functions": str(file), "class_balance": [0.5, 0.5]}
    assert (made["release"], made["inputs"][0]["where"]) == (fsd.__version__, "text != 'hi hi'")
    assert all(text in printed for text in ("rows.csv", "rows.parquet", versions["lf_bad"]))
    assert ask("show", "counts.npz")[0]["inputs"][0]["input"] == f"{tmp_path}/rows.csv"


def test_options_from_python_are_kept_as_data(tmp_path):
    votes = sample()
    given = {"truth": votes.truth.to_numpy(), "prior_accuracies": pd.Series({"lf_0": 0.9, "lf_1": np.nan})}
    fsd.fit(votes, abstain=np.int8(-1), **given).save(tmp_path / "model.json")
    kept = {"abstain": -1, "truth": "(in memory)", "prior_accuracies": {"lf_0": 0.9, "lf_1": None}}
    assert fsd.LabelModel.load(tmp_path / "model.json").provenance.options == kept


def test_diff_counts_the_labels_that_changed(ask, cli, tmp_path):
    before = sample(1500).assign(text=lambda frame: "row " + frame.id.astype(str))
    after = flipped(before).assign(lf_0=-1).sample(1400, random_state=0)
    for name, votes, output in (("a", before, "a"), ("b", after, "b.csv")):
        votes.to_parquet(f"{name}.parquet", index=False)
        ask("label", f"{name}.parquet", output, "--abstain=-1", "--overwrite", f"--save-model={name}.json")
    old, new = (fsd.label(votes, abstain=-1).fs_label.fillna(-1) for votes in (before, after))
    found = json.loads(cli("diff", tmp_path / "a", tmp_path / "b.csv", "--json"))
    assert {"lf_0", "lf_1"} <= {row["lf"] for row in found["lfs"]}
    labels, changed = found["labels"], new != old[new.index]
    assert [labels[name] for name in ("matched", "only_in_a", "only_in_b", "changed")] == [1400, 100, 0, changed.sum()]
    assert len(labels["examples"]) == 5
    assert all(changed[int(example["row"]["id"])] for example in labels["examples"])


def test_diff_of_models_and_of_rows_without_an_id(ask, run_cli):
    (votes := sample().filter(like="lf_")).to_parquet("votes.parquet")
    models = [fsd.fit(votes, abstain=-1), fsd.fit(votes.drop(columns="lf_4"), abstain=-1, method="majority")]
    for name, model in zip("ab", models, strict=True):
        model.save(f"{name}.json")
        run_cli("label", "votes.parquet", name, f"--model={name}.json")
    n_changed = (models[0].predict(votes) != models[1].predict(votes)).sum()
    found, printed = ask("diff", "a.json", "b.json", "--votes=votes.parquet")
    assert (found["labels"]["changed"], found["labels"]["ambiguous"]) == (n_changed, 0)
    assert f"{n_changed} of 2,000 labels changed" in printed
    assert found["settings"]["method"] == ["auto", "majority"]
    assert found["lfs"][-1]["change"] == "removed"
    assert ask("diff", "a", "b")[0]["labels"]["changed"] == n_changed
    assert ask("diff", "a", "b", "--key=lf_0")[0]["labels"]["ambiguous"] == 2000
    assert ask("diff", "a.json", "a")[0] == {"lfs": [], "settings": {}}


def test_explain_uses_the_model_of_the_rows_own_partition(ask, run_cli):
    for day, change in enumerate([lambda frame: frame, flipped]):
        (
            votes := change(sample(seed=day)).assign(day=day, id=lambda frame, day=day: frame.id + 10_000 * day)
        ).to_parquet("in.parquet")
        run_cli("label", "in.parquet", "out", "--abstain=-1", "--partition-by=day")
        if not day:
            expected = fsd.fit(votes, abstain=-1).explain(votes.iloc[7])
    (row,), printed = ask("explain", "out", "--where=id = 7")
    assert [line["lf"] for line in row["scores"]] == cells(expected.index)
    np.testing.assert_allclose([line["for 1"] for line in row["scores"]], expected[1])
    assert "(probability)" in printed
    with pytest.raises(SystemExit, match="no rows that pass where"):
        run_cli("explain", "out", "--where=id = -1")


def test_backfill_goes_on_past_a_bad_day(ask, run_cli, tmp_path):
    for day in (1, 2, 4, 5):
        (flipped if day == 4 else lambda frame: frame)(sample(seed=day)).to_parquet(f"2027-01-0{day}.parquet")
    command = "backfill", "{interval}.parquet", "labels/{interval}", "store", "--abstain=-1", "--window=2"
    with pytest.raises(SystemExit, match=r"not published: 2027-01-04\."):
        run_cli(*command, "--from=2027-01-01", "--to=2027-01-05")
    assert sorted(path.name for path in (tmp_path / "labels").iterdir()) == ["2027-01-01", "2027-01-02", "2027-01-05"]
    sample(seed=4).to_parquet("2027-01-04.parquet")
    assert ask(*command, "--from=2027-01-04", "--to=2027-01-04")[0]["stale"] == ["2027-01-05"]
    output = ask("show", "labels/2027-01-04")[0]
    assert (output["interval"], output["provenance"]["intervals"]) == ("2027-01-04", ["2027-01-02", "2027-01-04"])
    assert len(ask("show", "store")[0]["counted"][0]["inputs"]) == 4
    with pytest.raises(SystemExit, match="Each day would replace the last"):
        run_cli("backfill", "{interval}.parquet", "labels", "store", "--from=2027-01-01", "--to=2027-01-02")


def test_a_backfill_with_lfs_records_the_raw_input(ask, tmp_path):
    ROWS.to_parquet("2027-01-01.parquet")
    options = "--functions", write_project(tmp_path / "project"), "--abstain=", "--from=2027-01-01", "--to=2027-01-01"
    ask("backfill", "{interval}.parquet", "{interval}", "store", *options)
    output = ask("show", "2027-01-01")[0]
    assert (output["input"], len(output["lf_versions"])) == (f"{tmp_path}/2027-01-01.parquet", 5)
