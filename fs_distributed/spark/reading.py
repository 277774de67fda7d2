"""Reads the listed files with Spark's own readers, to the same rules as the other engine."""

import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_type

from fs_distributed._core.errors import NoInputError, StorageError
from fs_distributed._core.files import Location
from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.csv_dialect import CsvDialect, csv_dialect
from fs_distributed._jobs.tables.listing import InputFile, input_root, list_files, partition_schema
from fs_distributed._jobs.tables.readers import describe
from fs_distributed._jobs.tables.schemas import common_type, spellings
from fs_distributed.spark.errors import marked

_UNEVEN = "_fs_uneven_row"
_BLANKS = "[\\s\ufeff]"


def spark_url(place: Location) -> str:
    return f"file://{place.path}" if place.is_local else str(place)


def read_files(session: Any, source: Location, options: InputOptions) -> Any:
    """Files of one layout are read together, and the layouts are joined by column name."""
    files = list_files(source, options.get("input_format"))
    with ThreadPoolExecutor(16) as pool:
        layouts = list(pool.map(partial(_layout, options), files))
    groups = defaultdict(list)
    for file, layout in zip(files, layouts, strict=True):
        if layout is not None:
            groups[layout, tuple(file.partition)].append(file)
    if not groups:
        raise NoInputError(f"{source} is empty: there are no rows to read.")
    keys = partition_schema(files)
    frames = []
    for (layout, own_keys), group in groups.items():
        urls = [re.sub(r"([\\*?\[\]{}])", r"\\\1", spark_url(file.location)) for file in group]
        reader = partial(_reader, session, source if own_keys else None)
        hive = [types.StructField(key, from_arrow_type(keys.field(key).type)) for key in own_keys]
        if isinstance(layout, CsvDialect):
            frames.append(_read_csv(reader(), urls, layout, hive))
            continue
        load = partial(_load, group[0].format, urls)
        own = [field for field in load(_reader(session, None)).schema.fields if field.name not in own_keys]
        frames.append(load(reader().schema(types.StructType(own + hive))))
    return _union(frames)


def _layout(options: InputOptions, file: InputFile) -> Any:
    if file.format == "csv":
        return csv_dialect(file, options)
    if file.format == "parquet":
        return tuple((field.name, field.type) for field in describe(options, file).schema)
    # Spark infers JSON's types on the executors. Files whose first rows spell their keys alike go together.
    with file.open() as stream:
        return frozenset(re.findall(rb'"([^"]*)"\s*:', stream.read(1 << 12).strip().split(b"\n")[0]))


def _reader(session: Any, partitioned: Location | None) -> Any:
    if partitioned is None:
        return session.read.option("recursiveFileLookup", True)
    return session.read.option("basePath", spark_url(input_root(partitioned)))


def _load(file_format: str, urls: list[str], reader: Any) -> Any:
    return reader.parquet(*urls) if file_format == "parquet" else reader.json(urls, mode="FAILFAST")


def _read_csv(reader: Any, urls: list[str], layout: CsvDialect, hive: list[types.StructField]) -> Any:
    spellings([layout.names])
    cells = [f"_fs_{index}" for index in range(len(layout.names))]
    titled = len(layout.preamble) > 1 or layout.header_lines > 1
    frame = reader.csv(
        urls,
        schema=types.StructType([types.StructField(name, types.StringType()) for name in [*cells, _UNEVEN]] + hive),
        sep=layout.delimiter,
        encoding=layout.encoding,
        escape='"',
        multiLine=True,
        header=not titled,
        columnNameOfCorruptRecord=_UNEVEN,
    )
    blank = functions.coalesce(*cells).isNull() & functions.lit(not layout.keeps_blank_rows)
    squeezed = functions.regexp_replace(functions.concat_ws("", *cells), _BLANKS, "")
    if titled:
        # Spark cannot skip lines, so the title and the header are recognised by what they say.
        blank |= squeezed.isin([re.sub(_BLANKS, "", "".join(row)) for row in layout.preamble])
    message = marked(StorageError(f"Cannot read csv: a row does not have the header's {len(cells)} columns: "))
    failure = functions.raise_error(functions.concat(functions.lit(message), functions.substring(_UNEVEN, 1, 100)))
    keep = functions.when(blank, False).when(functions.col(_UNEVEN).isNull(), True).when(squeezed == "", False)
    frame = frame.filter(keep.otherwise(failure.isNull())).drop(_UNEVEN)
    return frame.toDF(*layout.names, *(field.name for field in hive))


def _union(frames: Sequence[Any]) -> Any:
    spelling = spellings(frame.columns for frame in frames)
    kinds: dict[str, types.DataType] = {}
    for field in (field for frame in frames for field in frame.schema.fields):
        name = spelling[field.name]
        if kinds.setdefault(name, field.dataType) != field.dataType:
            common = common_type(name, to_arrow_type(kinds[name]), to_arrow_type(field.dataType))
            kinds[name] = from_arrow_type(pa.string() if common == pa.large_string() else common)
    if len(frames) == 1:
        return frames[0].toDF(*kinds)

    def conformed(frame: Any) -> Any:
        position = {spelling[name]: f"c{index}" for index, name in enumerate(frame.columns)}
        cells = [functions.expr(position.get(name, "NULL")).cast(kind) for name, kind in kinds.items()]
        return frame.toDF(*position.values()).select(*cells).toDF(*kinds)

    return reduce(lambda one, other: one.union(other), map(conformed, frames))
