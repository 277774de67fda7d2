"""What made a model, counts, a store or an output."""

from typing import Any, NamedTuple

from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location
from fs_distributed._jobs.history.store import CURRENT_MODEL, CountsStore
from fs_distributed._jobs.source import Source
from fs_distributed._jobs.tables.record import recorded_model
from fs_distributed._model.model import LabelModel


class Stored(NamedTuple):
    kind: str
    figures: dict[str, Any]
    model: LabelModel | None


def open_stored(source: Source) -> Stored:
    if record := source.record():
        model = recorded_model(record, source.path)
        return Stored("output", {name: value for name, value in record.items() if name != "model_file"}, model)
    if source.catalog or (place := source.folders()[0]).is_folder():
        if source.catalog or not CountsStore(place).intervals():
            raise StorageError(f"{source.path} is neither a counts store nor an output with a record.")
        current = place / CURRENT_MODEL
        return Stored("store", {}, LabelModel.load(current) if current.exists() else None)
    if (content := place.read()).startswith(b"PK"):
        counts = VoteCounts.from_bytes(content, source.path)
        return Stored("counts", {"rows": counts.n_rows, "lfs": counts.lfs, **counts.provenance.figures()}, None)
    return Stored("model", {}, LabelModel.from_bytes(content, source.path))


def counted_in(folder: Location) -> list[dict[str, Any]]:
    """It reads all of a store's counts. Intervals in a row share a line, unless options, LFs or release differ."""
    history, spells = CountsStore(folder).settled(), list[dict[str, Any]]()
    for entry in history.ledger.entries:
        made = history.counts(entry).provenance
        same = {"release": made.release, "options": made.options, "lf_versions": made.lf_versions}
        if not spells or any(spells[-1][name] != value for name, value in same.items()):
            spells.append({"intervals": [], "inputs": [], **same})
        spells[-1]["intervals"].append(entry.name)
        spells[-1]["inputs"] += made.inputs
    return spells
