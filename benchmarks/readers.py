"""Our CSV reader beside the libraries that could replace it: on files with awkward quotes, and on speed."""

import csv

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.csv
from harness import ratio, timed

from fs_distributed._core.files import locate
from fs_distributed._jobs.tables.listing import list_files
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.scanning import plan
from fs_distributed.synthetic import make_votes

AWKWARD = {
    "a quote that is never closed": (['"oops', "x"], ['"oops', "x"]),
    '`"open`, and later `5" disk`': (['"open', '5" disk'], ['"open', '5" disk']),
    '`"open`, and later `5"`': (['"open', '5"'], ['"open', '5"']),
    '`"a" "b"`': (['"a" "b"', "x"], ['"a" "b"', "x"]),
    '`5" disk` beside a quoted cell': (['5" disk', '"a,b"'], ['5" disk', "a,b"]),
    "Spark's `\\\"`": ([r'"say \"hi\""', "x"], ['say "hi"', "x"]),
    "cells that start and end with `'`": (["'tis", "dogs'"], ["'tis", "dogs'"]),
    "mixed line ends": (["a\r", "b"], ["a", "b"]),
}
"""The last cell of two rows, as saved and as meant."""


def ours(path, names):
    listing = list_files(locate(path))
    _, reader, (split,) = plan(listing, [describe({}, listing.files[0])])
    return pa.concat_tables(reader(split, names, False))


def arrow(path, names):
    text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pyarrow.csv.read_csv(path, None, pyarrow.csv.ParseOptions(newlines_in_values=True), text)


def duckdb_sniffing(path, names):
    return duckdb.read_csv(str(path), all_varchar=True).to_arrow_table()


def duckdb_strict(path, names):
    """With short rows allowed, for which it must read on one thread."""
    dialect = {"sep": ",", "quotechar": '"', "escapechar": '"', "header": True, "null_padding": True, "parallel": False}
    columns = dict.fromkeys(names, "VARCHAR")
    return duckdb.read_csv(str(path), auto_detect=False, columns=columns, **dialect).to_arrow_table()


def python(path, names):
    with open(path, newline="") as file:
        return pa.table(list(zip(*list(csv.reader(file, strict=True))[1:], strict=True)), names)


READERS = {
    "ours": ours,
    "Python, strict": python,
    "Arrow": arrow,
    "DuckDB, sniffing": duckdb_sniffing,
    "DuckDB, strict": duckdb_strict,
    "Polars": lambda path, names: polars.read_csv(path, infer_schema=False).to_arrow(),
}


def verdict(read, path, meant):
    try:
        table = read(path, ["lf_a", "lf_b", "text"])
    except Exception:
        return "refused"
    return "right" if table.column(table.num_columns - 1).to_pylist() == meant else "**wrong**"


def csv_readers(context):
    path = context.scratch / "readers.csv"
    for name, (saved, meant) in AWKWARD.items():
        path.write_bytes("".join(["lf_a,lf_b,text\n", *(f"1,0,{cell}\n" for cell in saved)]).encode())
        yield {"file": name, **{reader: verdict(read, path, meant) for reader, read in READERS.items()}}
    words = np.array(["the", "cat,", '"said"', "far", "away", "from", "here", "today"])
    texts = [" ".join(row) for row in words[np.random.default_rng(0).integers(0, len(words), (500_000, 20))]]
    frames = {"500k x 50": make_votes(500_000, [0.8] * 50), "500k x 10 and text": make_votes(500_000, [0.8] * 10)}
    frames["500k x 10 and text"]["text"] = texts
    for name, frame in frames.items():
        polars.from_pandas(frame).write_csv(path)
        times = timed(3, **{reader: lambda read=read: read(path, list(frame)) for reader, read in READERS.items()})
        yield {"file": f"time for {name}", **{reader: ratio(times[reader] / times["Arrow"]) for reader in READERS}}
