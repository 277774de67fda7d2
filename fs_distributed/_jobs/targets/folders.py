"""Outputs of plain files: one file, or a folder of parts or of partitions."""

import posixpath
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import StorageError, listed
from fs_distributed._core.files import Location
from fs_distributed._core.votes.columns import find_columns, normal_name
from fs_distributed._jobs.session import Record, Session, Target
from fs_distributed._jobs.tables.formats import FileKind
from fs_distributed._jobs.tables.hive import parse_folders
from fs_distributed._jobs.tables.listing import is_hidden
from fs_distributed._jobs.tables.logs import delta
from fs_distributed._jobs.tables.publish import check_claim, check_replaceable, clean_up, publish, renames_folders
from fs_distributed._jobs.tables.record import write_record, write_sidecar
from fs_distributed._jobs.tables.writers import Writer, Written, excel, merge_written


@dataclass
class Folder(Target):
    session: Session
    place: Location
    kind: FileKind
    keys: Sequence[str]
    overwrite: bool

    def check(self) -> None:
        check_replaceable(self.place, self.overwrite)

    def publish(self, frame: Frame, label: str | None, record: Record) -> Written:
        writer = self._writer(frame, label)
        written = self.session.write(frame, self.scratch / "parts", writer)
        check_claim(self.scratch)
        written = self._finish(frame, writer, self.scratch / "parts", written, record)
        self.session.announce(f"Published {written.rows:,} rows")
        return written

    def _writer(self, frame: Any, label: str | None) -> Writer:
        keys = find_columns(frame.columns, self.keys, "partition_by= names")
        token = "" if renames_folders(self.place) else f"-{secrets.token_hex(8)}"
        return Writer(self.kind, label=label, partition_by=keys, token=token)

    def _finish(self, frame: Frame, writer: Writer, parts: Location, written: Written, record: Record) -> Written:
        write_record(parts, self.kind, record(written))
        publish(parts, self.place, self.overwrite)
        return written


class File(Folder):
    def check_size(self, n_rows: float, n_columns: int) -> None:
        if self.kind.format == "xlsx":
            excel.check_size(n_rows, n_columns)

    def _writer(self, frame: Any, label: str | None) -> Writer:
        return replace(super()._writer(frame, label), single=True)

    def _finish(self, frame: Frame, writer: Writer, parts: Location, written: Written, record: Record) -> Written:
        self.check_size(written.rows, len(frame.columns))
        written = merge_written([written, writer.join(parts, frame.columns, joined := self.scratch / "joined")])
        content = record(written)
        publish(joined, self.place, self.overwrite)
        write_sidecar(self.place, content)
        return written


class Partitions(Folder):
    """Each partition that has rows is published as a folder of its own, and the others are left as they are."""

    def check(self) -> None:
        if self.place.exists() and not self.place.is_folder():
            raise StorageError(f"{self.place} is a file, and partitions need a folder. Choose another output.")
        for name in self.place.files():
            steps = name.split("/")
            hidden = any(map(is_hidden, steps)) and steps[0] != delta.LOG
            if not hidden and list(map(normal_name, parse_folders(steps[:-1]))) != list(map(normal_name, self.keys)):
                raise StorageError(
                    f"{self.place} holds {name!r}, and so is not partitioned by {listed(self.keys)}. "
                    "Choose another output, or remove it yourself."
                )

    def _finish(self, frame: Frame, writer: Writer, parts: Location, written: Written, record: Record) -> Written:
        content = record(written)
        folders = sorted({posixpath.dirname(name) for name in parts.files()} - {""})
        clean_up(*(self.place / folder for folder in folders))
        for folder in folders:
            check_replaceable(self.place / folder, self.overwrite)
            write_record(parts / folder, self.kind, content)
        for folder in folders:
            (self.place / folder).parent.make_folder()
            publish(parts / folder, self.place / folder, self.overwrite)
        return written
