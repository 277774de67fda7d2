"""What is particular to Spark: plans, ML pipelines, streams, catalogs, Hadoop paths and real clusters."""

import json
import os
import sys

import pandas as pd
import psutil
import pytest
from support import ROOT, assert_same_labels, free_port, run, sample, spark_frame

import fs_distributed as fsd
from fs_distributed.spark.settings import preferring

EXPECTED = fsd.label(sample(), abstain=-1)
JOB, CONFIGS = ROOT / "pipelines" / "spark_job.py", ROOT / "cluster_configs" / "spark"


@pytest.fixture
def votes(tmp_path):
    (tmp_path / "votes").mkdir()
    for part in range(4):
        sample()[part::4].to_parquet(tmp_path / "votes" / f"{part}.parquet", index=False)
    return tmp_path / "votes"


@pytest.mark.parametrize(("method", "n_udfs"), [("auto", 0), ("majority", 1)])
def test_labeling_is_lazy_and_other_columns_stay_in_the_jvm(spark, votes, method, n_udfs):
    frame = spark.read.parquet(str(votes)).selectExpr("*", "named_struct('tags', map('k', array(id))) AS nested")
    model, tracker = fsd.fit(frame, abstain=-1, method=method), spark.sparkContext.statusTracker()
    jobs = tracker.getJobIdsForGroup()
    labeled = fsd.label(frame, model=model)
    assert tracker.getJobIdsForGroup() == jobs
    plan = labeled._jdf.queryExecution().executedPlan().toString()
    udfs = [line for line in plan.splitlines() if "EvalPython" in line]
    assert len(udfs) == n_udfs
    assert all("shiftleft" in udf or "<<" in udf for udf in udfs)
    assert not any(name in udf for name in ("nested", "truth", "c5#", "c7#") for udf in udfs)
    assert labeled.select(*frame.columns).schema == frame.schema
    assert labeled.where("id = 7").first().nested.tags == {"k": [7]}


def test_fitting_computes_no_other_column(spark, votes):
    frame = spark.read.parquet(str(votes)).selectExpr("*", "string(raise_error('computed')) AS other")
    assert fsd.count(frame) == fsd.count(sample())


def test_the_driver_collects_one_result_from_many_partitions(spark, votes, monkeypatch):
    frame, sizes = spark.read.parquet(str(votes)).repartition(70), []
    collect = type(frame).collect
    monkeypatch.setattr(type(frame), "collect", lambda self: (rows := collect(self), sizes.append(len(rows)))[0])
    assert fsd.count(frame) == fsd.count(sample())
    assert sizes == [1]


def test_wide_votes(spark, tmp_path):
    frame = sample(300, accuracies=[0.7] * 130).astype({"lf_3": "int64", "lf_4": "float64"})
    frame.to_parquet(tmp_path / "wide.parquet")
    assert_same_labels(
        fsd.label(spark.read.parquet(str(tmp_path / "wide.parquet")), abstain=-1).toPandas(),
        fsd.label(frame, abstain=-1),
    )


def test_groups_are_never_cut_between_parts(monkeypatch):
    import pyarrow as pa

    from fs_distributed.spark import batches

    monkeypatch.setattr(batches, "_PART_ROWS", 4)
    keys = [0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 2, 3, 3, 4, 5]
    parts = batches.parts(pa.table({"c0": keys}).to_batches(3), ["key"], ["key"])
    assert [part["key"].to_pylist() for part in parts] == [keys[:10], keys[10:]]


def test_a_pipeline_saves_and_loads(spark, votes, tmp_path):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import SQLTransformer

    from fs_distributed.spark.ml import FlyingSquid

    frame = spark.read.parquet(str(votes))
    options = {"abstain": -1, "class_balance": {0: 0.4, 1: 0.6}, "probabilities": False}
    stages = [SQLTransformer(statement="SELECT * FROM __THIS__"), FlyingSquid(**options)]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    pipeline = Pipeline.load(str(tmp_path / "pipeline"))
    pipeline.fit(frame).save(str(tmp_path / "fitted"))
    fitted = PipelineModel.load(str(tmp_path / "fitted"))
    assert_same_labels(fitted.transform(frame).toPandas(), fsd.label(sample(), **options))
    assert stages[1].fit(frame, {stages[1].method: "majority"}).model.method == "majority"


def test_a_stream(spark, votes, tmp_path):
    stream = (
        spark.readStream.schema(spark.read.parquet(str(votes)).schema)
        .option("maxFilesPerTrigger", 2)
        .parquet(str(votes))
    )
    with pytest.raises(fsd.OptionError, match="model="):
        fsd.label(stream, abstain=-1)
    writer = fsd.label(stream, model=fsd.fit(sample(), abstain=-1)).writeStream.trigger(availableNow=True)
    assert writer.start(str(tmp_path / "out"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination(200)
    assert_same_labels(pd.read_parquet(tmp_path / "out"), EXPECTED)


def test_a_setting_that_the_session_forbids_is_done_without(spark):
    static, ansi = "spark.sql.warehouse.dir", "spark.sql.ansi.enabled"
    with preferring(spark, static, "elsewhere"), preferring(spark, ansi, "false"):
        assert (spark.conf.get(static) == "elsewhere", spark.conf.get(ansi)) == (False, "false")
    assert spark.conf.get(ansi) == str(spark.version >= "4").lower()


def test_a_job_leaves_to_spark_what_only_spark_reads(spark, run_cli, tmp_path):
    from pyspark.ml.feature import VectorAssembler

    rows = VectorAssembler(inputCols=["id"], outputCol="features").transform(spark.createDataFrame(sample(200)))
    rows.write.parquet(str(tmp_path / "in"))
    run_cli("label", tmp_path / "in", tmp_path / "out", "--abstain=-1", "--engine=spark")
    assert spark.read.parquet(str(tmp_path / "out")).schema["features"].dataType == rows.schema["features"].dataType


def test_both_engines_write_the_same_times(spark, run_cli, tmp_path):
    when = pd.Timestamp("2027-01-01 12:00")
    sample(200).assign(plain=when, zoned=when.tz_localize("UTC")).to_parquet(tmp_path / "in.parquet")
    for engine in ("dask", "spark"):
        run_cli("label", tmp_path / "in.parquet", tmp_path / engine, "--abstain=-1", f"--engine={engine}")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "dask"), pd.read_parquet(tmp_path / "spark"))


def test_a_task_that_runs_twice_doubles_no_row(spark, run_cli, tmp_path, monkeypatch):
    from fs_distributed.spark import writing

    def twice(*arguments, attempt=writing._attempt):
        tables = list(arguments[-1])
        attempt(*arguments[:-1], tables)  # Spark keeps no result of this one, as of a lost or a slower attempt.
        return attempt(*arguments[:-1], tables)

    monkeypatch.setattr(writing, "_attempt", twice)
    sample(200).to_parquet(tmp_path / "in.parquet")
    run_cli("label", tmp_path / "in.parquet", tmp_path / "out", "--abstain=-1", "--engine=spark")
    assert pd.read_parquet(tmp_path / "out").id.tolist() == list(range(200))


def test_catalog_tables(spark, run_cli, tmp_path):
    spark.sql("CREATE DATABASE weak")
    spark_frame(spark, sample().rename(columns={"lf_0": "lf_it's_${x}"})).write.saveAsTable("weak.votes")
    arguments = ("label", "table:weak.votes", "table:weak.labels", "--engine=spark")
    run_cli(*arguments, "--abstain=-1", "--method=majority")
    with pytest.raises(SystemExit, match="exists"):
        run_cli(*arguments, "--abstain=-1")
    with pytest.raises(SystemExit, match="the input"):
        run_cli("label", "table:weak.votes", "table:WEAK.votes", "--engine=spark", "--overwrite")
    run_cli(*arguments, "--abstain=-1", "--overwrite")
    other = fsd.fit(sample().replace(1, 2).rename(columns={"lf_0": "lf_it's_${x}"}), abstain=-1)
    other.save(tmp_path / "other.json")
    with pytest.raises(SystemExit, match="never saw"):
        run_cli(*arguments, "--overwrite", "--model", tmp_path / "other.json")
    assert [table.name for table in spark.catalog.listTables("weak")] == ["labels", "votes"]
    assert_same_labels(spark.table("weak.labels").toPandas().rename(columns={"lf_it's_${x}": "lf_0"}), EXPECTED)
    record = json.loads(spark.sql("SHOW TBLPROPERTIES weak.labels ('fs_distributed.run')").first().value)
    assert (record["rows"], record["model_file"]["model"]["lfs"][-1]) == (2000, "lf_it's_${x}")


@pytest.mark.parametrize("renames", ["folders", "files"])
def test_paths_that_only_hadoop_reaches(spark, run_cli, votes, tmp_path, monkeypatch, renames):
    if renames == "files":  # As s3a does.
        monkeypatch.setattr("fs_distributed.spark.hadoop._WITH_FOLDERS", ())
    spark.conf.set(f"fs.viewfs.mounttable.{renames}.link./data", tmp_path.as_uri())
    root = f"viewfs://{renames}/data"
    for _ in range(2):
        run_cli(
            "label",
            f"{root}/votes",
            f"{root}/out",
            "--abstain=-1",
            "--engine=spark",
            "--overwrite",
            f"--save-model={root}/m.json",
        )
    assert_same_labels(pd.read_parquet(tmp_path / "out"), EXPECTED)
    assert fsd.LabelModel.load(tmp_path / "m.json") == fsd.fit(sample(), abstain=-1)
    assert not list(tmp_path.glob("_*"))


@pytest.mark.parametrize("ending", ["csv", "csv.gz", "csv.xz", "txt", "jsonl", "xlsx"])
@pytest.mark.slow
def test_any_format_on_a_store_that_only_hadoop_reaches(spark, run_cli, tmp_path, ending):
    (tmp_path / "in").mkdir()
    frame = sample().assign(text="é,\r\nb\n")
    for name, part in (("part 2+", frame[:900]), ("part 10", frame[900:])):
        path = tmp_path / "in" / f"{name}.{ending}"
        if ending == "jsonl":
            part.to_json(path, orient="records", lines=True)
        elif ending == "xlsx":
            part.assign(text="é,_x000D_\nb\n").to_excel(path, index=False)
        else:
            part.to_csv(path, index=False, encoding="utf-16" if ending == "txt" else "utf-8-sig")
    spark.conf.set(f"fs.viewfs.mounttable.{(table := ending.replace('.', ''))}.link./data", tmp_path.as_uri())
    run_cli("label", f"viewfs://{table}/data/in", f"viewfs://{table}/data/out.jsonl", "--abstain=-1", "--engine=spark")
    got = pd.read_json(tmp_path / "out.jsonl", lines=True).astype({"id": int})
    assert (got.id.tolist(), got.pop("text").tolist()) == (frame.id.tolist(), frame.text.tolist())
    assert_same_labels(got, EXPECTED)


def test_the_command_line_on_spark_connect(connect, run_cli, votes, tmp_path):
    run_cli("label", votes, tmp_path / "out", "--abstain=-1", "--engine=spark")
    assert_same_labels(pd.read_parquet(tmp_path / "out"), EXPECTED)
    sample().to_json(tmp_path / "in.json", orient="records")
    run_cli("label", tmp_path / "in.json", tmp_path / "out.csv", "--abstain=-1", "--engine=spark")
    assert_same_labels(pd.read_csv(tmp_path / "out.csv"), EXPECTED)


def test_a_missing_java_or_pyspark_says_what_to_install(votes, tmp_path):
    script = "import sys; {}; from fs_distributed.cli import main; main(sys.argv[1:])"
    arguments = ("label", votes, tmp_path / "out", "--engine=spark")
    no_java = run(sys.executable, "-c", script.format("pass"), *arguments, check=False, env={"PATH": str(tmp_path)})
    no_spark = run(sys.executable, "-c", script.format("sys.modules['pyspark'] = None"), *arguments, check=False)
    assert no_java.stderr.startswith("Error: Spark needs Java")
    assert no_spark.stderr.startswith("Error: pyspark is not installed")


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    """spark-submit to a real standalone master and worker."""
    folder, port = tmp_path_factory.mktemp("standalone"), free_port()
    env = {**os.environ, "SPARK_MASTER_PORT": str(port), "SPARK_RUN_DIR": str(folder)}
    master = run(CONFIGS / "standalone.sh", "start", env=env).stdout.strip()
    command = ("spark-submit", "--properties-file", CONFIGS / "standalone.properties", "--master", master)
    yield lambda *arguments, **options: run(*command, *arguments, cwd=folder, **options)
    daemons = [psutil.Process(int(file.read_text())) for file in folder.glob("*.pid")]
    run(CONFIGS / "standalone.sh", "stop", env=env)
    assert (len(daemons), psutil.wait_procs(daemons, timeout=20)[1]) == (2, [])


@pytest.mark.slow
def test_an_executor_killed_mid_count_changes_nothing(submit, votes, tmp_path):
    (tmp_path / "kill.py").write_text(f"""
import os, pathlib, psutil
import fs_distributed as fsd

@fsd.labeling_function(vectorized=True)
def last(frame):
    flag = pathlib.Path({str(tmp_path / "killed")!r})
    if (frame["id"] == 3).any() and not flag.exists():
        flag.touch()
        executor = next(p for p in psutil.Process().parents() if "ExecutorBackend" in " ".join(p.cmdline()))
        executor.kill()
        os._exit(1)
    return frame["lf_0"]
""")
    submit(JOB, "count", votes, tmp_path / "counts.npz", "--abstain=-1", "--functions", tmp_path / "kill.py")
    assert (tmp_path / "killed").exists()
    assert fsd.VoteCounts.load(tmp_path / "counts.npz") == fsd.count(
        sample().assign(lf_last=lambda f: f.lf_0), abstain=-1
    )


@pytest.mark.slow
def test_spark_submit_fails_with_one_line(submit, votes, tmp_path):
    done = submit(JOB, "label", votes, tmp_path / "out", "--lfs=rule_*", check=False)
    assert done.returncode == 1
    assert "Error: lfs='rule_*' matches no column" in done.stdout + done.stderr
    assert "Traceback" not in done.stdout + done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_spark_submit_with_a_packed_environment(submit, votes, tmp_path):
    """The executors run the archive's Python, which has the project installed from a built wheel."""
    run(CONFIGS / "pack-environment.sh", archive := tmp_path / "environment.tar.gz")
    (tmp_path / "where.py").write_text(
        "import fs_distributed\n@fs_distributed.labeling_function(vectorized=True)\n"
        "def where(frame):\n    assert '/environment/' in fs_distributed.__file__\n    return [None] * len(frame)"
    )
    pythons = (
        "--conf=spark.pyspark.python=./environment/bin/python",
        f"--conf=spark.pyspark.driver.python={sys.executable}",
    )
    job = (JOB, "label", votes, tmp_path / "out", "--abstain=-1", "--functions", tmp_path / "where.py")
    submit(f"--archives={archive}#environment", *pythons, *job)
    assert_same_labels(pd.read_parquet(tmp_path / "out").drop(columns="lf_where"), EXPECTED)
