"""Labeling functions, sequences, online learning and the PyTorch loss."""

import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
from harness import DOCS, Shape, ratio, seconds, timed

import fs_distributed as fsd
from fs_distributed.synthetic import make_sequences, make_votes

WORDS = ["check", "subscribe", "http", "free", "channel", "song", "love", "views", "please", "video"]


def functions(context):
    from snorkel.labeling import LabelingFunction, PandasLFApplier

    rng = np.random.default_rng(0)
    vocabulary = np.array(WORDS + [f"word{i}" for i in range(200)])
    frame = pd.DataFrame({"text": [" ".join(words) for words in vocabulary[rng.integers(0, 210, (200_000, 12))]]})

    def row_wise(word):
        return LabelingFunction(word, lambda row: 1 if word in row.text else -1)

    def vectorized(word):
        def vote(frame):
            return np.where(frame["text"].str.contains(re.escape(word)), 1, np.nan)

        return fsd.labeling_function(vote, name=word, vectorized=True)

    rows, frames = [row_wise(word) for word in WORDS], [vectorized(word) for word in WORDS]
    times = timed(
        3,
        peer=lambda: PandasLFApplier(rows).apply(frame, progress_bar=False),
        rows=lambda: fsd.apply(frame, rows),
        frames=lambda: fsd.apply(frame, frames),
    )
    peer = times["peer"]
    for name, time in (("the same row-wise functions", times["rows"]), ("vectorized", times["frames"])):
        yield {
            "200k rows, 10 LFs": name,
            "Snorkel": seconds(peer),
            "ours": seconds(time),
            "speed-up": ratio(peer / time),
        }


def serving(context):
    """The LFs' own time is that of calling them on a row, and is taken off."""
    words = [*WORDS, "now", "click"]
    lfs = [
        fsd.labeling_function(lambda row, word=word, vote=i % 2: vote if word in row.text else None, name=word)
        for i, word in enumerate(words)
    ]
    records = [{"id": i, "text": " ".join(np.random.default_rng(i).choice(words, 5))} for i in range(1000)]
    model, rows = fsd.fit(fsd.apply(pd.DataFrame(records), lfs)), [SimpleNamespace(**record) for record in records]
    times = timed(
        5,
        own=lambda: [[lf.function(row) for lf in lfs] for row in rows],
        dicts=lambda: [model.predict(fsd.apply(record, lfs)) for record in records],
        frames=lambda: [model.predict(fsd.apply(pd.DataFrame([record]), lfs)) for record in records[:100]],
    )
    one, frame = (times["dicts"] - times["own"]) / 1000, times["frames"] / 100
    yield {
        "12 row-wise LFs": "one record",
        "as a frame": seconds(frame),
        "as a dict": seconds(one),
        "speed-up": ratio(frame / one),
    }


def sequence_speed(context):
    for n_lfs in (6, 50):
        ordered = make_sequences(1000, 1000, Shape(1, n_lfs).accuracies)
        for name, frame in (("in order", ordered), ("shuffled", ordered.sample(frac=1, random_state=0))):
            times = timed(
                5,
                plain=lambda: fsd.label(frame, abstain=-1),
                chain=lambda: fsd.label(frame, abstain=-1, sequence="video", order_by="frame"),
            )
            yield {
                "1M frames": f"{n_lfs} LFs, {name}",
                "plain `label`": seconds(times["plain"]),
                "as sequences": ratio(times["chain"] / times["plain"]),
            }


def sequence_quality(context):
    for name, metric in (("flyingsquid_video", "accuracy"), ("tennis", "f1"), ("commercial", "f1")):
        frame = pd.read_parquet(context.data / "votes" / f"{name}.parquet").reset_index(names="frame")
        scored = frame.split == "valid" if metric == "accuracy" else frame.label >= 0
        row = {"set": name, "measure": "accuracy on `valid`" if metric == "accuracy" else "F1"}
        for way, options in (("frame by frame", {}), ("as sequences", {"sequence": "split", "order_by": "frame"})):
            model = fsd.fit(frame, abstain=-1, **options)
            scores = fsd.evaluate(fsd.label(frame, model=model)[scored], truth="label", model=model).scores
            row[way] = f"{100 * scores.loc['model', metric]:.2f}"
        yield row


def streaming(context):
    import torch

    from fs_distributed.torch import FlyingSquidLoss

    batches = [Shape(256, 20).votes(seed=seed).to_numpy() for seed in range(64)]
    tensors, logits = [torch.tensor(batch) for batch in batches], torch.zeros(256, 2, requires_grad=True)

    def per_batch(step, inputs):
        return timed(3, steps=lambda: [step(batch) for batch in inputs * 5])["steps"] / 5 / len(inputs)

    loss, targets = FlyingSquidLoss(abstain=-1), torch.full((256, 2), 0.5)
    plain = per_batch(lambda votes: torch.nn.functional.cross_entropy(logits, targets).backward(), tensors)
    ours = per_batch(lambda votes: loss(logits, votes).backward(), tensors)
    yield {
        "256 rows x 20 LFs": "the loss, beyond plain cross-entropy, refreshes included",
        "a batch": seconds(ours - plain),
    }
    for window in (10, 300):
        time = per_batch(fsd.OnlineModel(abstain=-1, window=window).partial_fit, batches)
        yield {"256 rows x 20 LFs": f"`partial_fit`, window of {window}", "a batch": seconds(time)}


def drifting(context):
    from matplotlib.figure import Figure

    models = {"last 5 intervals": fsd.OnlineModel(abstain=-1, window=5), "all history": fsd.OnlineModel(abstain=-1)}
    scores = {name: [] for name in [*models, "majority vote"]}
    for step in range(100):
        batch = make_votes(5000, 0.73 + 0.2 * np.cos(2 * np.pi * (step / 100 + np.arange(7) / 7)), seed=step)
        fitted = {name: model.partial_fit(batch).model for name, model in models.items()}
        for name, model in (fitted | {"majority vote": fsd.fit(batch, abstain=-1, method="majority")}).items():
            scores[name].append(100 * (model.predict_proba(batch).argmax(axis=1) == batch.truth).mean())
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    for name, series in scores.items():
        axes.plot(series, label=name)
    axes.set(xlabel="interval", ylabel="accuracy of the labels, %")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(DOCS / "drift.png", dpi=110)
    yield {name: f"{np.mean(series):.1f}" for name, series in scores.items()}
