"""Links that are any smooth increasing curve, with a location and a scale."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.errors import ModelError, first_few
from jmjax.links.base import Link, LinkFacts, LinkValues
from jmjax.numerics.arrays import Numbers, PyTree, Shared, Tabulated, even_batches
from jmjax.numerics.roots import inverse_of
from jmjax.numerics.special import log_of_nonnegative
from jmjax.parameters import Constraint, Parameter
from jmjax.parts import tried

Shapes = Mapping[str, Numbers]
CHUNK = 4096  # scores in one compiled call
FAR = 100  # standard deviations, within which a curve must be defined unless it states its bounds


class CurveScore(NamedTuple):
    """A score, as its distance from the mean score."""

    distance: PyTree
    centre: PyTree
    more: PyTree = None  # for a subclass's own `log_slope`


@dataclass(frozen=True)
class Parametric(Link):
    """``psi(y) = (curve(y) - location) / scale``, for a curve that a subclass gives.

    A subclass writes `curve` in `jax.numpy`, and declares any parameters that it has in `shapes`.
    It may give `stated_bounds`. The slope, the inverse, the location and the scale are supplied.
    """

    @abstractmethod
    def curve(self, shapes: Shapes, score: Array) -> Array:
        """A smooth increasing function of one score.

        Parameters
        ----------
        shapes
            The value of each parameter that `shapes` declares, by name.
        score
            One number.

        Returns
        -------
        jax.Array
            One number.
        """

    def shapes(self, facts: LinkFacts) -> list[Parameter]:
        """The curve's parameters.

        Parameters
        ----------
        facts
            The training scores' mean, ``facts["centre"]``, and standard deviation, ``"spread"``.

        Returns
        -------
        list of Parameter
        """
        return []

    def slope(self, shapes: Shapes, score: Array) -> Array:
        """The derivative of `curve`."""
        return jax.grad(self.curve, argnums=1)(shapes, score)

    def learn(self, scores: np.ndarray) -> LinkFacts:
        facts = super().learn(scores)
        names = [shape.name for shape in self.shapes(facts)]
        if len({*names, "location", "scale"}) < len(names) + 2:
            raise ModelError(
                f"{self} needs distinct shapes, apart from location and scale: {names}."
            )
        return self._after_trial(facts, scores)

    def _after_trial(self, facts: LinkFacts, scores: np.ndarray) -> LinkFacts:
        """Try the curve where its shapes start: at the scores, at its bounds, and far out."""
        starts = {shape.name: np.asarray(shape.start, float) for shape in self.shapes(facts)}
        low, high = self.stated_bounds()
        inside = np.unique(scores[(low < scores) & (scores < high)])
        ends = facts["centre"] + facts["spread"] * np.array([-FAR, FAR])
        ends = np.where(np.isfinite([low, high]), [low, high], ends)
        points = np.r_[ends, inside]

        def at(score: Array) -> tuple[Array, Array]:
            return self.curve(starts, score), self.slope(starts, score)

        levels, slopes = tried(self, lambda: jax.vmap(at)(jnp.asarray(points)))
        is_wrong = ~(np.isfinite(levels) & np.isfinite(slopes) & (slopes > 0))
        if is_wrong[2:].any():
            raise ModelError(
                f"The curve of {self} must be finite and increasing. Where its shapes start, it "
                f"is not at the scores {first_few(inside[is_wrong[2:]])}."
            )
        is_undefined = np.isnan(levels[:2]) & np.isinf([low, high])
        if is_undefined.any():
            raise ModelError(
                f"The curve of {self} has no value at a score of {ends[is_undefined][0]:.3g}. "
                "Give its range in `stated_bounds`."
            )
        facts["open_bounds"] = np.where(is_wrong[:2], [low, high], np.nan)
        return facts

    def features(self, facts: LinkFacts, scores: np.ndarray) -> CurveScore:
        return CurveScore(Tabulated(scores - facts["centre"]), Shared(float(facts["centre"])))

    # Inside, the curve is divided by its slope at the centre. The weight is then psi's slope there
    # whatever the shapes, which straightens a long curved ridge of the likelihood.

    def transform(self, values: LinkValues, score: CurveScore) -> Numbers:
        basis = self._basis(values.shapes, score.distance, score.centre)
        return values.located(values.weights[0] * basis)

    def log_slope(self, values: LinkValues, score: CurveScore) -> Array:
        of_basis = self._log_basis_slope(values.shapes, score.distance, score.centre)
        return log_of_nonnegative(values.weights[0]) + of_basis

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> Numbers:
        basis = values.centred(latent) / values.weights[0]
        scores_at = functools.partial(
            self._scores_at, values.shapes, centre=facts["centre"], spread=facts["spread"]
        )
        if isinstance(basis, Array):
            return scores_at(basis)
        # Simulated cohorts come in every size, and one compiled shape must serve them all.
        chunks = basis.ravel()[even_batches(basis.size, CHUNK)]
        scores = np.concatenate([scores_at(chunk) for chunk in chunks])
        return scores[: basis.size].reshape(basis.shape)

    @functools.partial(jax.jit, static_argnums=0)
    def _basis(self, shapes: Shapes, distance: Array, centre: Array) -> Array:
        rise = self.curve(shapes, centre + distance) - self.curve(shapes, centre)
        return rise / self.slope(shapes, centre)

    @functools.partial(jax.jit, static_argnums=0)
    def _log_basis_slope(self, shapes: Shapes, distance: Array, centre: Array) -> Array:
        return jnp.log(self.slope(shapes, centre + distance) / self.slope(shapes, centre))

    @functools.partial(jax.jit, static_argnums=0)
    def _scores_at(self, shapes: Shapes, basis: Array, centre: Array, spread: Array) -> Array:
        low, high = self.stated_bounds()
        basis_at = functools.partial(self._basis, shapes, centre=centre)
        distances = inverse_of(basis_at, basis, low - centre, high - centre, spread)
        return (centre + distances).clip(low, high)

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return np.ones(1)

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        shapes = {shape.name: shape.constraint for shape in self.shapes(facts)}
        return {**shapes, "location": "real", "scale": "positive"}

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        centre = jnp.asarray(facts["centre"])
        scale = self.slope(values.shapes, centre) / values.weights[0]
        location = self.curve(values.shapes, centre) + values.centred(np.zeros(())) * scale
        return {**values.shapes, "location": location, "scale": scale}

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        shapes: dict[str, Numbers] = {x.name: natural[x.name] for x in self.shapes(facts)}
        level, slope = self.at_centre(facts, shapes)
        location = (level - natural["location"]) / natural["scale"]
        return LinkValues(shapes, np.array([slope / natural["scale"]]), location)

    def at_centre(self, facts: LinkFacts, shapes: Shapes) -> tuple[float, float]:
        """The curve and its slope at the mean score, as plain numbers."""
        centre = jnp.asarray(facts["centre"])
        return float(self.curve(shapes, centre)), float(self.slope(shapes, centre))
