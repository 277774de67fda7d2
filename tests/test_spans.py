"""Entity tags."""

import json
from itertools import pairwise

import forms
import numpy as np
import pandas as pd
import pytest
from support import assert_same_labels

import fs_distributed as fsd

OPTIONS = {"sequence": "sentence", "order_by": "place", "spans": True}


def tagged(n_sentences=150, seed=0):
    """Two gazetteers each know a third of one type. Two taggers miss spans, and slip on single tokens."""
    rng, rows = np.random.default_rng(seed), []
    for sentence in range(n_sentences):
        for _ in range(8):
            kind = rng.choice(["O", "PER", "LOC"], p=[0.7, 0.15, 0.15])
            tags = ["O"] if kind == "O" else [f"B-{kind}", *[f"I-{kind}"] * rng.integers(3)]
            finds = rng.random(4) < [0.35 * (kind == "PER"), 0.35 * (kind == "LOC"), 0.7, 0.7]
            rows += [[sentence, tag, *np.where(finds, tag, "O").tolist()] for tag in tags]
    frame = pd.DataFrame(rows, columns=["sentence", "truth", "lf_people", "lf_places", "lf_a", "lf_b"])
    for lf in ("lf_a", "lf_b"):
        frame[lf] = frame[lf].mask(rng.random(len(frame)) < 0.04, rng.choice(["I-PER", "I-LOC"], len(frame)))
    return frame.assign(id=frame.index, place=frame.groupby("sentence").cumcount())


def spans_of(frame, column):
    found, last = [], (None, "O")
    for row, sentence, tag in frame.sort_values("id")[["id", "sentence", column]].fillna("O").itertuples(index=False):
        if tag[0] == "I" and last == (sentence, tag[2:]):
            found[-1][1] = row
        elif tag != "O":
            found.append([row, row, tag[2:]])
        last = sentence, tag[2:]
    return set(map(tuple, found))


def f1(frame, column="fs_label"):
    found, true = spans_of(frame, column), spans_of(frame, "truth")
    return 2 * len(found & true) / (len(found) + len(true))


def test_every_engine_gives_the_same_tags_and_span_f1_in_any_order(engine):
    frame = tagged(60)
    model = fsd.fit(votes := engine.make(frame.sample(frac=1, random_state=0)), **OPTIONS)
    labeled = fsd.label(votes, model=model)
    assert_same_labels(engine.collect(labeled), expected := fsd.label(frame, **OPTIONS))
    assert fsd.evaluate(labeled, model=model, truth="truth").scores.span_f1["model"] == pytest.approx(f1(expected))


def test_tags_are_legal_and_a_gazetteers_silence_does_not_outvote_an_entity():
    labeled = fsd.label(frame := tagged(), **OPTIONS)
    for _, sentence in labeled.groupby("sentence"):
        assert all(tag[0] != "I" or before[2:] == tag[2:] for before, tag in pairwise(["O", *sentence.fs_label]))
    assert f1(labeled) > max(f1(fsd.label(frame, method="majority")) + 0.2, f1(frame, "lf_a") + 0.1)


@pytest.mark.parametrize("prefix", ["I-", ""])
def test_io_tags_come_back_in_their_own_form(prefix):
    frame = tagged().replace("^[BI]-", prefix, regex=True)
    labeled = fsd.label(frame, **OPTIONS)
    assert set(labeled.fs_label) == {"O", f"{prefix}PER", f"{prefix}LOC"}
    assert (labeled.fs_label == frame.truth).mean() > (frame.lf_a == frame.truth).mean() + 0.04


def test_lfs_in_io_form_serve_for_bio_tags():
    frame = tagged()
    frame.update(frame.filter(like="lf_").replace("^B-", "I-", regex=True))
    assert f1(fsd.label(frame, **OPTIONS, classes=sorted(set(frame.truth)))) > f1(fsd.label(frame, **OPTIONS)) - 0.06


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"lf_a": "S-PER"}, {}, "'lf_a' holds the unknown tag 'S-PER'"),
        ({"lf_a": "B-PER"}, {}, "'lf_a' never says O"),
        ({"lf_b": "PER"}, {}, "'lf_b' holds the unknown tag 'PER'"),
        ({}, {"sequence": None, "order_by": None}, "spans= needs sequence="),
        ({}, {"default_class": "O"}, "no use for 'default_class'"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(fsd.FlyingSquidError, match=message):
        fsd.fit(tagged(20).assign(**change), **OPTIONS | options)


def test_on_the_command_line_and_in_a_store(run_cli, tmp_path):
    (frame := tagged()).to_csv(votes := tmp_path / "tokens.csv", index=False)
    order = "--sequence=sentence", "--order-by=place"
    run_cli("label", votes, tmp_path / "out", *order, "--spans")
    scores = json.loads(run_cli("evaluate", tmp_path / "out", "--truth=truth", "--json"))["scores"]
    assert scores[0]["span_f1"] == pytest.approx(f1(fsd.label(frame, **OPTIONS)))
    run_cli("report", votes, tmp_path / "page.html", *order, "--spans", "--truth=truth")
    frame.assign(lf_a="O").to_csv(broken := tmp_path / "broken.csv", index=False)
    for day, file in enumerate((votes, broken)):
        run_cli("count", file, tmp_path / "store", f"--interval={day}", *order)
    with pytest.raises(SystemExit, match="lf_a got stuck"):
        run_cli("gate", tmp_path / "store", 1, "--spans")
    assert fsd.CountsStore(tmp_path / "store").solve(spans=True) == fsd.fit(frame, **OPTIONS)


def test_real_tags_beat_majority_vote(shared_data):
    assert [float(row["`spans=True`"]) > row["majority vote"] for row in forms.spans(shared_data)] == [True, True]
