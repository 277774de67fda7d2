"""The estimator's constants. `benchmarks/tuning.py` chooses them, and docs/method.md says where each one enters."""

import json
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Constants:
    prior_skill: float
    """Before any evidence, a vote is right with this probability, and is otherwise drawn from the class balance."""
    prior_votes: float
    """The weight of that prior, in votes per class."""
    prior_share: float
    """Its further weight as a share of the votes cast, because more rows do not cure a wrong model."""
    dependence_threshold: float
    """The excess agreement above which two LFs count as dependent."""
    misfit_scale: float
    """The misfit at which trust in the model has fallen to 1 / e."""
    noise_scale: float
    """The same for the misfit that sampling noise could hide."""
    rare_class_odds: float
    """The most that a class's odds are raised for being named rarely, since LFs tend to share a bias."""
    sharpness: float
    """The factor on the scores, where there are two classes and one vote to a row."""
    class_exponent: float
    """That factor grows as this power of the number of classes."""
    vote_exponent: float
    """It falls as this power of the votes to a row, since LFs share their mistakes."""
    balance_weight: float
    """How far a given class balance moves the labels of one-sided LFs."""


CONSTANTS = Constants(**json.loads(files(__package__).joinpath("constants.json").read_bytes()))
