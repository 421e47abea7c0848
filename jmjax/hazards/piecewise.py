"""The piecewise constant baseline."""

from dataclasses import dataclass

import numpy as np

from jmjax.hazards.splines import Splines
from jmjax.parameters import Arrays


@dataclass(frozen=True)
class Piecewise(Splines):
    """The baseline is ``rate_j`` from knot j up to, and not including, knot j + 1.

    `knots` includes both ends. It is a list, or a number of knots to put at quantiles of the
    event times. If the outcome has no entry column, all its causes count from the first knot.
    See `Hazard` for the other arguments.
    """

    def basis(self, knots: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.r_[-np.inf, knots[1:-1]], np.r_[knots[1:-1], np.inf]
        at = times[..., None]
        heights, areas = (at >= low) & (at < high), at.clip(low, high) - knots[:-1]
        return np.moveaxis(heights * 1.0, -1, 0), np.moveaxis(areas, -1, 0)

    def labels(self, constants: Arrays) -> list[str]:
        return [f"rate{j + 1}" for j in range(len(constants["rough"]))]
