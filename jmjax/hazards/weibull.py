"""The Weibull baseline."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from jmjax.data.outcomes import Episodes
from jmjax.errors import ModelError
from jmjax.hazards.base import Hazard
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity, exp, linear
from jmjax.parameters import Arrays, Block

# As the shape goes to 0 the scale leaves the range of a float, so the natural parameters would no
# longer give the fit back. With these two, the scale is cut only where A(t) is beyond e^+-15.
LEAST_SHAPE, MOST_LOG_SCALE = 0.05, 300


def log_time(times: np.ndarray) -> np.ndarray:
    """The logarithm, finite at time 0, where no hazard has yet accumulated."""
    return np.log(np.maximum(times, 1e-300))


@dataclass(frozen=True)
class Weibull(Hazard):
    """The cumulative baseline is ``(t / scale) ** shape``, with a shape of 0.05 or more.

    See `Hazard` for the arguments.
    """

    constraint = "positive"

    # Inside, log A(t) = shape * (log t - centre) + level, where the two are nearly uncorrelated.

    def learn(self, episodes: Episodes) -> Arrays:
        start, stop = log_time(episodes.start), log_time(episodes.stop)
        centre, count = stop[episodes.happened].mean(), episodes.happened.sum()
        shapes = np.geomspace(0.25, 40, 16)
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            exposure = [
                (np.exp(k * (stop - centre)) - np.exp(k * (start - centre))) for k in shapes
            ]
            levels = np.log(count / np.sum(exposure, axis=1))
        best = np.nanargmax(np.log(shapes) + levels)  # the profile log-likelihood for each event
        return {
            "centre": np.asarray(centre),
            "rough": np.array([np.log(shapes[best]), levels[best]]),
        }

    def block(self, constants: Arrays) -> Block:
        return Block("baseline", np.diag([0.5, 1.0]), constants["rough"])

    def design(self, constants: Arrays, times: np.ndarray) -> Tree:
        logs = log_time(times)
        return {"line": np.stack([logs - constants["centre"], np.ones_like(logs)]), "log": logs}

    def coefficients(self, values: Any) -> Arrays:
        shape = LEAST_SHAPE + exp(values[:1])
        line = shape * np.array([[1], [0]]) + values[1:] * np.array([[0], [1]])
        log = np.log if isinstance(shape, np.ndarray) else jnp.log
        return {"line": line, "log_shape": log(shape)}

    def cumulative(self, coefficients: Arrays, design: Tree) -> Quantity:
        return exp(linear(coefficients["line"], design["line"]))

    def log_rate(self, coefficients: Arrays, design: Tree) -> Quantity:
        log_cumulative = linear(coefficients["line"], design["line"])
        return log_cumulative + linear(coefficients["log_shape"]) - design["log"]

    def labels(self, constants: Arrays) -> list[str]:
        return ["shape", "scale"]

    def natural(self, constants: Arrays, values: Any, log_factor: Any) -> Any:
        shape = LEAST_SHAPE + jnp.exp(values[0])
        log_scale = constants["centre"] - (values[1] + log_factor) / shape
        return jnp.stack([shape, jnp.exp(log_scale.clip(-MOST_LOG_SCALE, MOST_LOG_SCALE))])

    def working(self, constants: Arrays, natural: np.ndarray, log_factor: Any) -> np.ndarray:
        shape, scale = natural
        if shape.min() < LEAST_SHAPE:
            raise ModelError(f"A Weibull shape must be {LEAST_SHAPE} or more, not {shape.min():g}.")
        excess = np.maximum(shape - LEAST_SHAPE, 1e-15)
        return np.stack(
            [np.log(excess), shape * (constants["centre"] - np.log(scale)) + log_factor]
        )
