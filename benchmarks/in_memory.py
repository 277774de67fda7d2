"""In memory: beside Snorkel, beside one NumPy pass, and the solver alone."""

import logging

import numpy as np
import polars
from harness import Shape, ratio, seconds, timed

import fs_distributed as fsd

SHAPES = [
    Shape(1000, 10),
    Shape(10_000, 10),
    Shape(100_000),
    Shape(1_000_000),
    Shape(100_000, 3),
    Shape(1_000_000, 3),
    Shape(100_000, 200),
    Shape(100_000, 200, coverage=0.005),
    Shape(100_000, coverage=1.0),
    Shape(100_000, classes=10),
    Shape(100_000, classes=56),
    Shape(100_000, 2000),
    *(Shape(1_000_000, kind=kind) for kind in ("floats", "nullable", "strings")),
]


def probabilities(votes):
    return fsd.fit(votes, abstain=-1).predict_proba(votes)


def snorkel(array, n_classes):
    from snorkel.labeling.model import LabelModel

    model = LabelModel(n_classes, verbose=False)
    model.fit(array, seed=0, progress_bar=False)
    return model.predict_proba(array)


def beside_snorkel(context):
    logging.disable(logging.INFO)
    snorkel(Shape(100).votes().to_numpy(int), 2)
    for shape in context.chosen(SHAPES):
        votes = shape.votes()
        array, frame = np.ascontiguousarray(votes.to_numpy(np.int64)), shape.typed(votes)
        columns = polars.from_pandas(frame)
        try:
            peer = timed(1 if votes.size > 1e6 else 3, peer=lambda: snorkel(array, shape.classes))["peer"]
        except Exception as error:  # Snorkel raises a bare Exception when its loss diverges.
            print(f"Snorkel failed on {shape}: {error}")
            peer = None
        ours = timed(
            5 if shape.lfs < 1000 else 2,
            pandas=lambda: probabilities(frame),
            Polars=lambda: probabilities(columns),
            array=lambda: probabilities(array),
        )
        goal = 20 if shape.rows >= 100_000 else 4 if shape.rows >= 10_000 else None
        row = {"votes": shape, "Snorkel": seconds(peer) if peer else "fails", "ours, pandas": seconds(ours["pandas"])}
        names = {"pandas": "pandas", "Polars": "Polars", "array": "int64 array"}
        yield row | {names[name]: ratio(peer / time, least=goal) if peer else "" for name, time in ours.items()}


def tall(context):
    votes = np.ascontiguousarray(Shape(65_000_000, 3).votes().to_numpy())
    times = timed(3, floor=lambda: (votes.max(), np.ones((len(votes), 2))), ours=lambda: probabilities(votes))
    yield {
        "votes": "65M x 3",
        "one NumPy pass, and writing the result": seconds(times["floor"]),
        "fit + probabilities": seconds(times["ours"]),
        "ratio": ratio(times["ours"] / times["floor"], most=10),
    }


def solving(context):
    import tracemalloc

    def one_sided():
        rng = np.random.default_rng(0)
        truth = rng.integers(0, 56, 200_000)
        fires = [rng.random(len(truth), np.float32) < np.where(truth == lf % 56, 0.2, 0.001) for lf in range(1200)]
        return np.array([np.where(fired, np.int8(lf % 56), np.int8(-1)) for lf, fired in enumerate(fires)]).T

    cases = {
        "50 binary": (Shape(100_000).votes, 0.005),
        "50, 56 classes": (Shape(100_000, 50, 56).votes, 0.2),
        "200, 10 classes": (Shape(100_000, 200, 10).votes, None),
        "1,200 one-sided, 56 classes": (one_sided, 10),
        "2,000 binary": (Shape(100_000, 2000).votes, 2),
    }
    for name, (make, goal) in cases.items():
        counts = fsd.count(make(), abstain=-1)
        time = timed(20 if "50" in name else 3, solve=lambda: fsd.solve(counts))["solve"]
        tracemalloc.start()
        model = fsd.solve(counts)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        counts.save(context.scratch / "counts.npz")
        model.save(context.scratch / "model.json")
        sizes = [f"{(context.scratch / file).stat().st_size / 1e6:.3g} MB" for file in ("counts.npz", "model.json")]
        yield {
            "LFs": name,
            "solve": f"**{seconds(time)}**" if goal and time > goal else seconds(time),
            "its peak memory": f"{peak / 1e6:,.0f} MB",
            "counts file": sizes[0],
            "model file": sizes[1],
        }
