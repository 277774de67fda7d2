"""Whether a store gets slower with age, and a backlog faster than linearly."""

import pandas as pd
from harness import ratio, seconds, timed

import fs_distributed as fsd
from fs_distributed._jobs.history import scheduled
from fs_distributed.synthetic import make_votes

DAYS = pd.date_range("2027-01-01", periods=1100).strftime("%F").tolist()


def ageing(context):
    counts = [fsd.count(make_votes(5000, [0.8] * 20, seed=seed), abstain=-1) for seed in range(len(DAYS))]

    def holding(n_days, options):
        store = fsd.CountsStore(context.scratch / f"store-{n_days}-{options}")
        for day, one in zip(DAYS[:n_days], counts, strict=False):
            store.put(day, one, gated=True)
        return store

    def next_day(n_days, options):
        store, indexes = holding(n_days, options), iter(range(n_days, len(DAYS)))
        store.gate(DAYS[n_days - 1], **options)

        def run():
            store.put(day := DAYS[index := next(indexes)], counts[index], gated=True)
            scheduled.solve_interval(store, day, options)
            scheduled.gate_interval(store, day, options)
            scheduled.publish_interval(store, day)

        return run

    for options in ({"window": 7}, {"decay": 0.9}, {}):
        short, long = holding(40, options), holding(400, options)
        times = timed(7, early=next_day(9, options), late=next_day(999, options))
        times |= timed(2, short=lambda: short.solve(**options), long=lambda: long.solve(**options))
        yield {
            "history": ", ".join(f"`{name}={value}`" for name, value in options.items()) or "all",
            "day 10": seconds(times["early"]),
            "day 1,000": ratio(times["late"] / times["early"]),
            "a backlog of 40 days": seconds(times["short"]),
            "of 400": ratio(times["long"] / times["short"]),
        }
