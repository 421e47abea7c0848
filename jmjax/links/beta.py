"""A rescaled Beta CDF."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.errors import ModelError
from jmjax.links.base import Link, LinkValues
from jmjax.numerics.blocks import Tabulated, Tree
from jmjax.numerics.special import beta_cdf, beta_function
from jmjax.numerics.taylor import Quantity, elementwise, linear, log, row
from jmjax.parameters import Arrays, Constraint


@dataclass(frozen=True)
class Beta(Link):
    """``psi(y) = (BetaCDF(u; a, b) - location) / scale``, for scores from `low` to `high`.

    ``u = (y - low + margin) / (high - low + 2 margin)``; the margin keeps the slope finite at
    the floor and the ceiling.
    """

    low: float
    high: float
    margin: float = 0.5

    n_shapes = 2

    def __post_init__(self) -> None:
        if not (-np.inf < self.low < self.high < np.inf and self.margin > 0):
            raise ModelError(f"Beta needs low < high and a margin above 0; got {self}.")

    @property
    def _width(self) -> float:
        return self.high - self.low + 2 * self.margin

    def _unit(self, scores: Any) -> Any:
        return (scores - self.low + self.margin) / self._width

    def bounds(self, constants: Arrays) -> tuple[float, float]:
        return self.low, self.high

    def unit_weights(self, constants: Arrays) -> np.ndarray:
        return np.array([self._width])

    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        unit = self._unit(scores)
        return {
            "from_middle": Tabulated(unit - 0.5),
            "centre": np.full(len(scores), self._unit(constants["centre"])),
            "logs": np.stack([np.log(unit), np.log1p(-unit)]),
        }

    def transform(self, shapes: Quantity, weights: Quantity, design: Tree) -> tuple[Quantity, ...]:
        levels, index = design["from_middle"]

        def cdf(a: Array, b: Array) -> Array:
            return beta_cdf(a.reshape(()), b.reshape(()), levels + 0.5)[index]

        def log_beta(a: Array, b: Array) -> Array:
            return jnp.log(beta_function(a.reshape(()), b.reshape(()))).reshape(a.shape)

        a, b, weight = row(shapes, 0), row(shapes, 1), linear(weights)
        log_density = linear(shapes, design["logs"]) - design["logs"].sum(0)
        constant = log(weight) - elementwise(log_beta, a, b) - np.log(self._width)
        return weight * (elementwise(cdf, a, b) - design["centre"]), log_density + constant

    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        from scipy.special import betaincinv

        cdf = (latent - values.location) / values.weights[0] + self._unit(constants["centre"])
        unit = betaincinv(*values.shapes, cdf.clip(0, 1))
        return (self.low - self.margin + self._width * unit).clip(self.low, self.high)

    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        return {"a": "positive", "b": "positive", "location": "real", "scale": "positive"}

    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        scale = 1 / values.weights[0]
        return [*values.shapes, self._unit(constants["centre"]) - values.location * scale, scale]

    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        location = (self._unit(constants["centre"]) - natural[2]) / natural[3]
        return LinkValues(natural[:2], 1 / natural[3:], location)
