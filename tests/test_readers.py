"""Whatever a text file holds, and wherever it is cut into blocks and tasks, the readers give back what was saved."""

import csv
import io
import json
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fs_distributed as fsd
from fs_distributed._core.files import locate
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.listing import list_files
from fs_distributed._jobs.tables.readers import delimited, describe, json_rows, split
from fs_distributed._jobs.tables.scanning import plan
from fs_distributed._jobs.tables.writers import Writer

CELLS = st.lists(st.text('a "\\,\t\r\né', max_size=5), min_size=1, max_size=8)
SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('1a"[]é', max_size=3)
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(st.sampled_from("ab"), v), max_leaves=4
)


def read(name, text, block, **options):
    (place := locate(f"memory://{uuid.uuid4().hex}/{name}")).write(text.encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_BYTES", block)
        patch.setattr(json_rows, "_BLOCK_BYTES", block + 12)
        patch.setattr(split, "SPLIT_BYTES", block)
        listing = list_files(place)
        schema, reader, splits = plan(listing, [describe(options, listing.files[0])])
        return schema, [table for one in splits for table in reader(one, schema.names, False)]


def texts(text, block, **options):
    return [row["text"] or "" for table in read("a.csv", text, block, **options)[1] for row in table.to_pylist()]


@settings(max_examples=300)
@given(CELLS, st.integers(1, 60), st.sampled_from(",\t"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_csv_as_spreadsheets_write_it(cells, block, delimiter, quoting):
    rows = [("lf_a", "text", "lf_b"), *((1, cell, 0) for cell in cells)]
    csv.writer(saved := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(rows)
    assert texts(saved.getvalue(), block, delimiter=delimiter, quoting="double") == cells
    try:
        assert texts(saved.getvalue(), block, delimiter=delimiter) == cells
    except fsd.StorageError as error:
        assert "look like rows" in str(error)  # noqa: PT017


@settings(max_examples=300)
@given(CELLS, st.integers(1, 60))
def test_csv_as_spark_writes_it(cells, block):
    def spelled(cell):
        return '"' + cell.replace("\\", "\\\\").replace('"', '\\"') + '"' if set(cell) & set('",\r\n') else cell

    saved = "lf_a,text,lf_b\n" + "".join(f"1,{spelled(cell)},0\n" for cell in cells)
    assert texts(saved, block, quoting="backslash") == cells


def test_a_fault_far_into_a_file_is_told_by_its_line():
    saved = "lf_a,text,lf_b\n" + '1,"two\nlines",0\n' * 500 + '1,"a"b,0\n' + "1,c,0\n" * 9
    with pytest.raises(fsd.StorageError, match="line 1002 "):
        texts(saved, 100)


@settings(max_examples=300)
@given(st.lists(VALUES, min_size=1, max_size=4), st.integers(1, 60), st.sampled_from(["lines", "array", "numbered"]))
def test_json_is_written_as_it_was_read(values, block, form):
    rows = [{"index": str(index), "value": value} for index, value in enumerate(values)]
    saved = {
        "lines": "\n".join(map(json.dumps, rows)),
        "array": json.dumps(rows, indent=1),
        "numbered": json.dumps({index: {"value": value} for index, value in enumerate(values)}),
    }
    schema, tables = read("a.json", saved[form], block)
    written = b"".join(text.to_pybytes() for text, _ in Writer(FileKind("jsonl")).text(tables, schema))
    assert list(map(json.loads, written.splitlines())) == rows


@pytest.mark.parametrize(
    ("name", "start", "row", "bad"),
    [("a.csv", "\ufefftitle\nid,text\n", '{},"two\nlines"\n', "1,2,3\n"), ("a.jsonl", "", '{{"id":\n{}}}\n', "{]\n")],
)
def test_a_large_file_is_shared_among_tasks_which_know_their_lines(name, start, row, bad, tmp_path, monkeypatch):
    for module, constant in ((delimited, "_BLOCK_BYTES"), (json_rows, "_BLOCK_BYTES"), (split, "SPLIT_BYTES")):
        monkeypatch.setattr(module, constant, 200)
    (tmp_path / name).write_text(text := start + "".join(map(row.format, range(500))))
    _, reader, splits = plan(listing := list_files(locate(tmp_path / name)), [describe({}, listing.files[0])])
    assert len(splits) > 5
    ids = [int(cell) for one in splits for table in reader(one, ["id"], False) for cell in table["id"].to_pylist()]
    assert ids == list(range(500))
    with pytest.raises(fsd.StorageError, match=f"line {text.count('\n') + 1} "):
        read(name, text + bad, 200)
