"""`to_sql`, run in DuckDB, PostgreSQL and Spark against `fsd.label`."""

import json
import os
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from support import cells, free_port, run, sample, started, wait_until

import fs_distributed as fsd
from fs_distributed.synthetic import make_sequences, make_votes

NAMES = ["it's", 'say "hi"', "back\\slash`; --"]


@pytest.fixture(scope="module")
def postgres():
    programs = os.pathsep.join([*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]])
    if not (initdb := shutil.which("initdb", path=programs)):
        pytest.skip("PostgreSQL is not installed")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run(initdb, "--no-sync", "-U", "test", "-E", "UTF8", "data", cwd=folder, user=user)
        server = [Path(initdb).with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        psql = [
            Path(initdb).with_name("psql"),
            "-qAt",
            "-v",
            "ON_ERROR_STOP=1",
            f"postgresql://test@127.0.0.1:{port}/postgres",
        ]
        with started(server, Path(folder), user=user):
            wait_until(lambda: run(*psql, input="", check=False).returncode == 0)
            yield psql


@pytest.fixture(params=["duckdb", "postgres", "spark"])
def label_in_sql(request):
    def in_duckdb(votes, query):
        with duckdb.connect() as connection:
            return pa.table(connection.register("votes", votes).sql(query)).to_pylist()

    def in_postgres(votes, query):
        kinds = {
            "int8": "smallint",
            "int64": "bigint",
            "double": "float8",
            "bool": "boolean",
            "list<item: int64>": "int[]",
        }
        columns = ", ".join(f'"{f.name.replace('"', '""')}" {kinds.get(str(f.type), "text")}' for f in votes.schema)
        rows = f"json_populate_recordset(NULL::votes, $json${json.dumps(votes.to_pylist())}$json$)"
        script = f"SET jit = off; CREATE TEMP TABLE votes ({columns}); INSERT INTO votes SELECT * FROM {rows};"
        return json.loads(
            run(*request.getfixturevalue("postgres"), input=f"{script} SELECT json_agg(q) FROM ({query}) q").stdout
        )

    def in_spark(votes, query):
        spark = request.getfixturevalue("spark")
        spark.createDataFrame(votes).coalesce(1).createOrReplaceTempView("votes")
        return [row.asDict() for row in spark.sql(query).collect()]

    def label(votes, model, **options):
        rows = {"duckdb": in_duckdb, "postgres": in_postgres, "spark": in_spark}[request.param]
        return pd.DataFrame(rows(votes, model.to_sql(request.param, **options)), dtype=object).sort_values("id")

    label.dialect = request.param
    return label


def table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def assert_as_label(got, votes, model, **options):
    expected = fsd.label(votes, model=model, **options)
    added = expected.column_names[votes.num_columns :]
    assert list(got.columns[-len(added) :]) == added
    assert cells(got[added[0]]) == expected[added[0]].to_pylist()
    figures = expected.select(added[1:]).to_pandas().to_numpy(float)
    np.testing.assert_allclose(got[added[1:]].to_numpy(float), figures, rtol=0, atol=1e-9)


def words():
    votes = sample(300, class_balance=[0.5, 0.3, 0.2])
    named = votes.filter(like="lf_").apply(lambda column: column.map(dict(enumerate(NAMES))))
    named.loc[:20, "lf_0"] = " " + named.lf_0.str.upper() + "."
    return named.rename(columns={"lf_1": 'lf_o\'clock "x"`'}).assign(id=votes.id)


CASES = {
    "two classes": lambda: (sample(300), {"abstain": -1}),
    "quotes": lambda: (words(), {"classes": NAMES}),
    "ties": lambda: (sample(300, class_balance=[0.4, 0.3, 0.3]), {"abstain": -1, "method": "majority"}),
    "floats, default": lambda: (sample(300).astype(float).replace(-1, np.nan), {"default_class": 1}),
    "a goal": lambda: (sample(600), {"abstain": -1, "truth": "truth", "optimize": "f1"}),
    "a precision": lambda: (sample(600), {"abstain": -1, "truth": "truth", "min_precision": 0.9}),
    "booleans": lambda: ((sample(300).filter(like="lf_") == 1).assign(id=range(300)), {"abstain": False}),
    "unknown values": lambda: (
        sample(300, class_balance=[0.4, 0.4, 0.2]),
        {"classes": [0, 1], "on_unknown": "abstain"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_same_labels(case, label_in_sql):
    if label_in_sql.dialect == "spark" and case not in ("quotes", "ties", "a precision"):
        pytest.skip("the other two run this expression")
    frame, options = CASES[case]()
    model = fsd.fit(votes := table(frame), **options)
    got = label_in_sql(votes, model)
    assert list(got.columns[: votes.num_columns]) == votes.column_names
    assert_as_label(got, votes, model)
    assert case != "ties" or (got.fs_label.isna() & (got.fs_n_votes > 0)).any()


@pytest.mark.slow
def test_two_thousand_lfs(label_in_sql):
    frame = make_votes(400, np.linspace(0.5, 0.56, 2000), coverage=0.3).drop(columns="truth")
    votes = table(frame)
    if label_in_sql.dialect == "postgres":  # Its tables have at most 1,600 columns.
        votes = pa.table({"lf_all": frame.to_numpy().tolist()})
    model = fsd.fit(votes := votes.append_column("id", pa.array(range(400))), abstain=-1)
    assert_as_label(label_in_sql(votes[:40], model, columns=["id"]), votes[:40], model)


def test_a_list_of_votes_and_a_value_that_the_model_never_saw(label_in_sql):
    rows = sample(200).filter(like="lf_").to_numpy().tolist()
    model = fsd.fit(votes := pa.table({"lf_all": rows, "id": range(200)}), abstain=-1)
    options = {"prefix": "weak_", "probabilities": False}
    assert_as_label(label_in_sql(votes, model, columns=["id"], **options), votes, model, **options)
    for row, message in (([0, 7, 0, 0, 0], r"lf_all\[1\] holds .* never saw: 7"), ([0] * 6, "lists of 5 votes, not 6")):
        with pytest.raises(Exception, match=message):
            label_in_sql(pa.table({"lf_all": [row], "id": [0]}), model)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_the_warehouses_queries_parse_and_mean_the_same(dialect):
    model = fsd.fit(votes := table(words().rename(columns=lambda name: name.replace("`", ""))), classes=NAMES)
    (query,) = sqlglot.transpile(model.to_sql(dialect), read=dialect, write="duckdb")
    with duckdb.connect() as connection:
        assert_as_label(connection.register("votes", votes).sql(query).df().sort_values("id"), votes, model)


def test_what_sql_cannot_say_is_refused_by_name():
    models = {
        "sequences": fsd.fit(make_sequences(2, 100, [0.8] * 3), abstain=-1, sequence="video", order_by="frame"),
        "groups": fsd.fit(sample(), abstain=-1, by="truth"),
        "probabilities": fsd.fit(sample().filter(like="lf_") / 4 + 0.4, soft="lf_*"),
    }
    for name, model in models.items():
        with pytest.raises(fsd.OptionError, match=name):
            model.to_sql()
    with pytest.raises(fsd.OptionError, match="'oracle' is not one of"):
        fsd.fit(sample(), abstain=-1).to_sql("oracle")


def test_the_command_keeps_a_tables_name_as_text(run_cli, tmp_path):
    fsd.fit(votes := sample(50), abstain=-1).save(tmp_path / "model.json")
    query = run_cli("sql", tmp_path / "model.json", "--table", name := 'x"; DROP TABLE y; --', "--columns=id")
    with duckdb.connect() as connection:
        assert connection.register(name, votes).sql(query).df().shape == (50, 6)
