"""Priors: normal on the standardised scale of theta, except where the user names another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jmjax.errors import ModelError
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import compiled

# Standard deviations in units of theta, by the last part of a block's name; see docs/bayes.md.
SPREADS = {
    "membership": 1.5,
    "class": 1.5,
    "cure": 1.5,
    "knot": 1.0,
    "random": 2.0,
    "baseline": 2.0,
}
OTHER_SPREADS = {"real": 2.5, "nonnegative": 2.0, "positive": 1.0}
UNSIGNED = ("random", "marker_sd")  # factors of a variance, whose prior is centred on 0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """A parameter with a distribution of its own gives up the normal prior on its coordinate."""

    centre: Any
    spread: Any
    index: Any  # the replaced parameters, for `Mixture.named`
    coordinates: Any  # and the entry of theta that each one is mostly made of
    distributions: list[Any]

    @classmethod
    def of(cls, mixture: Mixture, priors: Mapping[str, Any] | None, scale: float = 1.0) -> "Prior":
        """The defaults, `scale` times as wide, with some replaced by name."""
        from numpyro.distributions import Distribution
        from scipy.optimize import linear_sum_assignment

        priors, naming, size = dict(priors or {}), mixture.naming, mixture.space.size
        naming.check(dict.fromkeys(priors, 1.0))
        for name, prior in priors.items():
            if not isinstance(prior, Distribution) or prior.shape() or prior.is_discrete:
                raise ModelError(
                    f"The prior of {name} must be one continuous NumPyro distribution."
                )
        if not scale > 0:
            raise ModelError(f"prior_scale must be above 0, not {scale!r}.")
        centre, spread = np.zeros(size), np.zeros(size)
        for name, constraint, matrix, offset in mixture.space.parts():
            own = matrix.any(0)
            spread[own] = scale * SPREADS.get(name.split("/")[-1], OTHER_SPREADS[constraint])
            if constraint == "nonnegative" or name in UNSIGNED:
                sizes = np.linalg.norm(matrix, axis=1) + 1e-300
                centre[own] = -np.linalg.lstsq(matrix[:, own] / sizes[:, None], offset / sizes)[0]
        jacobian = np.abs(mixture.describe(0.1 * np.sin(1.0 + np.arange(size)))[1])
        own = linear_sum_assignment(-np.log(jacobian + 1e-300))[1]
        rows = np.array([naming.names.index(name) for name in priors], int)
        return cls(centre, spread, naming.index[rows], own[rows], list(priors.values()))

    def log_density(self, mixture: Mixture, theta: jax.Array) -> jax.Array:
        """The log-density of theta, up to a constant."""
        squares = ((theta - self.centre) / self.spread) ** 2
        total = -0.5 * squares.at[self.coordinates].set(0).sum()
        if self.distributions:
            values, jacobian = _replaced(self, mixture, theta)
            total += jnp.linalg.slogdet(jacobian)[1]
            for prior, value in zip(self.distributions, values, strict=True):
                total += jnp.where(prior.support(value), prior.log_prob(value), -jnp.inf)
        return total

    def draw(self, mixture: Mixture, count: int, seed: int) -> np.ndarray:
        """Draws of theta. Impossible ones, such as with a correlation of 2, are redrawn."""
        random, found = np.random.default_rng(seed), np.zeros((0, len(self.centre)))
        for _ in range(20):
            theta = self.centre + self.spread * random.normal(size=(count, len(self.centre)))
            if self.distributions:
                theta = self.moved_to(mixture, theta, self.sample_replaced(count, random))
            found = np.vstack([found, theta[np.isfinite(theta).all(1)]])
            if len(found) >= count:
                return found[:count]
        raise ModelError("The priors given can hardly ever hold together. Check their ranges.")

    def sample_replaced(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Draws of the replaced parameters, ``[draw, parameter]``."""
        keys = jax.random.split(jax.random.key(random.integers(2**31)), len(self.distributions))
        return np.transpose(
            [x.sample(key, (count,)) for x, key in zip(self.distributions, keys, strict=True)]
        )

    def moved_to(self, mixture: Mixture, theta: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each theta with the replaced parameters at these values; NaN where that cannot be."""
        theta = theta.copy()
        theta[:, self.coordinates] = 0
        return np.asarray(_solve(self, mixture, theta, values))

    def table(self, mixture: Mixture, priors: Mapping[str, Any] | None) -> pd.DataFrame:
        """Each parameter's prior, with its median and 95% range on the natural scale."""
        names, priors = mixture.naming.names, priors or {}
        limits = np.quantile(
            natural_draws(mixture, self.draw(mixture, 2000, 0)), [0.5, 0.025, 0.975], axis=0
        )
        described = [_describe(priors[name]) if name in priors else "default" for name in names]
        columns = {
            "prior": described,
            **dict(zip(("median", "lower", "upper"), limits, strict=True)),
        }
        return pd.DataFrame(columns, pd.Index(names, name="parameter"))


def natural_draws(mixture: Mixture, theta: np.ndarray) -> np.ndarray:
    """The natural parameters of ``[..., theta]`` draws."""
    flat = theta.reshape(-1, theta.shape[-1])
    places = np.arange(len(flat) + -len(flat) % 1000).clip(max=len(flat) - 1).reshape(-1, 1000)
    values = [_named(mixture, flat[rows], mixture.naming.index) for rows in places]
    return np.concatenate(values)[: len(flat)].reshape(theta.shape)


def _describe(prior: Any) -> str:
    numbers = [
        f"{float(getattr(prior, x)):.4g}"
        for x in prior.arg_constraints
        if np.ndim(getattr(prior, x, [])) == 0
    ]
    return f"{type(prior).__name__}({', '.join(numbers)})"


def _replaced(prior: Prior, mixture: Mixture, theta: jax.Array) -> tuple[jax.Array, jax.Array]:
    def values(own: jax.Array) -> jax.Array:
        return mixture.named(theta.at[prior.coordinates].set(own), prior.index)

    return values(theta[prior.coordinates]), jax.jacfwd(values)(theta[prior.coordinates])


@compiled
def _named(mixture: Mixture, theta: jax.Array, index: jax.Array) -> jax.Array:
    return jax.vmap(mixture.named, (0, None))(theta, index)


@compiled
def _solve(prior: Prior, mixture: Mixture, thetas: jax.Array, targets: jax.Array) -> jax.Array:
    def one(pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        def newton(_: Any, state: tuple[jax.Array, Any]) -> tuple[jax.Array, Any]:
            values, jacobian = _replaced(prior, mixture, state[0])
            step = jnp.linalg.solve(jacobian, pair[1] - values)
            length = jnp.abs(step).max()
            return state[0].at[prior.coordinates].add(step / jnp.maximum(1, length)), length

        theta, last_step = jax.lax.fori_loop(0, 60, newton, (pair[0], jnp.inf))
        return jnp.where(last_step < 1e-8, theta, jnp.nan)

    return jax.lax.map(one, (thetas, targets))
