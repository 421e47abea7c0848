"""No transformation."""

from dataclasses import dataclass

import numpy as np

from jmjax.links.base import Link, LinkValues
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity
from jmjax.parameters import Arrays, Constraint


@dataclass(frozen=True)
class Identity(Link):
    """``psi(y) = y``: the latent process is on the scale of the scores."""

    def unit_weights(self, constants: Arrays) -> np.ndarray:
        return np.zeros(0)

    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        return {"scores": scores}

    def transform(self, shapes: Quantity, weights: Quantity, design: Tree) -> tuple[Quantity, ...]:
        return design["scores"], 0.0

    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        return latent

    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        return {}

    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        return []

    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        return LinkValues(np.zeros(0), np.zeros(0), 0.0)
