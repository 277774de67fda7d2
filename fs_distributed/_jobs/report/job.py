"""Gathers what the report shows, from a table, a counts file or a counts store."""

from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import StorageError
from fs_distributed._core.options import UNSET, HistoryOptions, SolveOptions, only
from fs_distributed._core.values import as_abstain
from fs_distributed._jobs.job import Job
from fs_distributed._jobs.report.page import render
from fs_distributed._jobs.session import CATALOG
from fs_distributed._jobs.store import CountsStore
from fs_distributed._model.solving import solve_quietly


def write_report(job: Job, page: str, store_path: str | None, options: HistoryOptions) -> None:
    target = job.file_target(page)
    store = None if store_path is None else CountsStore(job.session.locate(store_path))
    if store and not store.intervals():
        raise StorageError(f"{store_path} is not a counts store: it holds no interval.")
    source = None if job.source.startswith(CATALOG) else job.session.locate(job.source)
    if source and source.is_folder() and CountsStore(source).intervals():
        store = store or CountsStore(source)
        counts = CountsStore(source).window(**options)
    elif source and source.name.endswith(".npz"):
        counts = VoteCounts.load(source)
    else:
        with job.votes(target) as frame:
            counts = job.count(frame)
    counts = job.outcome.counts = counts.abstaining(as_abstain(job.options.get("abstain", UNSET)))
    model = job.outcome.model = solve_quietly(counts, only(options, SolveOptions))
    job.write_file(target, render(model, counts, store, options).encode())
