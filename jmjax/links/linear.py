"""A change of location and scale."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from jmjax.links.base import Link, LinkFacts, LinkValues
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.special import log_of_nonnegative
from jmjax.parameters import Constraint


@dataclass(frozen=True)
class Linear(Link):
    """``psi(y) = (y - location) / scale``."""

    is_straight = True

    def features(self, facts: LinkFacts, scores: np.ndarray) -> np.ndarray:
        return scores - facts["centre"]

    def transform(self, values: LinkValues, score: Array) -> Numbers:
        return values.located(values.weights[0] * score)

    def log_slope(self, values: LinkValues, score: Array) -> Array:
        return log_of_nonnegative(values.weights[0])

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> Numbers:
        return values.centred(latent) / values.weights[0] + facts["centre"]

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return np.ones(1)

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        return {"location": "real", "scale": "positive"}

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        return {
            "location": self.inverse(facts, values, np.zeros(())),
            "scale": 1 / values.weights[0],
        }

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        weight = 1 / natural["scale"]
        location = (facts["centre"] - natural["location"]) * weight
        return LinkValues(shapes={}, weights=np.array([weight]), location=location)
