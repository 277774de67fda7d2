"""Files as people save them give the labels of a clean file, on both engines."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same_labels, sample

import fs_distributed as fsd
from fs_distributed._jobs import job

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


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def workbook(sheets, **placing):
    with pd.ExcelWriter(content := io.BytesIO(), engine="openpyxl") as book:
        for name, frame in sheets.items():
            frame.to_excel(book, sheet_name=name, index=False, **placing)
    return content.getvalue()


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
    "zipped.csv.xz": lzma.compress(CSV.encode()),
    "unicode-text.txt": CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "decimal-commas.csv": CLEAN.astype(dict.fromkeys(LFS, float)).to_csv(index=False, sep=";", decimal=","),
    "mixed-line-ends.csv": CSV.replace("\n", "\r\n", 100),
    "old-mac.csv": CSV.replace("\n", "\r"),
    "spaced.csv": CSV.replace(",", ", ").replace("\n", ', "a, b"\n'),
    "turk.csv": CLEAN.to_csv(index=False, quoting=csv.QUOTE_ALL).replace("\n", ',"Approve","Reject"\n', 1),
    "trimmed.csv": re.sub(",+\n", "\n", abstaining("")[["id", *LFS]].to_csv(index=False)),
    "trailing-separators.csv": CSV.replace("\n", ",,\n").replace(",,\n", "\n", 9),
    "array.json": CLEAN.to_json(orient="records"),
    "indented.json": CLEAN.to_json(orient="records", indent=2),
    "nan.jsonl": "\n".join(map(json.dumps, CLEAN.mask(CLEAN < 0).to_dict("records"))),
    "clean.xlsx": workbook({"votes": CLEAN}),
    "titled.xlsx": workbook({"about": pd.DataFrame({"note": ["ours"]}), "votes": CLEAN}, startrow=2, startcol=1),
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
    for source in (tmp_path / "in [1]", tmp_path / "in [[]1]" / "year=*", tmp_path / "in*" / "**" / "*.parquet"):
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
        ("votes.xlsx", b"PK", "no workbook"),
        ("votes.sav", b"PK", "input_format="),
        ("broken.jsonl", b'{"lf_a": 1}\n{"lf_a": \n', "line 2 is malformed"),
        ("cut.json", b'[{"lf_a": 1},\n{"lf_a": 0}', "line 2 ends the file as if it were cut off"),
        ("cases.jsonl", b'{"lf_a": 1}\n{"LF_A": 0}', "both 'lf_a' and 'LF_A'"),
        ("latin-header.csv", "lf_a,lf_b,é\n1,1,e\n".encode("latin-1"), "line 1 is not UTF-8"),
        ("numbers.json", b"[[1, 0],\n[0, 1]]", "line 1 is no object"),
        ("cut.csv.xz", lzma.compress(CSV.encode())[:-20], "cut.csv.xz"),
        ("cut.csv", b"lf_a,lf_b,lf_c\n1,1,0\n0,0", "line 3 has 2 columns.*cut off"),
        ("broken-row.csv", b"id,text,lf_a,lf_b\n1,a,0,0\n2,one\ntwo,1,0\n3,c,1,1\n", "line 3 has 2 columns"),
        ("open.csv", b'lf_a,lf_b,text\n1,1,"a,b"\n1,0,"c\nd"\n0,0,"oops\n1,1,x\n', "line 5 is not closed"),
        ("merged.tsv", b'id\tlf_a\ttext\n1\t1\tok\n2\t1\t"open\n3\t0\t x\n4\t1\t5"\n', "line 3 encloses lines"),
        ("no-header.csv", b"1,0,2\n0,0,0\n1,1,1\n2,2,2\n", "line 1 looks like votes.*header_row=0"),
        ("no-header.tsv", b"cat\tdog\tcat\ndog\tdog\tcat\ncat\tdog\tdog\n", "header_row=0"),
        ("sheets.xlsx", workbook({"train": CLEAN, "test": CLEAN}), "'train', 'test'.*sheet="),
        ("formula.xlsx", workbook({"votes": CLEAN.assign(lf_4="=A2")}), "formula in E2 has no value"),
        ("pickle.npy", npy(np.array([[{}]])), "holds object"),
        ("cut.npy", npy(CLEAN.to_numpy())[:-8], "size is not that of an array"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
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


def test_joining_files_never_rounds_a_large_integer(cli, tmp_path):
    (tmp_path / "in").mkdir()
    for name, big in (("a", 2**60 + 1), ("b", 0.5)):
        CLEAN.assign(big=big).to_parquet(tmp_path / "in" / f"{name}.parquet")
    with pytest.raises(SystemExit, match="'big' is int64 in one file and double in another"):
        cli("label", tmp_path / "in", tmp_path / "out", "--abstain=-1")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("in.csv", CLEAN[LFS].to_csv(index=False, header=False).encode(), ["--header-row=0"]),
        ("in.csv", CLEAN[LFS].set_axis(range(5), axis=1).to_csv(index=False).encode(), []),
        ("in.csv", CLEAN.assign(text="é€").to_csv(index=False).encode("cp1252"), ["--encoding=cp1252"]),
        ("in.npy", npy(np.ascontiguousarray(CLEAN[LFS])), []),
        ("in.npy", npy(np.asfortranarray(CLEAN[LFS], ">f4")), []),
        ("in.xlsx", workbook({"old": CLEAN[:9], "New": CLEAN}), ["--sheet=new"]),
        ("in.csv", pd.DataFrame({"v": CLEAN[LFS].to_numpy().tolist()}).to_csv().encode(), ["--lfs=v"]),
        ("in.json", json.dumps({i: {"weak_labels": v} for i, v in enumerate(CLEAN[LFS].values.tolist())}).encode(), []),
    ],
    ids=["no header", "numbered", "cp1252", "npy", "npy by column", "sheet", "lists in CSV", "WRENCH"],
)
def test_rows_come_back_in_their_order(cli, tmp_path, name, content, options):
    (tmp_path / name).write_bytes(content)
    cli("label", tmp_path / name, tmp_path / "out.jsonl", "--abstain=-1", *options)
    got = pd.read_json(tmp_path / "out.jsonl", lines=True).assign(id=CLEAN.id)
    assert_same_labels(got[list(labels_in(EXPECTED))], labels_in(EXPECTED))
    assert "text" not in got or set(got.text) == {"é€"}


@pytest.mark.parametrize(
    ("delimiter", "saved", "meant"),
    [
        (",", ["ok", '"oops', "x"], None),
        ("\t", ['"open', "x", '5" disk', '"hi" he said', '"whole"'], None),
        (",", ['5" disk', '"a,b"', '"c\nd"', '""""'], ['5" disk', "a,b", "c\nd", '"']),
        (",", [r'"he said \"hi\""', r"c:\d", r'"c:\\d,e"'], ['he said "hi"', r"c:\d", r"c:\d,e"]),
        (",", ['"c:\\"', '"x ""y"""', "#1", "'a", "b'"], ["c:\\", 'x "y"', "#1", "'a", "b'"]),
    ],
    ids=["unclosed", "never enclosed", "inches", "Spark's", "backslash as text"],
)
def test_quotes_never_join_or_change_rows(cli, tmp_path, delimiter, saved, meant):
    lines = CSV.replace(",", delimiter).splitlines()
    cells = ["text", *saved, *["plain"] * (len(CLEAN) - len(saved))]
    (tmp_path / "in.csv").write_text("".join(f"{a}{delimiter}{b}\n" for a, b in zip(lines, cells, strict=True)))
    cli("label", tmp_path / "in.csv", tmp_path / "out", "--abstain=-1")
    assert_clean_labels(tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out").text[: len(saved)].tolist() == (meant or saved)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv.zip", b"PK", "b.csv.zip lies among csv files"),
        ("b.csv", b"name,age\nA,3\n", "b.csv has the columns 'name', 'age', and none in common"),
        ("b.csv", b"id,truth\n1,0\n", "none in common"),
        ("b.parquet", b"", "b.parquet has no bytes"),
    ],
)
def test_no_file_of_a_folder_is_passed_over(cli, tmp_path, name, content, message):
    (folder := tmp_path / "in").mkdir()
    CLEAN[:100].to_csv(folder / "a.csv", index=False)
    CLEAN[100:].to_csv(folder / "a2.csv.xz", index=False)
    cli("label", folder, tmp_path / "out", "--abstain=-1")
    assert_clean_labels(tmp_path / "out")
    (folder / name).write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        cli("label", folder, tmp_path / "again", "--abstain=-1")


def test_a_damaged_parquet_page_is_noticed(cli, tmp_path):
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    table = pa.Table.from_pandas(CLEAN.assign(text="sound"))
    pq.write_table(table, file := tmp_path / "in.parquet", write_page_checksum=True, **plain)
    file.write_bytes(file.read_bytes().replace(b"sound", b"round", 1))
    with pytest.raises(SystemExit, match=r"(?i)checksum"):
        cli("label", file, tmp_path / "out", "--abstain=-1")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("n_rows", [100, 300])
def test_an_input_replaced_between_the_passes_publishes_nothing(cli, tmp_path, monkeypatch, ending, n_rows):
    def save(frame):
        getattr(frame, f"to_{ending}")(tmp_path / f"in.{ending}", index=False)

    def replace_and_solve(*arguments):
        save(CLEAN[::-1][:n_rows])
        return solve(*arguments)

    solve = job.solve_quietly
    monkeypatch.setattr(job, "solve_quietly", replace_and_solve)
    save(CLEAN)
    with pytest.raises(SystemExit, match="changed while the job read it"):
        cli("label", tmp_path / f"in.{ending}", tmp_path / "out", "--abstain=-1", "--save-model", tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == [f"in.{ending}"]


def test_json_that_no_one_type_holds_comes_through_unchanged(cli, tmp_path):
    columns = {
        "spans": [[[0, 5, "PER"]], []],
        "number": [2**60 + 1, 0.5],
        "mixed": ["1", 1],
        "flag": [True, 1],
        "objects": [{"a": 1}, {"b": None}],
        "empty": [{}, {}],
        "cut": ["\ud83d", "null"],
        "huge": [10**40, 1],
        "hashes": [[2**64 - 1], [1]],
    }
    rows = [row | {k: v[row["id"] >= 150] for k, v in columns.items()} for row in CLEAN.to_dict("records")]
    (tmp_path / "in").mkdir()
    for name, part in (("a", rows[:150]), ("b", rows[150:])):
        (tmp_path / "in" / f"{name}.jsonl").write_text("\n".join(map(json.dumps, part)))
    (tmp_path / "lfs.py").write_text(
        "import fs_distributed as fsd\nmore = fsd.labeling_function(lambda row: 1, name='x')"
    )
    for options in ([], ["--functions", tmp_path / "lfs.py"]):
        cli("label", tmp_path / "in", tmp_path / "out.jsonl", "--abstain=-1", "--overwrite", *options)
        got = sorted(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()), key=lambda row: row["id"])
        assert json.dumps([{name: row[name] for name in rows[0]} for row in got]) == json.dumps(rows)


def test_a_workbook_keeps_text_as_text_and_every_digit(cli, tmp_path):
    others = {"text": "=1+1", "code": "007", "day": pd.Timestamp("2027-01-02 03:04"), "odd": "a\x1b_x0041_"}
    CLEAN.assign(**others, big=2**60 + 1).to_parquet(tmp_path / "in.parquet")
    cli("label", tmp_path / "in.parquet", tmp_path / "out.xlsx", "--abstain=-1")
    assert_same_labels(labels_in(pd.read_excel(tmp_path / "out.xlsx")), labels_in(EXPECTED))
    cli("label", tmp_path / "out.xlsx", tmp_path / "again", "--abstain=-1", "--prefix=new_")
    got = pd.read_parquet(tmp_path / "again")[[*others, "big"]].drop_duplicates()
    assert got.to_dict("records") == [others | {"big": str(2**60 + 1)}]


FORMULAS = ["=1+1", " =A1", "+SUM(A1:A9)", "-2+3", "@SUM(1)", "-A1", "+cmd|' /C calc'!A0", '\t=HYPERLINK("x")']
HARMLESS = ["@name", "- item", "-5", "+1.5", "-1e-3", "@name hello (again)", "a=b", "=", "- to do - later", "-5%"]


def test_one_csv_file_guards_formulas_and_a_folder_stays_exact(cli, tmp_path):
    cells = FORMULAS + HARMLESS
    CLEAN.assign(**{"=name": cells + ["x"] * (len(CLEAN) - len(cells))}).to_parquet(source := tmp_path / "in.parquet")
    assert f"Guarded {len(FORMULAS) + 1} cells" in cli("label", source, tmp_path / "out.csv", "--abstain=-1")
    got = pd.read_csv(tmp_path / "out.csv")["'=name"]
    assert got[: len(cells)].tolist() == ["'" + cell for cell in FORMULAS] + HARMLESS
    assert "Guarded" not in cli("label", source, tmp_path / "out", "--abstain=-1", "--output-format=csv")
    (part,) = (tmp_path / "out").glob("part-*.csv")
    assert pd.read_csv(part)["=name"][: len(cells)].tolist() == cells


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_crowd_export_with_two_item_columns_skipped_items_and_changed_answers(cli, tmp_path, ending):
    long = CLEAN.melt("id", LFS, "worker", "answer").assign(left=lambda f: f.id // 7, right=lambda f: f.id % 7)
    skipped = pd.DataFrame({"left": [99], "right": [0], "worker": pd.array([None], "str"), "answer": [None]})
    parts = {"part-2": long.assign(answer=1), "part-9": skipped.astype({"answer": "Int8"}), "part-10": long[::-1]}
    (folder := tmp_path / "in").mkdir()
    for name, part in parts.items():
        getattr(part, f"to_{ending}")(folder / f"{name}.{ending}", index=False)
    arguments = ("label", folder, tmp_path / "out", "--long=left,right,worker,answer", "--abstain=-1")
    with pytest.raises(SystemExit, match=r"conflicting votes.*repeats=last"):
        cli(*arguments)
    cli(*arguments, "--repeats=last")
    got = pd.read_parquet(tmp_path / "out").assign(id=lambda f: f.left.astype(int) * 7 + f.right.astype(int))
    expected = fsd.label(pd.concat([CLEAN, CLEAN[:1].assign(id=99 * 7, **dict.fromkeys(LFS, -1))]), abstain=-1)
    assert_same_labels(labels_in(got), labels_in(expected))
