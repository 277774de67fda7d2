"""Writes part files through Spark. Text is encoded by our own writers, so that it is the same on both engines."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import Observation, functions

from fs_distributed._api.frame import Frame
from fs_distributed._core.files import Location
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.parquet import spark_url
from fs_distributed.spark.scan_frame import SparkScan


def write_parts(frame: Frame, folder: Location, writer: Writer) -> Written:
    assert isinstance(frame, SparkFrame | SparkScan)
    if writer.kind.format != "parquet" or writer.partition_by:  # Spark has types that Arrow lacks.
        writer.check(frame.schema)
    if isinstance(frame, SparkScan) and folder.is_local:
        return frame.write(folder, writer)
    if writer.part_format == "parquet":
        rows, written = observed(frame, writer.label)
        rows.write.partitionBy(*writer.partition_by).parquet(spark_url(folder))
    else:
        schema = ", ".join(["text string", *(f"{name} long" for name in Written._fields)])
        lines, observation = frame.stream(partial(_lines, writer, frame.schema), schema), Observation()
        lines = lines.observe(observation, *(functions.sum(name).alias(name) for name in Written._fields))
        lines.select("text").write.text(spark_url(folder), compression="none")
        written = partial(_totals, observation)
    for name in folder.files():
        if name.endswith(".crc") and folder.is_local:
            (folder / name).remove()  # Hadoop's own checksums. Polars would take them for data.
        elif name.endswith(".txt") and not writer.single:
            (folder / name).move(folder / (name.removesuffix("txt") + writer.part_format))
    return written()


def observed(frame: Frame, label: str | None) -> tuple[Any, Callable[[], Written]]:
    """The frame as a DataFrame, and its row counts once that has been written."""
    assert isinstance(frame, SparkFrame | SparkScan)
    observation, labeled = Observation(), functions.col(quoted(label)) if label else functions.lit(None)
    metrics = functions.count(functions.lit(1)).alias("rows"), functions.count(labeled).alias("labeled")
    return frame.in_jvm().native.observe(observation, *metrics), partial(_totals, observation)


def _totals(observation: Observation) -> Written:
    return Written(**{name: total or 0 for name, total in observation.get.items()})


def _lines(writer: Writer, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for text, written in writer.text(tables, schema):
        cells = [pa.array([text[:-1].to_pybytes()], pa.string()), *([n] for n in written)]  # Spark ends the last line.
        yield pa.record_batch(cells, ["text", *written._fields])


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
