"""On Spark and Spark Connect, beside the bare scan and the bare copy."""

import os
import sys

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


def measure(spark, shape, scratch):
    folder, out = str(shape.folder(scratch)), scratch / "out"
    lfs = [f"lf_{lf}" for lf in range(shape.lfs)]

    def read():
        if shape.kind == "csv":
            return spark.read.csv(folder, ", ".join(f"{lf} tinyint" for lf in lfs), header=True)
        return spark.read.parquet(folder)

    def write(frame):
        frame.write.parquet(str(out))

    def command(run):
        with Job.open(folder, {"abstain": -1, "engine": "spark"}) as job:
            run(job)

    contenders = {
        "scan": lambda: read().selectExpr(*lfs).write.format("noop").mode("overwrite").save(),
        "fit": lambda: fsd.fit(read(), abstain=-1),
        "command fit": lambda: command(lambda job: job.fit(job.read())),
    }
    times = timed(4 if shape == BASE else 2, **contenders)
    contenders = {
        "copy": lambda: write(read()),
        "job": lambda: write(fsd.label(read(), abstain=-1)),
        "command job": lambda: command(lambda job: job.label(out)),
    }
    times |= timed(2 if shape == BASE else 1, out, **contenders)
    return {
        "votes": shape,
        "scan": seconds(times["scan"]),
        "`fit`": ratio(times["fit"] / times["scan"]),
        "`fit` command": ratio(times["command fit"] / times["scan"]),
        "copy": seconds(times["copy"]),
        "`label`": ratio(times["job"] / times["copy"]),
        "`label` command": ratio(times["command job"] / times["copy"]),
    }


def on_session(context, shapes, connect):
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


def connect(context):
    return on_session(context, [BASE], connect=True)
