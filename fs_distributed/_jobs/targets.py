"""Where a job's table goes: a folder of parts, one text file, or a catalog table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import Location
from fs_distributed._core.options import choice
from fs_distributed._jobs.session import CATALOG, Session, Target, Written
from fs_distributed._jobs.tables.formats import FORMATS, FileKind
from fs_distributed._jobs.tables.publish import check_target, publish, resolved, scratch_folder
from fs_distributed._jobs.tables.record import write_record, write_sidecar
from fs_distributed._jobs.tables.writers import join_parts


@contextmanager
def table_target(
    session: Session, output: str, source: str, inputs: Iterable[Location], options: Mapping[str, Any]
) -> Iterator[Target]:
    """Refuses a bad target at once. Nothing shows at it before `publish` has finished."""
    overwrite = options.get("overwrite", False)
    if output.startswith(CATALOG):
        source_table = source.removeprefix(CATALOG) if source.startswith(CATALOG) else ""
        with session.catalog_target(output.removeprefix(CATALOG), source_table, overwrite) as table:
            yield table
        return
    place = session.locate(output)
    named, wanted = FileKind.of(place.name), options.get("output_format")
    if wanted is not None and choice("output_format", wanted, FORMATS) != (named.format or wanted):
        raise OptionError(f"output_format={wanted!r} contradicts the name {place.name!r}.")
    check_target(place, inputs, overwrite)
    target = _Files(session, resolved(place), named, wanted, overwrite)
    with scratch_folder(resolved(place)) as target.scratch:
        yield target


class _Files(Target):
    def __init__(self, session: Session, place: Location, named: FileKind, wanted: str | None, overwrite: bool) -> None:
        self._session, self._place, self._overwrite = session, place, overwrite
        self._single = named.format in ("csv", "jsonl")
        self._kind = named._replace(format=named.format or wanted or "parquet")

    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        parts, place = self.scratch / "parts", self._place
        written = self._session.write(frame, parts, self._kind, not self._single, label)
        content = record(written)
        if self._single:
            join_parts(parts, frame.columns, self.scratch / "joined", self._kind)
            publish(self.scratch / "joined", place, self._overwrite)
            write_sidecar(place, content)
        else:
            write_record(parts, self._kind, content)
            publish(parts, place, self._overwrite)
        self._session.announce(f"Published {written.rows:,} rows")
        return written
