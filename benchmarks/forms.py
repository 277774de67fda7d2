"""Votes that are probabilities, sets or parents, and votes in groups: against their baselines and the Bayes classifier.

python benchmarks/forms.py DATA [--write]
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import publish

import fs_distributed as fsd

HIERARCHY = {"animal": ["pet", "wild"], "pet": ["cat", "dog"], "wild": ["fox", "owl"], "vehicle": ["bus", "car"]}
CLASSES = ["bus", "car", "cat", "dog", "fox", "owl"]
_BELOW = HIERARCHY | {"animal": ["cat", "dog", "fox", "owl"]}
LEVELS = [CLASSES, ["pet", "wild", "vehicle"], ["animal", "vehicle"]]


def draw(chances, rng):
    """An index for each line of probabilities."""
    return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(chances), 1))).sum(axis=1)


def cast(lfs, balance, n_rows, rng):
    """Each LF is its symbols with P(symbol | class). Returns the votes, the truth and the Bayes classifier's labels."""
    truth, votes = rng.choice(len(balance), n_rows, p=balance), {}
    scores = np.tile(np.log(balance), (n_rows, 1))
    for index, (symbols, chances) in enumerate(lfs):
        chances = np.vstack([chances, 1 - chances.sum(axis=0)]).clip(1e-12)
        drawn = draw(chances.T[truth], rng)
        votes[f"lf_{index}"] = pd.array([*symbols, None]).take(drawn)
        scores += np.log(chances)[drawn]
    return pd.DataFrame(votes), truth, scores.argmax(axis=1)


def choosing(symbols, members, accuracy, coverage):
    """An LF that names the right one of its symbols, or else any other."""
    return symbols, coverage * np.where(members, accuracy, (1 - accuracy) / (len(symbols) - 1))


def set_votes(rng, n_rows, k=5):
    """LFs that choose among sets, LFs that rule one class out, and rules that fire for "not A"."""
    lfs = []
    for _ in range(6):
        members = np.eye(n := rng.integers(2, 4), dtype=bool)[rng.permutation(np.arange(k) % n)].T
        symbols = [" or ".join(CLASSES[c] for c in np.flatnonzero(line)) for line in members]
        lfs.append(choosing(symbols, members, rng.uniform(0.6, 0.95), rng.uniform(0.3, 0.9)))
    for _ in range(2):
        slips = rng.uniform(0.01, 0.1)
        lfs.append(([f"not {name}" for name in CLASSES[:k]], 0.7 * np.where(np.eye(k), slips, (1 - slips) / (k - 1))))
    for out in rng.choice(k, 3, replace=False):
        lfs.append(([f"not {CLASSES[out]}"], np.where(np.arange(k) == out, rng.uniform(0.01, 0.1), 0.4)[None]))
    return *cast(lfs, rng.dirichlet([6] * k), n_rows, rng), {"classes": CLASSES[:k]}


def parent_votes(rng, n_rows):
    lfs = []
    for level in (LEVELS[index] for index in (0, 0, 0, 1, 1, 1, 2, 2)):
        members = np.array([np.isin(CLASSES, _BELOW.get(name, [name])) for name in level])
        lfs.append(choosing(level, members, rng.uniform(0.55, 0.95), rng.uniform(0.3, 0.9)))
    return *cast(lfs, rng.dirichlet([6] * 6), n_rows, rng), {"hierarchy": HIERARCHY}


def group_votes(rng, n_rows, n_groups, spread, k=2, n_lfs=8):
    """Each group's accuracies and class balance lie around the table's, by `spread`."""
    group, coverage = rng.integers(n_groups, size=n_rows), rng.uniform(0.4, 0.9, n_lfs)
    odds = rng.uniform(0.5, 1.6, n_lfs) + spread * rng.normal(size=(n_groups, n_lfs))
    balance = np.exp(rng.normal(0, 0.3, k) + spread / 2 * rng.normal(size=(n_groups, k)))
    balance /= balance.sum(axis=1, keepdims=True)
    truth, scores, votes = draw(balance[group], rng), np.log(balance[group]), {"group": group}
    for lf in range(n_lfs):
        right = 1 / (1 + np.exp(-odds[group, lf]))
        vote = np.where(rng.random(n_rows) < right, truth, (truth + rng.integers(1, k, n_rows)) % k)
        votes[f"lf_{lf}"] = np.where(voted := rng.random(n_rows) < coverage[lf], vote, -1).astype(np.int8)
        scores[np.arange(n_rows), vote] += voted * (odds[group, lf] + np.log(k - 1))
    return pd.DataFrame(votes), truth, scores.argmax(axis=1), {"abstain": -1, "by": "group"}


def task_votes(rng, n_rows, n_tasks=4):
    """A chain of tasks, each likely to have its neighbour's class. Two LFs vote on each task, and two on two tasks."""
    classes = np.indices([2] * n_tasks).reshape(n_tasks, -1)
    balance = np.exp(
        rng.uniform(0.4, 1, n_tasks - 1) @ (2 * (classes[1:] == classes[:-1])) + rng.normal(0, 0.3, n_tasks) @ classes
    )
    lfs, tasks = [], {f"t{task}": [] for task in range(n_tasks)}
    for index, own in enumerate([*([task] for task in range(n_tasks) for _ in range(2)), [0, 1], [2, 3]]):
        members = np.array([(classes[own] == vote).all(axis=0) for vote in (0, 1)])
        accuracy, coverage = rng.uniform(0.65, 0.9), rng.uniform(0.4, 0.9)
        lfs.append(([0, 1], coverage * np.where(members, accuracy, 1 - accuracy)))
        for task in own:
            tasks[f"t{task}"].append(f"lf_{index}")
    return *cast(lfs, balance / balance.sum(), n_rows, rng), {"tasks": tasks}


SYNTHETIC = {
    "sets, 5 classes": lambda rng: set_votes(rng, 50_000),
    "the same, 2,000 rows": lambda rng: set_votes(rng, 2000),
    "a hierarchy of three levels": lambda rng: parent_votes(rng, 50_000),
    "a chain of four tasks": lambda rng: task_votes(rng, 50_000),
    "5 groups that differ": lambda rng: group_votes(rng, 50_000, 5, 0.7),
    "100 groups of 2,000 rows, 3 classes": lambda rng: group_votes(rng, 200_000, 100, 0.7, k=3),
    "10,000 groups of 100 rows": lambda rng: group_votes(rng, 1_000_000, 10_000, 0.7),
    "5 groups that do not differ": lambda rng: group_votes(rng, 5000, 5, 0),
    "10,000 that do not": lambda rng: group_votes(rng, 1_000_000, 10_000, 0),
}


def synthetic(name, seeds):
    found = []
    for seed in seeds:
        votes, truth, bayes, options = SYNTHETIC[name](np.random.default_rng(seed))
        plain = options | ({"by": None} if "by" in options else {"method": "majority"})
        picks = [fsd.fit(votes, **own).predict_proba(votes).argmax(axis=1) for own in (options, plain)]
        found.append([100 * (one == truth).mean() for one in (*picks, bayes)])
    (ours, baseline, bayes), gaps = np.mean(found, axis=0), np.diff(np.array(found)[:, [2, 0]])
    return {
        "votes": name,
        "Bayes": f"{bayes:.1f}",
        "ours": f"{ours - bayes:+.2f}",
        "worst draw": f"{gaps.min():+.2f}",
        "baseline": f"{baseline - bayes:+.2f}",
    }


def soft(name, probabilities, truth):
    """`probabilities` is (rows, sources, classes), with NaN where a source abstains."""
    (_, n_lfs, k), voted = probabilities.shape, ~np.isnan(probabilities[..., 0])
    probabilities, truth, voted = (one[voted.any(axis=1)] for one in (probabilities, truth, voted))
    frame = pd.DataFrame({f"lf_{i}_{c}": probabilities[:, i, c] for i in range(n_lfs) for c in range(k)})
    hard = np.where(voted, np.nan_to_num(probabilities).argmax(axis=2), -1)
    contenders = {
        "their mean": np.nanmean(probabilities, axis=1),
        "thresholded": fsd.fit(hard, abstain=-1, classes=range(k)).predict_proba(hard),
        "`soft=`": fsd.fit(frame, soft="lf_*_*").predict_proba(frame),
    }
    scores = {
        who: (100 * (p.argmax(axis=1) == truth).mean(), ((p - np.eye(k)[truth]) ** 2).sum(axis=1).mean())
        for who, p in contenders.items()
    }
    return {"sources": name, **{who: f"{points:.1f}, {brier:.3f}" for who, (points, brier) in scores.items()}}


def classifiers(features, truth, n_train, seed):
    """Ten classifiers of five kinds, each trained on its own few rows, and their probabilities on the other rows."""
    from sklearn import ensemble, linear_model, naive_bayes, neighbors, preprocessing, tree

    kinds = [
        lambda: linear_model.LogisticRegression(max_iter=500),
        lambda: ensemble.RandomForestClassifier(30, random_state=seed),
        naive_bayes.GaussianNB,
        lambda: neighbors.KNeighborsClassifier(3),
        lambda: tree.DecisionTreeClassifier(max_depth=6, random_state=seed),
    ]
    rng, features = np.random.default_rng(seed), preprocessing.scale(features)
    train, test = np.split(rng.permutation(len(truth)), [len(truth) // 3])
    by_class, found = [train[truth[train] == c] for c in np.unique(truth)], []
    for kind in kinds * 2:
        rows = np.concatenate([rng.choice(own, 2 + n_train * len(own) // len(train)) for own in by_class])
        found.append(kind().fit(features[rows], truth[rows]).predict_proba(features[test]))
    return np.stack(found, axis=1), truth[test]


def probabilities(data):
    from sklearn import datasets

    judges = pd.read_parquet(data / "other" / "soft_civilcomments.parquet")
    said = judges.filter(like="lf_").to_numpy()
    yield soft("20 LLM judges of `civilcomments`", np.stack([1 - said, said], axis=2), judges.label.to_numpy())
    yield soft("10 classifiers of digits", *classifiers(*datasets.load_digits(return_X_y=True), 60, seed=100))


def spans(data):
    """The baselines are those of the data's README."""
    for name, majority in (("wikigold_ner", 54.2), ("conll_crowd_ner", 58.6)):
        tokens = pd.read_parquet(data / "other" / f"{name}.parquet").rename_axis("place").reset_index()
        model = fsd.fit(tokens, sequence="sentence", order_by="place", spans=True)
        f1 = fsd.evaluate(fsd.label(tokens, model=model), model=model, truth="label").scores.span_f1["model"]
        yield {"set": name, "majority vote": majority, "`spans=True`": f"{100 * f1:.1f}"}


def _micro_f1(found, truth):
    """Over the labels whose truth is known."""
    known = truth >= 0
    return f"{200 * (found * truth)[known].sum() / (found + truth)[known].sum():.1f}"


def several_labels(data):
    rows = pd.read_parquet(data / "other" / "multi_goemotions.parquet")
    votes, truth = rows.filter(like="lf_"), rows.filter(like="label_").to_numpy()
    union = np.column_stack([(votes == label).any(axis=1) for label in range(truth.shape[1])])
    model = fsd.fit(votes, multilabel=True, classes=range(truth.shape[1]))
    scores = [_micro_f1(found, truth) for found in (union, union, model.predict(votes))]
    yield dict(
        zip(names := ["set", "union", "majority vote", "`multilabel=True`"], ["multi_goemotions", *scores], strict=True)
    )

    rows, wanted = pd.read_parquet(data / "other" / "multi_medical.parquet"), ["CAUSES", "TREATS"]
    truth = rows.groupby("row")[[f"label_{label.lower()}" for label in wanted]].first()
    shares = np.column_stack(
        [rows.relations.map(lambda own: label in own).groupby(rows.row).mean() for label in wanted]
    )
    labeled = fsd.label(rows, long=["row", "worker", "relations"], multilabel=True).set_index("row").loc[truth.index]
    ours = labeled[[f"fs_proba_{label}" for label in wanted]].to_numpy() > 0.5
    scores = [_micro_f1(found, truth.to_numpy()) for found in (shares > 0, shares > 0.5, ours)]
    yield dict(zip(names, ["multi_medical", *scores], strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--write", action="store_true", help="put the tables into docs/")
    options = parser.parse_args()
    warnings.simplefilter("ignore", fsd.FlyingSquidWarning)
    tables = {
        "labels": list(several_labels(options.data)),
        "spans": list(spans(options.data)),
        "probabilities": list(probabilities(options.data)),
        "bayes": [synthetic(name, range(100, 105)) for name in SYNTHETIC],
    }
    publish(tables.items(), options.write)


if __name__ == "__main__":
    main()
