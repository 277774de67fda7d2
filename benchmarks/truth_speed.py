"""What true labels cost: a fit with them, beside one without."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
from harness import BASE, Shape, ratio, seconds, timed

import fs_distributed as fsd
from fs_distributed._jobs.job import Job
from fs_distributed.synthetic import make_votes

N_FEW = 200


def labeled_folder(shape, scratch):
    """`few` has 200 true labels, `all` has one on every row, and `id` is a key."""
    folder, size = scratch / f"labeled-{shape}", shape.rows // shape.parts
    folder.mkdir(exist_ok=True)
    for part in range(len(list(folder.iterdir())), shape.parts):
        frame = make_votes(size, shape.accuracies, shape.coverage, [1 / shape.classes] * shape.classes, part)
        frame["id"], frame["all"] = np.arange(size) + part * size, frame.pop("truth")
        frame["few"] = frame["all"].where(frame.index < N_FEW // shape.parts, -1)
        frame.to_parquet(folder / f"{part}.parquet")
    return folder


def fits(context):
    for shape in context.chosen([BASE, Shape(10_000_000, 5), Shape(2_000_000, classes=10)]):
        folder = labeled_folder(shape, context.scratch)
        table = pd.read_parquet(folder, columns=["id", "few"], filters=[("few", ">=", 0)])
        table.to_parquet(file := context.scratch / "labels.parquet")

        def accessor(**options):
            fsd.fit(dd.read_parquet(folder), abstain=-1, **options)

        def command(**options):
            with Job.open(folder, {"abstain": -1, **options}) as job:
                job.fit(job.read())

        for name, fit, labels in (("`.fit()`", accessor, table), ("`fit` command", command, file)):
            times = timed(
                7,
                without=fit,
                few=lambda: fit(truth="few"),
                joined=lambda: fit(truth="few", truth_table=labels, truth_key="id"),
                every=lambda: fit(truth="all"),
            )
            yield {
                "votes": shape,
                "through": name,
                "without": seconds(times["without"]),
                f"{N_FEW} true labels": ratio(times["few"] / times["without"]),
                "the same, joined": ratio(times["joined"] / times["without"]),
                "every row": ratio(times["every"] / times["without"]),
            }
