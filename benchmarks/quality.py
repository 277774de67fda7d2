"""Label quality on real votes, cross-validated, beside other label models.

    python benchmarks/quality.py DATA [--write]

DATA holds `sets.csv` and the sets that it lists. Each set is fitted with the constants that `tuning.py` chose
without its origin.
"""

import argparse
import json
from pathlib import Path

import pandas as pd
from harness import markdown, write_table
from public_sets import MAX_GAIN, load
from tuning import FOLDS

from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators.auto import auto
from fs_distributed._model.estimators.auto.constants import Constants

PEERS = {"hyperlm": "hyper label model", "snorkel": "Snorkel"}
PRIORS = {
    "nothing": lambda one: Priors(),
    "`class_balance`": lambda one: Priors(class_balance=one.true_balance),
    "`prior_accuracies`": lambda one: Priors(prior_accuracies=one.true_accuracies),
    "`prior_accuracies` of every third LF": lambda one: Priors(
        prior_accuracies=dict(list(one.true_accuracies.items())[::3])
    ),
    "`fixed_accuracies`": lambda one: Priors(fixed_accuracies=one.true_accuracies),
}


def cross_validated(sets, told=PRIORS["nothing"]):
    """By set: points and Brier score, each minus majority vote's."""
    folds = json.loads(FOLDS.read_text())
    constants = {origin: Constants(**fold["constants"]) for fold in folds for origin in fold["left_out"]}
    differences = [
        one.score(one.probabilities(auto(one.stats, told(one), constants[one.origin]))) - one.majority
        for one in sets.values()
    ]
    return pd.DataFrame(differences, list(sets), ["points", "brier"])


def skewed(sets):
    """Two thinned copies of each fairly balanced set, with other seeds than `tuning.py` uses."""
    chosen = [(name, one) for name, one in sets.items() if one.can_be_skewed] * 2
    return {f"{name} {seed}": one.skewed(seed) for seed, (name, one) in enumerate(chosen, 1000)}


def summary(differences):
    return {
        "sets": len(differences),
        "gain": f"{differences['points'].clip(-MAX_GAIN, MAX_GAIN).mean():+.2f}",
        "sets that lose more than 3": (differences["points"] < -3).sum(),
        "worst": f"{differences['points'].min():+.1f}",
        "Brier": f"{differences['brier'].mean():+.3f}",
    }


def tables(listing, sets):
    ours = cross_validated(sets)
    peers = {
        title: pd.DataFrame(
            {
                "points": listing[peer] - listing["majority"],
                "brier": listing[f"{peer}_brier"] - listing["majority_brier"],
            }
        )
        for peer, title in PEERS.items()
    }
    models = {"**`auto`**": ours} | {f"`auto`, {family}": part for family, part in ours.groupby(listing["family"])}
    models |= {"`auto`, classes made uneven": cross_validated(skewed(sets))}
    models |= {title: differences.dropna() for title, differences in peers.items()}
    yield "quality", [{"model": title, **summary(differences)} for title, differences in models.items()]
    yield "priors", [{"given": what, **summary(cross_validated(sets, told))} for what, told in PRIORS.items()]

    def line(name, row):
        gains = {title: differences["points"][name] for title, differences in {"`auto`": ours, **peers}.items()}
        return {
            "set": name,
            "family": row["family"],
            "majority vote": f"{row['majority']:.1f}" + " (F1)" * (row["metric"] == "f1"),
            **{title: "" if pd.isna(gain) else f"{gain:+.1f}" for title, gain in gains.items()},
            "Brier": f"{ours['brier'][name]:+.3f}",
            "credit": row["credit"],
        }

    yield "sets", [line(name, row) for name, row in listing.sort_values(["family", "set"]).iterrows()]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    options = parser.parse_args()
    for name, rows in tables(*load(options.data)):
        print(markdown(rows), end="\n\n")
        if options.write:
            write_table(name, rows)


if __name__ == "__main__":
    main()
