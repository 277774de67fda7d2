"""Model and counts files."""

import io
import json

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import ROOT, sample

import fs_distributed as fsd
from fs_distributed.synthetic import make_sequences

DATA = ROOT / "tests" / "data"
KINDS = {"model": (fsd.fit, fsd.LabelModel), "counts": (fsd.count, fsd.VoteCounts)}


@pytest.mark.parametrize("kind", KINDS)
def test_round_trips(kind, tmp_path):
    make, holder = KINDS[kind]
    words = sample().filter(like="lf_").apply(lambda column: column.map({0: "häm", 1: "spam"})).assign(lf_silent=None)
    sequences = make_sequences(2, 100, [0.8] * 3)
    for made in (
        make(words),
        make(words == "spam", abstain=None),
        make(sequences, abstain=-1, sequence="video", order_by="frame"),
    ):
        made.save(tmp_path / "new" / "file")
        loaded = holder.load(tmp_path / "new" / "file")
        assert (loaded, repr(loaded)) == (made, repr(made))
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["file"]


@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_noticed_or_harmless(kind, tmp_path):
    make, holder = KINDS[kind]
    (made := make(sample(), abstain=-1)).save(file := tmp_path / "file")
    whole, noticed = file.read_bytes(), 0
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(0, len(whole), 7)]
    for content in (b"", b"[]", whole[: len(whole) // 2], *flipped):
        file.write_bytes(content)
        try:
            assert holder.load(file) == made
        except fsd.StorageError:
            noticed += 1
    assert noticed > len(flipped) / 2


def test_the_wrong_file_a_missing_one_and_a_newer_one(tmp_path):
    fsd.fit(sample(), abstain=-1).save(file := tmp_path / "model.json")
    with pytest.raises(fsd.StorageError, match="not a counts file"):
        fsd.VoteCounts.load(file)
    with pytest.raises(fsd.StorageError, match="no such file"):
        fsd.LabelModel.load(tmp_path / "nothing")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 99}))
    with pytest.raises(fsd.StorageError, match=r"version 99.*Upgrade"):
        fsd.LabelModel.load(file)


def test_files_of_format_version_1_still_open():
    """These files are never made again: they stand for what users have stored."""
    folder = DATA / "version1"
    expected = json.loads((folder / "expected.json").read_text())
    counts, model = fsd.VoteCounts.load(folder / "counts.npz"), fsd.LabelModel.load(folder / "model.json")
    assert (counts.n_rows, counts.lagged.counts.n_rows) == (200, 198)
    np.testing.assert_allclose(counts.agreement, expected["agreement"])
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(expected["votes"])), expected["probabilities"])
    np.testing.assert_allclose(model.summary().accuracy, expected["accuracies"])


@pytest.mark.parametrize("prefix", ["version3/", "version3/forms-", "version4/"])
def test_opening_and_saving_changes_no_stored_field(prefix):
    """So no renamed field can change a format unnoticed."""
    counts, model = DATA / f"{prefix}counts.npz", DATA / f"{prefix}model.json"
    stored, saved = (json.loads(text)["model"] for text in (model.read_bytes(), fsd.LabelModel.load(model).to_bytes()))
    assert stored.items() <= saved.items()
    stored, saved = (
        dict(np.load(io.BytesIO(one))) for one in (counts.read_bytes(), fsd.VoteCounts.load(counts).to_bytes())
    )
    headers = [json.loads(arrays.pop("header").tobytes()) | {"version": None} for arrays in (stored, saved)]
    assert headers[0].items() <= headers[1].items()
    np.testing.assert_equal(saved, stored)


@pytest.mark.parametrize("version", ["version2", "version3"])
def test_a_model_of_a_later_format_gives_the_probabilities_that_it_gave(version):
    expected = json.loads((DATA / version / "expected.json").read_text())
    model = fsd.LabelModel.load(DATA / version / "model.json")
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(expected["votes"])), expected["probabilities"])


def test_stored_true_labels_merge_with_the_same_rows_counted_now():
    """A row's rank is part of the format."""
    rows = pd.DataFrame(json.loads((DATA / "version3" / "expected.json").read_text())["votes"])
    stored = fsd.VoteCounts.load(DATA / "version3" / "counts.npz")
    assert stored == fsd.count(rows, abstain=-1, truth="truth")


def test_stored_probabilities_sets_and_groups_are_read_as_they_were():
    expected = json.loads((DATA / "version3" / "forms-expected.json").read_text())
    rows, model = pd.DataFrame(expected["votes"]), fsd.LabelModel.load(DATA / "version3" / "forms-model.json")
    np.testing.assert_allclose(model.predict_proba(rows), expected["probabilities"], atol=1e-11)
    assert fsd.VoteCounts.load(DATA / "version3" / "forms-counts.npz") == fsd.count(rows, soft="p_*_*", by="group")


def test_a_ledger_opens_and_is_saved_unchanged():
    store = fsd.CountsStore(folder := DATA / "version3" / "store")
    assert store.summary().status.tolist() == ["passed", "accepted", "rejected"]
    assert msgspec.json.encode(store.read().ledger) == max((folder / "ledger").iterdir()).read_bytes()
    assert store.solve().n_rows == 4000


def test_a_later_format_is_told_to_upgrade_whatever_it_holds(tmp_path):
    header = {"format": "fs_distributed.counts", "version": 99, "new": "fields"}
    np.savez(tmp_path / "counts.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(fsd.StorageError, match=r"version 99.*Upgrade"):
        fsd.VoteCounts.load(tmp_path / "counts.npz")


@pytest.mark.parametrize("decay", [np.float64(0.5), np.float32(0.5), np.int64(1)], ids=repr)
def test_numpy_numbers_in_options_are_saved(decay, tmp_path):
    online = fsd.OnlineModel(abstain=np.int8(-1), decay=decay).partial_fit(sample()).partial_fit(sample())
    for made in (online.model, online.counts):
        made.save(tmp_path / "file")
        assert type(made).load(tmp_path / "file") == made


@pytest.mark.parametrize("damage", ["rows", "few rows", "pairs", "infinite"])
def test_counts_that_no_table_could_give_are_refused(damage, tmp_path):
    with np.load(io.BytesIO(fsd.count(sample(), abstain=-1).to_bytes())) as file:
        arrays, header = dict(file), json.loads(file["header"].tobytes())
    header["segments"][0]["n_rows"] = {"rows": -5, "few rows": 3, "infinite": float("inf")}.get(damage, 2000)
    arrays["data"][2] *= -1 if damage == "pairs" else 1
    np.savez(tmp_path / "counts.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(fsd.StorageError, match="damaged"):
        fsd.VoteCounts.load(tmp_path / "counts.npz")
