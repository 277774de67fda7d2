"""Summaries, explanations, evaluation and the report."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from support import ACCURACIES, sample

import fs_distributed as fsd


def test_summary_figures_and_flags():
    frame = sample(20_000, accuracies=[0.9, 0.85, 0.8, 0.8, 0.5, 0.2]).assign(
        lf_silent=-1, lf_same=1, lf_twin=lambda f: f.lf_2
    )
    summary, votes = fsd.fit(frame, abstain=-1).summary(), frame.filter(like="lf_")
    flags = {
        "lf_4": "near-chance",
        "lf_5": "worse-than-chance",
        "lf_silent": "silent",
        "lf_same": "constant",
        "lf_twin": "duplicate of lf_2",
    }
    assert summary["flags"][summary["flags"] != ""].to_dict() == flags
    own, others = votes.lf_0[votes.lf_0 >= 0], votes[votes.lf_0 >= 0].drop(columns="lf_0")
    met = (others >= 0).to_numpy().sum()
    expected = [len(own) / len(votes), met / len(own), 1 - others.eq(own, axis=0).to_numpy().sum() / met]
    np.testing.assert_allclose(summary.loc["lf_0", ["coverage", "overlap", "conflict"]].astype(float), expected)
    assert summary.weight["lf_0"] > summary.weight["lf_3"] > 0


@pytest.mark.parametrize("n_classes", [2, 4])
def test_accuracy_intervals_hold_the_truth_without_being_wide(n_classes):
    fits = [
        fsd.fit(sample(5000, seed=seed, class_balance=[1 / n_classes] * n_classes), abstain=-1).summary()
        for seed in range(40)
    ]
    assert np.mean([(s.accuracy_low <= ACCURACIES) & (s.accuracy_high >= ACCURACIES) for s in fits]) >= 0.9
    errors = np.array([s.accuracy - ACCURACIES for s in fits])
    assert np.mean([s.accuracy_high - s.accuracy_low for s in fits]) < 8 * np.sqrt((errors**2).mean())


@pytest.mark.parametrize("method", ["auto", "majority"])
def test_an_explanation_adds_up_to_the_label(method):
    frame = sample(class_balance=(0.5, 0.3, 0.2))
    model, row = fsd.fit(frame, abstain=-1, method=method), {"lf_0": 2, "lf_1": -1, "lf_2": 0, "lf_3": 2, "lf_4": None}
    explained = model.explain(row)
    assert explained.vote.dropna().to_dict() == {"lf_0": 2, "lf_2": 0, "lf_3": 2}
    total = explained[model.classes].iloc[:-1].sum()
    total = np.exp(total) if method == "auto" else total
    for probabilities in (explained.loc["(probability)", model.classes].astype(float), total / total.sum()):
        np.testing.assert_allclose(probabilities, model.predict_proba(pd.DataFrame([row]))[0])
    for same in (pd.Series(row), list(row.values()), {"lf_0": 2, "lf_2": 0, "lf_3": 2}):
        pd.testing.assert_frame_equal(model.explain(same), explained)


@pytest.mark.parametrize("balance", [(0.7, 0.3), (0.5, 0.3, 0.2)])
def test_evaluation_agrees_with_scikit_learn(balance):
    labeled = fsd.label(sample(coverage=0.3, class_balance=balance), abstain=-1)
    result, voted = fsd.evaluate(labeled, truth="truth"), labeled[labeled.fs_n_votes > 0]
    truth, label, k = voted.truth, voted.fs_label.astype(int), len(balance)
    expected = {
        "coverage": len(voted) / len(labeled),
        "accuracy": metrics.accuracy_score(truth, label),
        "f1": metrics.f1_score(truth, label, average="binary" if k == 2 else "macro"),
        "brier": k * metrics.mean_squared_error(np.eye(k)[truth], voted.filter(like="proba")),
    }
    assert result.scores.loc["model", list(expected)].to_dict() == pytest.approx(expected)
    assert result.lfs.true_accuracy["lf_1"] == pytest.approx((labeled.lf_1 == labeled.truth)[labeled.lf_1 >= 0].mean())
    majority = fsd.evaluate(fsd.label(labeled.filter(regex="lf_|truth"), abstain=-1, method="majority"), truth="truth")
    np.testing.assert_allclose(majority.scores.loc["model"], result.scores.loc["majority vote"])
    with pytest.raises(fsd.VoteError, match="'truth' holds 'yes'"):
        fsd.evaluate(labeled.assign(truth="yes"), truth="truth")


HOSTILE = "lf_<script>document.title='ran'</script>$x_$"


def test_the_notebook_view_escapes_names():
    assert "<script>" not in fsd.fit(sample().rename(columns={"lf_0": HOSTILE}), abstain=-1)._repr_html_()


@pytest.mark.parametrize("n_lfs", [5, 200])
def test_the_report_in_a_browser(run_cli, tmp_path, n_lfs):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    store = fsd.CountsStore(tmp_path / "store")
    for day in range(4):
        frame = sample(seed=day, accuracies=np.linspace(0.9, 0.6, n_lfs)).rename(columns={"lf_0": HOSTILE})
        store.put(f"day{day}", fsd.count(frame.assign(lf_1=-1) if day == 2 else frame, abstain=-1), gated=True)
    run_cli("report", tmp_path / "store", tmp_path / "report.html")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=quiet) as browser:
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "report.html").as_uri())
        assert len(requests) == 1
        assert page.locator("script").count() == 0
        assert HOSTILE in page.locator("#lfs td.name").all_inner_texts()
        assert page.locator("#lfs tbody tr").count() == n_lfs
        assert "lf_1 went silent" in page.inner_text("#drift")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_report_of_a_table_or_of_counts(run_cli, tmp_path):
    sample().to_parquet(tmp_path / "votes.parquet")
    fsd.count(sample()).save(tmp_path / "counts.npz")
    table, counts = (
        json.loads(run_cli("report", tmp_path / name, tmp_path / f"{name}.html", "--abstain=-1", "--json"))["lfs"]
        for name in ("votes.parquet", "counts.npz")
    )
    assert [row.pop("labels_lost") + row.pop("labels_changed") > 0 for row in table] == [True] * 5
    assert table == counts


def test_an_explanation_finds_keys_in_any_letter_case():
    model = fsd.fit(sample(), abstain=-1)
    assert model.explain({"lf_0": 1, "LF_1": 0}).equals(model.explain({"lf_0": 1, "lf_1": 0}))
