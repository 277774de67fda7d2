"""Where a job's table goes: a folder of parts, one file, or a catalog table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import Location
from fs_distributed._core.options import choice
from fs_distributed._jobs.session import CATALOG, Session, Target
from fs_distributed._jobs.tables.formats import FOLDER_FORMATS, FileKind
from fs_distributed._jobs.tables.publish import check_target, publish, resolved, scratch_folder
from fs_distributed._jobs.tables.record import write_record, write_sidecar
from fs_distributed._jobs.tables.writers import Writer, Written, excel, merge_written


@contextmanager
def table_target(
    session: Session, output: str, source: str, inputs: Iterable[Location], options: Mapping[str, Any]
) -> Iterator[Target]:
    """Refuses a bad target at once. Nothing shows at it before `publish` has finished."""
    overwrite = options.get("overwrite", False)
    if output.startswith(CATALOG):
        source_table = source.removeprefix(CATALOG) if source.startswith(CATALOG) else ""
        with session.catalog_target(output.removeprefix(CATALOG), source_table, inputs, overwrite) as table:
            yield table
        return
    place = session.locate(output)
    named, wanted = FileKind.of(place.name), options.get("output_format")
    if named.format == "npy":
        raise OptionError(f"{place.name!r} would have no room for names or nulls. Write Parquet, CSV, JSON or Excel.")
    if wanted is not None and choice("output_format", wanted, FOLDER_FORMATS) != (named.format or wanted):
        raise OptionError(f"output_format={wanted!r} contradicts the name {place.name!r}.")
    check_target(place, inputs, overwrite)
    writer = Writer(named._replace(format=named.format or wanted or "parquet"), named.format not in (None, "parquet"))
    target = _Files(session, resolved(place), writer, overwrite)
    with scratch_folder(resolved(place)) as target.scratch:
        yield target


class _Files(Target):
    def __init__(self, session: Session, place: Location, writer: Writer, overwrite: bool) -> None:
        self._session, self._place, self._writer, self._overwrite = session, place, writer, overwrite

    def check_size(self, n_rows: float, n_columns: int) -> None:
        if self._writer.kind.format == "xlsx":
            excel.check_size(n_rows, n_columns)

    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        parts, joined, writer = self.scratch / "parts", self.scratch / "joined", replace(self._writer, label=label)
        written = self._session.write(frame, parts, writer)
        if writer.single:
            self.check_size(written.rows, len(frame.columns))
            written = merge_written([written, writer.join(parts, frame.columns, joined)])
            content = record(written)
            publish(joined, self._place, self._overwrite)
            write_sidecar(self._place, content)
        else:
            write_record(parts, writer.kind, record(written))
            publish(parts, self._place, self._overwrite)
        self._session.announce(f"Published {written.rows:,} rows")
        return written
