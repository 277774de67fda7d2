"""The constants for true labels. `benchmarks/truth_tuning.py` chooses them, and docs/method.md explains them."""

import json
from dataclasses import dataclass
from importlib.resources import files


@dataclass(frozen=True)
class Spreads:
    """How far, as a standard deviation, each part of the scores is expected to be off before any label is seen."""

    sharpness: float
    balance: float
    """Along the logarithm of the estimated class balance."""
    bias: float
    confusion: float
    """What a vote for one class says of another, whichever LF casts it."""
    lf: float
    key: float
    degrees_of_freedom: float
    """Those of these priors. The fewer, the sooner the labels widen or narrow them."""


SPREADS = Spreads(**json.loads(files(__package__).joinpath("constants.json").read_bytes()))
