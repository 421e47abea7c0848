"""Expected scores on the raw scale: over the error and the random effects, given the state."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jmjax.engine import gaussian
from jmjax.engine.blocks import Visits, on_inner_axis
from jmjax.engine.integration import Engine
from jmjax.engine.latent import Components
from jmjax.engine.small import matmul, transpose
from jmjax.links.base import Link, LinkFacts
from jmjax.numerics import quadrature
from jmjax.numerics.arrays import Numbers, PyTree

RANGE_NODES = 96  # over the range of a bounded score
NORMAL_NODES = 24  # over the latent value of any other
NEGLIGIBLE = 1e-13  # a weight that moves no mean, even at the farthest score that a link gives


class OverRange(NamedTuple):
    """A rule for ``E[Y] = low + integral P(Y > y) dy``, which needs no inverse link."""

    low: float
    weights: Numbers
    features: PyTree


def score_rule(link: Link, facts: LinkFacts) -> OverRange | LinkFacts:
    """What `expected_scores` needs of one marker."""
    low, high = link.bounds(facts)
    if not np.isfinite([low, high]).all():
        return facts
    nodes, weights = quadrature.legendre(RANGE_NODES)
    features = link.features(facts, low + (high - low) * nodes)
    return OverRange(low, (high - low) * weights, on_inner_axis(features))


def expected_scores(
    engine: Engine,
    components: Components,
    visits: Visits,
    rules: tuple[OverRange | LinkFacts, ...],
    by_class: bool = False,
) -> Array:
    """``E[Y]`` at some visits, given any scores in the block; or that in each component.

    It is NaN where latent values that the link cannot reach have enough weight to count.
    """
    position = components.position

    def average(values: Array) -> Array:
        return values if by_class else components.mean(values)

    mean, design = engine.process(position, visits)
    if engine.block.visits is None:
        factor = gaussian.factor_matrix(engine.variances)
        covariance = matmul(factor, transpose(factor))
    else:
        known = engine.random_effects(position)
        mean = mean + (design * known.effects[:, None]).sum(0)
        covariance = known.spread
    variance = (design[:, None] * covariance[:, :, None] * design[None]).sum((0, 1))
    noise = (engine.variances.noise[:, None, :, None] * visits.markers).sum(0)
    sd = jnp.sqrt(variance + noise + 1e-300)  # a padded visit has no variance

    total = jnp.zeros(())
    for marker, rule in enumerate(rules):
        link = engine.structure.links[marker]
        values = jax.tree.map(lambda leaf: leaf[..., 0], engine.parameters.links[marker])
        if isinstance(rule, OverRange):
            thresholds = engine.transform(marker, rule.features)[:, None]
            above = ndtr((mean - thresholds) / sd)
            score = average(rule.low + jnp.tensordot(rule.weights, above, 1))
        elif link.is_straight:
            score = average(jnp.asarray(link.inverse(rule, values, mean)))
        else:
            nodes, weights = quadrature.hermite(NORMAL_NODES)
            scores = link.inverse(rule, values, mean + sd * nodes[:, None, None, None])
            beyond = average(jnp.tensordot(weights, link.is_beyond_reach(rule, scores), 1))
            score = average(jnp.tensordot(weights, scores, 1))
            score = score * jnp.where(beyond * visits.markers[marker] > NEGLIGIBLE, jnp.nan, 1)
        total = total + visits.markers[marker] * score
    return total
