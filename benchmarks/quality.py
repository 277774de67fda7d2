"""Label quality on real votes with true labels, beside other label models.

    python benchmarks/quality.py DATA [--write] [--leave-out]

DATA holds `votes/<set>.parquet` and `peer_scores.csv`. Each model is fitted on all rows, with the number
of classes and nothing else, and scored on the rows that have a true label and a vote.
"""

import argparse
import itertools
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import fs_distributed as fsd
from fs_distributed.estimators import cautious

PAGE = Path(__file__).parents[1] / "docs" / "method.md"
PEERS = {"hyperlm": "Hyper LM", "snorkel": "Snorkel", "flyingsquid": "FlyingSquid", "dawid_skene": "Dawid-Skene"}
GRID = {
    "PRIOR_SKILL": (0.3, 0.5, 0.7),
    "PRIOR_VOTES": (5.0, 20.0),
    "ONE_SIDED_CREDIT": (0.15, 0.5, 1.0),
    "COVERAGE_TIE": (0.0, 0.3, 1.0),
    "TEMPERING": (0.1, 0.3),
    "PULL": (0.0, 0.3),
    "BLIND": (0.0, 0.2),
}


@dataclass
class VoteSet:
    counts: fsd.VoteCounts
    votes: pd.DataFrame
    """The distinct rows of votes among those scored."""
    truths: np.ndarray
    """(distinct rows, classes): how many scored rows have those votes and that true class."""
    metric: str

    def score(self, method="auto"):
        """The set's metric in points, and the Brier score."""
        with warnings.catch_warnings(action="ignore", category=fsd.FlyingSquidWarning):
            model = fsd.solve(self.counts, method=method, classes=list(range(self.truths.shape[1])))
        proba, truths = model.predict_proba(self.votes), self.truths
        rows = truths.sum(axis=1)
        top = proba >= proba.max(axis=1, keepdims=True) - 1e-6
        picks = top / top.sum(axis=1, keepdims=True)
        hits = (picks * truths).sum(axis=0)
        f1 = 2 * hits[1] / (rows @ picks[:, 1] + truths[:, 1].sum())
        brier = 1 + (rows @ (proba**2).sum(axis=1) - 2 * (proba * truths).sum()) / rows.sum()
        return 100 * (f1 if self.metric == "f1" else hits.sum() / rows.sum()), brier


def load(folder):
    """The peers' scores, and the sets by name."""
    peers, sets = pd.read_csv(folder / "peer_scores.csv", index_col="set"), {}
    for name, peer in peers.iterrows():
        frame = pd.read_parquet(folder / "votes" / f"{name}.parquet")
        votes = frame.filter(like="lf_")
        scored = (frame["label"] >= 0) & (votes >= 0).any(axis=1)
        distinct, which = np.unique(votes[scored].to_numpy(), axis=0, return_inverse=True)
        truths = np.zeros((len(distinct), peer["classes"]))
        np.add.at(truths, (which.ravel(), frame["label"][scored]), 1)
        distinct = pd.DataFrame(distinct, columns=votes.columns)
        sets[name] = VoteSet(fsd.count(votes, abstain=-1), distinct, truths, peer["metric"])
    return peers, sets


def scores(sets, method="auto"):
    return pd.DataFrame([one.score(method) for one in sets.values()], list(sets), ["points", "brier"])


def table(peers, sets):
    ours = {method: scores(sets, method) for method in ("auto", "majority", "triplet_median")}
    points = pd.DataFrame({f"`{method}`": result["points"] for method, result in ours.items()})
    points = points.join(peers[list(PEERS)].rename(columns=PEERS))
    briers = [result["brier"].mean() for result in ours.values()]
    briers += [peers[f"{peer}_brier"].mean() for peer in PEERS]

    def cells(row):
        return [f"**{value:.1f}**" if value == row.max() else f"{value:.1f}" for value in row]

    lines = [["set", "metric", *points.columns], ["---", "---", *["---:"] * points.shape[1]]]
    lines += [[name, peers["metric"][name], *cells(row)] for name, row in points.round(1).iterrows()]
    lines.append(["mean", "", *(f"{value:.2f}" for value in points.mean())])
    worst = points.sub(points["`majority`"], axis=0).min()
    lines.append(["worst against majority", "", *(f"{value:.1f}" for value in worst)])
    lines.append(["mean Brier", "", *(f"{value:.3f}" for value in briers)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def leave_out(peers, sets):
    """Score each set with the constants that do best on all the others."""
    results = []
    for values in itertools.product(*GRID.values()):
        with mock.patch.multiple(cautious, **dict(zip(GRID, values, strict=True))):
            results.append(scores(sets).to_numpy())
    results = np.array(results)
    points = results[:, :, 0]
    best = (points.sum(axis=1, keepdims=True) - points).argmax(axis=0)
    held, brier = results[best, np.arange(len(sets))].T
    print(f"{len(results)} settings: means from {points.mean(axis=1).min():.2f} to {points.mean(axis=1).max():.2f}")
    worst = (held - peers["majority"]).min()
    print(f"left out: mean {held.mean():.2f}, worst against majority {worst:.1f}, Brier {brier.mean():.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="put the table into docs/method.md")
    parser.add_argument("--leave-out", action="store_true", help="choose the constants without each set in turn")
    options = parser.parse_args()
    peers, sets = load(options.data)
    text = table(peers, sets)
    print(text)
    if options.write:
        marked = r"(?s)(?<=<!-- quality -->\n).*(?=<!-- /quality -->)"
        PAGE.write_text(re.sub(marked, f"\n{text}\n\n", PAGE.read_text("utf-8")), "utf-8")
    if options.leave_out:
        leave_out(peers, sets)


if __name__ == "__main__":
    main()
