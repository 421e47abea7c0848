"""A change of location and scale."""

from dataclasses import dataclass

import numpy as np

from jmjax.links.base import Link, LinkValues
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity
from jmjax.parameters import Arrays, Constraint


@dataclass(frozen=True)
class Linear(Link):
    """``psi(y) = (y - location) / scale``."""

    def unit_weights(self, constants: Arrays) -> np.ndarray:
        return np.ones(1)

    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        return {"basis": scores[None] - constants["centre"], "slope": np.ones((1, len(scores)))}

    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        return constants["centre"] + (latent - values.location) / values.weights[0]

    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        return {"location": "real", "scale": "positive"}

    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        scale = 1 / values.weights[0]
        return [constants["centre"] - values.location * scale, scale]

    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        location, scale = natural
        return LinkValues(np.zeros(0), 1 / natural[1:], (constants["centre"] - location) / scale)
