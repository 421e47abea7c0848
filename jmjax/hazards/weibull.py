"""The Weibull baseline."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.outcomes import Episodes
from jmjax.errors import ModelError
from jmjax.hazards.base import BaselineFacts, Hazard, Rates
from jmjax.numerics.arrays import Numbers
from jmjax.parameters import Constraint, Segment

# As the shape goes to 0 the scale leaves the range of a float, so the natural parameters would no
# longer give the fit back. With these two, the scale is cut only where A(t) is beyond e^+-15.
LEAST_SHAPE = 0.05
MOST_LOG_SCALE = 300
SHAPES_TRIED = np.geomspace(0.25, 40, 16)


def log_time(times: np.ndarray) -> np.ndarray:
    """The logarithm, finite at time 0, where no hazard has yet accumulated."""
    return np.log(np.maximum(times, 1e-300))


class WeibullTime(NamedTuple):
    """``(log t - centre, 1)``, and ``log t``."""

    line: Numbers
    log: Numbers


class WeibullCoefficients(NamedTuple):
    """``(shape, level)``, and the log of the shape."""

    line: Array
    log_shape: Array


@dataclass(frozen=True)
class Weibull(Hazard):
    """The cumulative baseline is ``(t / scale) ** shape``, with a shape of 0.05 or more.

    See `Hazard` for the arguments.
    """

    # Inside, log A(t) = shape * (log t - centre) + level, where the two are nearly uncorrelated.
    # The working values are the log of the shape's excess over the least, and the level.

    def learn(self, episodes: Episodes) -> BaselineFacts:
        start, stop = log_time(episodes.start), log_time(episodes.stop)
        centre = stop[episodes.happened].mean()
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            exposures = [
                np.sum(np.exp(shape * (stop - centre)) - np.exp(shape * (start - centre)))
                for shape in SHAPES_TRIED
            ]
            levels = np.log(episodes.happened.sum() / np.array(exposures))
        log_shapes = np.log(SHAPES_TRIED)
        best = np.nanargmax(log_shapes + levels)  # the profile log-likelihood for each event
        return {"centre": np.asarray(centre), "rough": np.array([log_shapes[best], levels[best]])}

    def features(self, facts: BaselineFacts, times: np.ndarray) -> WeibullTime:
        logs = log_time(times)
        return WeibullTime(np.stack([logs - facts["centre"], np.ones_like(logs)]), logs)

    def baseline(self, coefficients: WeibullCoefficients, time: WeibullTime) -> Rates:
        log_cumulative = coefficients.line @ time.line
        return Rates(jnp.exp(log_cumulative), log_cumulative + coefficients.log_shape - time.log)

    def segment(self, facts: BaselineFacts) -> Segment:
        return Segment("baseline", np.diag([0.5, 1.0]), facts["rough"])

    def coefficients(self, facts: BaselineFacts, working: Array) -> WeibullCoefficients:
        shape = LEAST_SHAPE + jnp.exp(working[0])
        return WeibullCoefficients(jnp.stack([shape, working[1]]), jnp.log(shape))

    def labels(self, facts: BaselineFacts) -> dict[str, Constraint]:
        return {"shape": "positive", "scale": "positive"}

    def natural(self, facts: BaselineFacts, working: Array, log_factor: Array) -> Array:
        shape = LEAST_SHAPE + jnp.exp(working[0])
        log_scale = -(working[1] + log_factor) / shape + facts["centre"]
        return jnp.stack([shape, jnp.exp(log_scale.clip(-MOST_LOG_SCALE, MOST_LOG_SCALE))])

    def working(self, facts: BaselineFacts, natural: np.ndarray, log_factor: Numbers) -> np.ndarray:
        shape, scale = natural
        if shape.min() < LEAST_SHAPE:
            raise ModelError(f"A Weibull shape must be {LEAST_SHAPE} or more, not {shape.min():g}.")
        excess = np.maximum(shape - LEAST_SHAPE, 1e-15)
        level = shape * (facts["centre"] - np.log(scale)) + log_factor
        return np.stack([np.log(excess), level])
