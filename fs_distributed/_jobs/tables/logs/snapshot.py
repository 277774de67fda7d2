"""What a log says of its table, whatever the table's format."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
from numpy.typing import NDArray

from fs_distributed._core.errors import FlyingSquidError, StorageError, require_extra
from fs_distributed._core.files import Location
from fs_distributed._jobs.tables.nested import with_children

RECORD = "fs_distributed"
"""The key, in a commit, of the record of what made it."""
_LIBRARIES = {"Delta": "deltalake", "Iceberg": "pyiceberg"}


@dataclass(frozen=True)
class FieldIds:
    """A renamed column keeps its id, and one that is dropped and added again gets a new one."""

    names: Mapping[int, str]
    ids: Mapping[tuple[str, ...], int]
    """By a field's path in the files."""
    in_files: bool
    """Whether an id that a file gives counts before `ids`."""

    def renamed(self, field: pa.Field, above: tuple[str, ...] = ()) -> pa.Field:
        """A file's field under today's names. A dropped one gets a name that no column has."""
        path, own = (*above, field.name), (field.metadata or {}).get(b"PARQUET:field_id")
        name = self.names.get(int(own) if own and self.in_files else self.ids.get(path, -1), f"\0{field.name}")
        return pa.field(name, with_children(field.type, partial(self.renamed, above=path)), field.nullable)


class LiveFile(NamedTuple):
    size: int
    partition: dict[str, Any] | None = None
    """None if its folders say."""
    deleted: Callable[[Location], NDArray[Any]] | None = None
    """Given where a worker finds the file, the positions of its deleted rows."""


class Snapshot(NamedTuple):
    root: Location
    files: dict[str, LiveFile]
    """By path."""
    schema: pa.Schema | None = None
    record: dict[str, Any] | None = None
    """What tells this snapshot from the table's others."""
    field_ids: FieldIds | None = None
    made_by: str | None = None
    """The record in its commit, if that was a job's."""


@contextmanager
def table_errors(action: str, kind: str, table: object) -> Iterator[None]:
    require_extra(kind.lower(), _LIBRARIES[kind])
    try:
        yield
    except FlyingSquidError:
        raise
    except Exception as error:  # Neither library's errors have a common class.
        reason = " ".join(str(error).split())[:300].rstrip(".")
        raise StorageError(f"Cannot {action} the {kind} table {table}: {reason}.") from None
