"""Inverting increasing functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

HALVINGS = 44
TABLE_POINTS = 2048  # on each side of 0
REACH = 24.0  # whose sinh is 1e10 times the usual size
FARTHEST = 1e9  # times the usual size: a root beyond this may be the table's end


def bisect(
    increasing: Callable[[np.ndarray], np.ndarray],
    target: np.ndarray,
    low: ArrayLike,
    high: ArrayLike,
) -> np.ndarray:
    """Where an elementwise function reaches `target`; exactly `low` or `high` if it does not."""
    lowest, highest, _ = np.broadcast_arrays(low, high, target)
    left, right = lowest, highest
    for _ in range(HALVINGS):
        middle = (left + right) / 2
        below = increasing(middle) < target
        left = np.where(below, middle, left)
        right = np.where(below, right, middle)
    return np.where(left == lowest, lowest, np.where(right == highest, highest, (left + right) / 2))


def inverse_of(
    increasing: Callable[[Array], Array], targets: Array, low: Array, high: Array, size: Array
) -> Array:
    """Where a smooth function of one number reaches each target, in JAX, to about 9 digits.

    ``low < 0 < high`` may be infinite, and `size` is a usual distance from 0. The function is
    tabulated once, since solving for each of millions of targets takes twenty times as long.
    """
    points = jnp.concatenate([-_outwards(-low, size)[:0:-1], _outwards(high, size)])
    levels, slopes = jax.vmap(jax.value_and_grad(increasing))(points)
    levels = jnp.where(jnp.isnan(levels), jnp.sign(points) * jnp.inf, levels)

    right = jnp.searchsorted(levels, targets, method="scan_unrolled").clip(1, len(points) - 1)
    left = right - 1
    rise = levels[right] - levels[left]
    run = points[right] - points[left]
    share = _within((targets - levels[left]) / rise, 1.0)
    # Hermite's cubic: the chord, and a bend that gives each end its slope.
    bend = (1 - share) * (rise / slopes[left] - run) - share * (rise / slopes[right] - run)
    step = share * run + share * (1 - share) * bend
    return points[left] + jnp.where(jnp.isfinite(step), _within(step, run), 0)


def _within(values: Array, most: Array | float) -> Array:
    """`clip` to ``[0, most]``, but with a whole derivative at the ends."""
    return jnp.where(values < 0, 0, jnp.where(values > most, most, values))


def _outwards(bound: Array, size: Array) -> Array:
    """Points from 0 to a bound, ever further apart, and then ever closer to a finite bound."""
    steps = np.linspace(0, REACH, TABLE_POINTS)
    free = jnp.minimum(size, bound) * np.sinh(steps)
    return free / (1 + free / bound)
