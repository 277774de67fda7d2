"""Files as people save them give the labels of a clean file, on both engines."""

import bz2
import gzip
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same_labels, sample

import fs_distributed as fsd

CLEAN = sample(300).drop(columns="truth")
EXPECTED = fsd.label(CLEAN, abstain=-1)
LFS = [f"lf_{i}" for i in range(5)]
CSV = CLEAN.to_csv(index=False)
JSONL = CLEAN.to_json(orient="records", lines=True)


def abstaining(cell):
    return CLEAN.astype(object).mask(CLEAN < 0, cell)


def with_rows(text, *rows):
    lines = text.splitlines()
    return "\n".join([*lines[:5], *rows, *lines[5:], *rows, ""])


FORMS = {
    "clean.csv": CSV,
    "semicolons.csv": CLEAN.assign(score="0,5").to_csv(index=False, sep=";"),
    "tabs.tsv": CLEAN.to_csv(index=False, sep="\t"),
    "bom-crlf.CSV": "\ufeff" + CSV.replace("\n", "\r\n"),
    "line-breaks.csv": CLEAN.assign(text='one,\n"two"\n\n1,1,1').to_csv(index=False),
    "empty-rows.csv": "\n" + with_rows(CSV, "", ",,,,,", "  "),
    "title.csv": "Votes, final\n\n" + CSV,
    "padded-title.csv": "\ufeffExport,,,,,\n,,,,,\n" + CSV,
    "headers.csv": CSV.replace("lf_", " LF_").replace("LF_1", "Lf 1").replace(",id", " , id "),
    "floats.csv": CLEAN.astype(dict.fromkeys(LFS, float)).to_csv(index=False),
    "blanks.csv": abstaining("").to_csv(index=False),
    "na.csv": abstaining("NA").to_csv(index=False),
    "zipped.csv.gz": gzip.compress(CSV.encode()),
    "zipped.tsv.bz2": bz2.compress(CSV.replace(",", "\t").encode()),
    "clean.jsonl": JSONL,
    "bom-gaps.jsonl": "\ufeff" + with_rows(JSONL, "").replace("\n", "\r\n"),
    "mixed.jsonl": abstaining("NA").to_json(orient="records", lines=True),
    "absent-keys.jsonl.gz": gzip.compress(
        "\n".join(json.dumps({k: v for k, v in row.items() if v >= 0}) for row in CLEAN.to_dict("records")).encode()
    ),
}


def labels_in(frame):
    frame = frame.rename(columns=str.lower)
    return frame[["id", *(name for name in frame if name.startswith("fs_"))]].astype({"id": int})


def assert_clean_labels(output):
    assert_same_labels(labels_in(pd.read_parquet(output)), labels_in(EXPECTED))


@pytest.mark.parametrize("name", FORMS)
def test_file_forms(cli, tmp_path, name):
    content = FORMS[name]
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    cli("label", tmp_path / name, tmp_path / "out", "--abstain=-1")
    assert_clean_labels(tmp_path / "out")


@pytest.mark.parametrize("ending", ["parquet", "csv", "jsonl"])
def test_a_folder_is_read_by_name(cli, tmp_path, ending):
    (folder := tmp_path / "in").mkdir()
    silent = CLEAN.lf_4 < 0
    rest = CLEAN[~silent]
    parts = [
        CLEAN[silent].drop(columns="lf_4"),
        rest[:90].astype("int64").iloc[:, ::-1],
        rest[90:].rename(columns=str.upper),
    ]
    for index, part in enumerate(parts):
        write = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}[ending]
        getattr(pl.from_pandas(part), write)(folder / f"{index}.{ending}")
    (folder / "_SUCCESS").touch()
    (folder / "README.md").write_text("notes")
    cli("label", folder, tmp_path / "out", "--abstain=-1")
    assert_clean_labels(tmp_path / "out")


def test_hive_partitions_and_globs(cli, tmp_path):
    frame = CLEAN.assign(year=CLEAN.id % 2 + 2026, shop=(CLEAN.id % 3).map("00{}".format))
    pq.write_to_dataset(pa.Table.from_pandas(frame), tmp_path / "in [1]", partition_cols=["year", "shop"])
    for source in (tmp_path / "in [1]", tmp_path / "in [[]1]" / "year=*"):
        cli("label", source, tmp_path / "out", "--abstain=-1", "--overwrite")
        assert_clean_labels(tmp_path / "out")
        got = pd.read_parquet(tmp_path / "out").sort_values("id")
        assert (got.year.tolist(), got.shop.tolist()) == (frame.year.tolist(), frame.shop.tolist())


@pytest.mark.parametrize("output", ["out.csv", "out.tsv.gz", "out.jsonl", "out.parquet"])
def test_other_columns_pass_through_unchanged(cli, tmp_path, output):
    others = {"code": "007", "big": "123456789012345678901234", "word": "NA", "text": ' a,"b"\nc '}
    CLEAN.assign(**others).to_csv(tmp_path / "in.csv", index=False)
    cli("label", tmp_path / "in.csv", path := tmp_path / output, "--abstain=-1")
    if "sv" in output:
        got = pl.read_csv(path, separator="\t" if "tsv" in output else ",", infer_schema=False)
    else:
        got = pl.read_ndjson(path) if "jsonl" in output else pl.read_parquet(path)
    assert got.select(list(others)).unique().to_dicts() == [others]
    assert_same_labels(labels_in(got.to_pandas()).astype(float), labels_in(EXPECTED))


def test_json_keeps_digits_dates_and_nesting(cli, tmp_path):
    others = {"big": 2**70 + 1, "day": "2027-01-02", "code": "007", "nested": {"tags": ["a"]}}
    (tmp_path / "in.jsonl").write_text("\n".join(json.dumps(row | others) for row in CLEAN.to_dict("records")))
    cli("label", tmp_path / "in.jsonl", tmp_path / "out.jsonl", "--abstain=-1")
    first = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert {name: first[name] for name in others} == others
    with pytest.raises(SystemExit, match=r"'nested'.*CSV"):
        cli("label", tmp_path / "in.jsonl", tmp_path / "out.csv", "--abstain=-1")


def test_a_long_table_in_files(cli, tmp_path):
    (tmp_path / "in").mkdir()
    long = CLEAN.melt("id", LFS, "source", "vote").sample(frac=1, random_state=0)
    for index in range(3):
        long[index::3].to_csv(tmp_path / "in" / f"{index}.csv", index=False)
    cli("label", tmp_path / "in", tmp_path / "out", "--long=id,source,vote", "--abstain=-1")
    assert_clean_labels(tmp_path / "out")


@pytest.mark.parametrize("order", [["--order-by=id"], ["--sequence=video", "--order-by=frame"]])
def test_positions_in_a_csv_sort_as_numbers(cli, tmp_path, order):
    from fs_distributed.synthetic import make_sequences

    frame = make_sequences(3, 120, [0.8, 0.7, 0.7]).assign(id=range(360))
    frame.sample(frac=1, random_state=0).to_csv(tmp_path / "in.csv", index=False)
    cli("label", tmp_path / "in.csv", tmp_path / "out", "--abstain=-1", *order)
    options = {"sequence": "video", "order_by": "frame"} if len(order) == 2 else {"order_by": "id"}
    assert_same_labels(labels_in(pd.read_parquet(tmp_path / "out")), labels_in(fsd.label(frame, abstain=-1, **options)))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("two.csv", b"lf_a,lf_b;lf_c\n1,0;1\n", "delimiter="),
        ("uneven.csv", with_rows(CSV, "1,1,1,1,1,1,1,1").encode(), "1,1,1,1,1,1,1,1"),
        ("latin.csv", CLEAN.assign(text="é").to_csv().encode("latin-1"), "encoding="),
        ("twice.csv", b"lf_a,lf_a,lf_b\n1,0,1\n", "More than one column is named 'lf_a'"),
        ("header-only.csv", b"lf_a,lf_b,lf_c\n", "no rows"),
        ("empty.csv", b"", "no rows"),
        ("cut.parquet", b"PAR1 and nothing more", "cut.parquet"),
        ("votes.xlsx", b"PK", "input_format="),
        ("broken.jsonl", b'{"lf_a": 1}\n{"lf_a": \n', "(?i)json|malformed"),
    ],
)
def test_files_that_cannot_be_read_say_why(cli, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        cli("label", tmp_path / name, tmp_path / "out", "--abstain=-1")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_options_settle_a_file(cli, tmp_path):
    text = "a,b,c,d,e,f,g\n" + CLEAN.assign(text="é").to_csv(index=False)
    (tmp_path / "in.txt").write_bytes(text.encode("utf-16"))
    cli(
        "label",
        tmp_path / "in.txt",
        tmp_path / "out",
        "--abstain=-1",
        "--input-format=csv",
        "--encoding=utf-16",
        "--header-row=2",
    )
    assert_clean_labels(tmp_path / "out")


def test_joining_files_never_rounds_a_large_integer(run_cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, big in (("a", 2**60 + 1), ("b", 0.5)):
        CLEAN.assign(big=big).to_parquet(tmp_path / "in" / f"{name}.parquet")
    with pytest.raises(SystemExit, match="'big' is int64 in one file and double in another"):
        run_cli("label", tmp_path / "in", tmp_path / "out", "--abstain=-1")
