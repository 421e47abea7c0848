"""Priors: normal on the standardised scale of theta, except where the user names another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.bayes.distributions import Distribution, Priors, bounds, checked, describe
from jmjax.bayes.named import Named
from jmjax.bayes.roots import roots_of
from jmjax.errors import ModelError
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap

# Standard deviations in units of theta, by the last part of a segment's name; see docs/bayes.md.
SPREADS = {
    "membership": 1.5,
    "class": 1.5,
    "cure": 1.5,
    "knot": 1.0,
    "random": 2.0,
    "baseline": 2.0,
}
OTHER_SPREADS = {"real": 2.5, "nonnegative": 2.0, "positive": 1.0}
LEAST_SLOPE = 1e-300  # keeps the log of a Jacobian's zeros finite


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """A parameter with a distribution of its own gives up the normal prior on its coordinate."""

    centre: np.ndarray
    spread: np.ndarray
    named: Named
    distributions: list[Distribution]

    @classmethod
    def of(cls, mixture: Mixture, priors: Priors | None, scale: float = 1.0) -> "Prior":
        """The defaults, `scale` times as wide, with some replaced by name."""
        if not isinstance(priors, Mapping | None):
            raise ModelError("Give priors by name, as in {'mean.x': dist.Normal(0, 1)}.")
        if not scale > 0:
            raise ModelError(f"prior_scale must be above 0, not {scale!r}.")
        mixture.naming.check(dict.fromkeys(priors or {}, 1.0))
        given = {name: checked(name, prior) for name, prior in (priors or {}).items()}
        centre = np.zeros(mixture.space.size)
        spread = np.zeros(mixture.space.size)
        for part in mixture.space.parts():
            usual = SPREADS.get(part.name.split("/")[-1], OTHER_SPREADS[part.constraint])
            spread[part.matrix.any(axis=0)] = scale * usual
        for root in roots_of(mixture):
            centre[root.coordinates] = root.zero
        return cls(centre, spread, _named(mixture, given), list(given.values()))

    def log_density(self, parameter_map: ModelMap, theta: jax.Array) -> jax.Array:
        """The log-density of theta, up to a constant."""
        coordinates = self.named.coordinates
        squares = ((theta - self.centre) / self.spread) ** 2
        defaults = -0.5 * squares.at[coordinates].set(0).sum()
        if not self.distributions:
            return defaults

        def values(own: jax.Array) -> jax.Array:
            return parameter_map.named(theta.at[coordinates].set(own))[self.named.rows]

        log_jacobian = jnp.linalg.slogdet(jax.jacfwd(values)(theta[coordinates])).logabsdet
        return defaults + log_jacobian + self.log_density_of_named(parameter_map, theta)

    def log_density_of_named(self, parameter_map: ModelMap, theta: jax.Array) -> jax.Array:
        """The log-density of the named parameters, on their natural scale."""
        total = jnp.zeros(())
        values = parameter_map.named(theta)[self.named.rows]
        for prior, value in zip(self.distributions, values, strict=True):
            total += jnp.where(prior.support(value), prior.log_prob(value), -jnp.inf)
        return total


def ordinary_theta(mixture: Mixture) -> np.ndarray:
    """A theta near the crude start, at which no two parameters are equal by chance."""
    return 0.1 * np.sin(1.0 + np.arange(mixture.space.size))


def _named(mixture: Mixture, priors: Priors) -> Named:
    from scipy.optimize import linear_sum_assignment

    naming = mixture.naming
    jacobian = np.abs(mixture.describe(ordinary_theta(mixture)).jacobian)
    _, coordinates = linear_sum_assignment(-np.log(jacobian + LEAST_SLOPE))
    rows = np.array([naming.names.index(name) for name in priors], int)
    constraints = np.array(list(naming.constraints.values()))[rows]

    low = np.array([bounds(prior).low for prior in priors.values()])
    high = np.array([bounds(prior).high for prior in priors.values()])
    low = np.where(constraints == "real", low, low.clip(0))
    for name, is_possible in zip(priors, low < high, strict=True):
        if not is_possible:
            raise ModelError(
                f"The prior of {name}, {describe(priors[name])}, allows no value that it can take."
            )
    named = Named(
        rows=rows,
        coordinates=coordinates[rows],
        is_positive=constraints == "positive",
        is_nonnegative=constraints == "nonnegative",
        low=low,
        high=high,
    )
    return replace(named, low=named.straightened(low), high=named.straightened(high))
