"""Reads Parquet with Spark's own reader, to the same rules as the other engine."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_type

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.files import Location
from fs_distributed._jobs.tables.json_values import is_json
from fs_distributed._jobs.tables.listing import InputFile, Listing, input_root
from fs_distributed._jobs.tables.readers.split import Description
from fs_distributed._jobs.tables.schemas import common_type, spell_columns
from fs_distributed.spark.batches import arrow_type
from fs_distributed.spark.errors import marked

_NOT_SPARKS = re.compile(r"timestamp\[(?!us\]|us, tz=UTC\])|\b(uint\d+|time\d+|duration|halffloat|decimal256)\b|^null$")
_ONLY_SPARKS = re.compile(rb'^org.apache.spark.legacy|[tT]ype":"(udt|variant|interval|geo)|__COLLATIONS')


def spark_url(place: Location) -> str:
    return f"file://{place.path}" if place.is_local else str(place)


def literal_urls(files: Iterable[InputFile]) -> list[str]:
    """Spark takes every path for a glob."""
    return [re.sub(r"([\\*?\[\]{}])", r"\\\1", spark_url(file.location)) for file in files]


def needs_arrow(listing: Listing, described: Sequence[Description]) -> bool:
    """Whether Spark would refuse or retype a column, and our own reader can take its place."""
    fields = (field for part in described for field in part.schema)
    return listing.source.is_local and any(is_json(field) or _NOT_SPARKS.search(str(field.type)) for field in fields)


def needs_spark(described: Sequence[Description]) -> bool:
    """Whether Spark wrote what only it reads rightly: vectors, variants, intervals, or dates in the Julian calendar."""
    footers = (part.schema.metadata or {} for part in described)
    return any(_ONLY_SPARKS.search(key + text) for footer in footers for key, text in footer.items() if b"spark" in key)


def read_parquet(session: Any, listing: Listing, described: Sequence[Description]) -> Any:
    """Files of one schema are read together, and the schemas are joined by column name."""
    spelling, keys, groups = spell_columns(listing, described), listing.keys, defaultdict(list)
    for file, part in zip(listing.files, described, strict=True):
        groups[tuple((field.name, field.type) for field in part.schema), tuple(file.partition)].append(file)
    frames = []
    for (_, own_keys), group in groups.items():
        urls = literal_urls(group)
        own = [field for field in _reader(session, None).parquet(urls[0]).schema if field.name not in own_keys]
        hive = [types.StructField(key, from_arrow_type(keys.field(key).type)) for key in own_keys]
        reader = _reader(session, listing.source if own_keys else None)
        frames.append(reader.schema(types.StructType(own + hive)).parquet(*urls))
    return _union(frames, spelling)


def _reader(session: Any, partitioned: Location | None) -> Any:
    reader = session.read.option("parquet.page.verify-checksum.enabled", True)
    if partitioned is None:
        return reader.option("recursiveFileLookup", True)
    return reader.option("basePath", spark_url(input_root(partitioned)))


def _union(frames: Sequence[Any], spelling: Mapping[str, str]) -> Any:
    kinds: dict[str, types.DataType] = {}
    for field in (field for frame in frames for field in frame.schema.fields):
        name = spelling[field.name]
        if kinds.setdefault(name, field.dataType) != field.dataType:
            common = common_type(name, arrow_type(kinds[name]), arrow_type(field.dataType))
            kinds[name] = from_arrow_type(pa.string() if common == pa.large_string() else common)
    if len(frames) == 1:
        return frames[0].toDF(*kinds)

    def conformed(frame: Any) -> Any:
        position = {spelling[name]: index for index, name in enumerate(frame.columns)}
        cells = [
            _cast(f"c{position[name]}", name, frame.schema[position[name]].dataType, kind)
            if name in position
            else functions.lit(None).cast(kind)
            for name, kind in kinds.items()
        ]
        return frame.toDF(*(f"c{index}" for index in position.values())).select(*cells).toDF(*kinds)

    return reduce(lambda one, other: one.union(other), map(conformed, frames))


def _cast(column: str, name: str, own: types.DataType, common: types.DataType) -> Any:
    """Spark would round a long integer to a float without a word."""
    cell = functions.col(column)
    if not (isinstance(own, types.LongType) and isinstance(common, types.FloatType | types.DoubleType)):
        return cell.cast(common)
    failure = ColumnError(f"Column {name!r} is int64 in one file and double in another, which cannot hold its values.")
    exact = cell.isNull() | cell.between(-(2**53), 2**53)
    return functions.when(exact, cell.cast(common)).otherwise(functions.raise_error(marked(failure)))
