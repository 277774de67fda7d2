"""The steps of a scheduled interval. Each can be run again, and leaves the same result."""

from dataclasses import replace

from fs_distributed._core.errors import DriftError, NoInputError
from fs_distributed._core.files import Location
from fs_distributed._core.options import HistoryOptions
from fs_distributed._jobs.job import Job
from fs_distributed._jobs.store import CountsStore
from fs_distributed._jobs.tables.listing import list_files
from fs_distributed._model.model import LabelModel

CURRENT_MODEL = "current.model.json"
_NO_INPUT, _VOTES, _CANDIDATE, _PUBLISHED = ".no-input.txt", ".votes", ".candidate.json", ".model.json"


def count_interval(job: Job, store: CountsStore, interval: str) -> None:
    """Counts for the gate. The votes of `functions` are kept for the label step, so that each LF runs once.

    An interval without input is noted in the store, and is no failure: `spark-submit` could not say why it failed.
    """
    note = store.file(interval, _NO_INPUT)
    try:
        if job.options.get("functions") is None:
            frame = job.read()
        else:
            replace(job, options={**job.options, "overwrite": True}).apply(votes_path(store, interval))
            frame = job.session.read(list_files(votes_path(store, interval)), {})
        store.put(interval, job.count(frame), gated=True)
    except NoInputError as error:
        note.write(f"The interval {interval} has no input, so nothing is published. {error}".encode())
    else:
        note.remove()


def missing_input(store: CountsStore, interval: str) -> str | None:
    note = store.file(interval, _NO_INPUT)
    return note.read().decode() if note.exists() else None


def votes_path(store: CountsStore, interval: str) -> Location:
    return store.file(interval, _VOTES)


def candidate_path(store: CountsStore, interval: str) -> Location:
    return store.file(interval, _CANDIDATE)


def solve_interval(store: CountsStore, interval: str, options: HistoryOptions) -> Location:
    """Writes the window's model as a candidate. It replaces no published model."""
    store.solve(interval, **options).save(candidate_path(store, interval))
    return candidate_path(store, interval)


def require_passed(store: CountsStore, interval: str) -> None:
    """So that running a later step by itself cannot get round the gate."""
    if (status := store.status(interval)) not in ("passed", "accepted"):
        raise DriftError(f"The interval {interval} is {status}, and only one that passed the gate is published.")


def publish_interval(store: CountsStore, interval: str) -> Location:
    """Makes the candidate the interval's model, and the newest interval's model the current one."""
    require_passed(store, interval)
    LabelModel.load(candidate_path(store, interval)).save(store.file(interval, _PUBLISHED))
    names = reversed(store.intervals())
    newest = next(file for file in (store.file(name, _PUBLISHED) for name in names) if file.exists())
    (store.location / CURRENT_MODEL).write(newest.read())
    votes_path(store, interval).remove()
    return store.file(interval, _PUBLISHED)
