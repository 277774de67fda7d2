"""Gathers what the report shows, from a table, a counts file or a counts store."""

from dataclasses import replace

from fs_distributed._api.insight.pool import draw_pool
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import OptionError, StorageError
from fs_distributed._core.options import UNSET, HistoryOptions, SolveOptions, only
from fs_distributed._core.values import as_abstain
from fs_distributed._jobs.history.store import CountsStore
from fs_distributed._jobs.job import Job
from fs_distributed._jobs.report.findings import Findings
from fs_distributed._jobs.report.page import render
from fs_distributed._jobs.session import CATALOG
from fs_distributed._model.model import LabelModel
from fs_distributed._model.solving import solve_quietly

_POOL_ROWS, _POOL_CELLS = 10_000, 4_000_000


def write_report(job: Job, page: str, store_path: str | None, options: HistoryOptions, n_examples: int) -> Findings:
    target = job.file_target(page)
    store = None if store_path is None else CountsStore(job.session.locate(store_path))
    if store and not store.intervals():
        raise StorageError(f"{store_path} is not a counts store: it holds no interval.")
    source, pool = None if job.source.path.startswith(CATALOG) else job.session.locate(job.source.path), None
    if source and source.is_folder() and CountsStore(source).intervals():
        store = store or CountsStore(source)
        counts, model = _solved(job, CountsStore(source).window(**options), options)
    elif source and source.name.endswith(".npz"):
        counts, model = _solved(job, VoteCounts.load(source), options)
    else:
        with job.votes(target, twice=True) as frame:
            counts, model = _solved(job, job.count(frame), options)
            job.session.announce("Drawing examples")
            size = min(_POOL_ROWS, _POOL_CELLS // len(frame.columns))
            pool = draw_pool(frame, model, job.step_options, size, seed=0, new=False)
    if model.labelset:  # The page is of the question whether a label applies, over all labels.
        counts, model, pool = model.labelset.binary_counts(counts, by_label=False), replace(model, labelset=None), None
    findings = Findings.of(model, counts, pool, n_examples)
    job.write_file(target, render(model, findings, store, options).encode())
    return findings


def _solved(job: Job, counts: VoteCounts, options: HistoryOptions) -> tuple[VoteCounts, LabelModel]:
    if job.options.get("truth") is not None and not counts.truth:
        raise OptionError(f"{job.source.path} was counted without true labels. Count it again with --truth.")
    counts = job.outcome.counts = counts.abstaining(as_abstain(job.options.get("abstain", UNSET)))
    model = job.outcome.model = solve_quietly(counts, only(options, SolveOptions))
    return counts, model
