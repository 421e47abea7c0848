"""The density that the chains sample, as a function of their position."""

import functools
from typing import NamedTuple

import jax
import numpy as np

from jmjax.bayes.positions import Positions
from jmjax.bayes.priors import Prior
from jmjax.engine.compiling import compiled
from jmjax.engine.contract import Structure
from jmjax.engine.derivatives import Stack, total_with_gradient
from jmjax.log_likelihood import Likelihood
from jmjax.models.parameter_map import ModelMap
from jmjax.optimize.objective import Derivatives


class Target(NamedTuple):
    """The posterior, as arrays that compiled code takes."""

    structure: Structure
    parameter_map: ModelMap
    prior: Prior
    positions: Positions
    stacks: list[Stack]

    @classmethod
    def of(cls, likelihood: Likelihood, prior: Prior, positions: Positions) -> "Target":
        """Put a likelihood and a prior on the device."""
        target = cls(
            structure=likelihood.mixture.structure,
            parameter_map=likelihood.mixture.parameter_map,
            prior=prior,
            positions=positions,
            stacks=likelihood.stacked(),
        )
        return jax.device_put(target)

    def potential(self, position: jax.Array) -> jax.Array:
        """Minus the log of the posterior density."""
        at = _prior_at(self.parameter_map, self.prior, self.positions, position)
        loglik = total_with_gradient(self.structure, self.parameter_map, at.theta, self.stacks)
        return -loglik - at.log_prior


def log_density_at(
    likelihood: Likelihood, prior: Prior, positions: Positions, position: np.ndarray
) -> Derivatives:
    """Minus `Target.potential` and its gradient, from code that the fit has compiled."""
    found = _prior_and_slopes(likelihood.mixture.parameter_map, prior, positions, position)
    at, slopes = jax.device_get(found)
    data = likelihood.derivatives(at.theta)
    gradient = data.gradient @ slopes.theta + slopes.log_prior
    return Derivatives(data.value + at.log_prior, gradient)


class _PriorAt(NamedTuple):
    """The theta of a position, and the log of that position's prior density."""

    theta: jax.Array
    log_prior: jax.Array


def _prior_at(
    parameter_map: ModelMap, prior: Prior, positions: Positions, position: jax.Array
) -> _PriorAt:
    mapped = positions.mapped(parameter_map, position)
    log_prior = prior.log_density(parameter_map, mapped.theta) + mapped.log_jacobian
    return _PriorAt(mapped.theta, log_prior)


@functools.partial(compiled, is_light=True)
def _prior_and_slopes(
    parameter_map: ModelMap, prior: Prior, positions: Positions, position: np.ndarray
) -> tuple[_PriorAt, _PriorAt]:
    """`_prior_at`, and the derivatives of each of its fields."""

    def twice(point: jax.Array) -> tuple[_PriorAt, _PriorAt]:
        at = _prior_at(parameter_map, prior, positions, point)
        return at, at

    slopes, at = jax.jacfwd(twice, has_aux=True)(position)
    return at, slopes
