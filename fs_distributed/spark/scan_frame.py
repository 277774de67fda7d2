"""Files that our own readers parse, in Spark's Python workers."""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from tempfile import NamedTemporaryFile
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import functions

from fs_distributed._api.frame import Frame, Merge, Reduce, Result, merge_lists, merge_mappings
from fs_distributed._core.files import Location, locate
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.readers.split import Description, Split
from fs_distributed._jobs.tables.scanning import Reader, ScanFrame
from fs_distributed._jobs.tables.schemas import conform, portable_field
from fs_distributed._jobs.tables.writers import Writer, Written, merge_written
from fs_distributed.spark.batches import Stage
from fs_distributed.spark.frame import SparkFrame, file_order, spark_schema
from fs_distributed.spark.map_reduce import map_reduce
from fs_distributed.spark.parquet import literal_urls, spark_url

_TASK_BYTES, _SMALL_TASKS = 1 << 27, 16
_HADOOP_UNPACKS = (".gz", ".bz2", ".zst")
Splits: TypeAlias = Callable[[Iterable[pa.RecordBatch]], Iterator[Split]]
"""Given a partition's rows, the splits that it is to read."""


@dataclass(frozen=True)
class Tasks:
    frame: Any
    """A partition for each task."""
    splits: Splits

    @staticmethod
    def of(session: Any, splits: Sequence[Split]) -> Tasks:
        files = list({split.file.url: split.file for split in splits}.values())
        n_tasks = max(min(len(splits), max(sum(file.size for file in files) // _TASK_BYTES, _SMALL_TASKS)), 1)
        # deltalake has shown that Python reaches a Delta table's store, and Parquet comes here from no other.
        if all(file.location.is_local or file.format == "parquet" for file in files):
            reached = [replace(split, file=_through_fsspec(split.file)) for split in splits]
            return Tasks(session.range(0, len(splits), 1, n_tasks), partial(_numbered, reached))
        # Only the JVM is sure to reach any other store, so it carries the bytes, as lines, to the readers.
        lines = session.read.text(literal_urls(files), lineSep="\n", recursiveFileLookup=True).select(
            functions.input_file_name().alias("url"), functions.col("value").cast("binary"), *file_order()
        )
        lines = lines.repartitionByRange(n_tasks, lines.columns[2]).sortWithinPartitions(*lines.columns[2:])
        by_path: dict[str, list[Split]] = {}
        for split in splits:
            elsewhere = replace(split.file, location=Location(None, ""))
            by_path.setdefault(_path(spark_url(split.file.location)), []).append(replace(split, file=elsewhere))
        return Tasks(lines.select("url", "value"), partial(_copied, by_path))


def _through_fsspec(file: InputFile) -> InputFile:
    return replace(file, location=locate(file.url)) if hasattr(file.location.fs, "jvm") else file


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
            file = replace(splits[0].file, location=locate(copy.name))
            if url.endswith(_HADOOP_UNPACKS):
                file = replace(file, compression=None)
            if copy.tell() != file.size:
                copy.truncate(copy.tell() - 1)  # The last line may have had no end.
            copy.flush()
            yield from (replace(split, file=file) for split in splits)


class _Undescribed(Split):
    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        raise TypeError("A file is described before it is read.")


def describe_on_executors(session: Any, files: Sequence[InputFile], options: InputOptions) -> list[Description]:
    tasks = Tasks.of(session, list(map(_Undescribed, files)))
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

    def map_reduce(self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        return map_reduce(self.native.frame, self._on_splits(columns, True, step), merge)

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        return self.in_jvm().shuffle(keys, in_order)

    def stream(self, stage: Stage, schema: Any) -> Any:
        """As `SparkFrame.stream`."""
        return self.native.frame.mapInArrow(self._on_splits(self.columns, False, stage), schema)

    def _on_splits(
        self, names: Sequence[str], as_votes: bool, step: Reduce[Result]
    ) -> Callable[[Iterable[pa.RecordBatch]], Result]:
        return partial(_run, self.native.splits, self.reader, names, as_votes, step)

    def in_jvm(self) -> SparkFrame:
        schema = spark_schema(portable := pa.schema(map(portable_field, self.schema)))
        return SparkFrame(self.stream(partial(_batches, schema.names, portable), schema).toDF(*self.columns))

    def write(self, folder: Location, writer: Writer) -> Written:
        """From the workers, with no type lost in the JVM.

        Each attempt at a task has a folder of its own, and only those whose result Spark kept are moved into place.
        """
        attempts = folder.scratch("draft")
        step = partial(_attempt, writer, self.schema, attempts)
        results = map_reduce(self.native.frame, self._on_splits(self.columns, False, step), merge_lists)
        for attempt, _ in results:
            for name in (attempts / attempt).files():
                (attempts / attempt / name).move(folder / name)
        return merge_written(written for _, written in results)


def _attempt(
    writer: Writer, schema: pa.Schema, attempts: Location, tables: Iterable[pa.Table]
) -> list[tuple[str, Written]]:
    task = TaskContext.get()
    assert task
    (folder := attempts / secrets.token_hex(8)).make_folder()
    return [(folder.name, writer.write_part(tables, schema, folder, f"part-{task.partitionId():05}"))]


def _run(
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
