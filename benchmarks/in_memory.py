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
        contenders = {
            "pandas": lambda: probabilities(frame),
            "Polars": lambda: probabilities(columns),
            "array": lambda: probabilities(array),
        }
        ours, peer = timed(3, **contenders), None
        try:
            again = timed(2 if shape.classes > 10 else 4, peer=lambda: snorkel(array, shape.classes), **contenders)
            ours, peer = {name: min(time, again[name]) for name, time in ours.items()}, again["peer"]
        except Exception as error:  # Snorkel raises a bare Exception when its loss diverges.
            print(f"Snorkel failed on {shape}: {error}")
        row = {"votes": shape, "Snorkel": seconds(peer) if peer else "fails", "ours, pandas": seconds(ours["pandas"])}
        names = {"pandas": "pandas", "Polars": "Polars", "array": "int64 array"}
        yield row | {names[name]: ratio(peer / time) if peer else "" for name, time in ours.items()}


def tall(context):
    votes = np.ascontiguousarray(Shape(65_000_000, 3).votes().to_numpy())
    times = timed(3, floor=lambda: (votes.max(), np.ones((len(votes), 2))), ours=lambda: probabilities(votes))
    yield {
        "votes": "65M x 3",
        "one NumPy pass, and writing the result": seconds(times["floor"]),
        "fit + probabilities": seconds(times["ours"]),
        "ratio": ratio(times["ours"] / times["floor"]),
    }


def solving(context):
    import tracemalloc

    def one_sided():
        rng = np.random.default_rng(0)
        truth = rng.integers(0, 56, 200_000)
        fires = [rng.random(len(truth), np.float32) < np.where(truth == lf % 56, 0.2, 0.001) for lf in range(1200)]
        return np.array([np.where(fired, np.int8(lf % 56), np.int8(-1)) for lf, fired in enumerate(fires)]).T

    cases = {
        "50 binary": Shape(100_000).votes,
        "50, 56 classes": Shape(100_000, 50, 56).votes,
        "200, 10 classes": Shape(100_000, 200, 10).votes,
        "1,200 one-sided, 56 classes": one_sided,
        "2,000 binary": Shape(100_000, 2000).votes,
    }
    for name, make in cases.items():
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
            "solve": seconds(time),
            "its peak memory": f"{peak / 1e6:,.0f} MB",
            "counts file": sizes[0],
            "model file": sizes[1],
        }


def libraries(context):
    """What our kernel for text and Polars save over the libraries that we depend on anyway."""
    import msgspec
    import pyarrow as pa

    from fs_distributed._core.votes import distinct

    words = pa.array(Shape(1_000_000, 1, kind="strings").typed(Shape(1_000_000, 1).votes())["lf_0"].array)
    table = pa.Table.from_pandas(Shape(100_000).votes())
    works = {
        ("the distinct strings among 1M votes", "our kernel", "Arrow's `dictionary_encode`"): (
            lambda: distinct.factorize(words),
            lambda: words.dictionary_encode(),
        ),
        ("writing 100k x 50 as JSON Lines", "Polars", "Arrow, then msgspec"): (
            lambda: polars.DataFrame(table).write_ndjson(),
            lambda: msgspec.json.Encoder().encode_lines(table.to_pylist()),
        ),
    }
    for (work, used, other), (ours, theirs) in works.items():
        times = timed(5, ours=ours, theirs=theirs)
        slower = ratio(times["theirs"] / times["ours"])
        yield {"work": work, "done by": used, "time": seconds(times["ours"]), "instead": other, "slower by": slower}
