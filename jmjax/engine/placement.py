"""Where the nodes over a subject's random effects go.

Given the exact scores, the effects are a linear function of standard normal variables x. Each
other score says only that ``loadings @ x + error`` lies between two edges. Expectation
propagation (Minka, 2001) then finds the mean and covariance of x. Those suit a distribution that
a ceiling has cut on one side far better than its mode and curvature do.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jmjax.engine.small import (
    diagonal,
    invert_plus_identity,
    matmul,
    matvec,
    principal_axes,
    stored,
    transpose,
)
from jmjax.numerics import normal

SWEEPS = 6  # the same for all, so that no subject's result depends on the others in their block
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
    """``x = axes @ (centre + scale * node)``. The scores say most of the first axis."""

    axes: Array
    centre: Array
    scale: Array


def place(edges: Edges) -> Placement:
    """Centre the nodes on the distribution of x, and turn them to its principal axes."""
    sites = fitted_sites(edges)
    axes = principal_axes(_information(edges.loadings, sites))
    loadings = matmul(transpose(axes), edges.loadings)
    mean, covariance = _moments(loadings, sites)
    return Placement(axes, mean, jnp.sqrt(diagonal(covariance)))


def fitted_sites(edges: Edges) -> Sites:
    """The stand-ins that give each score's own mean and variance, given the others."""

    def sweep(number: int, sites: Sites) -> Sites:
        mean, variance = left_out(edges.loadings, sites)
        sd = stored(jnp.sqrt(1 + variance))
        lower, upper = stored(((edges.lower - mean) / sd, (edges.upper - mean) / sd))
        at = normal.interval(lower, upper)
        second = normal.curvatures(lower, upper, at)
        narrowing = stored(jnp.clip(-(second.lower + 2 * second.cross + second.upper), 0, 1))
        rest = 1 + (1 - narrowing) * variance
        new = Sites(narrowing / rest, (narrowing * mean - (at.by_lower + at.by_upper) * sd) / rest)
        step = jnp.where(number == 0, 1, DAMPING)
        return jax.tree.map(lambda old, own: old + step * (own - old), sites, new)

    zero = jnp.zeros_like(edges.lower)
    return jax.lax.fori_loop(0, SWEEPS, sweep, Sites(zero, zero))


def left_out(loadings: Array, sites: Sites) -> Cavity:
    """Take each score's own stand-in out of the distribution that all of them give."""
    centre, covariance = _moments(loadings, sites)
    mean = matvec(transpose(loadings), centre)
    variance = stored((loadings * matmul(covariance, loadings)).sum(0))
    kept = 1 - sites.precision * variance
    return stored(Cavity((mean - variance * sites.pull) / kept, variance / kept))


def _information(loadings: Array, sites: Sites) -> Array:
    return matmul(loadings * sites.precision, transpose(loadings))


def _moments(loadings: Array, sites: Sites) -> tuple[Array, Array]:
    covariance, _ = invert_plus_identity(_information(loadings, sites))
    return matvec(covariance, matvec(loadings, sites.pull)), covariance
