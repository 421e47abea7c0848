"""What the residuals of a block's scores need, given all its data."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jmjax.engine import gaussian, serial
from jmjax.engine.integration import Engine
from jmjax.engine.intervals import Nodes
from jmjax.engine.latent import Components
from jmjax.numerics.arrays import Numbers


class Draws(NamedTuple):
    """For each subject: a uniform draw, and a standard normal one for each axis of the nodes."""

    uniform: Numbers
    normal: Numbers


def residual_parts(engine: Engine) -> Array:
    """``[part, visit, subject]``, on the latent process and in standard deviations of the error.

    An exact score has two: the expected error, and that with the random effects and any serial
    correlation left in. A score that has edges has three more, at one draw of the state and the
    random effects: the edges of its error, and the effects' share of the process. The block's
    `asked` has the `Draws`.
    """
    scores, components = engine.scores, engine.given_data()
    process_at = engine.process_of(components.position)
    exact = scores.exact(process_at)
    effects = scores.random_effects(process_at)
    if scores.serial is None:
        errors = exact.residuals - (exact.random * effects.mean[:, None]).sum(0)
    else:
        errors = serial.errors(scores.serial, exact).mean
    parts = components.mean(jnp.stack(jnp.broadcast_arrays(errors, exact.residuals)))

    if scores.visits.lower is not None:
        of_edges = jnp.zeros((3, *parts.shape[1:]))
        if effects.nodes is not None:
            is_drawn, by_group = _drawn(components, effects.nodes, engine.block.asked)
            of_groups = (exact.random * by_group[:, :, None]).sum(1)
            of_effects = scores.in_own_group(of_groups, scores.visits)
            process = process_at(scores.visits).mean + of_effects
            lower, upper = scores.edges_of(scores.visits)
            each = jnp.stack([lower - process, upper - process, of_effects])
            of_edges = (is_drawn * each).sum(-2, keepdims=True)
        parts = jnp.concatenate([parts, of_edges])
    markers = jnp.asarray(scores.visits.markers)
    return (parts * gaussian.noise_power(scores.variances, markers, -0.5))[:, :, 0]


def _drawn(components: Components, nodes: Nodes, draws: Draws) -> tuple[Array, Array]:
    """Which component is drawn, and ``[group, effect, ...]`` the effects drawn in it."""
    shares, uniform = components.shares, draws.uniform
    before = shares.cumsum(1) - shares
    component = (before <= uniform).sum(1, keepdims=True) - 1
    is_drawn = jnp.arange(shares.shape[1])[:, None] == component
    # Where the draw lies within its component is another uniform draw.
    place = (uniform - before) / jnp.where(is_drawn, shares, 1)
    node = (nodes.shares.cumsum(1)[:, :-1] < place).sum(1)
    chosen = jnp.moveaxis(jnp.asarray(nodes.nodes)[node], -1, 1)
    if (nodes.weights < 0).any():  # a sparse rule is no distribution: take its normal one
        chosen = jnp.broadcast_to(draws.normal[:, 0], chosen.shape)
    return is_drawn, nodes.centre + (nodes.loadings * chosen[:, None]).sum(2)
