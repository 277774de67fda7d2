"""What may be believed of each LF's accuracy: a Beta distribution, from the estimate, its agreement and true labels.

The estimator's own figure is right where its model holds. Elsewhere it is too high, and far less sure than sampling
noise suggests. `benchmarks/truth_tuning.py` measures by how much, on real votes.
"""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv

from fs_distributed._core.arrays import Floats


@dataclass(frozen=True)
class Doubts:
    """Skill is the share of the way from chance to perfection. A dispersion is a variance over p (1 - p)."""

    kept_skill: float
    """The share of the estimated skill that an untrusted model earns."""
    agreeing_skill: float
    """The skill of an LF that agrees with the others as much as they do among themselves."""
    dispersion: float
    one_sided_dispersion: float
    unchecked_dispersion: float
    """These two are added for an LF that names one class, and for one whose agreement says nothing."""
    trust_exponent: float
    """The dispersion falls as this power of the distrust."""


DOUBTS = Doubts(**json.loads(files(__package__).joinpath("accuracy.json").read_bytes()))


class Beta(NamedTuple):
    right: Floats
    wrong: Floats

    @property
    def mean(self) -> Floats:
        return self.right / (self.right + self.wrong)

    def quantile(self, probability: float) -> Floats:
        return np.asarray(betaincinv(self.right, self.wrong, probability))

    def chance_above(self, accuracy: Floats) -> Floats:
        return np.asarray(1 - betainc(self.right, self.wrong, accuracy))


class Clues(NamedTuple):
    """By LF, all that speaks of its accuracy apart from true labels."""

    estimate: Floats
    error: Floats
    """The estimate's, if its model holds."""
    trust: Floats
    chance: Floats
    one_sided: Floats
    agreement: Floats
    checked: Floats

    def belief(self, doubts: Doubts = DOUBTS) -> Beta:
        estimate, distrust = np.nan_to_num(self.estimate, nan=0.5).clip(1e-3, 1 - 1e-3), 1 - self.trust
        skill = doubts.kept_skill * (estimate - self.chance) / (1 - self.chance + 1e-9)
        skill += self.checked * (doubts.agreeing_skill * self.agreement.clip(-1, 1.25) - skill)
        doubted = (self.chance + skill * np.where(skill > 0, 1 - self.chance, self.chance)).clip(0.02, 0.98)
        mean = estimate + distrust**2 * (doubted - estimate)
        dispersion = doubts.dispersion + doubts.one_sided_dispersion * self.one_sided
        dispersion = (dispersion + doubts.unchecked_dispersion * (1 - self.checked)) * distrust**doubts.trust_exponent
        dispersion += self.trust * np.nan_to_num(self.error, nan=1) ** 2 / (mean * (1 - mean))
        votes = 1 / dispersion.clip(1e-12, 0.5) - 1
        return Beta(mean * votes, (1 - mean) * votes)
