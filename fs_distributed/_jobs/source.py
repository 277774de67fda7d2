"""A job's input: a path or a catalog's table, the rows that are wanted of it, and what made it."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import StorageError, without_secrets
from fs_distributed._core.files import Location
from fs_distributed._core.options import InputOptions, only
from fs_distributed._jobs.session import CATALOG, Catalog, Session
from fs_distributed._jobs.tables.listing import Listing, list_files, list_snapshot
from fs_distributed._jobs.tables.logs.finding import catalog_snapshot
from fs_distributed._jobs.tables.logs.snapshot import Snapshot
from fs_distributed._jobs.tables.record import file_records, read_record
from fs_distributed._jobs.tables.where import Where


@dataclass(frozen=True)
class Source:
    session: Session
    path: str
    options: Mapping[str, Any]

    @property
    def _table(self) -> str | None:
        return self.path.removeprefix(CATALOG) if self.path.startswith(CATALOG) else None

    @property
    def catalog(self) -> Catalog | None:
        """The engine's own, if this is a table of it."""
        return self.session.catalog if self._table else None

    @cached_property
    def where(self) -> Where | None:
        if (text := self.options.get("where")) is None:
            return None
        from fs_distributed._jobs.tables.where.parser import parse_where  # It loads sqlglot.

        return parse_where(text)

    @cached_property
    def _snapshot(self) -> Snapshot:
        return catalog_snapshot(str(self._table), self.session.storage_options, self.where)

    @cached_property
    def listing(self) -> Listing:
        """Its files, as they were when the job began to read them."""
        if self._table:
            return list_snapshot(self._snapshot, self.where)
        return list_files(self.session.locate(self.path), self.options.get("input_format"), self.where)

    @property
    def listed(self) -> Listing | None:
        return vars(self).get("listing")

    def read(self) -> Frame:
        if self.catalog:
            return self.catalog.read(str(self._table), self.where)
        return self.session.read(self.listing, only(self.options, InputOptions))

    def folders(self) -> list[Location]:
        if self.catalog:
            return self.catalog.folders(str(self._table))
        return [self._snapshot.root if self._table else self.session.locate(self.path)]

    def figures(self) -> dict[str, Any]:
        """What tells it from other inputs."""
        found = {"input": without_secrets(self.path), "where": self.options.get("where")}
        if listing := self.listed:
            found |= {"input": without_secrets(self.path if self._table else str(listing.source))}
            found |= {"files": len(listing.files), "bytes": sum(file.size for file in listing.files)}
            found |= {"snapshot": listing.snapshot and listing.snapshot.record}
        return {name: value for name, value in found.items() if value}

    def record(self) -> dict[str, Any]:
        """That of the last job that wrote to it, if any did."""
        return self.catalog.record(str(self._table)) if self.catalog else read_record(self.folders()[0])

    def lf_versions(self) -> dict[str, set[str | None]]:
        """For each LF that a job ran over it, the versions in its parts. None stands for a part that does not say."""
        records: list[dict[str, Any]] = []
        with suppress(StorageError):  # The rows are no worse for a damaged record.
            records = [self.record(), {}] if self.catalog else file_records(self.listing)
        versions = [record.get("lf_versions", {}) for record in {id(one): one for one in records}.values()]
        return {lf: {own.get(lf) for own in versions} for lf in dict.fromkeys(lf for own in versions for lf in own)}
