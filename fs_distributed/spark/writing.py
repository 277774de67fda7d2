"""Writes part files through Spark. Text is encoded by our own writers, so that it is the same on both engines."""

import secrets
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Observation, functions

from fs_distributed._api.frame import merge_lists
from fs_distributed._core.files import Location, for_each
from fs_distributed._jobs.tables.writers import Writer, Written, merge_written
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.parquet import spark_url
from fs_distributed.spark.scan_frame import SparkScan, for_workers
from fs_distributed.spark.settings import preferring


def write_from_jvm(frame: SparkFrame | SparkScan, folder: Location, writer: Writer) -> Written:
    observation = Observation()
    if writer.part_format == "parquet":
        rows = frame.in_jvm().native.observe(observation, *row_counts(writer.label))
        # Other readers take Spark's default, INT96, for a time without a zone.
        with preferring(rows.sparkSession, "spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"):
            rows.write.partitionBy(*writer.partition_by).parquet(spark_url(folder))
    else:
        schema = ", ".join(["text string", *(f"{name} long" for name in Written._fields)])
        lines = frame.stream(partial(_lines, writer, frame.schema), schema)
        lines = lines.observe(observation, *(functions.sum(name).alias(name) for name in Written._fields))
        lines.select("text").write.text(spark_url(folder), compression="none")
    for name in folder.files():
        if name.endswith(".crc") and folder.is_local:
            (folder / name).remove()  # Hadoop's own checksums. Polars would take them for data.
        elif name.endswith(".txt") and not writer.single:
            (folder / name).move(folder / (name.removesuffix("txt") + writer.part_format))
    return Written(**{name: total or 0 for name, total in observation.get.items()})


def write_from_python(frame: SparkFrame | SparkScan, folder: Location, writer: Writer) -> Written:
    """No type is lost in the JVM, and Iceberg's files get their ids.

    Each attempt at a task has a folder of its own, and only those whose result Spark kept are moved into place.
    """
    attempts = folder.scratch("draft")
    results = frame.map_tables(partial(_attempt, writer, frame.schema, for_workers(attempts)), merge_lists)
    kept = [(attempts / attempt, name) for attempt, _ in results for name in (attempts / attempt).files()]
    for_each(lambda part: (part[0] / part[1]).move(folder / part[1]), kept)
    return merge_written(written for _, written in results)


def _attempt(
    writer: Writer, schema: pa.Schema, attempts: Location, tables: Iterable[pa.Table]
) -> list[tuple[str, Written]]:
    task = TaskContext.get()
    assert task
    (folder := attempts / secrets.token_hex(8)).make_folder()
    return [(folder.name, writer.write_part(tables, schema, folder, f"part-{task.partitionId():05}"))]


def row_counts(label: str | None) -> list[Any]:
    """The fields of `Written`, as aggregates."""
    labeled = functions.col(quoted(label)) if label else functions.lit(None)
    return [functions.count(functions.lit(1)).alias("rows"), functions.count(labeled).alias("labeled")]


def _lines(writer: Writer, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for text, written in writer.text(tables, schema):
        cells = [pa.array([text[:-1].to_pybytes()], pa.string()), *([n] for n in written)]  # Spark ends the last line.
        yield pa.record_batch(cells, ["text", *written._fields])


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
