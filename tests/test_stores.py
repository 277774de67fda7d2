"""Tables where cluster users keep them: on S3, in partitions, in a catalog, and as another engine wrote them."""

import json
import os
import signal
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import deltalake
import duckdb
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import s3fs
from fsspec.implementations.local import LocalFileSystem
from pyiceberg.table import StaticTable
from support import assert_same_labels, cells, run, sample

import fs_distributed as fsd
from fs_distributed._core.files import locate
from fs_distributed._jobs.tables import publish
from fs_distributed._jobs.tables.hive import parse_folders

EXPECTED = fsd.label(sample(), abstain=-1)


def test_every_command_on_s3(cli, run_cli, bucket):
    for index in range(3):
        sample()[index::3].to_parquet(f"{bucket}/in/{index}.parquet", index=False)
    sample().to_csv(f"{bucket}/in.csv.gz", index=False)
    for _ in range(2):
        arguments = ("--abstain=-1", "--overwrite", f"--save-model={bucket}/model.json")
        cli("label", f"{bucket}/in", f"{bucket}/day=1/out[1]", *arguments)
        cli("label", f"{bucket}/in.csv.gz", f"{bucket}/out.csv", *arguments)
    store = fsspec.filesystem("s3", skip_instance_cache=True)
    parts = [path for path in store.find(f"{bucket}/day=1") if "out[1]/part-" in path]
    assert_same_labels(pd.concat(pd.read_parquet(store.open(part)) for part in parts), EXPECTED)
    assert_same_labels(pd.read_csv(f"{bucket}/out.csv"), EXPECTED)
    assert json.loads(run_cli("show", f"{bucket}/day=1/out[1]", "--json"))["rows"] == 2000
    assert json.loads(cli("evaluate", f"{bucket}/day=1/out[1]", "--truth=truth", "--json"))["rows"] == 2000
    for day in ("2027-01-01", "2027-01-02"):
        cli("count", f"{bucket}/in/*.parquet", f"{bucket}/store", f"--interval={day}", "--abstain=-1")
        run_cli("gate", f"{bucket}/store", day)
    run_cli("solve", f"{bucket}/store", f"{bucket}/solved.json", "--window=1")
    cli("report", f"{bucket}/store", f"{bucket}/report.html")
    assert fsd.LabelModel.load(f"{bucket}/solved.json") == fsd.LabelModel.load(f"{bucket}/model.json")
    store.invalidate_cache()
    assert not [path for path in store.find(bucket) if "staging" in path or "draft" in path]


def test_requests_grow_with_the_files_and_not_with_the_columns(run_cli, bucket, monkeypatch):
    async def counted(self, method, *arguments, **options):
        made[-1] += 1
        return await call(self, method, *arguments, **options)

    call, made = s3fs.S3FileSystem._call_s3, [0]
    for n_files, n_lfs in [(2, 5), (2, 200), (4, 5), (8, 5)]:
        for index in range(n_files):
            sample(accuracies=[0.7] * n_lfs).to_parquet(f"{bucket}/{n_files}-{n_lfs}/{index}.parquet")
        made.append(0)
        with monkeypatch.context() as patch:
            patch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
            run_cli("label", f"{bucket}/{n_files}-{n_lfs}", f"{bucket}/out/{n_files}-{n_lfs}", "--abstain=-1")
    _, narrow, wide, four, eight = made
    assert wide <= narrow + 10  # A long footer takes a second request, each time that it is read.
    assert eight - four <= 4 * 16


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


@pytest.mark.slow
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
    script = "import os, sys; from fs_distributed._jobs.targets import folders; from fs_distributed.cli import main\n"
    script += "folders.publish = lambda *arguments: os.kill(os.getpid(), 9); main(sys.argv[1:])"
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


SHOPS = ["a b/c=%", "é:1", None]


def read_table(url, form):
    if form == "delta":
        return deltalake.DeltaTable(url, storage_options={"allow_http": "true"}).to_pyarrow_table().to_pandas()
    if form == "iceberg":
        return StaticTable.from_metadata(url, {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}).scan().to_pandas()
    return pd.concat(
        pd.read_parquet((place := locate(url) / name).fs.open(place.path)).assign(**parse_folders(name.split("/")))
        for name in locate(url).files()
        if "/part-" in name
    )


@pytest.mark.parametrize("form", ["parquet", "delta", "iceberg"])
@pytest.mark.parametrize(("first", "second"), [("dask", "spark"), ("spark", "dask"), ("s3", "s3")])
@pytest.mark.slow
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


def test_more_partitions_than_open_files(run_cli, tmp_path):
    frame = sample().assign(day=lambda f: f.id % 150)
    frame.to_parquet(tmp_path / "in.parquet", row_group_size=500)
    run_cli("label", tmp_path / "in.parquet", tmp_path / "out", "--abstain=-1", "--partition-by=day")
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


@pytest.mark.parametrize("form", ["parquet", "delta", "iceberg"])
def test_each_reader_finds_in_the_output_what_it_finds_in_the_input(cli, spark, tmp_path, form):
    moment = datetime(9999, 12, 31, 23, 59, 59, 999999)
    others = {"naive": moment, "zoned": moment.replace(year=1500, tzinfo=UTC), "day": date(1500, 2, 28), "raw": b"\xff"}
    others |= {"price": Decimal("12345678901234567890.123456789"), "nested": [{"at": [moment, None], "n": 2**62 + 1}]}
    others |= {"map": pa.scalar({"k": Decimal("1.5")}, pa.map_(pa.string(), pa.decimal128(3, 1))), "text": "é\0"}
    table = pa.table({**sample(), **{name: pa.repeat(cell, 2000) for name, cell in others.items()}})
    table = pa.concat_tables([table, pa.table(sample(1))], promote_options="default")
    pq.write_table(table, source := tmp_path / "in.parquet")
    cli("label", source, tmp_path / "out", "--abstain=-1", f"--output-format={form}")
    (part,) = [file for file in (tmp_path / "out").rglob("*part-*.parquet") if pq.read_metadata(file).num_rows]
    shown = f"to_json(struct({', '.join(others)}))"
    for read in (
        lambda file: pq.read_table(file, columns=list(others), coerce_int96_timestamp_unit="us").to_pylist(),
        lambda file: duckdb.sql(f"SELECT COLUMNS({list(others)})::VARCHAR FROM '{file}'").fetchall(),
        lambda file: spark.read.parquet(str(file)).selectExpr(shown).collect(),
    ):
        assert read(part)[-2:] == read(source)[-2:]


def test_a_nested_field_may_be_named_binary(run_cli, tmp_path):
    sample().assign(about=[{"binary": 1}] * 2000).to_parquet(tmp_path / "in.parquet")
    run_cli("label", tmp_path / "in.parquet", tmp_path / "out.jsonl", "--abstain=-1")
    assert (tmp_path / "out.jsonl").read_text().count('{"binary":1}') == 2000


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
