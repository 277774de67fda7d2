"""On Spark and Spark Connect, beside the bare scan and the bare copy."""

import os
import sys
from functools import partial

import pyarrow as pa
from harness import BASE, KINDS, Shape, ratio, seconds, timed

import fs_distributed as fsd
from fs_distributed._jobs.job import Job

SHAPES = [
    BASE,
    Shape(1000, parts=1),
    Shape(20_000_000, 3),
    Shape(2_000_000, 200),
    Shape(200_000, 2000),
    Shape(2_000_000, classes=10),
    *KINDS,
    Shape(2_000_000, parts=2000),
]


def read_of(spark, shape, folder):
    if shape.kind == "csv":
        return spark.read.csv(folder, ", ".join(f"lf_{lf} tinyint" for lf in range(shape.lfs)), header=True)
    return spark.read.parquet(folder)


def scan(frame, shape):
    frame.selectExpr(*(f"lf_{lf}" for lf in range(shape.lfs))).write.format("noop").mode("overwrite").save()


def measure_commands(spark, shape, scratch):
    folder, out = str(shape.folder(scratch)), scratch / "out"

    def command(run):
        with Job.open(folder, {"abstain": -1, "engine": "spark"}) as job:
            run(job)

    read = partial(read_of, spark, shape, folder)
    times = timed(3, scan=lambda: scan(read(), shape), fit=lambda: command(lambda job: job.fit(job.read())))
    times |= timed(2, out, copy=lambda: read().write.parquet(str(out)), job=lambda: command(lambda job: job.label(out)))
    return {
        "votes": shape,
        "scan": seconds(times["scan"]),
        "`fit` command": ratio(times["fit"] / times["scan"]),
        "copy": seconds(times["copy"]),
        "`label` command": ratio(times["job"] / times["copy"]),
    }


def measure(spark, shape, scratch):
    read, out = partial(read_of, spark, shape, str(shape.folder(scratch))), scratch / "out"

    def drain(batches):
        yield pa.record_batch({"n": [sum(map(len, batches))]})

    def write(frame):
        frame.write.parquet(str(out))

    contenders = {
        "scan": lambda: scan(read(), shape),
        "fit": lambda: fsd.fit(read(), abstain=-1),
    }
    if shape == BASE:
        contenders["arrow"] = lambda: read().mapInArrow(drain, "n long").collect()
    times = timed(4 if shape == BASE else 2, **contenders)
    contenders = {"copy": lambda: write(read()), "job": lambda: write(fsd.label(read(), abstain=-1))}
    times |= timed(2, out, **contenders)
    return {
        "votes": shape,
        "scan": seconds(times["scan"]),
        "`fit`": ratio(times["fit"] / times["scan"]),
        "fit, ns a vote": f"{1e9 * times['fit'] / shape.rows / shape.lfs:,.1f}",
        "`mapInArrow` / fit": ratio(times["arrow"] / times["fit"]) if "arrow" in times else "",
        "copy": seconds(times["copy"]),
        "`label`": ratio(times["job"] / times["copy"]),
    }


def on_session(context, shapes, connect, measure=measure):
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    builder = SparkSession.builder.remote("local[2]") if connect else SparkSession.builder.master("local[2]")
    settings = {"driver.memory": "6g", "ui.enabled": "false", "ui.showConsoleProgress": "false", "log.level": "ERROR"}
    settings["connect.grpc.binding.address"] = "127.0.0.1"
    spark = builder.config(map={f"spark.{name}": value for name, value in settings.items()}).getOrCreate()
    try:
        for shape in context.chosen(shapes):
            yield measure(spark, shape, context.scratch)
    finally:
        spark.stop()


def classic(context):
    return on_session(context, SHAPES, connect=False)


def commands(context):
    shapes = [Shape(2_000_000, classes=10), Shape(2_000_000, kind="strings"), Shape(20_000_000, 3), BASE]
    return on_session(context, [*shapes, Shape(1000, parts=1)], False, measure_commands)


def connect(context):
    return on_session(context, [BASE], connect=True)
