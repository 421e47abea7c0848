"""The mean and covariance of the random effects given the exact scores, with their derivatives."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import gaussian, taylor
from jmjax.engine.gaussian import Variances
from jmjax.engine.matrices import Matrix
from jmjax.engine.small import identity, matmul, matvec, places_of_pairs, transpose
from jmjax.engine.taylor import Taylor, value_of


class Normal(NamedTuple):
    """A normal distribution of the random effects. The mean is one column."""

    mean: Matrix
    covariance: Matrix


def unconditioned(variances: Variances) -> Normal:
    """``N(0, G)``."""
    size = len(gaussian.factor_matrix(variances))
    is_entry = places_of_pairs(size).ravel() == np.arange(size * (size + 1) // 2)[:, None]
    covariance = taylor.linear(variances.covariance, 1.0 * is_entry[:, :, None, None])
    return Normal(Matrix.of(np.zeros((size, 1, 1, 1))), Matrix(covariance, size))


def conditioned(residuals: Array, random: Array, markers: Array, variances: Variances) -> Normal:
    """Given some scores; the arguments are those of `gaussian.condition`.

    With W the errors' precision, ``Q = Z'WZ`` and ``b = Z'W (r - Z u)``, the mean u solves
    ``u = G b``, and the covariance S solves ``S = G (I - Q S)``. For `Taylor`, both are expanded
    to the second order in the changes dG, dQ and db, whose values are 0::

        N  = I - S Q         `shrink`
        A  = N dG            `by_covariance`
        B  = S dQ            `by_precision`
        F  = A Q + B         `feedback`
        du = A b + S db      `mean_step`,    and then  u + du + A db - F du
        dS = A N' - B S      `spread_step`,  and then  S + dS - A B' - F dS
    """
    fit = gaussian.condition(value_of(residuals), random, markers, variances)
    mean, spread = Matrix.of(fit.effects[:, None]), Matrix.of(fit.spread)
    if not isinstance(residuals, Taylor):
        return Normal(mean, spread)

    precision = gaussian.noise_power(variances, markers, -1)
    errors = residuals - matvec(transpose(random), fit.effects)
    score = Matrix.of(random) @ Matrix(precision * errors, len(fit.errors))
    products = Matrix(precision, len(fit.errors)).through(
        lambda weights: matmul(random * weights[:, 0], transpose(random))
    )
    shrink = Matrix.of(identity(len(random)) - matmul(fit.spread, fit.products))

    by_covariance = shrink @ _change(unconditioned(variances).covariance)
    by_precision = spread @ _change(products)
    feedback = by_covariance @ Matrix.of(fit.products) + by_precision
    mean_step = by_covariance @ Matrix.of(score.value) + spread @ _change(score)
    spread_step = by_covariance @ shrink.T - by_precision @ spread
    return Normal(
        mean + mean_step + by_covariance @ _change(score) - feedback @ mean_step,
        spread + spread_step - by_covariance @ by_precision.T - feedback @ spread_step,
    )


def _change(matrix: Matrix) -> Matrix:
    """The slopes alone."""
    return matrix - Matrix.of(jnp.asarray(matrix.value))
