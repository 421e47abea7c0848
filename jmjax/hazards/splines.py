"""Baselines that are a weighted sum of M-splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from jmjax.data.outcomes import Episodes
from jmjax.hazards.base import Hazard
from jmjax.numerics import splines
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity, exp, linear, log
from jmjax.parameters import Arrays, Block, each_free


@dataclass(frozen=True)
class Splines(Hazard):
    """The baseline is ``sum_m weight_m M_m(t)``: cubic M-splines, with weights of 0 or more.

    `knots` includes both ends. It is a list, or a number of knots to put at quantiles of the
    event times. There are two more weights than knots. If the outcome has no entry column, all
    its causes count from the first knot. See `Hazard` for the other arguments.
    """

    knots: int | Sequence[float] = 5

    constraint = "nonnegative"
    degree: ClassVar[int] = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "knots", splines.checked_knots(self.knots))

    def learn(self, episodes: Episodes) -> Arrays:
        start, stop, happened, span = episodes
        knots = splines.place_knots(self.knots, stop[happened], *span)
        (_, before), (heights, after) = (self.basis(knots, x.clip(knots[0])) for x in (start, stop))
        exposure = (after - before).sum(1)
        shares = heights[:, happened] / heights[:, happened].sum(0)
        rough = (shares.sum(1) + 0.5) / (exposure + 0.01 * exposure.mean())
        return {"knots": knots, "rough": rough}

    def basis(self, knots: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The basis and its integral from the first knot."""
        return splines.basis(knots, self.degree, times)

    def support(self, constants: Arrays) -> tuple[float, float]:
        return constants["knots"][0], constants["knots"][-1]

    def breaks(self, constants: Arrays) -> np.ndarray:
        return constants["knots"]

    def block(self, constants: Arrays) -> Block:
        return each_free("baseline", constants["rough"], "nonnegative")

    def design(self, constants: Arrays, times: np.ndarray) -> Tree:
        heights, areas = self.basis(constants["knots"], times)
        return {"heights": heights, "areas": areas}

    def cumulative(self, coefficients: Arrays, design: Tree) -> Quantity:
        return linear(coefficients["weights"], design["areas"])

    def log_rate(self, coefficients: Arrays, design: Tree) -> Quantity:
        return log(linear(coefficients["weights"], design["heights"]))

    def labels(self, constants: Arrays) -> list[str]:
        return [f"weight{m + 1}" for m in range(len(constants["rough"]))]

    def natural(self, constants: Arrays, values: Any, log_factor: Any) -> Any:
        return values * exp(log_factor)

    def working(self, constants: Arrays, natural: np.ndarray, log_factor: Any) -> np.ndarray:
        return natural * np.exp(log_factor)
