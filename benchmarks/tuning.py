"""Chooses the constants of `auto`: once without each fold of origins, for scoring, and once on all, for use.

    python benchmarks/tuning.py DATA

Writes benchmarks/folds.json and the package's constants.json, in about five minutes on two cores.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, replace
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np
from public_sets import MAX_GAIN, VoteSet, load
from scipy.optimize import minimize
from scipy.stats import qmc

from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators import auto
from fs_distributed._model.estimators.auto.constants import Constants
from fs_distributed._model.estimators.auto.likelihood import Likelihood
from fs_distributed._model.estimators.auto.trust import assess

FOLDS = Path(__file__).with_name("folds.json")
N_FOLDS, N_CANDIDATES, N_AVERAGED = 5, 1024, 20
# Searched on a log scale. Within these, a lone vote decides its row, and two votes beat one until the counts
# say otherwise.
RANGES = {
    "prior_skill": (0.5, 0.9),
    "prior_votes": (1, 100),
    "prior_share": (0.003, 1),
    "dependence_threshold": (0.3, 0.6),
    "misfit_scale": (0.0001, 0.01),
    "noise_scale": (0.0001, 0.03),
    "rare_class_odds": (1.1, 4),
    "sharpness": (0.3, 2),
    "class_exponent": (0.02, 1),
    "vote_exponent": (0.1, 1),
}
CALIBRATION = ["sharpness", "class_exponent", "vote_exponent"]
"""These change no label."""
POINTS_PER_BRIER = 40


def independent_votes(seed):
    """Made-up votes on which the model holds. Without them, nothing would reward trust."""
    rng = np.random.default_rng(seed)
    k, n_rows, n_lfs = (2, 2, 3, 5)[seed % 4], (1_000, 5_000, 100_000)[seed % 3], rng.integers(5, 12)
    truth = rng.choice(k, n_rows, p=rng.dirichlet(np.full(k, 3)))
    right = rng.uniform(0.55, 0.9, (n_lfs, k))[:, truth].T
    mistakes = (truth[:, None] + rng.integers(1, k, right.shape)) % k
    votes = np.where(rng.random(right.shape) < right, truth[:, None], mistakes)
    return VoteSet(np.where(rng.random(right.shape) < 0.6, votes, -1).astype(np.int8), truth, k)


@cache
def training_sets(data):
    sets = list(load(data)[1].values())
    # Many public sets were balanced by their makers, as users' tables are not.
    sets += [one.skewed(seed) for seed, one in enumerate(sets) if one.can_be_skewed]
    return sets + [independent_votes(seed) for seed in range(12)]


def from_logs(logs):
    return Constants(**dict(zip(RANGES, np.exp(logs).tolist(), strict=True)), balance_weight=0.5)


@cache
def problem(one, balance_given):
    """The test of the model hardly depends on the constants, and takes most of the time, so it is made once."""
    stats, priors = one.stats, Priors(class_balance=one.true_balance if balance_given else None)
    return stats, priors, assess(Likelihood(stats, priors, from_logs(np.log([*RANGES.values()]).mean(axis=1))))


def utility(one, constants, balance_given=False):
    """The gain over majority vote, less half of any loss past one point, plus the fall in the Brier score."""
    stats, priors, assessment = problem(one, balance_given)
    estimate = auto.shrinkage_estimate(Likelihood(stats, priors, constants), assessment)
    points, brier = one.score(one.probabilities(estimate)) - one.majority
    gain = np.clip(points, -MAX_GAIN, MAX_GAIN)
    return gain + min(gain + 1, 0) / 2 - POINTS_PER_BRIER * brier


def utilities(data, logs):
    return [utility(one, from_logs(logs)) for one in training_sets(data)]


def choose(data, candidates, scores, left_out):
    """The mean of the best candidates. The single best owes its rank to a few sets, and does worse on others."""
    kept = [one.origin not in left_out for one in training_sets(data)]
    sets = [one for one in training_sets(data) if one.origin not in left_out]
    constants = from_logs(candidates[np.argsort(-scores[:, kept].mean(axis=1))[:N_AVERAGED]].mean(axis=0))

    def calibrated(values):
        return replace(constants, **dict(zip(CALIBRATION, values.tolist(), strict=True)))

    found = minimize(
        lambda values: -sum(utility(one, calibrated(values)) for one in sets),
        [getattr(constants, name) for name in CALIBRATION],
        method="COBYQA",
        bounds=[RANGES[name] for name in CALIBRATION],
        options={"initial_tr_radius": 0.1, "final_tr_radius": 0.005},
    )
    best = max(
        (replace(calibrated(found.x), balance_weight=weight / 10) for weight in range(11)),
        key=lambda constants: sum(utility(one, constants, balance_given=True) for one in sets),
    )
    return {name: float(f"{value:.3g}") for name, value in asdict(best).items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    origins = sorted(set(load(data)[0]["origin"]))
    folds = [origins[fold::N_FOLDS] for fold in range(N_FOLDS)]
    candidates = qmc.scale(qmc.Sobol(len(RANGES), seed=0).random(N_CANDIDATES), *np.log([*RANGES.values()]).T)
    with ProcessPoolExecutor() as pool:
        scores = np.array(list(pool.map(partial(utilities, data), candidates, chunksize=16)))
        *chosen, final = pool.map(partial(choose, data, candidates, scores), [*folds, []])
    records = [{"left_out": fold, "constants": constants} for fold, constants in zip(folds, chosen, strict=True)]
    FOLDS.write_text(json.dumps(records, indent=2) + "\n")
    Path(files(auto) / "constants.json").write_text(json.dumps(final, indent=2) + "\n")


if __name__ == "__main__":
    main()
