"""Reads and writes paths and catalog tables through Spark."""

import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from fs_distributed._api.frame import Frame, merge_lists
from fs_distributed._core.errors import EngineError, OptionError
from fs_distributed._core.files import Location, PathLike, for_each
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.session import Progress, Session, Target
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.readers.split import Description, is_large
from fs_distributed._jobs.tables.scanning import plan
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed._jobs.targets.folders import Folder
from fs_distributed.spark.catalog import SparkCatalog
from fs_distributed.spark.errors import typed_errors
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.map_reduce import map_reduce
from fs_distributed.spark.parquet import needs_arrow, needs_spark, read_parquet
from fs_distributed.spark.scan_frame import SparkScan, Tasks, describe_on_executors
from fs_distributed.spark.settings import is_connect
from fs_distributed.spark.where import filtered
from fs_distributed.spark.writing import write_from_jvm, write_from_python


@contextmanager
def spark_session(
    scheduler: str | None, storage_options: dict[str, Any] | None, progress: Progress | None
) -> Iterator[Session]:
    """The session that spark-submit or the caller set up, untouched; without either, a local one."""
    if scheduler is not None:
        raise OptionError("scheduler= is a Dask address. Give Spark its master through spark-submit.")
    with typed_errors(all_failures=True):
        spark = SparkSession.getActiveSession() or _start()
        yield SparkTables(spark, storage_options, progress)


def _checked(check: Callable[[], object], batches: Iterable[object]) -> list[object]:
    check()
    return [None for _ in batches]


def _start() -> SparkSession:
    builder = SparkSession.builder
    if {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & os.environ.keys():
        return builder.getOrCreate()
    if not shutil.which(f"{home}/bin/java" if (home := os.environ.get("JAVA_HOME")) else "java"):
        raise EngineError(
            "Spark needs Java 17 or later. Install a JDK, such as openjdk-17-jre-headless, or set JAVA_HOME."
        )
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if "SPARK_CONF_DIR" not in os.environ and "PYSPARK_SUBMIT_ARGS" not in os.environ:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", False).config("spark.log.level", "OFF")
    return builder.appName("fs-distributed").getOrCreate()


class SparkTables(Session):
    def __init__(self, spark: Any, storage_options: dict[str, Any] | None, progress: Progress | None) -> None:
        super().__init__(storage_options, progress)
        self.spark, self.catalog = spark, SparkCatalog(spark, self.locate)
        self._is_connect = is_connect(spark)

    def locate(self, path: PathLike) -> Location:
        # Spark Connect has no JVM on this side, so there fsspec has to reach the same paths.
        if isinstance(path, Location) or self._is_connect:
            return super().locate(path)
        from fs_distributed.spark.hadoop import hadoop_location

        return hadoop_location(self.spark, os.fspath(path)) or super().locate(path)

    def on_workers(self, check: Callable[[], object]) -> None:
        pickle.dumps(check)  # Spark would log a failure to do so at length, and change its type.
        map_reduce(self.spark.range(0, 1, 1, 1), partial(_checked, check), merge_lists, n_tasks=1)

    def _only_python_reaches(self, place: Location) -> bool:
        return not (self._is_connect or place.is_local or hasattr(place.fs, "jvm"))

    def read(self, listing: Listing, options: InputOptions) -> Frame:
        # The libraries of Delta and Iceberg have shown that Python reaches their store.
        needs_python = listing.schema is not None or self._only_python_reaches(listing.source)
        tasks = partial(Tasks.opening if needs_python or listing.source.is_local else Tasks.carrying, self.spark)
        # All of such a file is read, to learn its types or where its rows begin.
        if listing.format in ("jsonl", "xlsx") or (listing.format == "csv" and any(map(is_large, listing.files))):
            described = describe_on_executors(tasks, listing.files, options)
        else:
            described = for_each(partial(describe, options), listing.files)
        by_spark = None
        if listing.format == "parquet" and not needs_python and not needs_arrow(listing, described):
            by_spark = partial(self._read_parquet, listing, described)
            if not listing.source.is_local or needs_spark(described):
                return by_spark()
        schema, reader, splits = plan(listing, described)
        scan = SparkScan(tasks(splits), schema, reader)
        scan.by_spark = by_spark
        return scan

    def _read_parquet(self, listing: Listing, described: list[Description]) -> SparkFrame:
        return SparkFrame(filtered(read_parquet(self.spark, listing, described), listing.where))

    def for_target(self, frame: Frame, target: Target) -> Frame:
        is_written_by_python = isinstance(target, Folder) and (
            target.place.is_local or self._only_python_reaches(target.place)
        )
        return frame.in_jvm() if isinstance(frame, SparkScan) and frame.by_spark and not is_written_by_python else frame

    def write(self, frame: Frame, folder: Location, writer: Writer) -> Written:
        assert isinstance(frame, SparkFrame | SparkScan)
        if writer.kind.format != "parquet" or writer.partition_by:  # Spark has types that Arrow lacks.
            writer.check(frame.schema)
        needs_python = writer.kind.format == "iceberg" or self._only_python_reaches(folder)
        if needs_python or (isinstance(frame, SparkScan) and folder.is_local):
            return write_from_python(frame, folder, writer)
        return write_from_jvm(frame, folder, writer)
