"""The public sets with a few of their true labels given, and the rest kept for scoring."""

import json
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from public_sets import VoteSet, load
from tuning import FOLDS

import fs_distributed as fsd
from fs_distributed._model.estimate import Priors
from fs_distributed._model.estimators.auto import auto
from fs_distributed._model.estimators.auto.constants import Constants
from fs_distributed._model.truth.supervising import supervise

SIZES = (50, 200)


@dataclass(eq=False)
class Solved:
    """A set and its fit without true labels, by constants that were chosen without its origin."""

    name: str
    votes: VoteSet
    constants: Constants

    @cached_property
    def counts(self):
        return fsd.count(self.votes.votes, abstain=-1)

    @cached_property
    def model(self):
        return fsd.solve(
            self.counts, classes=range(self.votes.n_classes), method=lambda *given: auto(*given, self.constants)
        )

    @cached_property
    def known(self):
        return np.flatnonzero(self.votes.truth >= 0)

    @cached_property
    def n_voted(self):
        return int((self.votes.votes[self.known] >= 0).any(axis=1).sum())

    @cached_property
    def true_votes(self):
        """By LF: its votes on rows with a true label, and those that are right."""
        votes = self.votes.votes[self.known]
        return (votes >= 0).sum(axis=0), (votes == self.votes.truth[self.known, None]).sum(axis=0)

    def draws(self, size, seeds):
        if len(self.known) < 2 * size:
            return []
        return [Draw(self, np.random.default_rng([seed, size]).choice(self.known, size, False)) for seed in seeds]


@dataclass(eq=False)
class Draw:
    solved: Solved
    given: np.ndarray

    @cached_property
    def counts(self):
        one = self.solved.votes
        sample = fsd.count(one.votes[self.given], abstain=-1, truth=one.truth[self.given]).truth
        return replace(self.solved.counts, truth=sample)

    @cached_property
    def rest(self):
        """The same set, without the labels that were given."""
        one = self.solved.votes
        rest = replace(one, truth=one.truth.copy())
        rest.truth[self.given], rest.stats = -1, one.stats
        return rest

    def fit(self, *spreads, **goal):
        goal.setdefault("optimize", "f1" if self.solved.votes.metric == "f1" else None)
        return supervise(self.solved.model, self.counts, Priors(), goal, *spreads)

    def score(self, model):
        """Points and Brier score."""
        probabilities = self.rest.probabilities(model.estimate)
        ranked = probabilities * model.decision.slopes + model.decision.intercepts if model.decision else probabilities
        return np.array([self.rest.score(ranked)[0], self.rest.score(probabilities)[1]])


@cache
def solved_sets(data):
    folds = json.loads(FOLDS.read_text())
    constants = {origin: Constants(**fold["constants"]) for fold in folds for origin in fold["left_out"]}
    return [Solved(name, one, constants[one.origin]) for name, one in load(data)[1].items()]
