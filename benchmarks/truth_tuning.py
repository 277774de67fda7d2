"""Chooses the constants for true labels and for the LFs' intervals: without each fold of origins, and on all.

    python benchmarks/truth_tuning.py DATA

Writes benchmarks/truth_folds.json and the package's two files, in about three minutes on two cores.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from public_sets import MAX_GAIN
from scipy.optimize import minimize
from scipy.special import betaln
from scipy.stats import qmc
from truth_sets import SIZES, Solved, solved_sets
from tuning import FOLDS, independent_votes

from fs_distributed import _model
from fs_distributed._model.accuracy import Doubts
from fs_distributed._model.estimators.auto.constants import CONSTANTS
from fs_distributed._model.summary import Summary
from fs_distributed._model.truth.constants import Spreads

TRUTH_FOLDS = Path(__file__).with_name("truth_folds.json")
N_CANDIDATES, N_AVERAGED, POINTS_PER_BRIER = 64, 8, 100
SEEDS = range(100, 103)
"""Not those that are scored."""
SPREADS = {
    "sharpness": (0.3, 1.5),
    "balance": (0.7, 5),
    "bias": (0.1, 0.7),
    "confusion": (0.3, 1.5),
    "lf": (0.1, 0.7),
    "key": (0.25, 1.2),
    "degrees_of_freedom": (0.5, 6),
}
DOUBTS = {
    "kept_skill": (0, 1),
    "agreeing_skill": (0, 1),
    "dispersion": (0.001, 0.5),
    "one_sided_dispersion": (0, 0.5),
    "unchecked_dispersion": (0, 0.5),
    "trust_exponent": (0.5, 4),
}


@cache
def training_sets(data):
    return solved_sets(data) + [Solved(f"independent {seed}", independent_votes(seed), CONSTANTS) for seed in range(6)]


@cache
def draws(solved):
    return [draw for size in SIZES for draw in solved.draws(size, SEEDS)]


def utility(draw, spreads):
    """The gain over majority vote, less any loss past one point against the fit without labels, and the Brier score."""
    points, brier = draw.score(draw.fit(spreads))
    loss = np.clip(points - draw.score(draw.solved.model)[0] + 1, -MAX_GAIN, 0)
    return np.clip(points - draw.rest.majority[0], -MAX_GAIN, MAX_GAIN) + loss / 2 - POINTS_PER_BRIER * brier


def utilities(data, logs):
    spreads = Spreads(*np.exp(logs))
    return [np.mean([utility(draw, spreads) for draw in draws(solved)]) for solved in training_sets(data)]


def choose_doubts(sets):
    """By the likelihood of each LF's right votes, with every set counting alike."""
    clues = [Summary(one.model.profile, one.model.scorer, one.model.estimate).clues for one in sets]

    def surprise(values):
        total = 0
        for own, (cast, right) in zip(clues, (one.true_votes for one in sets), strict=True):
            prior = own.belief(Doubts(*values))
            total += (betaln(*prior) - betaln(prior.right + right, prior.wrong + cast - right))[cast > 0].mean()
        return total

    return Doubts(*minimize(surprise, np.mean([*DOUBTS.values()], axis=1) / 2, bounds=DOUBTS.values()).x)


def choose(data, candidates, scores, left_out):
    kept = [one.votes.origin not in left_out for one in training_sets(data)]
    spreads = Spreads(*np.exp(candidates[np.argsort(-scores[:, kept].mean(axis=1))[:N_AVERAGED]].mean(axis=0)))
    doubts = choose_doubts([one for one in training_sets(data) if one.votes.origin not in left_out])
    return {
        group: {name: float(f"{value:.3g}") for name, value in asdict(constants).items()}
        for group, constants in {"spreads": spreads, "doubts": doubts}.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data, folds = parser.parse_args().data, [fold["left_out"] for fold in json.loads(FOLDS.read_text())]
    candidates = qmc.scale(qmc.Sobol(len(SPREADS), seed=0).random(N_CANDIDATES), *np.log([*SPREADS.values()]).T)
    with ProcessPoolExecutor() as pool:
        scores = np.array(list(pool.map(partial(utilities, data), candidates)))
        *chosen, final = pool.map(partial(choose, data, candidates, scores), [*folds, []])
    records = [{"left_out": fold, **constants} for fold, constants in zip(folds, chosen, strict=True)]
    TRUTH_FOLDS.write_text(json.dumps(records, indent=2) + "\n")
    for group, name in {"spreads": "truth/constants.json", "doubts": "accuracy.json"}.items():
        Path(files(_model) / name).write_text(json.dumps(final[group], indent=2) + "\n")


if __name__ == "__main__":
    main()
