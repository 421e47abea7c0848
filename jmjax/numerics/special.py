"""Special functions with cheap derivatives of every order."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc

from jmjax.numerics.arrays import Numbers

IMPOSSIBLE = -1e200  # the log of zero, in a form that survives being multiplied by zero
LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_TERMS = np.arange(200.0)
_RUNNING_SUM = np.tri(len(_TERMS), k=-1)


@jax.jit  # which makes it one step for the engine's derivatives
def log_normal_density(z: Array) -> Array:
    """The log of the standard normal density."""
    return -0.5 * z * z - LOG_ROOT_TWO_PI


@jax.jit
def log_of_nonnegative(value: Array) -> Array:
    """The logarithm, finite at a weight that has reached 0."""
    return jnp.log(value + 1e-100)


@jax.custom_jvp
def log_normal_tail(z: Array) -> Array:
    """``log P(Z > z)``, to an absolute error of 1e-10, at a third of `log_ndtr`'s cost."""
    far, inverse_square = z > 35, jnp.reciprocal(z * z)
    mills_ratio = (1 - inverse_square * (1 - inverse_square * (3 - 15 * inverse_square))) / z
    scaled = jnp.where(far, mills_ratio, 0.5 * erfc(z / np.sqrt(2)))
    return jnp.log(scaled) + jnp.where(far, log_normal_density(z), 0)


@log_normal_tail.defjvp
def _tail_slope(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    tail = log_normal_tail(primals[0])
    return tail, -jnp.exp(log_normal_density(primals[0]) - tail) * tangents[0]


def _beta_integral(a: Numbers, b: Numbers, x: Array) -> Array:
    """``integral_0^x t^(a-1) (1-t)^(b-1) dt`` for x <= 1/2, by its series of positive terms."""
    coefficients = jnp.exp(_RUNNING_SUM @ jnp.log((a + b + _TERMS) / (a + 1 + _TERMS)))
    total = jnp.exp(jnp.log(x)[..., None] * _TERMS) @ coefficients
    return x**a * (1 - x) ** b * total / a


def beta_function(a: Numbers, b: Numbers) -> Array:
    """B(a, b) for scalars; NaN past 50, where the series would be cut short."""
    half = jnp.asarray(0.5)
    whole = _beta_integral(a, b, half) + _beta_integral(b, a, half)
    return jnp.where(jnp.maximum(a, b) > 50, jnp.nan, whole)


def beta_cdf(a: Numbers, b: Numbers, x: Array) -> Array:
    """The Beta CDF for scalars a and b, differentiable in them, unlike `betainc`."""
    near, whole = jnp.minimum(x, 1 - x), beta_function(a, b)
    below, above = _beta_integral(a, b, near), _beta_integral(b, a, near)
    return jnp.where(x <= 0.5, below / whole, 1 - above / whole)
