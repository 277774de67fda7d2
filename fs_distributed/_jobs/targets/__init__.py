"""Where a job's table goes: one file, a folder of parts or of partitions, Delta, Iceberg or a catalog table."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import Location
from fs_distributed._core.options import choice
from fs_distributed._jobs.session import CATALOG, Session, Target
from fs_distributed._jobs.tables.formats import FOLDER_FORMATS, FileKind
from fs_distributed._jobs.tables.logs.finding import table_format
from fs_distributed._jobs.tables.publish import check_apart, clean_up, resolved, scratch_folder
from fs_distributed._jobs.targets.folders import File, Folder, Partitions
from fs_distributed._jobs.targets.logs import Delta, Iceberg, catalog_table


@contextmanager
def table_target(
    session: Session, output: str, source: str, inputs: Iterable[Location], options: Mapping[str, Any]
) -> Iterator[Target]:
    """Refuses a bad target at once. Nothing shows at it before `publish` has finished."""
    overwrite, keys = options.get("overwrite", False), options.get("partition_by") or []
    keys, name = [keys] if isinstance(keys, str) else keys, output.removeprefix(CATALOG)
    target: Target
    if not output.startswith(CATALOG):
        check_apart(place := session.locate(output), inputs)
        clean_up(beside := resolved(place))
        target = _at_path(session, beside, FileKind.of(place.name), options.get("output_format"), keys, overwrite)
    elif session.catalog is None:
        target = catalog_table(session, name, keys, overwrite)
        check_apart(target.place, inputs)
        clean_up(beside := target.place / "data")  # A catalog's credentials may reach no further than the table.
    else:
        if keys:
            raise OptionError("A catalog table has its own partitioning. Create it with that, and drop partition_by=.")
        source_table = source.removeprefix(CATALOG) if source.startswith(CATALOG) else ""
        target = session.catalog.target(name, source_table, inputs, overwrite)
        clean_up(beside := target.place)
    with scratch_folder(beside) as target.scratch:
        yield target


def _at_path(
    session: Session, place: Location, named: FileKind, wanted: str | None, keys: list[str], overwrite: bool
) -> Folder:
    if named.format == "npy":
        raise OptionError(f"{place.name!r} would have no room for names or nulls. Write Parquet, CSV, JSON or Excel.")
    if wanted is not None and choice("output_format", wanted, FOLDER_FORMATS) != (named.format or wanted):
        raise OptionError(f"output_format={wanted!r} contradicts the name {place.name!r}.")
    kind = named._replace(format=named.format or wanted or table_format(place) or "parquet")
    if keys and kind.format not in ("parquet", "delta", "iceberg"):
        raise OptionError(f"partition_by= is for Parquet, Delta and Iceberg, and the output is {kind.format}.")
    form = {"delta": Delta, "iceberg": Iceberg}.get(kind.format or "", Partitions if keys else Folder)
    target = (form if named.format in (None, "parquet") else File)(session, place, kind, keys, overwrite)
    target.check()
    return target
