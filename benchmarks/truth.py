"""What a few true labels give on real votes, cross-validated, and whether intervals, flags and promises hold.

    python benchmarks/truth.py DATA [--write]

Each set is fitted with constants that were chosen without its origin, and scored on the rows whose label was not given.
"""

import argparse
import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish
from public_sets import MAX_GAIN
from truth_sets import SIZES, Draw, solved_sets
from truth_tuning import TRUTH_FOLDS

import fs_distributed as fsd
from fs_distributed._model.accuracy import Doubts
from fs_distributed._model.summary import Summary
from fs_distributed._model.truth.constants import Spreads

SEEDS = range(5)
GOOD = 0.1
"""A good LF is right this much more often than chance."""


def constants(solved):
    (fold,) = [fold for fold in json.loads(TRUTH_FOLDS.read_text()) if solved.votes.origin in fold["left_out"]]
    return Spreads(**fold["spreads"]), Doubts(**fold["doubts"])


def fit(draw, **goal):
    return draw.fit(constants(draw.solved)[0], **goal)


@cache
def fits(solved, size):
    return [(draw, fit(draw)) for draw in solved.draws(size, SEEDS)]


def gains(pairs):
    """Over majority vote, and over the fit without labels; and the Brier score."""
    found = [(draw.score(model), draw.rest.majority, draw.score(draw.solved.model)) for draw, model in pairs]
    return np.mean([[own[0] - majority[0], own[0] - without[0], own[1]] for own, majority, without in found], axis=0)


def quality(sets, size):
    by_set = pd.DataFrame({one.name: gains(fits(one, size)) for one in sets if fits(one, size)}).T
    losses = by_set[1][by_set[1] < -1]
    return {
        "true labels": size,
        "sets": len(by_set),
        "gain": f"{by_set[0].clip(-MAX_GAIN, MAX_GAIN).mean():+.2f}",
        "gain without them": f"{(by_set[0] - by_set[1]).clip(-MAX_GAIN, MAX_GAIN).mean():+.2f}",
        "Brier": f"{by_set[2].mean():.3f}",
        "sets over 1 below the fit without": ", ".join(f"{name} {loss:+.1f}" for name, loss in losses.items()),
    }


def judged(solved, model):
    """The summary beside each LF's accuracy on all of the set's true labels."""
    summary = Summary(model.profile, model.scorer, model.estimate, constants(solved)[1])
    rows, (cast, right) = pd.DataFrame(summary.rows()), solved.true_votes
    named = model.scorer.key_of >= 0
    chance = np.maximum(named @ solved.votes.true_balance / named.sum(axis=1).clip(1), 1 / solved.votes.n_classes)
    return rows.assign(actual=right / cast.clip(1), chance=chance, set=solved.name)[cast >= 10]


def lfs(sets, size):
    models = [(one, model) for one in sets for model in ([m for _, m in fits(one, size)] if size else [one.model])]
    rows = pd.concat(judged(*pair) for pair in models)
    held = rows.actual.between(rows.accuracy_low, rows.accuracy_high)
    flagged = rows["flags"].str.contains("chance|wrong")
    bad = (rows.actual < rows.chance) & (rows.true_votes >= 10 * bool(size))
    return {
        "true labels": size,
        "intervals that hold": f"{held.mean():.1%}",
        "the same, as a mean over sets": f"{held.groupby(rows.set).mean().mean():.1%}",
        "their width": f"{(rows.accuracy_high - rows.accuracy_low).groupby(rows.set).mean().mean():.2f}",
        "bad LFs flagged": f"{flagged[bad].mean():.1%}",
        "good LFs flagged": f"{flagged[rows.actual >= rows.chance + GOOD].mean():.1%}",
    }


def precision(sets, wanted):
    found = []
    for draw in (draw for one in sets for draw, _ in fits(one, max(SIZES))):
        model, truths = fit(draw, optimize=None, min_precision=wanted), draw.rest.scored[1]
        probabilities = draw.rest.probabilities(model.estimate)
        kept = probabilities.max(axis=1) >= model.decision.min_confidence
        right = truths[np.arange(len(truths)), probabilities.argmax(axis=1)][kept].sum()
        found.append([kept.any(), right >= wanted * truths[kept].sum(), truths[kept].sum() / truths.sum()])
    some, met, coverage = np.array(found, float).T
    return {
        "`min_precision`": wanted,
        "draws that label any row": f"{some.mean():.0%}",
        "met, of those": f"{met[some > 0].mean():.1%}",
        "their coverage": f"{coverage[some > 0].mean():.0%}",
    }


def ways_to_choose(solved, seed, size=100):
    """Only rows whose label is known can be chosen."""
    one, known, rng = solved.votes, solved.known, np.random.default_rng(seed)
    shuffled, k = rng.permutation(known), one.n_classes
    voted = shuffled[(one.votes[shuffled] >= 0).any(axis=1)]
    yield "at random", shuffled[:size]
    yield "at random among rows with a vote", voted[:size]
    yield "by `suggest`", known[fsd.suggest(one.votes[known], model=solved.model, n=size, seed=seed).index]
    confidence = solved.model.predict_proba(one.votes[voted]).max(axis=1)
    yield "the least confident", voted[np.argsort(confidence, kind="stable")[:size]]
    yield "of one class", shuffled[one.truth[shuffled] == 1][:size]
    if one.true_balance.max() > 2 * one.true_balance.min():
        yield (
            "equally from uneven classes",
            np.concatenate([shuffled[one.truth[shuffled] == c][: size // k] for c in range(k)]),
        )


def choices(sets):
    found = []
    for one in (one for one in sets if one.n_voted >= 400):
        for way, rows in (pair for seed in SEEDS for pair in ways_to_choose(one, seed)):
            model = fit(draw := Draw(one, rows))
            bent = [np.abs(m.class_balance - one.votes.true_balance).sum() / 2 for m in (model, one.model)]
            found.append([way, one.name, *gains([(draw, model)]), model.supervision.chosen == "at random", *bent])
    table = pd.DataFrame(found, columns=["way", "set", "gain", "more", "brier", "fair", "bent", "before"])
    for way, by_set in table.groupby(["way", "set"], sort=False).mean().groupby("way", sort=False):
        yield {
            "100 rows chosen": way,
            "gain": f"{by_set.gain.clip(-MAX_GAIN, MAX_GAIN).mean():+.2f}",
            "Brier": f"{by_set.brier.mean():.3f}",
            "taken for random": f"{by_set.fair.mean():.0%}",
            "error of the class balance": f"{by_set.bent.mean():.3f}",
            "without labels": f"{by_set.before.mean():.3f}",
        }


def tables(sets):
    yield "truth", [quality(sets, size) for size in SIZES]
    yield "intervals", [lfs(sets, size) for size in (0, *SIZES)]
    yield "precision", [precision(sets, wanted) for wanted in (0.8, 0.9, 0.95)]
    yield "choices", list(choices(sets))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fsd.FlyingSquidWarning)
    publish(tables(solved_sets(options.data)), options.write)


if __name__ == "__main__":
    main()
