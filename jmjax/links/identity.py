"""No transformation."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from jmjax.links.base import Link, LinkFacts, LinkValues
from jmjax.numerics.arrays import Numbers
from jmjax.parameters import Constraint


@dataclass(frozen=True)
class Identity(Link):
    """``psi(y) = y``: the latent process is on the scale of the scores."""

    is_straight = True

    def features(self, facts: LinkFacts, scores: np.ndarray) -> np.ndarray:
        return scores

    def transform(self, values: LinkValues, score: Array) -> Array:
        return score

    def log_slope(self, values: LinkValues, score: Array) -> float:
        return 0.0

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> Numbers:
        return latent

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return np.zeros(0)

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        return {}

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        return {}

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        return LinkValues(shapes={}, weights=np.zeros(0), location=np.zeros(()))
