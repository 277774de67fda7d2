"""Reads and writes paths and catalog tables through Spark."""

import os
import posixpath
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import EngineError, OptionError, StorageError
from fs_distributed._core.files import Location, PathLike, exists_error, for_each
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.session import Progress, Session, Target
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.publish import clean_up, holds, scratch_folder
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.scanning import plan
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed.spark.catalog import CatalogTable, identifier
from fs_distributed.spark.errors import typed_errors
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.parquet import needs_arrow, read_parquet
from fs_distributed.spark.scan_frame import SparkScan, Tasks, describe_on_executors
from fs_distributed.spark.writing import write_parts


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
        self.spark = spark

    def locate(self, path: PathLike) -> Location:
        # Spark Connect has no JVM on this side, so there fsspec has to reach the same paths.
        if isinstance(path, Location) or "connect" in type(self.spark).__module__:
            return super().locate(path)
        from fs_distributed.spark.hadoop import hadoop_location

        return hadoop_location(self.spark, os.fspath(path))

    def read(self, listing: Listing, options: InputOptions) -> Frame:
        if listing.format in ("jsonl", "xlsx"):  # All of such a file is read to learn its types.
            described = describe_on_executors(self.spark, listing.files, options)
        else:
            described = for_each(partial(describe, options), listing.files)
        if listing.format == "parquet" and listing.schema is None and not needs_arrow(listing, described):
            return SparkFrame(read_parquet(self.spark, listing, described))
        schema, reader, splits = plan(listing, described)
        return SparkScan(Tasks.of(self.spark, splits), schema, reader)

    def write(self, frame: Frame, folder: Location, writer: Writer) -> Written:
        return write_parts(frame, folder, writer)

    def read_catalog(self, name: str) -> Frame:
        if not self.spark.catalog.tableExists(name):
            raise StorageError(f"The catalog has no table {name!r}.")
        return SparkFrame(self.spark.table(identifier(name)))

    def catalog_folders(self, name: str) -> list[Location]:
        folders = {posixpath.dirname(url) for url in self.read_catalog(name).native.inputFiles()}
        return [self.locate(unquote(url)) for url in folders]

    @contextmanager
    def catalog_target(self, name: str, source: str, inputs: Iterable[Location], overwrite: bool) -> Iterator[Target]:
        target = CatalogTable(self.spark, name)
        if target.details:
            if not overwrite:
                raise exists_error(f"The table {name!r}")
            place = self.locate(target.details["Location"]) if "Location" in target.details else None
            if target.is_read_by(source) or (place and any(holds(place, folder) for folder in inputs)):
                raise StorageError(f"Writing the table {name!r} would replace the input. Choose another output.")
        clean_up(beside := self.locate(self.spark.conf.get("spark.sql.warehouse.dir")) / "fs")
        with scratch_folder(beside) as target.scratch:
            yield target
