"""One schema for files that differ in column order, letter case, integer width or set of columns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._core.errors import ColumnError, NoInputError, listed
from fs_distributed._core.votes.columns import is_vote_name, normal_name
from fs_distributed._core.votes.tables import plain_type
from fs_distributed._jobs.tables.json_values import is_json
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.nested import with_children
from fs_distributed._jobs.tables.readers.split import Description

_PORTABLE = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
    **dict.fromkeys([pa.null(), pa.large_string(), pa.string_view()], pa.string()),
    pa.large_binary(): pa.binary(),
    pa.float16(): pa.float32(),
}
_STILL_TRUE = (b"pandas", b"geo")
"""Metadata that holds with more columns. Spark and others keep a whole schema there, and would read by it."""


def spell_columns(listing: Listing, described: Sequence[Description]) -> dict[str, str]:
    """The spellings of a table's columns. A file that belongs to another table would add rows without votes."""
    spelling = _spellings([*(part.schema.names for part in described), listing.keys.names])
    if not any(part.schema for part in described):
        raise NoInputError(f"{listing.source} is empty: there are no rows to read.")
    columns = {part.splits[0].file.url: [spelling[n] for n in part.schema.names] for part in described if part.splits}
    lfs = {name for names in columns.values() for name in names if is_vote_name(name)}
    needed = lfs or set(next(filter(None, columns.values()), []))
    for url, names in columns.items():
        if names and needed.isdisjoint(names):
            raise ColumnError(
                f"{url} has the columns {listed(names)}, and none in common with the {listed(sorted(needed))} of the "
                "files beside it. Move it, or give a glob that leaves it out."
            )
    return spelling


def _spellings(headers: Iterable[Sequence[str]]) -> dict[str, str]:
    """Each column name's one spelling: the first met. Names that one file keeps apart stay apart."""
    headers = list(dict.fromkeys(map(tuple, headers)))
    apart: set[str] = set()
    for names in headers:
        if repeated := [name for name, n in Counter(name.strip() for name in names).items() if n > 1]:
            raise ColumnError(f"More than one column is named {repeated[0]!r}. Rename or drop one.")
        apart.update(name for name, n in Counter(map(normal_name, names)).items() if n > 1)
    first: dict[str, str] = {}
    return {
        name: name.strip() if normal_name(name) in apart else first.setdefault(normal_name(name), name.strip())
        for names in headers
        for name in names
    }


def unify(schemas: Sequence[pa.Schema], spelling: Mapping[str, str]) -> pa.Schema:
    distinct = [schema for index, schema in enumerate(schemas) if not index or schema != schemas[index - 1]]
    if len(distinct) == 1 and all(spelling[name] == name for name in distinct[0].names):
        kept = {key: value for key, value in (distinct[0].metadata or {}).items() if key in _STILL_TRUE}
        return distinct[0].with_metadata(kept) if kept else distinct[0].remove_metadata()
    fields: dict[str, pa.Field] = {}
    for field in (field for schema in distinct for field in schema):
        first = fields.get(name := spelling[field.name], field)
        fields[name] = pa.field(name, common_type(name, first.type, field.type), metadata=first.metadata)
    return pa.schema(fields.values())


def common_type(name: str, one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other:
        return one
    one, other = plain_type(one), plain_type(other)
    try:
        schemas = [pa.schema({name: kind}) for kind in (one, other)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowTypeError, pa.ArrowInvalid:
        if pa.types.is_nested(one) or pa.types.is_nested(other):
            raise ColumnError(
                f"Column {name!r} is {one} in one file and {other} in another. Make them agree."
            ) from None
        return pa.large_string()


def portable_field(field: pa.Field, has_time: bool = False) -> pa.Field:
    """With the type, among the few of Spark, Delta and Iceberg, that holds the same values. Iceberg `has_time`."""
    kind = with_children(plain_type(field.type), partial(portable_field, has_time=has_time))
    if pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        kind = pa.list_(kind.value_field)
    elif pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", kind.tz and "UTC")
    elif pa.types.is_time(kind) and has_time:
        kind = pa.time64("us")
    elif pa.types.is_time(kind) or pa.types.is_duration(kind):
        raise ColumnError(f"Column {field.name!r} is {kind}, for which there is no type here. Write Parquet on Dask.")
    return pa.field(field.name, _PORTABLE.get(kind, kind), metadata=field.metadata if is_json(field) else None)


def conform(table: pa.Table, schema: pa.Schema, spelling: Mapping[str, str], constants: Mapping[str, Any]) -> pa.Table:
    """The table under `schema`, matched by name. A column that it lacks is a constant, or null."""
    if table.schema == schema:
        return table
    found = {spelling.get(name, name): column for name, column in zip(table.column_names, table.columns, strict=True)}
    constants = {spelling.get(name, name): value for name, value in constants.items()}
    columns = [
        _cast(found[field.name], field)
        if field.name in found
        else pa.repeat(pa.scalar(constants.get(field.name)).cast(field.type), table.num_rows)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def _cast(column: pa.ChunkedArray, field: pa.Field) -> pa.ChunkedArray:
    try:
        return column.cast(field.type)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise ColumnError(
            f"Column {field.name!r} is {column.type} in one file and {field.type} in another, or in the output, which "
            f"cannot hold its values ({error}). Make them agree."
        ) from None
