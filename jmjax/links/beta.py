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

    # Inside, the CDF is divided by its slope at the centre. The weight is then psi's slope there
    # whatever the shapes, which straightens a long curved ridge of the likelihood.

    def unit_weights(self, constants: Arrays) -> np.ndarray:
        return np.ones(1)

    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        unit, centre = self._unit(scores), self._unit(constants["centre"])
        return {
            "from_middle": Tabulated(unit - 0.5),
            "centre_from_middle": np.full(len(scores), centre - 0.5),
            "logs": np.stack([np.log(unit / centre), np.log((1 - unit) / (1 - centre))]),
        }

    def transform(self, shapes: Quantity, weights: Quantity, design: Tree) -> tuple[Quantity, ...]:
        levels, index = design["from_middle"]
        centres = design["centre_from_middle"].ravel()  # equal but for the padding
        centre = 0.5 + centres[jnp.abs(centres).argmax()]

        def basis(a: Array, b: Array) -> Array:
            a, b = a.reshape(()), b.reshape(())
            cdf, slope = beta_cdf(a, b, jnp.append(levels + 0.5, centre)), self._slope(a, b, centre)
            # Far in a tail, the CDF's differences would be all rounding.
            return ((cdf - cdf[-1]) / jnp.where(slope * self._width > 1e-6, slope, jnp.nan))[index]

        weight = linear(weights)
        log_slope = log(weight) + linear(shapes, design["logs"]) - design["logs"].sum(0)
        return weight * elementwise(basis, row(shapes, 0), row(shapes, 1)), log_slope

    def _slope(self, a: Any, b: Any, unit: Any) -> Array:
        return unit ** (a - 1) * (1 - unit) ** (b - 1) / beta_function(a, b) / self._width

    def _at_centre(self, constants: Arrays, a: float, b: float) -> tuple[float, float]:
        """The CDF and its slope, in NumPy."""
        from scipy.special import beta, betainc

        unit = self._unit(constants["centre"])
        return betainc(a, b, unit), unit ** (a - 1) * (1 - unit) ** (b - 1) / beta(
            a, b
        ) / self._width

    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        from scipy.special import betaincinv

        level, slope = self._at_centre(constants, *values.shapes)
        cdf = level + slope * (latent - values.location) / values.weights[0]
        unit = betaincinv(*values.shapes, cdf.clip(0, 1))
        return (self.low - self.margin + self._width * unit).clip(self.low, self.high)

    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        return {"a": "positive", "b": "positive", "location": "real", "scale": "positive"}

    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        (a, b), centre = values.shapes, self._unit(constants["centre"])
        scale = self._slope(a, b, centre) / values.weights[0]
        return [a, b, beta_cdf(a, b, centre) - values.location * scale, scale]

    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        level, slope = self._at_centre(constants, *natural[:2])
        return LinkValues(natural[:2], slope / natural[3:], (level - natural[2]) / natural[3])
