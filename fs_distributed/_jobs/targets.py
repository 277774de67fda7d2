"""Where a job's table goes: one file, a folder of parts or of partitions, a Delta table or a catalog table."""

import posixpath
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import OptionError, StorageError, listed, require_extra
from fs_distributed._core.files import Location, exists_error
from fs_distributed._core.options import choice
from fs_distributed._core.votes.columns import find_columns, normal_name
from fs_distributed._jobs.session import CATALOG, Session, Target
from fs_distributed._jobs.tables import delta
from fs_distributed._jobs.tables.formats import FOLDER_FORMATS, FileKind
from fs_distributed._jobs.tables.hive import parse_folders
from fs_distributed._jobs.tables.publish import (
    check_apart,
    check_claim,
    check_replaceable,
    clean_up,
    publish,
    renames_folders,
    resolved,
    scratch_folder,
)
from fs_distributed._jobs.tables.record import write_record, write_sidecar
from fs_distributed._jobs.tables.schemas import portable_field
from fs_distributed._jobs.tables.writers import Writer, Written, excel, merge_written

Record = Callable[[Written], str]


@contextmanager
def table_target(
    session: Session, output: str, source: str, inputs: Iterable[Location], options: Mapping[str, Any]
) -> Iterator[Target]:
    """Refuses a bad target at once. Nothing shows at it before `publish` has finished."""
    overwrite, wanted, keys = options.get("overwrite", False), options.get("output_format"), options.get("partition_by")
    keys = [keys] if isinstance(keys, str) else keys or []
    if output.startswith(CATALOG):
        if keys:
            raise OptionError("A catalog table has its own partitioning. Create it with that, and drop partition_by=.")
        source_table = source.removeprefix(CATALOG) if source.startswith(CATALOG) else ""
        with session.catalog_target(output.removeprefix(CATALOG), source_table, inputs, overwrite) as table:
            yield table
        return
    place = session.locate(output)
    named = FileKind.of(place.name)
    if named.format == "npy":
        raise OptionError(f"{place.name!r} would have no room for names or nulls. Write Parquet, CSV, JSON or Excel.")
    if wanted is not None and choice("output_format", wanted, FOLDER_FORMATS) != (named.format or wanted):
        raise OptionError(f"output_format={wanted!r} contradicts the name {place.name!r}.")
    check_apart(place, inputs)
    clean_up(place := resolved(place))
    kind = named._replace(format=named.format or wanted or ("delta" if (place / delta.LOG).exists() else "parquet"))
    if keys and kind.format not in ("parquet", "delta"):
        raise OptionError(f"partition_by= is for Parquet and Delta, and the output is {kind.format}.")
    form = _Delta if kind.format == "delta" else _Partitions if keys else _Folder
    form = form if named.format in (None, "parquet") else _File
    token = f"-{secrets.token_hex(8)}" if form is _Delta or not renames_folders(place) else ""
    target = form(session, place, Writer(kind, single=form is _File, token=token), keys, overwrite)
    target.check()
    with scratch_folder(place) as target.scratch:
        yield target


@dataclass
class _Folder(Target):
    session: Session
    place: Location
    writer: Writer
    keys: Sequence[str]
    overwrite: bool

    def check(self) -> None:
        check_replaceable(self.place, self.overwrite)

    def publish(self, frame: Frame, label: str | None, record: Record) -> Written:
        keys = find_columns(frame.columns, self.keys, "partition_by= names")
        self.writer = replace(self.writer, label=label, partition_by=keys)
        written = self.session.write(frame, self.scratch / "parts", self.writer)
        check_claim(self.scratch)
        written = self._finish(frame, self.scratch / "parts", written, record)
        self.session.announce(f"Published {written.rows:,} rows")
        return written

    def _finish(self, frame: Any, parts: Location, written: Written, record: Record) -> Written:
        write_record(parts, self.writer.kind, record(written))
        publish(parts, self.place, self.overwrite)
        return written


class _File(_Folder):
    def check_size(self, n_rows: float, n_columns: int) -> None:
        if self.writer.kind.format == "xlsx":
            excel.check_size(n_rows, n_columns)

    def _finish(self, frame: Any, parts: Location, written: Written, record: Record) -> Written:
        self.check_size(written.rows, len(frame.columns))
        written = merge_written([written, self.writer.join(parts, frame.columns, joined := self.scratch / "joined")])
        content = record(written)
        publish(joined, self.place, self.overwrite)
        write_sidecar(self.place, content)
        return written


class _Partitions(_Folder):
    """Each partition that has rows is published as a folder of its own, and the others are left as they are."""

    def check(self) -> None:
        if self.place.exists() and not self.place.is_folder():
            raise StorageError(f"{self.place} is a file, and partitions need a folder. Choose another output.")
        for name in self.place.files():
            steps = name.split("/")
            hidden = any(step.startswith(("_", ".")) and "=" not in step for step in steps) and steps[0] != delta.LOG
            if not hidden and list(map(normal_name, parse_folders(steps[:-1]))) != list(map(normal_name, self.keys)):
                raise StorageError(
                    f"{self.place} holds {name!r}, and so is not partitioned by {listed(self.keys)}. "
                    "Choose another output, or remove it yourself."
                )

    def _finish(self, frame: Any, parts: Location, written: Written, record: Record) -> Written:
        content = record(written)
        folders = sorted({posixpath.dirname(name) for name in parts.files()} - {""})
        clean_up(*(self.place / folder for folder in folders))
        for folder in folders:
            check_replaceable(self.place / folder, self.overwrite)
            write_record(parts / folder, self.writer.kind, content)
        for folder in folders:
            (self.place / folder).parent.make_folder()
            publish(parts / folder, self.place / folder, self.overwrite)
        return written


class _Delta(_Folder):
    table: Any = None
    whole = True

    def check(self) -> None:
        require_extra("delta", "deltalake")
        if not (self.place / delta.LOG).exists():
            return super().check()
        if not self.overwrite:
            raise exists_error(self.place)
        self.table = delta.open_table(self.place)
        delta.check_writable(self.table, self.place)
        own = self.table.metadata().partition_columns
        if self.keys and list(map(normal_name, self.keys)) != list(map(normal_name, own)):
            raise OptionError(f"The Delta table {self.place} is partitioned by {listed(own)}, not {listed(self.keys)}.")
        self.whole, self.keys = not self.keys, own
        return None

    def _finish(self, frame: Any, parts: Location, written: Written, record: Record) -> Written:
        schema, content = pa.schema(map(portable_field, frame.schema)), record(written)
        if self.table:
            delta.overwrite(self.table, self.place, parts, schema, self.whole, content)
        else:
            delta.create(parts, schema, self.writer.partition_by, content)
            publish(parts, self.place, self.overwrite)
        return written
