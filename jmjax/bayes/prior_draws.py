"""Draws from the prior, and the table of what it implies for each parameter."""

import jax
import numpy as np
import pandas as pd

from jmjax.bayes.distributions import Distribution, bounds, describe, is_flat
from jmjax.bayes.named import natural_draws
from jmjax.bayes.priors import Prior, ordinary_theta
from jmjax.errors import ModelError, first_few
from jmjax.models.mixture import Mixture

MOST_ROUNDS = 20
TABLE_DRAWS = 2000
QUANTILES = {"median": 0.5, "lower": 0.025, "upper": 0.975}
NEGLIGIBLE = 1e-8  # of a parameter's usual size


def draw_prior(prior: Prior, mixture: Mixture, count: int, seed: int) -> np.ndarray:
    """Draws of theta. Impossible ones, such as with a correlation of 2, are redrawn."""
    names = np.array(mixture.naming.names)[prior.named.rows]
    flat = [name for name, own in zip(names, prior.distributions, strict=True) if is_flat(own)]
    if flat:
        raise ModelError(
            f"The prior of {first_few(flat)} is flat (ImproperUniform), so it cannot be drawn "
            "from. Give a proper one here, such as a Uniform or a wide Normal."
        )
    random = np.random.default_rng(seed)
    found = np.zeros((0, mixture.space.size))
    for _ in range(MOST_ROUNDS):
        found = np.vstack([found, _possible_draws(prior, mixture, count, random)])
        if len(found) >= count:
            return found[:count]
    raise ModelError(
        f"The priors of {first_few(names)} can hardly ever hold together. Check their ranges."
    )


def table_of_priors(prior: Prior, mixture: Mixture) -> pd.DataFrame:
    """Each parameter's prior, with its median and 95% range, which an improper one lacks."""
    random = np.random.default_rng(0)
    names = pd.Index(mixture.naming.names, name="parameter")
    table = pd.DataFrame(np.nan, names, list(QUANTILES))
    theta = _possible_draws(prior, mixture, TABLE_DRAWS, random)
    if len(theta):
        table[:] = _quantiles(natural_draws(mixture, theta)).T

    # Many of a vague prior's values overflow in theta, so its own draws describe it better.
    described = ["default"] * len(names)
    for row, own in zip(prior.named.rows, prior.distributions, strict=True):
        values = _values(own, TABLE_DRAWS, random)
        if mixture.naming.constraints[names[row]] != "real":
            values = values[values >= 0]
        table.iloc[row] = _quantiles(values) if len(values) else np.nan
        described[row] = describe(own)
    table[_is_improper(prior, mixture)] = np.nan
    table.insert(0, "prior", described)
    return table


def _quantiles(draws: np.ndarray) -> np.ndarray:
    return np.quantile(draws, list(QUANTILES.values()), axis=0, method="nearest")


def _possible_draws(
    prior: Prior, mixture: Mixture, count: int, random: np.random.Generator
) -> np.ndarray:
    """Those of `count` draws that are models. A parameter with an improper prior stays put."""
    size = mixture.space.size
    theta = prior.centre + prior.spread * random.normal(size=(count, size))
    theta[:, prior.named.coordinates] = 0
    proper = np.flatnonzero([not _is_endless(own) for own in prior.distributions])
    if len(proper):
        named = prior.named.take(proper)
        values = np.transpose([_values(prior.distributions[k], count, random) for k in proper])
        directions = np.eye(size)[:, named.coordinates]
        theta = named.moved_to(mixture, theta, named.straightened(values), directions)
    return theta[np.isfinite(theta).all(axis=1)]


def _is_endless(distribution: Distribution) -> bool:
    return is_flat(distribution) and not np.isfinite(bounds(distribution)).all()


def _values(distribution: Distribution, count: int, random: np.random.Generator) -> np.ndarray:
    if _is_endless(distribution):
        return np.zeros(0)
    if is_flat(distribution):
        return random.uniform(*bounds(distribution), count)
    key = jax.random.key(random.integers(2**31))
    return np.asarray(distribution.sample(key, (count,)), float)


def _is_improper(prior: Prior, mixture: Mixture) -> np.ndarray:
    """Which parameters have an improper prior, or move with one that has."""
    named = prior.named
    jacobian = mixture.describe(ordinary_theta(mixture)).jacobian
    by_own = jacobian[:, named.coordinates]
    is_endless = np.array([_is_endless(own) for own in prior.distributions], bool)
    steps = np.linalg.inv(by_own[named.rows])[:, is_endless]
    moves = np.abs(by_own @ (steps / np.linalg.norm(steps, axis=0)))
    return moves.max(axis=1, initial=0) > NEGLIGIBLE * np.linalg.norm(jacobian, axis=1)
