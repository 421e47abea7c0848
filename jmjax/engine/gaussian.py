"""The density of one subject's scores under a linear mixed model, and its derivatives.

With residuals r and ``V = Z G Z' + diag(noise)``, it is ``-(log|2 pi V| + r' V^-1 r) / 2``.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import taylor
from jmjax.engine.small import (
    invert_plus_identity,
    joined,
    matmul,
    matvec,
    places_of_pairs,
    stacked,
    stored,
    transpose,
)
from jmjax.engine.taylor import Piece, Taylor, Unknown, value_of


class Variances(NamedTuple):
    """Coefficients of V. Plain JAX differentiates the factor, and `Taylor` the covariance."""

    factor: Array  # L with G = L L', flattened by rows: [q * q, component]
    covariance: Array  # the lower triangle of G: [q (q + 1) / 2, component]
    noise: Array  # each marker's error variance: [marker, 1]


class Conditioned(NamedTuple):
    """The scores' log-density, and the distribution of the random effects given them."""

    log_density: Array  # [1, component, subject]
    effects: Array  # mean: [q, component, subject]
    spread: Array  # covariance: [q, q, component, subject]
    errors: Array  # r - Z effects: [visit, component, subject]
    precision: Array  # 1 / noise, and 0 on padding: [visit, 1, subject]
    products: Array  # Z' diag(precision) Z: [q, q, component, subject]


def factor_matrix(variances: Variances) -> Array:
    """L as ``[q, q, component, 1]``."""
    flat = value_of(variances.factor)
    size = round(len(flat) ** 0.5)
    return flat.reshape(size, size, -1, 1)


def noise_power(variances: Variances, markers: Array, power: float) -> Array:
    """A power of each row's error variance, which is 0 on padding."""
    is_score = markers.sum(0)
    noise = taylor.linear(variances.noise, markers) + (1 - is_score)
    return taylor.elementwise(lambda x: x**power, noise) * is_score


def condition(residuals: Array, random: Array, markers: Array, variances: Variances) -> Conditioned:
    """Solve the mixed model.

    `random` is Z, ``[q, visit, component, subject]``. `markers` is 1 where a visit's row is a
    score of that marker, ``[marker, visit, 1, subject]``.
    """
    noise, factor = value_of(variances.noise), factor_matrix(variances)
    residuals, precision = stored((residuals, taylor.linear(1 / noise, markers)))
    weighted = random * precision
    products = matmul(weighted, transpose(random))
    inverse, log_determinant = invert_plus_identity(
        matmul(transpose(factor), matmul(products, factor))
    )
    unit_effects = matvec(inverse, matvec(transpose(factor), matvec(weighted, residuals)))
    effects = matvec(factor, unit_effects)
    errors = residuals - matvec(transpose(random), effects)
    # A sum of squares, so that rounding cannot invent an optimum as r'r - c'M^-1 c does.
    squares = (precision * errors**2).sum(0) + (unit_effects**2).sum(0)
    constant = taylor.linear(jnp.log(2 * np.pi * noise), markers).sum(0)
    log_density = -0.5 * (constant + log_determinant + squares)
    spread = matmul(factor, matmul(inverse, transpose(factor)))
    return Conditioned(log_density[None], effects, spread, errors, precision, products)


def log_density(
    residuals: Array | Taylor, random: Array, markers: Array, variances: Variances
) -> Array:
    """The log-density ``[1, component, subject]``; the arguments are those of `condition`.

    With ``a = V^-1 r``, and subscripts for derivatives by coefficients x and y::

        l_x  = (a' V_x a - tr(V^-1 V_x)) / 2 - a' r_x
        l_xy = tr(V^-1 V_x V^-1 V_y) / 2 - (r_x - V_x a)' V^-1 (r_y - V_y a) - a' r_xy
    """
    fit = condition(value_of(residuals), random, markers, variances)
    if not isinstance(residuals, Taylor):
        return fit.log_density

    # V^-1 Z = W Z N, with W the precision and N = I - M Z'WZ, for M the effects' spread.
    shrink = stored(jnp.eye(len(random))[:, :, None, None] - matmul(fit.spread, fit.products))
    information = matmul(fit.products, shrink)  # Z' V^-1 Z
    solved = stored(fit.precision * fit.errors)  # a
    score = matvec(random, solved)  # Z' a
    a, b = np.tril_indices(len(random))
    halved = np.where(a == b, 0.5, 1.0)
    pairs = _rows(score, a) * _rows(score, b)
    lower = _lower(information)

    inverse_noise = 1 / value_of(variances.noise)[:, :, None]
    counts = markers.sum(1)
    by_marker = (
        [matmul(random * fit.precision * marker, transpose(random)) for marker in markers]
        if len(markers) > 1
        else [fit.products]
    )
    absorbed = stacked([(fit.spread * products).sum((0, 1)) for products in by_marker])
    noise_slope = 0.5 * (matvec(markers, solved**2) - inverse_noise * (counts - absorbed))

    covariance_at = cast(Unknown, variances.covariance).positions
    noise_at = cast(Unknown, variances.noise).positions
    slopes: taylor.Slopes = {
        **taylor.weighted_slopes(residuals, -solved, taylor.INNER),
        covariance_at: ((pairs - lower) * halved[:, None, None])[:, None],
        noise_at: noise_slope[:, None],
    }

    def curvature(weights: Array) -> Iterable[Piece]:
        width = taylor.width_of(slopes)
        root = weights[0]

        def summed(left: Array, right: Array) -> Array:
            return taylor.products((left * root)[:, None], right[:, None], width)

        # The mean and the noise: -D' V^-1 D, with columns D = r_x - V_x a.
        columns = {**residuals.slopes, noise_at: stored(-markers * solved)}
        yield from taylor.gram(columns, columns, -weights * fit.precision)
        at = tuple(row * (width // len(row)) for key in columns for row in key)
        weighted = transpose(stored(random * fit.precision))
        parts = [matmul(column, weighted) for column in columns.values()]
        projected = joined(
            [jnp.broadcast_to(x, (*x.shape[:2], *root.shape)) for x in parts]
        )  # D'WZ
        restored = taylor.products(matmul(projected, fit.spread) * root, projected, width)
        yield Piece(at, at, restored)

        # Those columns with G.
        loadings = matmul(projected, shrink)  # D' V^-1 Z
        cross = summed(loadings.reshape(-1, *root.shape), score)
        cross = cross.reshape(width, len(at), len(random), len(random))
        yield taylor.mirrored(
            Piece(at, covariance_at, (cross[:, :, a, b] + cross[:, :, b, a]) * halved)
        )

        # G with G.
        table = summed(lower, 0.5 * lower - pairs)
        place = places_of_pairs(len(random))
        i, j, k, m = a[:, None], b[:, None], a, b
        orders = [(i, k, j, m), (i, m, j, k), (j, k, i, m), (j, m, i, k)]
        fourfold = sum(table[:, place[p, q], place[r, s]] for p, q, r, s in orders)
        yield Piece(covariance_at, covariance_at, np.outer(halved, halved) * fourfold)

        # The traces of the noise with G, and with itself.
        one = jnp.ones((1, *root.shape))
        kept = [matmul(products, shrink) for products in by_marker]
        sandwiches = joined([_lower(matmul(transpose(shrink), x)) for x in kept])
        traces = summed(sandwiches, one).reshape(width, len(markers), len(a))
        yield taylor.mirrored(Piece(noise_at, covariance_at, halved * traces * inverse_noise[:, 0]))
        shares = [matmul(fit.spread, products) for products in by_marker]
        traces = stacked(
            [
                (x * transpose(y)).sum((0, 1)) + (p == q) * (counts[p] - 2 * absorbed[p])
                for p, x in enumerate(shares)
                for q, y in enumerate(shares)
            ]
        )
        traces = summed(traces, one).reshape(width, len(markers), len(markers))
        yield Piece(noise_at, noise_at, 0.5 * traces * jnp.outer(inverse_noise, inverse_noise))

    return cast(Array, Taylor(fit.log_density, slopes, [(residuals, -solved)], curvature))


def _rows(x: Array, rows: Iterable[int]) -> Array:
    return stacked([x[row] for row in rows])


def _lower(matrix: Array) -> Array:
    return joined([matrix[i, : i + 1] for i in range(len(matrix))])
