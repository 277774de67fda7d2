"""`--where` chooses the rows that SQL would, on each engine and format, and reads little else."""

import json
from datetime import date
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import assert_same_labels, sample

import fs_distributed as fsd
from fs_distributed._jobs.job import Job

N_ROWS = 120
CONDITIONS = [
    "id >= 100 OR 7 > ID",
    "id BETWEEN 10 AND 30.5 AND NOT (id IN (12, 13.5, 1e3) OR id = -1)",
    "small < 1000 AND small NOT BETWEEN 1 AND 3",
    "NOT score > 0.5",
    "score <> 0.25 AND score IS NOT NULL",
    "score IS NULL OR score = 0.1",
    "price <= 0.255 OR price IN (1.10)",
    "\"the shop\" NOT IN ('a', 'it''s')",
    "\"the shop\" LIKE '_t%' OR NOT \"the shop\" LIKE '%a%'",
    "\"the shop\" > 'a' AND kept",
    "NOT kept OR kept IS NULL",
    "day = '2027-01-02' OR day > DATE '2027-01-05'",
]
TIMES = ["naive >= '2027-01-03'", "zoned < '2027-01-02 09:00:00+09:00'", "zoned = TIMESTAMP '2027-01-01 01:00:00'"]


def rows():
    ids, hours = np.arange(N_ROWS), pd.date_range("2027-01-01", periods=N_ROWS, freq="h", unit="us")
    others = {
        "small": (ids % 5).astype(np.int8),
        "score": pa.array([[0.1, 0.25, 0.75, None, np.nan][i % 5] for i in ids], pa.float32()),
        "price": [Decimal(int(i)) / 100 for i in ids],
        "the shop": [["a", "it's", "é", None][i // 30] for i in ids],
        "kept": [[True, False, None][i % 3] for i in ids],
        "day": [date(2027, 1, 1 + i // 20) for i in ids],
        "naive": hours,
        "zoned": hours.tz_localize("UTC"),
    }
    return pa.table({**sample(N_ROWS), **others})


def ids_of(parts):
    return [int(cell) for part in parts for cell in part["id"].to_pylist()]


def selected(source, where, engine):
    with Job.open(source, {"where": where, "engine": engine}) as job:
        frame = job.read()
        if engine == "spark":
            return sorted(int(row.id) for row in frame.select(["id"]).in_jvm().native.collect())
        return sorted(frame.map_reduce(["id"], ids_of, lambda lists: [one for ids in lists for one in ids]))


@pytest.mark.parametrize("case", ["dask parquet", "dask hive", "dask csv", "spark parquet", "spark text"])
def test_the_rows_are_those_that_duckdb_chooses(request, tmp_path, case):
    engine, form = case.split()
    if engine == "spark":
        request.getfixturevalue("spark")
    table, source = rows(), tmp_path / ("in.csv" if form == "csv" else "in")
    if form == "csv":
        table.to_pandas().to_csv(source, index=False)
    elif form == "text":  # Spark's own filter, on cells as CSV has them.
        pq.write_to_dataset(pa.table(table.to_pandas().astype("string")), source)
    else:
        pq.write_to_dataset(table, source, ["day", "the shop"] if form == "hive" else None, row_group_size=10)
    oracle = duckdb.connect()
    oracle.register("given", table)
    oracle.sql("SET TimeZone = 'UTC'")
    oracle.sql("CREATE TABLE t AS SELECT * REPLACE (if(isnan(score), NULL, score) AS score) FROM given")
    for where in CONDITIONS + TIMES * (form in ("parquet", "hive")):
        expected = [row[0] for row in oracle.sql(f"SELECT id FROM t WHERE {where} ORDER BY id").fetchall()]
        assert 0 < len(expected) < N_ROWS
        assert selected(source, where, engine) == expected, where


def test_partitions_and_row_groups_without_such_rows_are_never_read(cli, run_cli, tmp_path):
    table = pa.Table.from_pandas(sample().assign(text=lambda f: np.where(f.id < 1000, "sound", "other")))
    plain = {"compression": None, "use_dictionary": False, "write_statistics": ["id"], "write_page_checksum": True}
    for day in ("2027-01-01", "2027-01-02"):
        (file := tmp_path / "in" / f"day={day}" / "0.parquet").parent.mkdir(parents=True)
        pq.write_table(table, file, row_group_size=500, **plain)
        file.write_bytes(file.read_bytes().replace(b"sound", b"round", 1) if day.endswith("2") else b"torn")
    where = "day > '2027-01-01' AND id >= 1200"
    cli("label", tmp_path / "in", tmp_path / "out", "--abstain=-1", "--where", where)
    got = pd.read_parquet(tmp_path / "out").drop(columns=["text", "day"])
    assert_same_labels(got, fsd.label(sample()[1200:], abstain=-1))
    assert json.loads(run_cli("show", tmp_path / "out", "--json"))["where"] == where


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("id >", "cannot use 'id >'"),
        ("id = 1; DROP TABLE t", "cannot use"),
        ('"the shop" = "a"', "single quotes"),
        ("lower(day) = 'a'", "cannot use"),
        ("day = 2027-01-01", "cannot use"),
        ("score = NULL", "IS NULL"),
        ("idd = 1", "'idd', but there is no such column"),
        ("day = 'Monday'", "'day', which is date32.*'Monday'"),
        ("id LIKE '1%'", "'id', which is int64"),
        ('"the shop" > 1', "holds other text"),
        ("id < 0", "no rows that pass"),
    ],
)
def test_a_condition_that_cannot_be_met_is_an_error_that_says_why(cli, tmp_path, where, message):
    pq.write_table(rows(), tmp_path / "in.parquet")
    with pytest.raises(SystemExit, match=message):
        cli("label", tmp_path / "in.parquet", tmp_path / "out", "--abstain=-1", f"--where={where}")
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]
