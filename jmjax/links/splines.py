"""Quadratic I-splines."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jmjax.links.base import Link, LinkValues
from jmjax.numerics import splines
from jmjax.numerics.blocks import Tree
from jmjax.numerics.roots import bisect
from jmjax.numerics.taylor import Quantity
from jmjax.parameters import Arrays, Constraint

DEGREE = 2


@dataclass(frozen=True)
class Splines(Link):
    """``psi(y) = offset + sum_m weight_m I_m(y)``, with weights of 0 or more.

    `knots` includes both ends of the range. It is a list, or a number of knots to put at
    quantiles of the scores. There is one more weight than there are knots. For new scores beyond
    the ends, the link goes on in a straight line.
    """

    knots: int | Sequence[float] = 5

    weight_constraint = "nonnegative"
    extends = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", splines.checked_knots(self.knots))

    def learn(self, scores: np.ndarray) -> Arrays:
        knots = splines.place_knots(self.knots, scores, scores.min(), scores.max())
        _, at_centre = splines.basis(knots, DEGREE, np.asarray(scores.mean()))
        return {**super().learn(scores), "knots": knots, "at_centre": at_centre}

    def bounds(self, constants: Arrays) -> tuple[float, float]:
        return constants["knots"][0], constants["knots"][-1]

    def unit_weights(self, constants: Arrays) -> np.ndarray:
        return splines.widths(constants["knots"], DEGREE)

    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        slope, basis = splines.basis(constants["knots"], DEGREE, scores)
        return {"basis": basis - constants["at_centre"][:, None], "slope": slope}

    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        def psi(scores: np.ndarray) -> np.ndarray:
            basis = self.design(constants, scores.ravel())["basis"]
            return values.location + (values.weights @ basis).reshape(scores.shape)

        return bisect(psi, latent, *self.bounds(constants))

    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        weights = [f"weight{m + 1}" for m in range(len(constants["at_centre"]))]
        return {"offset": "real", **dict.fromkeys(weights, "nonnegative")}

    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        return [values.location - values.weights @ constants["at_centre"], *values.weights]

    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        location = natural[0] + natural[1:] @ constants["at_centre"]
        return LinkValues(np.zeros(0), natural[1:], location)
