"""A rescaled Beta CDF."""

from dataclasses import dataclass
from typing import TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.errors import ModelError
from jmjax.links.base import LinkFacts, LinkValues
from jmjax.links.parametric import CurveScore, Parametric, Shapes
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.special import beta_cdf, beta_function, log_of_nonnegative
from jmjax.parameters import Parameter

A = TypeVar("A", np.ndarray, Array)
LEAST_DENSITY = 1e-6  # further in a tail, the CDF's differences would be all rounding


@dataclass(frozen=True)
class Beta(Parametric):
    """``psi(y) = (BetaCDF(u; a, b) - location) / scale``.

    Parameters
    ----------
    low, high
        The lowest and the highest score possible.
    margin
        In ``u = (y - low + margin) / (high - low + 2 margin)``. It keeps the slope finite at the
        floor and the ceiling.
    """

    low: float
    high: float
    margin: float = 0.5

    def __post_init__(self) -> None:
        if not (-np.inf < self.low < self.high < np.inf and self.margin > 0):
            raise ModelError(f"Beta needs low < high and a margin above 0; got {self}.")

    def stated_bounds(self) -> tuple[float, float]:
        return self.low, self.high

    def shapes(self, facts: LinkFacts) -> list[Parameter]:
        return [Parameter("a", start=1.0, positive=True), Parameter("b", start=1.0, positive=True)]

    def curve(self, shapes: Shapes, score: Array) -> Array:
        return beta_cdf(shapes["a"], shapes["b"], self._unit(score))

    # The rest is what `Parametric` would supply, in closed form.

    def _after_trial(self, facts: LinkFacts, scores: np.ndarray) -> LinkFacts:
        return facts  # it starts as a straight line

    def slope(self, shapes: Shapes, score: Array) -> Array:
        a, b, unit = shapes["a"], shapes["b"], self._unit(score)
        density = unit ** (a - 1) * (1 - unit) ** (b - 1) / beta_function(a, b)
        return jnp.where(density > LEAST_DENSITY, density, jnp.nan) / self._width

    def features(self, facts: LinkFacts, scores: np.ndarray) -> CurveScore:
        unit, centre = self._unit(scores), self._unit(facts["centre"])
        logs = (np.log(unit / centre), np.log((1 - unit) / (1 - centre)))
        return super().features(facts, scores)._replace(more=logs)

    def log_slope(self, values: LinkValues, score: CurveScore) -> Array:
        log_lower, log_upper = score.more
        of_basis = (values.shapes["a"] - 1) * log_lower + (values.shapes["b"] - 1) * log_upper
        return log_of_nonnegative(values.weights[0]) + of_basis

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> np.ndarray:
        from scipy.special import betaincinv

        level, slope = self.at_centre(facts, values.shapes)
        cdf = level + slope * values.centred(latent) / values.weights[0]
        unit = betaincinv(values.shapes["a"], values.shapes["b"], cdf.clip(0, 1))
        return (self.low - self.margin + self._width * unit).clip(self.low, self.high)

    def at_centre(self, facts: LinkFacts, shapes: Shapes) -> tuple[float, float]:
        from scipy.special import beta, betainc

        a, b, unit = shapes["a"], shapes["b"], self._unit(facts["centre"])
        density = unit ** (a - 1) * (1 - unit) ** (b - 1) / beta(a, b)
        return betainc(a, b, unit), density / self._width

    @property
    def _width(self) -> float:
        return self.high - self.low + 2 * self.margin

    def _unit(self, scores: A) -> A:
        return (scores - self.low + self.margin) / self._width
