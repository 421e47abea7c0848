"""The probability that a standard normal variable lies in an interval, however far out it is."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

UNBOUNDED = 1e10  # an edge that is not there, in a form that survives being multiplied by zero
LEAST_PROBABILITY = 1e-100  # of an interval that has closed, relative to the density there
ROOT_TWO_PI = np.sqrt(2 * np.pi)
# Mills's ratio is a polynomial in 1 / (x + SHIFT), to 14 digits.
SHIFT = 4.0
DEGREE = 21


class Interval(NamedTuple):
    """``log P(lower < Z < upper)``, and its slopes by the two edges."""

    log_probability: Array
    by_lower: Array
    by_upper: Array


class Curvatures(NamedTuple):
    """The second derivatives of an interval's log-probability."""

    lower: Array
    cross: Array
    upper: Array


@jax.custom_jvp
def interval(lower: Array, upper: Array) -> Interval:
    """The interval between two edges, of which either may be `UNBOUNDED`."""
    # All is relative to the density at the point that is nearest 0, so nothing underflows.
    nearest = jnp.maximum(jnp.maximum(lower, -upper), 0)
    at_lower = jnp.exp((nearest - lower) * (nearest + lower) / 2)
    at_upper = jnp.exp((nearest - upper) * (nearest + upper) / 2)
    holds_zero = (lower < 0) & (upper >= 0)
    tails = _signed_tail(lower) * at_lower - _signed_tail(upper) * at_upper
    relative = jnp.maximum(jnp.where(holds_zero, ROOT_TWO_PI + tails, tails), LEAST_PROBABILITY)
    relative, at_lower, at_upper = jax.lax.optimization_barrier((relative, at_lower, at_upper))
    log_probability = jnp.log(relative / ROOT_TWO_PI) - nearest**2 / 2
    return Interval(log_probability, -at_lower / relative, at_upper / relative)


def curvatures(lower: Array, upper: Array, at: Interval) -> Curvatures:
    """The second derivatives, from the first."""
    return Curvatures(
        lower=-at.by_lower * (lower + at.by_lower),
        cross=-at.by_lower * at.by_upper,
        upper=-at.by_upper * (upper + at.by_upper),
    )


@interval.defjvp
def _interval_slopes(
    edges: tuple[Array, Array], steps: tuple[Array, Array]
) -> tuple[Interval, Interval]:
    at = interval(*edges)
    second = curvatures(*edges, at)
    lower_step, upper_step = steps
    return at, Interval(
        log_probability=at.by_lower * lower_step + at.by_upper * upper_step,
        by_lower=second.lower * lower_step + second.cross * upper_step,
        by_upper=second.cross * lower_step + second.upper * upper_step,
    )


@jax.custom_jvp
def cdf(x: Array) -> Array:
    """``P(Z < x)``. Unlike JAX's own, it vectorises on a CPU."""
    tail = _signed_tail(x) * density(x)
    return jnp.where(x < 0, -tail, 1 - tail)


cdf.defjvps(lambda step, _, x: density(x) * step)


def density(x: Array) -> Array:
    """The standard normal density."""
    return jnp.exp(-x * x / 2) / ROOT_TWO_PI


def _signed_tail(x: Array) -> Array:
    """``P(Z > |x|)`` over the density at x, with the sign of x."""
    reciprocal = 1 / (jnp.abs(x) + SHIFT)
    place = 2 * SHIFT * reciprocal - 1
    total = jnp.zeros_like(place)
    for coefficient in _mills_polynomial():
        total = total * place + coefficient
    return jnp.where(x < 0, -reciprocal, reciprocal) * total


@functools.cache
def _mills_polynomial() -> np.ndarray:
    """Its coefficients, from the highest power."""
    from scipy.special import erfcx

    def scaled(place: np.ndarray) -> np.ndarray:
        shifted = 2 * SHIFT / (place + 1)
        return shifted * np.sqrt(np.pi / 2) * erfcx((shifted - SHIFT) / np.sqrt(2))

    chebyshev = np.polynomial.chebyshev
    places = chebyshev.chebpts1(DEGREE + 1)
    return chebyshev.cheb2poly(chebyshev.chebfit(places, scaled(places), DEGREE))[::-1]
