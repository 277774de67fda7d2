"""Files as one table: a schema for them all, and a Frame whose tasks each stream Arrow tables from a source."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame, Step
from fs_distributed._core.votes.tables import append_columns, plain_type
from fs_distributed._jobs.tables.json_values import Shape
from fs_distributed._jobs.tables.listing import Listing
from fs_distributed._jobs.tables.readers.split import Description, Split
from fs_distributed._jobs.tables.schemas import conform, spell_columns, unify
from fs_distributed._jobs.tables.where import Where

type Reader = Callable[[Any, Sequence[str], bool], Iterable[pa.Table]]
"""Given a source, column names, and whether they are only read as votes: the source's tables."""


def plan(listing: Listing, described: Sequence[Description]) -> tuple[pa.Schema, Reader, list[Split]]:
    """The table's schema, and a reader whose sources are the splits."""
    splits = [split for part in described for split in part.splits]
    schema, reader = _whole(listing, described)
    if listing.where is None:
        return schema, reader, splits
    where = listing.where.bind(schema.names)
    for predicate in where.predicates():
        predicate.operands(schema.field(predicate.column).type)  # It refuses a value of another kind.
    return schema, partial(_filter, reader, where), [split.narrowed(where) for split in splits]


def _whole(listing: Listing, described: Sequence[Description]) -> tuple[pa.Schema, Reader]:
    if listing.schema is not None:
        named = {name: name for name in listing.schema.names}
        return listing.schema, partial(_read, listing.schema, named, named)
    spelling = spell_columns(listing, described)
    shapes = defaultdict[str, Shape](Shape)
    for name, shape in (pair for part in described for pair in part.shapes.items()):
        shapes[spelling[name]].merge(shape)
    schemas = [part.schema for part in described]
    if shapes:
        schemas = [pa.schema([shape.field(name) for name, shape in shapes.items()])]
    schema = unify(schemas + [keys for keys in [listing.keys] if keys], spelling)
    own = {name: spelling[name] for part in described for name in part.schema.names}
    return schema, partial(_read, schema, spelling, own)


def _read(
    schema: pa.Schema,
    spelling: Mapping[str, str],
    own: Mapping[str, str],
    split: Split | None,
    names: Sequence[str],
    as_votes: bool,
) -> Iterator[pa.Table]:
    if split is None:
        return
    chosen = set(names)
    wanted = schema if list(names) == schema.names else pa.schema([schema.field(name) for name in names])
    for table in split.read({name: schema.field(to) for name, to in own.items() if to in chosen}, as_votes):
        ready = as_votes and table.column_names == wanted.names
        yield table if ready else conform(table, wanted, spelling, split.file.partition)


def _filter(reader: Reader, where: Where, source: Any, names: Sequence[str], as_votes: bool) -> Iterator[pa.Table]:
    # Read as votes, a tested column could come in another file's type.
    tested = [predicate.column for predicate in where.predicates()]
    for table in reader(source, list(dict.fromkeys([*names, *tested])), False):
        passes = _passes(where, table)
        yield table.select(names) if passes.all() else table.select(names).filter(passes)


def _passes(where: Where, table: pa.Table) -> Any:
    return where.fold(lambda predicate: predicate.mask(table[predicate.column]))


class ScanFrame(Frame):
    """Arrow in and Arrow out, so that no column is ever converted. `native` is the engine's tasks."""

    def __init__(self, native: Any, schema: pa.Schema, reader: Reader) -> None:
        super().__init__(native)
        self.schema, self.reader = schema, reader

    @property
    def columns(self) -> list[Any]:
        return list(self.schema.names)

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        extended = pa.schema([*self.schema, *schema], self.schema.metadata)
        return type(self)(self.native, extended, partial(_with_columns, self.reader, columns, step, schema.names))

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema, kept: Sequence[Any]) -> Frame:
        keys = [key.with_type(plain_type(key.type)) for key in map(self.schema.field, kept)]
        return type(self)(self.native, pa.schema([*keys, *schema]), partial(_map_partition, self.reader, columns, step))

    def select(self, columns: Sequence[Any]) -> Frame:
        return type(self)(self.native, pa.schema([self.schema.field(name) for name in columns]), self.reader)


def _with_columns(
    reader: Reader,
    needed: Sequence[str],
    step: Step,
    added: Sequence[str],
    source: Any,
    names: Sequence[str],
    as_votes: bool,
) -> Iterator[pa.Table]:
    passed = [name for name in names if name not in added]
    for table in reader(source, list(dict.fromkeys([*passed, *needed])), False):
        extended = append_columns(table, step(table))
        yield extended if extended.column_names == list(names) else extended.select(names)


def _map_partition(
    reader: Reader, needed: Sequence[str], step: Step, source: Any, names: Sequence[str], as_votes: bool
) -> Iterator[pa.Table]:
    return (step(table).select(names) for table in reader(source, needed, False))
