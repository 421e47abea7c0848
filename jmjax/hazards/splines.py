"""Baselines that are a weighted sum of M-splines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.outcomes import Episodes
from jmjax.hazards.base import BaselineFacts, Hazard, Rates
from jmjax.numerics import splines
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.special import log_of_nonnegative
from jmjax.parameters import Constraint, Segment, each_free

DEGREE = 3


class SplineTime(NamedTuple):
    """Each basis function at a time, and its integral from the first knot."""

    heights: np.ndarray
    areas: np.ndarray


@dataclass(frozen=True)
class Splines(Hazard):
    """The baseline is ``sum_m weight_m M_m(t)``: cubic M-splines, with weights of 0 or more.

    If the outcome has no entry column, all its causes count from the first knot. See `Hazard` for
    the other arguments.

    Parameters
    ----------
    knots
        A list that includes both ends, or a number of knots to put at quantiles of the event
        times. There are two more weights than knots.
    """

    knots: int | Sequence[float] = 5

    starts_at_zero = False
    weight_name: ClassVar[str] = "weight"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "knots", splines.checked_knots(self.knots))

    def learn(self, episodes: Episodes) -> BaselineFacts:
        knots = splines.place_knots(self.knots, episodes.stop[episodes.happened], *episodes.span)
        at_start = self.basis(knots, episodes.start.clip(knots[0]))
        at_stop = self.basis(knots, episodes.stop.clip(knots[0]))
        exposure = (at_stop.areas - at_start.areas).sum(1)
        at_events = at_stop.heights[:, episodes.happened]
        n_events = (at_events / at_events.sum(0)).sum(1)
        rough = (n_events + 0.5) / (exposure + 0.01 * exposure.mean())  # so that none is 0
        return {"knots": knots, "rough": rough}

    def basis(self, knots: np.ndarray, times: np.ndarray) -> SplineTime:
        """The basis at some times, ``[function, *times.shape]``."""
        return SplineTime(*splines.basis(knots, DEGREE, times))

    def support(self, facts: BaselineFacts) -> tuple[float, float]:
        return facts["knots"][0], facts["knots"][-1]

    def breaks(self, facts: BaselineFacts) -> np.ndarray:
        return facts["knots"]

    def features(self, facts: BaselineFacts, times: np.ndarray) -> SplineTime:
        return self.basis(facts["knots"], times)

    def structure(self) -> Self:
        return super().structure().changed(knots=2)

    def baseline(self, coefficients: Array, time: SplineTime) -> Rates:
        return Rates(coefficients @ time.areas, log_of_nonnegative(coefficients @ time.heights))

    def segment(self, facts: BaselineFacts) -> Segment:
        return each_free("baseline", facts["rough"], "nonnegative")

    def coefficients(self, facts: BaselineFacts, working: Array) -> Array:
        return working

    def labels(self, facts: BaselineFacts) -> dict[str, Constraint]:
        return {f"{self.weight_name}{m + 1}": "nonnegative" for m in range(len(facts["rough"]))}

    def natural(self, facts: BaselineFacts, working: Array, log_factor: Array) -> Array:
        return working * jnp.exp(log_factor)

    def working(self, facts: BaselineFacts, natural: np.ndarray, log_factor: Numbers) -> np.ndarray:
        return natural * np.exp(log_factor)
