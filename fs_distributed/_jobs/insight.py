"""The jobs that score an output, and that choose the rows to label by hand."""

import pyarrow as pa
import pyarrow.parquet as pq

from fs_distributed._api.insight.evaluation import evaluate
from fs_distributed._api.insight.scores import Evaluation
from fs_distributed._api.insight.suggesting import check_suggestion, suggest
from fs_distributed._core.errors import NotEnoughDataError
from fs_distributed._core.options import PREFIX, CountOptions, FitOptions, only
from fs_distributed._jobs.job import Job
from fs_distributed._jobs.tables.listing import list_files
from fs_distributed._jobs.tables.record import recorded_model


def evaluate_output(job: Job, model: str | None, prefix: str | None) -> Evaluation:
    """What is not given comes from the output's record."""
    frame, record = job.read(), job.source.record()
    fitted = recorded_model(record, job.source.path) if model is None else job.load_model(model)
    recorded, options = record.get("options", {}), only(job.step_options, FitOptions)
    if fitted and fitted.supervision and ("truth_table" in options or "truth_key" not in recorded):
        options.setdefault("truth", fitted.supervision.column)
    if "truth_table" in options and "truth_key" in recorded:
        options.setdefault("truth_key", recorded["truth_key"])
    prefix = recorded.get("prefix", PREFIX) if prefix is None else prefix
    return evaluate(frame, model=fitted, prefix=prefix, **options)


def write_suggestions(job: Job, output: str, model: str | None, n: int, seed: int) -> None:
    check_suggestion(n, seed)
    with job.table_target(output, model) as target:
        frame, fitted = job.read_with_model(model, target.scratch)
        job.session.announce("Choosing rows")
        rows = suggest(frame, model=fitted, n=n, seed=seed, **only(job.step_options, CountOptions))
        if not len(rows):
            raise NotEnoughDataError(f"Every row of {job.source.path} that has a vote has a true label already.")
        # By way of a file, so that every kind of output is written as `label` writes it.
        pq.write_table(pa.Table.from_pandas(rows, preserve_index=False), sink := pa.BufferOutputStream())
        (file := target.scratch / "rows.parquet").write(sink.getvalue().to_pybytes())
        chosen = job.kept(job.session.read(list_files(file), {}))
        job.outcome.counts = job.outcome.model = None
        job.outcome.written = target.publish(chosen, None, job.record)
