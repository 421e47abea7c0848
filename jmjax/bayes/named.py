"""Natural parameters as functions of theta, and the theta at which they have given values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.engine.compiling import compiled
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import Numbers, even_batches

Values = TypeVar("Values", np.ndarray, jax.Array)

BATCH = 1000  # draws in one compiled call
MOST_STEPS = 60
SOLVED = 1e-8  # the length of Newton's last step, for a theta of order 1


class Linearised(NamedTuple):
    """Straight values at some theta, and their Jacobian there."""

    straight: np.ndarray
    jacobian: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Named:
    """Some of a model's natural parameters.

    Their *straight* values are the logs of positive ones, the roots of nonnegative ones, and the
    rest as they are. Those are linear in theta, or nearly so.

    Attributes
    ----------
    rows
        Their places among the names.
    coordinates
        The entry of theta that each one is mostly made of.
    low, high
        The straight values between which their priors allow them.
    """

    rows: np.ndarray
    coordinates: np.ndarray
    is_positive: np.ndarray
    is_nonnegative: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: np.ndarray) -> "Named":
        """Some of them."""
        return jax.tree.map(lambda field: field[chosen], self)

    def straightened(self, values: Values) -> Values:
        """The straight values of natural ones."""
        numpy = jnp if isinstance(values, jax.Array) else np
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = numpy.log(numpy.where(self.is_positive, values, 1.0))
            roots = numpy.sqrt(numpy.where(self.is_nonnegative, values, 1.0))
        return numpy.where(self.is_positive, logs, numpy.where(self.is_nonnegative, roots, values))

    def natural(self, straight: np.ndarray) -> np.ndarray:
        """The inverse of `straightened`."""
        exponentials = np.exp(np.where(self.is_positive, straight, 0.0))
        others = np.where(self.is_nonnegative, straight**2, straight)
        return np.where(self.is_positive, exponentials, others)

    def straight(self, parameter_map: ModelMap, theta: jax.Array) -> jax.Array:
        """Their straight values at theta. It can be traced."""
        return self.straightened(parameter_map.named(theta)[self.rows])

    def linearised(self, mixture: Mixture, theta: np.ndarray) -> Linearised:
        """Their straight values at theta, and the Jacobian of those."""
        described = mixture.describe(theta)
        values = described.values[self.rows]
        straight = self.straightened(values)
        slopes = np.where(self.is_positive, values, 1.0)
        slopes = np.where(self.is_nonnegative, 2 * straight, slopes)
        with np.errstate(divide="ignore", invalid="ignore"):
            return Linearised(straight, described.jacobian[self.rows] / slopes[:, None])

    def moved_to(
        self, mixture: Mixture, draws: np.ndarray, targets: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """Each ``[draw, theta]``, moved along `directions` to these straight values; or NaN."""
        unit_directions = directions / np.linalg.norm(directions, axis=0)

        def moved(some_draws: np.ndarray, their_targets: np.ndarray) -> jax.Array:
            return _moved(mixture.parameter_map, self, some_draws, their_targets, unit_directions)

        return in_batches(moved, draws, targets)


class _Search(NamedTuple):
    point: jax.Array
    last_length: jax.Array | float
    n_steps: int


def solve(gaps: Callable[[jax.Array], jax.Array], start: jax.Array) -> jax.Array:
    """Where the gaps are 0, by Newton's method in units of theta; NaN if they never are."""

    def newton(search: _Search) -> _Search:
        point = search.point
        step = jnp.linalg.solve(jax.jacfwd(gaps)(point), -gaps(point))
        # The reach doubles, since a vague prior's draws lie thousands of units away.
        reach = jnp.maximum(1, jnp.abs(point - start).max())
        length = jnp.abs(step).max() / reach
        return _Search(point + step / jnp.maximum(1, length), length, search.n_steps + 1)

    def is_moving(search: _Search) -> jax.Array:
        return jnp.logical_and(search.last_length >= SOLVED, search.n_steps < MOST_STEPS)

    end = jax.lax.while_loop(is_moving, newton, _Search(start, last_length=jnp.inf, n_steps=0))
    return jnp.where(end.last_length < SOLVED, end.point, jnp.nan)


def natural_draws(mixture: Mixture, theta: np.ndarray) -> np.ndarray:
    """The natural parameters of ``[..., theta]`` draws."""
    flat = theta.reshape(-1, theta.shape[-1])
    values = in_batches(lambda batch: _named(mixture.parameter_map, batch), flat)
    return values.reshape(theta.shape)


def in_batches(function: Callable[..., jax.Array], *arrays: np.ndarray) -> np.ndarray:
    """A function of the arrays' rows, in batches of one size so that it is compiled once."""
    count = len(arrays[0])
    batches = even_batches(count, BATCH)
    results = [function(*(array[rows] for array in arrays)) for rows in batches]
    return np.concatenate(results)[:count]


@compiled
def _named(parameter_map: ModelMap, draws: Numbers) -> jax.Array:
    return jax.vmap(parameter_map.named)(jnp.asarray(draws))


@compiled
def _moved(
    parameter_map: ModelMap, named: Named, draws: Numbers, targets: Numbers, directions: Numbers
) -> jax.Array:
    def moved(pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        theta, target = pair

        def gaps(amounts: jax.Array) -> jax.Array:
            return named.straight(parameter_map, theta + directions @ amounts) - target

        return theta + directions @ solve(gaps, jnp.zeros(len(named)))

    return jax.lax.map(moved, (draws, targets))
