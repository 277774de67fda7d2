"""Fitting each form of votes on Dask, beside a scan of the same columns."""

import dask.dataframe as dd
import forms
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from harness import ratio, seconds, timed
from scale import COMMAND, run

import fs_distributed as fsd
from fs_distributed._jobs.arguments import to_arguments
from fs_distributed._jobs.job import Job
from fs_distributed.synthetic import make_votes

ROWS, PARTS, LFS = 1_000_000, 10, 20


def _probabilities(rng):
    odds = rng.choice([-1, 1], (ROWS, 1)) + 1.5 * rng.normal(size=(ROWS, LFS))
    return pd.DataFrame(1 / (1 + np.exp(-odds)), dtype=np.float32).add_prefix("lf_"), {"soft": "lf_*"}


def _nested(rng, kind):
    votes = make_votes(ROWS, [0.75] * LFS, seed=int(rng.integers(100))).filter(like="lf_")
    if kind == "struct":
        cells = pa.StructArray.from_arrays([votes[lf].to_numpy() for lf in votes], list(votes))
    else:
        cells = pa.ListArray.from_arrays(np.arange(ROWS + 1) * LFS, votes.to_numpy().ravel())
    return pa.table({"votes": cells}), {"lfs": "votes", "abstain": -1}


def _tags(rng):
    truth = np.repeat(rng.choice(3, ROWS // 2, p=[0.8, 0.1, 0.1]), 2)
    names = np.array(["O", "O", "B-PER", "I-PER", "B-LOC", "I-LOC"])[2 * truth + np.arange(ROWS) % 2]
    frame = pd.DataFrame({f"lf_{i}": np.where(rng.random(ROWS) < 0.6, names, "O") for i in range(10)})
    frame["sentence"], frame["place"] = np.divmod(np.arange(ROWS) + ROWS * rng.integers(1 << 30), 20)
    return frame, {"sequence": "sentence", "order_by": "place", "spans": True}


def _label_lists(rng):
    truth, columns = rng.random((ROWS, 8)) < 0.2, {}
    for lf in range(5):
        named = truth ^ (rng.random(truth.shape) < 0.05)
        labels = pa.array(list("abcdefgh")).take(np.nonzero(named)[1])
        columns[f"lf_{lf}"] = pa.ListArray.from_arrays(np.append(0, named.sum(axis=1).cumsum()), labels)
    return pa.table(columns), {"lfs": "lf_*", "multilabel": True}


FORMS = {
    "20 probabilities": _probabilities,
    "11 LFs of sets": lambda rng: forms.set_votes(rng, ROWS)[::3],
    "8 LFs of a hierarchy": lambda rng: forms.parent_votes(rng, ROWS)[::3],
    "20 LFs in 10 groups": lambda rng: forms.group_votes(rng, ROWS, 10, 0.5, n_lfs=LFS)[::3],
    "20 LFs in 10,000 groups": lambda rng: forms.group_votes(rng, ROWS, 10_000, 0.5, n_lfs=LFS)[::3],
    "10 LFs of spans": _tags,
    "10 LFs of four tasks": lambda rng: forms.task_votes(rng, ROWS)[::3],
    "5 LFs of lists of 8 labels": _label_lists,
    "20 LFs in an array": lambda rng: _nested(rng, "array"),
    "20 LFs in a struct": lambda rng: _nested(rng, "struct"),
}


def fits(context):
    for index, (name, make) in enumerate(FORMS.items()):
        if context.shape and not any(part in name for part in context.shape):
            continue
        (folder := context.scratch / f"form-{index}").mkdir(exist_ok=True)
        rows, options = make(np.random.default_rng(0))
        for part in range(PARTS):
            rows = rows.assign(sentence=rows.sentence + ROWS) if "spans" in options else rows
            pq.write_table(pa.table(rows), folder / f"{part}.parquet")

        def command():
            with Job.open(folder, options) as job:
                job.fit(job.read())

        def read():
            return dd.read_parquet(folder, arrow_to_pandas={"types_mapper": pd.ArrowDtype} if "lfs" in options else {})

        times = timed(
            2,
            scan=lambda: read().map_partitions(lambda part: len(part)).compute(),
            fit=lambda: fsd.fit(read(), **options),
            command=command,
        )
        scan, fit = times.pop("scan"), [*COMMAND, "fit", "--overwrite", *to_arguments(options)]
        fifth, whole = (run(*fit, source, context.scratch / "model.json")[1] for source in (folder / "[01].*", folder))
        yield {
            "10M rows of": name,
            "scan": seconds(scan),
            "`.fit()`": ratio(times["fit"] / scan),
            "`fit` command": ratio(times["command"] / scan),
            "its peak memory": f"{whole:,.0f} MB",
            "against 2M rows": ratio(whole / fifth),
        }
