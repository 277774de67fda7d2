"""Files that our own readers parse, in Spark's Python workers."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from tempfile import NamedTemporaryFile
from typing import Any, cast
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import functions

from fs_distributed._api.frame import Frame, Merge, Reduce, merge_mappings
from fs_distributed._core.files import Location, locate
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.readers.split import Description, Split
from fs_distributed._jobs.tables.scanning import Reader, ScanFrame
from fs_distributed._jobs.tables.schemas import conform, portable_field
from fs_distributed.spark.batches import Stage
from fs_distributed.spark.frame import SparkFrame, file_order, spark_schema
from fs_distributed.spark.map_reduce import map_reduce
from fs_distributed.spark.parquet import literal_urls, spark_url
from fs_distributed.spark.settings import is_connect

_TASK_BYTES, _SMALL_TASKS = 1 << 27, 16
_HADOOP_UNPACKS = (".gz", ".bz2", ".zst")
type Splits = Callable[[Iterable[pa.RecordBatch]], Iterator[Split]]
"""Given a partition's rows, the splits that it is to read."""


@dataclass(frozen=True)
class Tasks:
    frame: Any
    """A partition for each task."""
    splits: Splits
    n_tasks: int

    @staticmethod
    def opening(session: Any, splits: Sequence[Split]) -> Tasks:
        """Whose workers open the files."""
        reached = [replace(split, file=_at(split.file, for_workers(split.file.location))) for split in splits]
        n_tasks = _n_tasks(session, splits)
        return Tasks(session.range(0, len(splits), 1, n_tasks), partial(_numbered, reached), n_tasks)

    @staticmethod
    def carrying(session: Any, splits: Sequence[Split]) -> Tasks:
        """For a store that only the JVM is sure to reach. It carries the bytes, as lines, to the readers."""
        files, n_tasks = {split.file.url: split.file for split in splits}.values(), _n_tasks(session, splits)
        lines = session.read.text(literal_urls(files), lineSep="\n", recursiveFileLookup=True).select(
            functions.input_file_name().alias("url"), functions.col("value").cast("binary"), *file_order()
        )
        lines = lines.repartitionByRange(n_tasks, lines.columns[2]).sortWithinPartitions(*lines.columns[2:])
        by_path: dict[str, list[Split]] = {}
        for split in splits:
            elsewhere = _at(split.file, Location(None, ""))
            by_path.setdefault(_path(spark_url(split.file.location)), []).append(replace(split, file=elsewhere))
        return Tasks(lines.select("url", "value"), partial(_copied, by_path), n_tasks)


def _n_tasks(session: Any, splits: Sequence[Split]) -> int:
    """Spark Connect does not tell its cores."""
    few = _SMALL_TASKS if is_connect(session) else session.sparkContext.defaultParallelism
    n_bytes = sum({split.file.url: split.file.size for split in splits}.values())
    return max(min(len(splits), max(n_bytes // _TASK_BYTES, few)), 1)


def _at(file: InputFile, place: Location) -> InputFile:
    return replace(file, location=place)


def for_workers(place: Location) -> Location:
    """They have no JVM, and reach it through fsspec."""
    return locate(str(place)) if hasattr(place.fs, "jvm") else place


def _numbered(splits: Sequence[Split], batches: Iterable[pa.RecordBatch]) -> Iterator[Split]:
    return (splits[index] for batch in batches for index in batch[0].to_pylist())


def _path(url: str) -> str:
    return re.sub(r"^[^/]*(//[^/]*)?", "", url)


def _copied(by_path: Mapping[str, Sequence[Split]], batches: Iterable[pa.RecordBatch]) -> Iterator[Split]:
    """Each file's splits, pointed at a copy on this worker's disk."""
    lines = (line for batch in batches for line in zip(*batch.to_pydict().values(), strict=True))
    for url, own in groupby(lines, lambda line: line[0]):
        splits = by_path[unquote(_path(url))]
        with NamedTemporaryFile() as copy:
            copy.writelines(line + b"\n" for _, line in own)
            file = _at(splits[0].file, locate(copy.name))
            if url.endswith(_HADOOP_UNPACKS):
                file = replace(file, compression=None)
            if copy.tell() != file.size:
                copy.truncate(copy.tell() - 1)  # The last line may have had no end.
            copy.flush()
            yield from (replace(split, file=file) for split in splits)


class _Undescribed(Split):
    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        raise TypeError("A file is described before it is read.")


def describe_on_executors(
    make: Callable[[Sequence[Split]], Tasks], files: Sequence[InputFile], options: InputOptions
) -> list[Description]:
    tasks = make(list(map(_Undescribed, files)))
    found = map_reduce(tasks.frame, partial(_describe, tasks.splits, options), merge_mappings)
    return [
        replace(found[file.url], splits=[replace(split, file=file) for split in found[file.url].splits])
        for file in files
        if file.url in found  # Unless it is compressed and holds nothing.
    ]


def _describe(splits: Splits, options: InputOptions, batches: Iterable[pa.RecordBatch]) -> dict[str, Description]:
    return {split.file.url: describe(options, split.file) for split in splits(batches)}


class SparkScan(ScanFrame):
    native: Tasks
    by_spark: Callable[[], SparkFrame] | None = None
    """The same rows by Spark's own reader, which is the faster way into the JVM."""

    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        return map_reduce(self.native.frame, self._on_splits(columns, True, step), merge, self.native.n_tasks)

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        return self.in_jvm().shuffle(keys, in_order)

    def stream(self, stage: Stage, schema: Any) -> Any:
        """As `SparkFrame.stream`."""
        return self.native.frame.mapInArrow(self._on_splits(self.columns, False, stage), schema)

    def _on_splits[Result](
        self, names: Sequence[str], as_votes: bool, step: Reduce[Result]
    ) -> Callable[[Iterable[pa.RecordBatch]], Result]:
        return partial(_run, self.native.splits, self.reader, names, as_votes, step)

    def select(self, columns: Sequence[Any]) -> Frame:
        selected = cast(SparkScan, super().select(columns))
        if by_spark := self.by_spark:
            selected.by_spark = lambda: cast(SparkFrame, by_spark().select(columns))
        return selected

    def in_jvm(self) -> SparkFrame:
        if self.by_spark:
            return self.by_spark()
        schema = spark_schema(portable := pa.schema(map(portable_field, self.schema)))
        return SparkFrame(self.stream(partial(_batches, schema.names, portable), schema).toDF(*self.columns))

    def map_tables[Result](self, step: Reduce[Result], merge: Merge[Result]) -> Result:
        """As `SparkFrame.map_tables`."""
        return map_reduce(self.native.frame, self._on_splits(self.columns, False, step), merge, self.native.n_tasks)


def _run[Result](
    splits: Splits,
    reader: Reader,
    names: Sequence[str],
    as_votes: bool,
    step: Reduce[Result],
    batches: Iterable[pa.RecordBatch],
) -> Result:
    return step(table for split in splits(batches) for table in reader(split, names, as_votes))


def _batches(names: Sequence[str], schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for table in tables:
        yield from conform(table, schema, {}, {}).rename_columns(names).combine_chunks().to_batches(1 << 16)
