"""Outputs that change by a commit to their log: Delta and Iceberg."""

import secrets
from dataclasses import replace
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import OptionError, StorageError, listed
from fs_distributed._core.files import Location, exists_error
from fs_distributed._core.votes.columns import normal_name
from fs_distributed._jobs.session import Record, Session
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.logs import delta
from fs_distributed._jobs.tables.logs.finding import table_format
from fs_distributed._jobs.tables.logs.snapshot import table_errors
from fs_distributed._jobs.tables.publish import publish
from fs_distributed._jobs.tables.schemas import portable_field
from fs_distributed._jobs.tables.writers import Writer, Written
from fs_distributed._jobs.targets.folders import Folder


class Delta(Folder):
    table: Any = None
    whole = True

    def check(self) -> None:
        with table_errors("write", "Delta", self.place):
            if table_format(self.place) != "delta":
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

    def _writer(self, frame: Any, label: str | None) -> Writer:
        stored = pa.schema(map(portable_field, frame.schema))
        return replace(super()._writer(frame, label), stored=stored, token=f"-{secrets.token_hex(8)}")

    def _finish(self, frame: Frame, writer: Writer, parts: Location, written: Written, record: Record) -> Written:
        if self.table:
            delta.overwrite(self.table, self.place, parts, writer.stored, self.whole, record(written))
        else:
            delta.create(parts, writer.stored, writer.partition_by, record(written))
            publish(parts, self.place, self.overwrite)
        return written


class Iceberg(Folder):
    """A table of a catalog, or one that is known by its folder. A new one of those is made in staging, and moved."""

    commit: Any = None

    def check(self) -> None:
        with table_errors("write", "Iceberg", self.place):
            from fs_distributed._jobs.tables.logs import iceberg_commit, iceberg_folder

            if table_format(self.place) != "iceberg":
                return super().check()
            table = iceberg_folder.open_folder(self.place)
            if not iceberg_folder.is_own(table):
                raise StorageError(f"{self.place} belongs to a catalog. Write it through that, as table:NAME.")
            if not self.overwrite:
                raise exists_error(self.place)
            self.commit = iceberg_commit.Commit.to(table, self.keys)
            return None

    def _writer(self, frame: Any, label: str | None) -> Writer:
        with table_errors("write", "Iceberg", self.place):
            from fs_distributed._jobs.tables.logs.iceberg_commit import Commit

            writer = super()._writer(frame, label)
            self.commit = self.commit or Commit.creating_folder(self.scratch / "table", self.place)
            schema = pa.schema(portable_field(field, has_time=True) for field in frame.schema)
            stored = self.commit.prepare(schema, writer.partition_by)
            return replace(writer, partition_by=(), stored=stored, partitioner=self.commit.partitioner())

    def _finish(self, frame: Frame, writer: Writer, parts: Location, written: Written, record: Record) -> Written:
        content = record(written)
        with table_errors("write", "Iceberg", self.place):
            self.commit.finish(parts, content)
        if self.commit.io.root != self.place:
            publish(self.commit.io.root, self.place, self.overwrite)
        return written


def catalog_table(session: Session, name: str, keys: list[str], overwrite: bool) -> Iceberg:
    with table_errors("write", "Iceberg", name):
        from fs_distributed._jobs.tables.logs import iceberg
        from fs_distributed._jobs.tables.logs.iceberg_commit import Commit

        catalog, identifier = iceberg.find_catalog(name)
        if not catalog.table_exists(identifier):
            commit = Commit.creating(catalog, identifier, session.storage_options)
        elif overwrite:
            commit = Commit.to(catalog.load_table(identifier), keys, session.storage_options)
        else:
            raise exists_error(f"The table {name!r}")
    target = Iceberg(session, commit.io.root, FileKind("iceberg"), keys, overwrite)
    target.commit = commit
    return target
