"""Reads and writes paths and catalog tables through Spark."""

import glob
import os
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import Observation, SparkSession, functions, types

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import EngineError, OptionError, StorageError
from fs_distributed._core.files import Location, PathLike
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.session import Progress, Session, Target, Written
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.publish import exists_error, scratch_folder
from fs_distributed._jobs.tables.writers import check_flat
from fs_distributed.spark.errors import typed_errors
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.reading import read_files, spark_url

RECORD_PROPERTY = "fs_distributed.run"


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

    def read(self, source: Location, options: InputOptions) -> Frame:
        return SparkFrame(read_files(self.spark, source, options))

    def write(self, frame: Frame, folder: Location, kind: FileKind, header: bool, label: str | None) -> Written:
        fields = frame.native.schema.fields
        check_flat(
            (
                f.name
                for f in fields
                if not isinstance(f.dataType, types.AtomicType) or f.dataType == types.BinaryType()
            ),
            kind,
        )
        observed, written = _observed(frame, label)
        if kind.format == "csv":
            keep_spaces = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
            observed.write.csv(spark_url(folder), sep=kind.delimiter, header=header, escape='"', **keep_spaces)
        elif kind.format == "jsonl":
            observed.write.json(spark_url(folder), ignoreNullFields=False)
        else:
            observed.write.parquet(spark_url(folder))
        for checksum in folder.fs.glob(f"{glob.escape(folder.path)}/.*.crc") if folder.is_local else ():
            folder.fs.rm(checksum)  # Hadoop's own, on local disks only. Polars would take them for data.
        return written()

    def read_catalog(self, name: str) -> Frame:
        if not self.spark.catalog.tableExists(name):
            raise StorageError(f"The catalog has no table {name!r}.")
        return SparkFrame(self.spark.table(_identifier(name)))

    @contextmanager
    def catalog_target(self, name: str, source: str, overwrite: bool) -> Iterator[Target]:
        if self.spark.catalog.tableExists(name):
            if not overwrite:
                raise exists_error(f"The table {name!r}")
            if source and self._identity(source) == self._identity(name):
                raise StorageError(f"Writing the table {name!r} would replace the input. Choose another output.")
        target = _Table(self.spark, name)
        with scratch_folder(self.locate(self.spark.conf.get("spark.sql.warehouse.dir")) / "fs") as target.scratch:
            yield target

    def _identity(self, name: str) -> str:
        table = self.spark.catalog.getTable(name)
        return str((table.catalog, table.namespace, table.name)).casefold()


def _observed(frame: Frame, label: str | None) -> tuple[Any, Callable[[], Written]]:
    """The frame, and its row counts once it has been written."""
    observation, labeled = Observation(), functions.col(_quoted(label)) if label else functions.lit(None)
    metrics = functions.count(functions.lit(1)).alias("rows"), functions.count(labeled).alias("labeled")
    return frame.native.observe(observation, *metrics), lambda: Written(**observation.get)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _identifier(name: str) -> str:
    return ".".join(_quoted(part.strip("`")) for part in name.split("."))


class _Table(Target):
    """Written under another name and renamed, because overwriting a table in place drops it first."""

    def __init__(self, spark: Any, name: str) -> None:
        self._spark, self._name = spark, name

    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        sql, suffix = self._spark.sql, uuid.uuid4().hex[:12]
        name, staged, previous = (
            _identifier(self._name.rstrip("`") + end) for end in ("", f"_staging_{suffix}", f"_previous_{suffix}")
        )
        observed, written = _observed(frame, label)
        try:
            observed.write.saveAsTable(staged)
            literal = record(written()).replace("\\", "\\\\").replace("'", "\\u0027").replace("$", "\\u0024")
            sql(f"ALTER TABLE {staged} SET TBLPROPERTIES ('{RECORD_PROPERTY}' = '{literal}')")
            if replacing := self._spark.catalog.tableExists(name):
                sql(f"ALTER TABLE {name} RENAME TO {previous}")
            try:
                sql(f"ALTER TABLE {staged} RENAME TO {name}")
            except BaseException:
                if replacing:
                    sql(f"ALTER TABLE {previous} RENAME TO {name}")
                raise
            sql(f"DROP TABLE IF EXISTS {previous}")
        finally:
            sql(f"DROP TABLE IF EXISTS {staged}")
        return written()
