"""An Iceberg table that is known by its folder, as in Iceberg's own Hadoop catalog, which PyIceberg lacks."""

import gzip
import re
from typing import Any

from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO, InputFile, OutputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.table.update import update_table_metadata

from fs_distributed._core.errors import StorageError, listed
from fs_distributed._core.files import Location

_HINT = "metadata/version-hint.text"
_VERSION = re.compile(r"v?([0-9]+)(-[^/]*)?(\.gz)?\.metadata\.json(\.gz)?")


class FolderIO(FileIO):
    """Iceberg's paths are absolute. Those below the table's `location` are taken in `root`, where it lies now."""

    def __init__(self, root: Location, location: str) -> None:
        super().__init__({})
        self.root, self._start = root, _without_scheme(location).rstrip("/") + "/"

    def place(self, url: str) -> Location:
        if (path := _without_scheme(url)).startswith(self._start):
            return self.root / path.removeprefix(self._start)
        return self.root.at_url(url)

    def new_input(self, location: str) -> Any:
        return _File(location, self.place(location))

    new_output = new_input

    def delete(self, location: Any) -> None:
        self.place(getattr(location, "location", location)).remove()


def _without_scheme(url: str) -> str:
    return re.sub(r"^\w+:(//)?", "", url)


class _File(InputFile, OutputFile):
    def __init__(self, url: str, place: Location) -> None:
        super().__init__(url)
        self._place = place

    def __len__(self) -> int:
        return int(self._place.fs.size(self._place.path))

    def exists(self) -> bool:
        return self._place.exists()

    def open(self, seekable: bool = True) -> Any:
        return self._place.fs.open(self._place.path)

    def create(self, overwrite: bool = False) -> Any:
        self._place.parent.make_folder()
        return self._place.fs.open(self._place.path, "wb")

    def to_input_file(self) -> InputFile:
        return self


class _FolderCatalog(NoopCatalog):
    def commit_table(self, table: Table, requirements: Any, updates: Any) -> CommitTableResponse:
        """The commit is the creation of the next version's file, which only one of two writers can make."""
        assert isinstance(table.io, FolderIO)
        previous = table.metadata_location
        metadata = update_table_metadata(table.metadata, updates, metadata_location=previous or None)
        version = _version(previous.rpartition("/")[2]) + 1 if previous else 1
        url = f"{metadata.location}/metadata/v{version}.metadata.json"
        if (file := table.io.place(url)).exists():
            raise StorageError(f"Another writer committed to {table.io.root} meanwhile, so nothing was written.")
        file.write(metadata.model_dump_json(exclude_none=True).encode(), overwrite=False)
        (table.io.root / _HINT).write(str(version).encode())
        return CommitTableResponse(metadata=metadata, metadata_location=url)  # type: ignore[call-arg]


def _version(name: str) -> int:
    return int(found[1]) if (found := _VERSION.fullmatch(name)) else -1


def is_own(table: Table) -> bool:
    """Whether the folder is all the catalog that the table has."""
    return table.metadata_location.rpartition("/")[2].startswith("v")


def folder_table(root: Location, metadata: Any, file_name: str | None = None) -> Table:
    url = f"{metadata.location}/metadata/{file_name}" if file_name else ""
    return Table((root.name,), metadata, url, FolderIO(root, metadata.location), _FolderCatalog("folder"))


def open_folder(root: Location, file_name: str | None = None) -> Table:
    """At the version in that file of `metadata`, or else at the newest."""
    content = (root / "metadata" / (file_name := file_name or _newest(root))).read()
    text = gzip.decompress(content) if ".gz" in file_name else content
    return folder_table(root, TableMetadataUtil.parse_raw(text.decode()), file_name)


def _newest(root: Location) -> str:
    """A commit that lost a race leaves a second file of its number, and a table made anew leaves a second first."""
    names = [file.name for file in (root / "metadata").children() if ".metadata.json" in file.name]
    versions = {name: _version(name) for name in names if not name.startswith(("_", "."))}
    for end in (min, max):
        if len(found := [name for name, version in versions.items() if version == end(versions.values())]) > 1:
            raise StorageError(
                f"Only its catalog knows the current version of the Iceberg table {root}, whose metadata has "
                f"{listed(sorted(found), 3)}. Give the current metadata file, or table:NAME."
            )
    return found[0]
