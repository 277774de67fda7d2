"""Timing, made-up inputs of every shape, and the tables in docs/."""

import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from fs_distributed.synthetic import make_votes

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


def timed(rounds, clear=None, **contenders):
    """Each contender's best time. They take turns, so that a slow spell of the machine hits all alike.

    The folder `clear` is removed before each turn, off the clock.
    """
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(rounds):
        for name, contender in contenders.items():
            if clear:
                shutil.rmtree(clear, ignore_errors=True)
            start = time.perf_counter()
            contender()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def seconds(value):
    return f"{value:.3g} s" if value >= 0.9995 else f"{1000 * value:.3g} ms"


def ratio(value):
    return f"{value:,.0f}x" if value >= 20 else f"{value:.2f}x"


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def write_table(name, rows):
    (page,) = [page for page in DOCS.glob("*.md") if f"<!-- {name} -->" in page.read_text()]
    pattern = rf"(?s)(<!-- {name} -->\n).*?(<!-- /{name} -->)"
    page.write_text(re.sub(pattern, lambda match: f"{match[1]}{markdown(rows)}\n{match[2]}", page.read_text()))


def publish(tables, write):
    """Prints each named table as it comes, and puts it into docs/ if asked."""
    for name, rows in tables:
        print(markdown(rows), end="\n\n", flush=True)
        if write:
            write_table(name, rows)


def short(n):
    return f"{n / 1e6:g}M" if n >= 1e6 else f"{n / 1e3:g}k"


@dataclass(frozen=True)
class Shape:
    rows: int
    lfs: int = 50
    classes: int = 2
    coverage: float = 0.5
    kind: str = "int8"
    """int8, int64, floats, nullable, strings, text (int8 votes beside long text) or csv."""
    parts: int = 8

    def __str__(self):
        traits = [f"{self.classes} classes"] * (self.classes != 2) + [self.kind] * (self.kind != "int8")
        traits += [f"{self.coverage:.1%} coverage".replace(".0", "")] * (self.coverage != 0.5)
        traits += [f"{self.parts:,} partitions"] * (self.parts > 100)
        return ", ".join([f"{short(self.rows)} x {self.lfs:,}", *traits])

    @property
    def accuracies(self):
        return np.random.default_rng(self.lfs).uniform(0.6, 0.9, self.lfs)

    def votes(self, n_rows=None, seed=0):
        balance = [1 / self.classes] * self.classes
        return make_votes(n_rows or self.rows, self.accuracies, self.coverage, balance, seed).drop(columns="truth")

    def typed(self, votes):
        if self.kind in ("int64", "floats"):
            return votes.astype("int64") if self.kind == "int64" else votes.astype(float).mask(votes < 0)
        if self.kind == "nullable":
            return votes.astype("Int8").mask(votes < 0)
        if self.kind == "strings":
            names = pa.array([*(f"class {c}" for c in range(self.classes)), None])
            return pa.table({lf: names.take(votes[lf].to_numpy() % len(names)) for lf in votes}).to_pandas()
        if self.kind == "text":
            letters = np.random.default_rng(0).integers(97, 123, (len(votes), 300), np.uint8)
            return votes.assign(text=pd.array(letters.view("S300").ravel().astype(str), "string"))
        return votes

    def folder(self, scratch):
        """Written once, and kept for later runs."""
        folder = scratch / re.sub(r"\W+", "-", repr(self))
        if not (folder / "_SUCCESS").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for part in range(self.parts):
                table = pa.Table.from_pandas(self.typed(self.votes(self.rows // self.parts, part)))
                if self.kind == "csv":
                    pyarrow.csv.write_csv(table, folder / f"{part}.csv")
                else:
                    pq.write_table(table, folder / f"{part}.parquet")
            (folder / "_SUCCESS").touch()
        return folder


BASE = Shape(10_000_000)
KINDS = [Shape(2_000_000, kind=kind) for kind in ("int64", "floats", "nullable", "strings", "text", "csv")]
