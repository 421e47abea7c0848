"""Quadratic I-splines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from jax import Array

from jmjax.links.base import Link, LinkFacts, LinkValues
from jmjax.numerics import splines
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.roots import bisect
from jmjax.numerics.special import log_of_nonnegative
from jmjax.parameters import Constraint

DEGREE = 2


class SplineScore(NamedTuple):
    """Each basis function at a score, less its value at the mean score; and its slope."""

    basis: Numbers
    slope: Numbers


@dataclass(frozen=True)
class Splines(Link):
    """``psi(y) = offset + sum_m weight_m I_m(y)``, with weights of 0 or more.

    For new scores beyond the ends, the link goes on in a straight line.

    Parameters
    ----------
    knots
        A list that includes both ends of the range, or a number of knots to put at quantiles of
        the scores. There is one more weight than there are knots.
    """

    knots: int | Sequence[float] = 5

    weight_constraint = "nonnegative"
    extends = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", splines.checked_knots(self.knots))

    def learn(self, scores: np.ndarray) -> LinkFacts:
        knots = splines.place_knots(self.knots, scores, scores.min(), scores.max())
        _, at_centre = splines.basis(knots, DEGREE, np.asarray(scores.mean()))
        facts = super().learn(scores)
        facts["knots"] = knots
        facts["at_centre"] = at_centre
        return facts

    def stated_bounds(self) -> tuple[float, float]:
        if isinstance(self.knots, int):
            return super().stated_bounds()
        return self.knots[0], self.knots[-1]

    def bounds(self, facts: LinkFacts) -> tuple[float, float]:
        return facts["knots"][0], facts["knots"][-1]

    def features(self, facts: LinkFacts, scores: np.ndarray) -> SplineScore:
        slope, basis = splines.basis(facts["knots"], DEGREE, scores)
        return SplineScore(basis - facts["at_centre"][:, None], slope)

    def structure(self) -> Self:
        return replace(self, knots=2)

    def transform(self, values: LinkValues, score: SplineScore) -> Numbers:
        return values.located(values.weights @ score.basis)

    def log_slope(self, values: LinkValues, score: SplineScore) -> Array:
        return log_of_nonnegative(values.weights @ score.slope)

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> np.ndarray:
        def psi(scores: np.ndarray) -> np.ndarray:
            flat = self.transform(values, self.features(facts, scores.ravel()))
            return np.reshape(flat, scores.shape)

        return bisect(psi, np.asarray(latent), *self.bounds(facts))

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return splines.widths(facts["knots"], DEGREE)

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        return {"offset": "real", **dict.fromkeys(_weight_names(facts), "nonnegative")}

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        offset = values.located(-(values.weights @ facts["at_centre"]))
        return {"offset": offset, **dict(zip(_weight_names(facts), values.weights, strict=True))}

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        weights = np.array([natural[name] for name in _weight_names(facts)])
        location = natural["offset"] + weights @ facts["at_centre"]
        return LinkValues(shapes={}, weights=weights, location=location)


def _weight_names(facts: LinkFacts) -> list[str]:
    return [f"weight{m + 1}" for m in range(len(facts["at_centre"]))]
