"""Tables where cluster users keep them: on S3, behind a log, and as another engine wrote them."""

import json
import os
import signal
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import duckdb
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileSystem
from support import assert_same_labels, cells, run, sample

import fs_distributed as fsd
from fs_distributed._core.files import locate
from fs_distributed._jobs import job
from fs_distributed._jobs.tables import publish
from fs_distributed._jobs.tables.hive import parse_folders

EXPECTED = fsd.label(sample(), abstain=-1)


def test_every_command_on_s3(run_cli, bucket):
    for index in range(3):
        sample()[index::3].to_parquet(f"{bucket}/in/{index}.parquet", index=False)
    sample().to_csv(f"{bucket}/in.csv.gz", index=False)
    for _ in range(2):
        arguments = ("--abstain=-1", "--overwrite", f"--save-model={bucket}/model.json")
        run_cli("label", f"{bucket}/in", f"{bucket}/day=1/out[1]", *arguments)
        run_cli("label", f"{bucket}/in.csv.gz", f"{bucket}/out.csv", *arguments)
    store = fsspec.filesystem("s3", skip_instance_cache=True)
    parts = [path for path in store.find(f"{bucket}/day=1") if "out[1]/part-" in path]
    assert_same_labels(pd.concat(pd.read_parquet(store.open(part)) for part in parts), EXPECTED)
    assert_same_labels(pd.read_csv(f"{bucket}/out.csv"), EXPECTED)
    assert json.loads(run_cli("show", f"{bucket}/day=1/out[1]", "--json"))["rows"] == 2000
    assert json.loads(run_cli("evaluate", f"{bucket}/day=1/out[1]", "--truth=truth", "--json"))["rows"] == 2000
    for day in ("2027-01-01", "2027-01-02"):
        run_cli("count", f"{bucket}/in/*.parquet", f"{bucket}/store", f"--interval={day}", "--abstain=-1")
        run_cli("gate", f"{bucket}/store", day)
    run_cli("solve", f"{bucket}/store", f"{bucket}/solved.json", "--window=1")
    run_cli("report", f"{bucket}/store", f"{bucket}/report.html")
    assert fsd.LabelModel.load(f"{bucket}/solved.json") == fsd.LabelModel.load(f"{bucket}/model.json")
    store.invalidate_cache()
    assert not [path for path in store.find(bucket) if "staging" in path or "draft" in path]


def test_a_mistyped_bucket_is_an_error_and_is_not_made(run_cli, bucket):
    sample().to_parquet(source := f"{bucket}/in.parquet")
    for command, *paths in [("label", source, f"{bucket}x/out"), ("fit", source, f"{bucket}x/model.json")]:
        with pytest.raises(SystemExit, match="no such bucket"):
            run_cli(command, *paths, "--abstain=-1")
    with pytest.raises(SystemExit, match="no bucket"):
        run_cli("count", f"{bucket}x/in", f"{bucket}/store", "--interval=1", "--scheduled")
    assert not fsspec.filesystem("s3", skip_instance_cache=True).exists(f"{bucket}x")


KILLED = """
import os, sys
import s3fs
from fs_distributed.cli import main

call, left = s3fs.S3FileSystem._call_s3, int(sys.argv[1])

async def counted(self, method, *arguments, **options):
    global left
    if method in ("put_object", "copy_object", "delete_object") and options["Key"].startswith("out/"):
        if (left := left - 1) < 0:
            os.kill(os.getpid(), 9)
    return await call(self, method, *arguments, **options)

s3fs.S3FileSystem._call_s3 = counted
main(sys.argv[2:])
"""


def test_a_job_killed_at_any_step_of_replacing_on_s3_leaves_no_mix_and_loses_nothing(run_cli, bucket):
    def rows():
        return len(pd.read_parquet(f"{bucket[5:]}/out", filesystem=fsspec.filesystem("s3", skip_instance_cache=True)))

    for index in range(2):
        sample(100).to_parquet(f"{bucket}/old/{index}.parquet")
        sample(350).to_parquet(f"{bucket}/new/{index}.parquet")
    run_cli("fit", f"{bucket}/old", model := f"{bucket}/model.json", "--abstain=-1")
    repaired = []
    for step in range(20):
        run_cli("label", f"{bucket}/old", f"{bucket}/out", "--model", model, "--overwrite")
        arguments = ("label", f"{bucket}/new", f"{bucket}/out", "--model", model)
        if (status := run(sys.executable, "-c", KILLED, step, *arguments, "--overwrite", check=False).returncode) == 0:
            break
        assert status == -signal.SIGKILL
        if step:
            with pytest.raises(pa.ArrowInvalid):
                rows()
            with pytest.raises(SystemExit, match="being written"):
                run_cli("fit", f"{bucket}/out", f"{bucket}/other.json")
        with pytest.raises(SystemExit, match="exists"):
            run_cli(*arguments)
        repaired.append(rows())
        assert json.loads(run_cli("show", f"{bucket}/out", "--json"))["rows"] == rows()
        assert not [name for name in locate(bucket).files() if "staging" in name]
    assert (repaired, rows()) == ([200] * 3 + [700] * 4, 700)


def test_a_job_that_finds_another_publishing_on_s3_leaves_its_parts_alone(run_cli, bucket, monkeypatch):
    def check_and_lose_the_race(*arguments):
        monkeypatch.setattr(publish, "_check_parts", check)
        run_cli("label", f"{bucket}/first.parquet", f"{bucket}/out", "--abstain=-1")

    sample().to_parquet(f"{bucket}/first.parquet")
    sample(100).to_parquet(f"{bucket}/second.parquet")
    check = publish._check_parts
    monkeypatch.setattr(publish, "_check_parts", check_and_lose_the_race)
    with pytest.raises(SystemExit, match="another job"):
        run_cli("label", f"{bucket}/second.parquet", f"{bucket}/out", "--abstain=-1")
    assert_same_labels(pd.read_parquet(f"{bucket}/out"), EXPECTED)
    assert json.loads(run_cli("show", f"{bucket}/out", "--json"))["rows"] == 2000


@pytest.mark.parametrize("url", ["s3a://bucket/a/b", "s3://bucket/a/b", "memory://a/b"])
def test_a_url_keeps_its_spelling(bucket, url):
    assert (str(locate(url) / "c"), str(locate(url + "/").parent)) == (f"{url}/c", url[:-2])


def test_a_folder_that_cannot_be_read_is_an_error_and_never_a_missing_day(cli, tmp_path, monkeypatch):
    """The system refuses nothing to root, which tests may be, so the refusal is put in where fsspec asks it."""

    def denying(method):
        def denied(self, path, *arguments, **options):
            if str(path).startswith(str(tmp_path / "in" / "day=2")) and (method.__name__ == "ls" or "x" in path[-1]):
                raise PermissionError(13, "Permission denied", path)
            return method(self, path, *arguments, **options)

        return lambda self, path, *a, **o: (denied if isinstance(path, str) else method)(self, path, *a, **o)

    sample().assign(day=sample().id % 2 + 1).to_parquet(tmp_path / "in", partition_cols=["day"])
    for name in ("ls", "info"):
        monkeypatch.setattr(LocalFileSystem, name, denying(getattr(LocalFileSystem, name)))
    for source in ("in", "in/*/*.parquet", "in/day=2", "in/day=2/x"):
        with pytest.raises(SystemExit, match="Permission denied"):
            cli("count", tmp_path / source, tmp_path / "store", "--interval=1", "--scheduled")


def test_a_killed_jobs_staging_is_no_partition_and_a_later_run_removes_it(cli, spark, tmp_path):
    sample().to_parquet(source := tmp_path / "in.parquet")
    script = "import os, sys; from fs_distributed._jobs import targets; from fs_distributed.cli import main\n"
    script += "targets.publish = lambda *arguments: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    arguments = ("label", source, (labels := tmp_path / "labels") / "day=1", "--abstain=-1")
    run(sys.executable, "-c", script, *arguments, check=False)
    cli("label", source, labels / "day=2", "--abstain=-1")
    assert len(list(labels.glob("_*/parts/part-*"))) == 1
    assert spark.read.parquet(str(labels)).count() == 2000
    (earlier := labels / "_day=3.staging-0123456789ab").mkdir()
    sample().to_parquet(earlier / "part-0.parquet")
    assert json.loads(cli("count", labels, tmp_path / "counts.npz", "--json"))["rows"] == 2000
    cli(*arguments)
    assert sorted(path.name for path in labels.iterdir()) == [earlier.name, "day=1", "day=2"]


def delta_table(url, **options):
    """Its files hold three times its rows."""
    frame = sample().assign(day=lambda f: [date(2027, 1, 1 + i % 2) for i in f.id], shop="a b/c=%")
    for _ in range(3):
        deltalake.write_deltalake(url, frame, mode="overwrite", partition_by=["day", "shop"], **options)
    return frame


def test_a_delta_table_is_read_at_one_version_while_it_changes(cli, run_cli, tmp_path, monkeypatch):
    frame, solve = delta_table(table := tmp_path / "table"), job.solve_quietly
    cli("label", table / "day=2027-01-02", tmp_path / "day", "--abstain=-1")
    assert sorted(pd.read_parquet(tmp_path / "day").id) == frame.id[1::2].tolist()
    monkeypatch.setattr(job, "solve_quietly", lambda *given: deltalake.DeltaTable(table).delete() and solve(*given))
    cli("label", table, tmp_path / "out", "--abstain=-1")
    got = pd.read_parquet(tmp_path / "out").sort_values("id")
    assert (got.pop("day").tolist(), set(got.pop("shop"))) == (frame.day.tolist(), {"a b/c=%"})
    assert_same_labels(got, EXPECTED)
    assert json.loads(run_cli("show", tmp_path / "out", "--json"))["snapshot"]["version"] == 2
    with pytest.raises(SystemExit, match="only a table of plain parts"):
        cli("label", tmp_path / "day", table, "--abstain=-1", "--prefix=new_", "--overwrite", "--output-format=csv")


SHOPS = ["a b/c=%", "é:1", None]


def read_table(url, form):
    if form == "delta":
        return deltalake.DeltaTable(url, storage_options={"allow_http": "true"}).to_pandas()
    return pd.concat(
        pd.read_parquet((place := locate(url) / name).fs.open(place.path)).assign(**parse_folders(name.split("/")))
        for name in locate(url).files()
        if "/part-" in name
    )


@pytest.mark.parametrize("form", ["parquet", "delta"])
@pytest.mark.parametrize(("first", "second"), [("dask", "spark"), ("spark", "dask"), ("s3", "s3")])
def test_only_the_partitions_written_are_replaced(run_cli, spark, bucket, tmp_path, form, first, second):
    def label(frame, engine, *options):
        frame.to_parquet(tmp_path / "in.parquet", index=False)
        options = (*options, f"--output-format={form}", f"--engine={engine.replace('s3', 'dask')}")
        run_cli("label", tmp_path / "in.parquet", out, "--abstain=-1", *options)

    out = f"{bucket}/out" if first == "s3" else str(tmp_path / "out 1%")
    frame = sample().assign(shop=pd.array([SHOPS[i % 3] for i in range(2000)], "string"), run=1)
    label(frame, first, "--partition-by=SHOP")
    again = frame[frame.id % 3 != 1][:100].assign(run=2)
    with pytest.raises(SystemExit, match="exists"):
        label(again, second, "--partition-by=shop")
    with pytest.raises(SystemExit, match="partitioned by"):
        label(again, second, "--partition-by=truth", "--overwrite")
    label(again, second, "--partition-by=shop", "--overwrite")
    got = read_table(out, form).sort_values("id")
    expected = pd.concat([fsd.label(frame, abstain=-1)[1::3], fsd.label(again, abstain=-1)]).sort_values("id")
    assert (cells(got.shop), got.run.tolist()) == (cells(expected.shop), expected.run.tolist())
    assert_same_labels(got[list(expected)], expected)
    assert json.loads(run_cli("show", out, "--json"))["rows"] in (100, 2000)
    assert json.loads(run_cli("count", out, tmp_path / "counts.npz", "--json"))["rows"] == len(expected)


def test_a_delta_output_is_replaced_in_one_commit_and_keeps_its_history(cli, tmp_path):
    moment = pd.Timestamp("2027-01-02 03:04:05.678901").as_unit("us")
    others = {"naive": moment, "zoned": moment.tz_localize("Asia/Tokyo"), "price": Decimal("1.25"), "raw": b"\xff"}
    frame = sample().assign(**others, small=np.uint8(200), tags=[["a"]] * 2000)
    frame.to_parquet(source := tmp_path / "in.parquet")
    cli("label", source, out := tmp_path / "out", "--abstain=-1", "--output-format=delta", "--partition-by=truth")
    cli("label", source, out, "--abstain=-1", "--overwrite", "--no-probabilities")
    table = deltalake.DeltaTable(out)
    assert (table.version(), table.metadata().partition_columns) == (1, ["truth"])
    assert [name for name in table.to_pandas() if name.startswith("fs_")] == ["fs_label", "fs_confidence", "fs_n_votes"]
    assert table.to_pandas()[[*others, "small"]].drop_duplicates().to_dict("records") == [others | {"small": 200}]
    assert_same_labels(deltalake.DeltaTable(out, version=0).to_pandas()[list(EXPECTED)], EXPECTED)
    with pytest.raises(SystemExit, match="differ from the output in 'fs_proba_0'"):
        cli("label", source, out, "--abstain=-1", "--overwrite", "--partition-by=truth")
    table.alter.add_constraint({"known": "id >= 0"})
    with pytest.raises(SystemExit, match="constraints"):
        cli("label", source, out, "--abstain=-1", "--overwrite")


def test_more_partitions_than_open_files(run_cli, tmp_path):
    frame = sample().assign(day=lambda f: f.id % 150)
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=500)
    run_cli("label", tmp_path / "in.parquet", tmp_path / "out", "--abstain=-1", "--partition-by=day")
    assert_same_labels(pd.read_parquet(tmp_path / "out")[list(EXPECTED)], EXPECTED)


def test_a_delta_table_on_s3_that_gained_a_column(run_cli, bucket):
    options = {"storage_options": {"aws_allow_http": "true"}}
    deltalake.write_deltalake(f"{bucket}/table", sample()[:500].drop(columns="truth"), **options)
    deltalake.write_deltalake(f"{bucket}/table", sample()[500:], mode="append", schema_mode="merge", **options)
    run_cli("label", f"{bucket}/table", f"{bucket}/out.csv", "--abstain=-1")
    got = pd.read_csv(f"{bucket}/out.csv")
    assert got.pop("truth").count() == 1500
    assert_same_labels(got, EXPECTED.drop(columns="truth"))


@pytest.mark.parametrize(
    ("log", "source", "message"),
    [
        ("metadata/00001-a.metadata.json", "table", "Iceberg"),
        ("metadata/v1.metadata.json", "table/data", "Iceberg"),
        (".hoodie/hoodie.properties", "table/data/*.parquet", "Hudi"),
        ("_delta_log/00000000000000000000.json", "table", "Cannot read the Delta table"),
        ("_delta_log/00000000000000000000.json", "", "holds the Delta table"),
    ],
)
def test_a_table_that_cannot_be_read_by_its_log_is_never_read_as_loose_files(run_cli, tmp_path, log, source, message):
    for name in (log, "data/0.parquet"):
        (file := tmp_path / "lake" / "table" / name).parent.mkdir(parents=True)
        sample().to_parquet(file)
    with pytest.raises(SystemExit, match=message):
        run_cli("label", tmp_path / "lake" / source, tmp_path / "out", "--abstain=-1")


def test_deletion_vectors_are_refused_by_name(run_cli, tmp_path):
    deltalake.write_deltalake(tmp_path / "table", sample(), configuration={"delta.enableDeletionVectors": "true"})
    with pytest.raises(SystemExit, match="deletionVectors"):
        run_cli("label", tmp_path / "table", tmp_path / "out", "--abstain=-1")


def test_orphans_beside_a_streams_log_are_left_out(cli, spark, tmp_path):
    (tmp_path / "in").mkdir()
    sample().to_parquet(tmp_path / "in" / "0.parquet")
    stream = spark.readStream.schema(spark.read.parquet(str(tmp_path / "in")).schema).parquet(str(tmp_path / "in"))
    writer = stream.writeStream.trigger(availableNow=True).partitionBy("truth")
    assert writer.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination(200)
    sample().drop(columns="truth").to_parquet(tmp_path / "sink" / "truth=0" / f"part-{uuid.uuid4()}.parquet")
    cli("label", tmp_path / "sink", tmp_path / "out", "--abstain=-1")
    assert_same_labels(pd.read_parquet(tmp_path / "out")[list(EXPECTED)], EXPECTED)


def test_sparks_parquet_comes_back_with_its_types_and_values(cli, spark, tmp_path):
    sample().to_parquet(tmp_path / "votes.parquet")
    last = "timestamp'9999-12-31 23:59:59.999999'"
    others = [f"{last} AS t", f"named_struct('m', map('k', array({last})), 'n', timestamp_ntz'2027-01-01') AS nested"]
    others += ["1.25BD AS price", "X'00FF' AS bytes"]
    spark.read.parquet(str(tmp_path / "votes.parquet")).selectExpr("*", *others).write.parquet(str(tmp_path / "in"))
    cli("label", tmp_path / "in", tmp_path / "out", "--abstain=-1")
    source, output = (spark.read.parquet(str(tmp_path / name)) for name in ("in", "out"))
    assert output.dtypes[: len(source.columns)] == source.dtypes
    shown = [frame.selectExpr("to_json(struct(t, nested, price, bytes))").distinct() for frame in (source, output)]
    assert shown[0].collect() == shown[1].collect()
    assert_same_labels(output.select(*EXPECTED).toPandas(), EXPECTED)
    found = duckdb.sql(f"SELECT DISTINCT epoch_us(t), price, bytes FROM '{tmp_path}/out/*.parquet'").fetchall()
    moment = pa.scalar(datetime.max.replace(tzinfo=UTC)).value
    assert found == [(moment, Decimal("1.25"), b"\x00\xff")]


def test_arrows_parquet_comes_back_with_its_types_and_values(cli, tmp_path):
    others = {
        f"{unit} {zone}": pa.scalar(1_234_567_891, pa.timestamp(unit, zone))
        for unit in ("ms", "us", "ns")
        for zone in (None, "Asia/Tokyo")
    }
    others |= {
        "hash": pa.scalar(2**64 - 1, pa.uint64()),
        "took": pa.scalar(7, pa.duration("ns")),
        "raw": pa.scalar(b"\xff"),
    }
    others |= {"nested": pa.scalar({"at": [1]}, pa.struct({"at": pa.list_(pa.timestamp("ns"))}))}
    table = pa.table({**sample(), **{name: pa.repeat(cell, 2000) for name, cell in others.items()}})
    pq.write_table(table, source := tmp_path / "in.parquet")
    cli("label", source, tmp_path / "out", "--abstain=-1")
    assert pq.read_table(tmp_path / "out", columns=table.column_names).equals(pq.read_table(source))
    with pytest.raises(SystemExit, match=r"'ns None'.*would lose data"):
        cli("label", source, tmp_path / "delta", "--abstain=-1", "--output-format=delta", "--columns=id,ns*")


def test_columns_chooses_what_is_written_and_reads_no_other(cli, tmp_path):
    table = pa.Table.from_pandas(sample().assign(text="sound"))
    plain = {"compression": None, "use_dictionary": False, "write_statistics": False}
    pq.write_table(table, file := tmp_path / "in.parquet", write_page_checksum=True, **plain)
    file.write_bytes(file.read_bytes().replace(b"sound", b"round", 1))  # Reading this column would fail.
    cli("label", file, tmp_path / "out", "--abstain=-1", "--columns=ID")
    assert_same_labels(pd.read_parquet(tmp_path / "out"), EXPECTED.filter(regex="^(id|fs_)"))


def test_text_from_spark_keeps_microseconds_whatever_the_session_compresses(run_cli, spark, tmp_path):
    moment = pd.Timestamp("2027-01-02 03:04:05.678901", tz="UTC").as_unit("us")
    sample().assign(t=moment).to_parquet(tmp_path / "in.parquet")
    spark.conf.set(setting := "mapreduce.output.fileoutputformat.compress", "true")
    try:
        for name in ("out.csv", "out.jsonl"):
            run_cli("label", tmp_path / "in.parquet", tmp_path / name, "--abstain=-1", "--engine=spark")
            assert (tmp_path / name).read_text().count("03:04:05.678901") == 2000
    finally:
        spark.conf.unset(setting)


def test_catalog_tables_keep_their_place_and_their_sources(run_cli, spark, tmp_path):
    def label(source, output, *options):
        run_cli("label", source, output, "--engine=spark", "--abstain=-1", "--overwrite", *options)

    sample().to_parquet(file := tmp_path / "votes.parquet")
    spark.sql("CREATE DATABASE lake")
    spark.read.parquet(str(file)).write.option("path", str(tmp_path / "votes")).saveAsTable("lake.votes")
    spark.sql("CREATE VIEW lake.some AS SELECT * FROM lake.votes WHERE id < 500")
    for source, output in [("table:lake.some", "table:lake.votes"), (tmp_path / "votes", "table:lake.votes")]:
        with pytest.raises(SystemExit, match="the input"):
            label(source, output)
    with pytest.raises(SystemExit, match="the input"):
        label("table:lake.some", tmp_path / "votes")
    for _ in range(2):
        label("table:lake.some", "table:spark_catalog.lake.few")
    writer = spark.table("lake.few").write.partitionBy("truth").option("path", str(tmp_path / "labels"))
    writer.saveAsTable("lake.labels")
    with pytest.raises(SystemExit, match="differs from the output in 'fs_proba_0'"):
        label(file, "table:lake.labels", "--no-probabilities")
    label(file, "table:lake.labels")
    assert sorted(name for name in os.listdir(tmp_path / "labels") if "=" in name) == ["truth=0", "truth=1"]
    assert spark.catalog.getTable("lake.labels").tableType == "EXTERNAL"
    assert_same_labels(spark.table("lake.labels").select(*EXPECTED).toPandas(), EXPECTED)
    assert (spark.table("lake.votes").count(), spark.table("lake.few").count()) == (2000, 500)
