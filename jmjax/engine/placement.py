"""Where the nodes over a subject's random effects go.

Given the exact scores, the effects are a linear function of standard normal variables x. Each
other score says only that ``loadings @ x + error`` lies between two edges. Expectation
propagation (Minka, 2001) then finds the mean and covariance of x. Those suit a distribution that
a ceiling has cut on one side far better than its mode and curvature do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.small import (
    invert_plus_identity,
    matmul,
    matvec,
    principal_axes,
    root_and_inverse,
    stored,
    transpose,
)
from jmjax.numerics import normal

# A subject's sweeps follow from their own scores, so that the others in their block cannot matter.
LEAST_SWEEPS = 5
SWEEPS_PER_DOUBLING = 2.4  # of their scores, from `FEW_SCORES` on
FEW_SCORES = 10
DAMPING = 0.75  # all scores are updated at once, which would overshoot


class Edges(NamedTuple):
    """Each score's interval, less its mean. These and the loadings are in error SDs."""

    lower: Array  # [score, component, subject]
    upper: Array
    loadings: Array  # [axis, score, component, subject]


class Sites(NamedTuple):
    """A Gaussian stand-in for each score: ``exp(pull * s - precision * s^2 / 2)``."""

    precision: Array
    pull: Array


class Cavity(NamedTuple):
    """Of ``loadings @ x`` at each score, given the others."""

    mean: Array
    variance: Array


class Placement(NamedTuple):
    """``x = axes @ (centre + frame @ node)``, where the scores say most of the first axis.

    Any axes after the first `n_shared` are each one marker's own, and are independent given those.
    """

    axes: Array
    centre: Array
    frame: Array
    n_shared: int


def place(edges: Edges, n_shared: int) -> Placement:
    """Centre the nodes on the distribution of x, and turn them to its principal axes."""
    mean, covariance = _moments(edges.loadings, _fitted_sites(edges))
    n_own = len(mean) - n_shared
    turn = principal_axes(-covariance[:n_shared, :n_shared])
    is_own = np.arange(len(mean)) >= n_shared
    axes = (
        jnp.pad(turn, [(0, n_own), (0, n_own), (0, 0), (0, 0)]) + np.diag(is_own)[..., None, None]
    )
    frame, _ = root_and_inverse(matmul(transpose(axes), matmul(covariance, axes)))
    is_kept = np.eye(len(mean), dtype=bool) | (is_own[:, None] & ~is_own)  # the rest is rounding
    return Placement(
        axes, matvec(transpose(axes), mean), frame * is_kept[..., None, None], n_shared
    )


def _fitted_sites(edges: Edges) -> Sites:
    """The stand-ins that give each score's own mean and variance, given the others."""

    n_scores = (edges.loadings != 0).any(0).sum(0)
    n_sweeps = LEAST_SWEEPS + SWEEPS_PER_DOUBLING * jnp.log2(jnp.maximum(n_scores / FEW_SCORES, 1))

    def sweep(number: int, sites: Sites) -> Sites:
        mean, variance = _left_out(edges.loadings, sites)
        sd = stored(jnp.sqrt(1 + variance))
        lower, upper = stored(((edges.lower - mean) / sd, (edges.upper - mean) / sd))
        at = normal.interval(lower, upper)
        second = normal.curvatures(lower, upper, at)
        narrowing = stored(jnp.clip(-(second.lower + 2 * second.cross + second.upper), 0, 1))
        rest = 1 + (1 - narrowing) * variance
        new = Sites(narrowing / rest, (narrowing * mean - (at.by_lower + at.by_upper) * sd) / rest)
        step = jnp.where(number == 0, 1, DAMPING) * (number < n_sweeps)
        return jax.tree.map(lambda old, own: old + step * (own - old), sites, new)

    zero = jnp.zeros_like(edges.lower)
    return jax.lax.fori_loop(0, jnp.ceil(n_sweeps.max()).astype(int), sweep, Sites(zero, zero))


def _left_out(loadings: Array, sites: Sites) -> Cavity:
    """Take each score's own stand-in out of the distribution that all of them give."""
    centre, covariance = _moments(loadings, sites)
    mean = matvec(transpose(loadings), centre)
    variance = stored((loadings * matmul(covariance, loadings)).sum(0))
    kept = 1 - sites.precision * variance
    return stored(Cavity((mean - variance * sites.pull) / kept, variance / kept))


def _moments(loadings: Array, sites: Sites) -> tuple[Array, Array]:
    covariance, _ = invert_plus_identity(matmul(loadings * sites.precision, transpose(loadings)))
    return matvec(covariance, matvec(loadings, sites.pull)), covariance
