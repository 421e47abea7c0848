"""The posterior's peaks, around which the chains start."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.priors import Prior, ordinary_theta
from jmjax.engine.compiling import compiled
from jmjax.errors import ModelError
from jmjax.log_likelihood import Likelihood
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import Numbers
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.objective import Derivatives, Problem

MOST_ITERATIONS = 200
LEAST_CURVATURE = 0.1  # about that of the widest default prior
INSIDE = 0.02  # how far inside its prior's range a parameter starts, in units of theta
WIDEST_MARGIN = 0.25  # but no more than this share of that range
FARTHEST_FALL = 5  # a start may lie this much lower, and 1 more for each parameter


@dataclass(frozen=True)
class Peak:
    """A maximum. Its `merit` is the log-likelihood plus the log-density of the named priors."""

    theta: np.ndarray
    at: Derivatives
    merit: float

    @property
    def root(self) -> np.ndarray:
        """A square root of the normal approximation's covariance."""
        curvatures, directions = self.at.spectrum
        return directions / np.sqrt(np.abs(curvatures) + LEAST_CURVATURE)


@dataclass(frozen=True)
class Surface:
    """The log-posterior, with a barrier at each prior's bounds so that its peaks lie inside."""

    likelihood: Likelihood
    prior: Prior

    @property
    def mixture(self) -> Mixture:
        """The model."""
        return self.likelihood.mixture

    def derivatives(self, theta: np.ndarray, order: int = 2) -> Derivatives:
        """The value, gradient and Hessian."""
        data = self.likelihood.derivatives(theta)
        prior = self.prior_derivatives(theta, with_barrier=True)
        with np.errstate(invalid="ignore"):  # the optimiser tests for that
            return Derivatives(
                data.value + prior.value,
                data.gradient + prior.gradient,
                data.hessian + prior.hessian,
            )

    def prior_derivatives(self, theta: np.ndarray, with_barrier: bool) -> Derivatives:
        """The prior's part of them."""
        found = _prior_derivatives(
            self.mixture.parameter_map, self.prior, theta, float(with_barrier)
        )
        return Derivatives(**jax.device_get(found)._asdict())

    def climb(self, theta: np.ndarray) -> Peak:
        """The peak above theta. Its merit is minus infinity if the priors allow none there."""
        run = marquardt(Problem(self.derivatives), self._inside(theta), MOST_ITERATIONS)
        if not run.at.finite:
            return Peak(run.theta, run.at, -np.inf)
        merit = self.likelihood.derivatives(run.theta).value
        if self.prior.distributions:
            merit = merit + _log_density_of_named(self.mixture.parameter_map, self.prior, run.theta)
        return Peak(run.theta, run.at, float(merit))

    def point_near(self, peak: Peak, random: np.random.Generator) -> np.ndarray:
        """A draw from the normal approximation, drawn in where that reaches too far."""
        offset = peak.root @ random.normal(size=len(peak.theta))
        lowest = peak.at.value - len(offset) - FARTHEST_FALL
        while True:
            at = self.derivatives(peak.theta + offset)
            if at.finite and at.value >= lowest:
                return peak.theta + offset
            offset /= 2

    def _inside(self, theta: np.ndarray) -> np.ndarray:
        """Theta, with each named parameter brought inside its prior's range."""
        mixture = self.mixture
        named = self.prior.named
        usual_slopes = named.linearised(mixture, ordinary_theta(mixture)).jacobian
        margin = INSIDE * np.linalg.norm(usual_slopes, axis=1)
        margin = np.minimum(margin, WIDEST_MARGIN * (named.high - named.low))
        straight = named.linearised(mixture, theta).straight
        inside = straight.clip(named.low + margin, named.high - margin)
        if (inside == straight).all():
            return theta
        names = [mixture.naming.names[row] for row in named.rows]
        moved = dict(zip(names, named.natural(inside), strict=True))
        values = mixture.unpack(theta)
        # A variance that has moved may no longer hold its covariances.
        unrelated = {name: 0.0 for name in values if name.startswith("random.cov")}
        for tried in (values | moved, values | unrelated | moved, values | moved | unrelated):
            try:
                return mixture.pack(tried)
            except ModelError:
                continue
        return theta


class _Traced(NamedTuple):
    """The fields of `Derivatives`, as compiled code returns them."""

    value: jax.Array
    gradient: jax.Array
    hessian: jax.Array


@functools.partial(compiled, is_light=True)
def _prior_derivatives(
    parameter_map: ModelMap, prior: Prior, theta: Numbers, barrier: float
) -> _Traced:
    def density(at: jax.Array) -> jax.Array:
        named = prior.named
        total = prior.log_density(parameter_map, at)
        if not len(named):
            return total
        straight = named.straight(parameter_map, at)
        gaps = jnp.concatenate([straight - named.low, named.high - straight])
        return total + barrier * jnp.log(jnp.where(jnp.isinf(gaps), 1.0, gaps)).sum()

    def gradient(at: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
        value, slopes = jax.value_and_grad(density)(at)
        return slopes, (value, slopes)

    hessian, (value, slopes) = jax.jacfwd(gradient, has_aux=True)(theta)
    return _Traced(value, slopes, hessian)


@functools.partial(compiled, is_light=True)
def _log_density_of_named(parameter_map: ModelMap, prior: Prior, theta: Numbers) -> jax.Array:
    return prior.log_density_of_named(parameter_map, jnp.asarray(theta))
