"""The piecewise constant baseline."""

from dataclasses import dataclass

import numpy as np

from jmjax.hazards.splines import Splines, SplineTime


@dataclass(frozen=True)
class Piecewise(Splines):
    """The baseline is ``rate_j`` from knot j up to, and not including, knot j + 1.

    If the outcome has no entry column, all its causes count from the first knot. See `Hazard` for
    the other arguments.

    Parameters
    ----------
    knots
        A list that includes both ends, or a number of knots to put at quantiles of the event times.
    """

    weight_name = "rate"

    def basis(self, knots: np.ndarray, times: np.ndarray) -> SplineTime:
        low = np.r_[-np.inf, knots[1:-1]]
        high = np.r_[knots[1:-1], np.inf]
        time = times[..., None]
        heights = ((time >= low) & (time < high)).astype(float)
        areas = time.clip(low, high) - knots[:-1]
        return SplineTime(np.moveaxis(heights, -1, 0), np.moveaxis(areas, -1, 0))
