"""Expected scores on the raw scale: over the error and the random effects, given the state."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import serial, taylor
from jmjax.engine.blocks import Visits, on_inner_axis
from jmjax.engine.integration import Engine
from jmjax.engine.intervals import Nodes
from jmjax.engine.latent import Components
from jmjax.links.base import Link, LinkFacts
from jmjax.numerics import normal, quadrature
from jmjax.numerics.arrays import Numbers, PyTree

RANGE_NODES = 96  # over the range of a bounded score
MOST_STEPS = 256  # a score with more levels is summed as if it were continuous
LATENT_NODES = 48  # over the latent value of any other
REACH = 8.0  # of those, in standard deviations
NEGLIGIBLE = 1e-13  # a weight that moves no mean, even at the farthest score that a link gives

OfNormal = Callable[[Array, Array], Array]  # from a latent score's mean and SD, elementwise


class OverRange(NamedTuple):
    """A rule for ``low + sum(weights * P(Y > y))``, which needs no inverse link.

    With a first axis on `low` and `weights`, it gives several such sums.
    """

    low: Numbers | float
    weights: Numbers
    features: PyTree


class OverLatent(NamedTuple):
    """A rule for the mean of the inverse link, with the features of any floor and ceiling."""

    facts: LinkFacts
    floor: PyTree = None
    ceiling: PyTree = None


def score_rule(link: Link, facts: LinkFacts) -> OverRange | OverLatent:
    """What `expected_scores` needs of one marker."""
    low, high = link.bounds(facts)
    levels = link.possible_levels(facts)

    def features(scores: np.ndarray) -> PyTree:
        return on_inner_axis(link.features(facts, scores))

    if not link.has_density and len(levels) <= MOST_STEPS:
        return OverRange(low, np.diff(levels), features(link.ends(facts, levels[:-1]).high))
    ends = link.ends(facts, np.array([low, high]))
    first, last = ends.high[:1], ends.low[1:]  # where the tails begin
    if not np.isfinite([low, high]).all():
        floor = features(first) if low in levels else None
        return OverLatent(facts, floor, ceiling=features(last) if high in levels else None)
    nodes, weights = quadrature.legendre(RANGE_NODES)
    scores, widths = first + (last - first) * nodes, (last - first) * weights
    if link.has_edges:
        scores, widths = np.r_[first, scores, last], np.r_[first - low, widths, high - last]
    return OverRange(low, widths, features(scores))


def level_rule(link: Link, facts: LinkFacts) -> OverRange:
    """What `level_probabilities` needs of a marker."""
    low, high = link.ends(facts, link.possible_levels(facts))
    cuts = np.setdiff1d(np.r_[low, high], [-np.inf, np.inf])
    weights = 1.0 * (low[:, None] == cuts) - (high[:, None] == cuts)
    return OverRange(1.0 * np.isinf(low), weights, on_inner_axis(link.features(facts, cuts)))


def expected_scores(
    engine: Engine,
    components: Components,
    visits: Visits | None,
    rules: tuple[OverRange | OverLatent, ...],
    by_class: bool = False,
) -> Array:
    """``E[Y]`` at some visits or the block's own, given any scores; or that in each component.

    It is NaN where latent values that the link cannot reach have enough weight to count.
    """
    over_latent = _over_latent_scores(engine, components.position, visits)
    markers = (visits or engine.scores.visits).markers

    def average(function: OfNormal) -> Array:
        return over_latent(function) if by_class else components.mean(over_latent(function))

    total = jnp.zeros(())
    for marker, rule in enumerate(rules):
        if isinstance(rule, OverRange):
            score = average(_over_range(engine, marker, rule))
        else:
            score, beyond = average(_over_inverse(engine, marker, rule))
            score = score * jnp.where(beyond * markers[marker] > NEGLIGIBLE, jnp.nan, 1)
        total = total + markers[marker] * score
    return total


def level_probabilities(
    engine: Engine,
    components: Components,
    visits: Visits,
    marker: int,
    rule: OverRange,
    by_class: bool = False,
) -> Array:
    """The same for the probability of each of one marker's levels, on a first axis."""
    over_latent = _over_latent_scores(engine, components.position, visits)
    each = over_latent(_over_range(engine, marker, rule))
    return each if by_class else components.mean(each)


def _over_range(engine: Engine, marker: int, rule: OverRange) -> OfNormal:
    thresholds = engine.scores.transform(marker, rule.features)[:, None]
    direction = engine.structure.directions[marker]

    def total(mean: Array, sd: Array) -> Array:
        above = normal.cdf(direction * (mean - thresholds) / sd)
        return jnp.asarray(rule.low)[..., None, None, None] + jnp.tensordot(rule.weights, above, 1)

    return total


def _over_inverse(engine: Engine, marker: int, rule: OverLatent) -> OfNormal:
    """The mean score, and the weight of the latent values that have none."""
    link, direction = engine.structure.links[marker], engine.structure.directions[marker]
    values = jax.tree.map(lambda leaf: leaf[..., 0], engine.parameters.links[marker])
    unit_nodes, unit_weights = (x[:, None, None, None] for x in quadrature.legendre(LATENT_NODES))

    def total(process_mean: Array, sd: Array) -> Array:
        mean = direction * process_mean
        if link.is_straight:
            score = jnp.asarray(link.inverse(rule.facts, values, mean))
            return jnp.stack([score, 0 * score])

        def cut(features: PyTree, otherwise: float) -> Array | float:
            if features is None:
                return otherwise
            psi = direction * engine.scores.transform(marker, features)
            return ((psi - mean) / sd).clip(-REACH, REACH)

        # The nodes stop at a floor or a ceiling, where the inverse has a kink.
        low, high = cut(rule.floor, -REACH), cut(rule.ceiling, REACH)
        nodes = low + (high - low) * unit_nodes
        weights = (high - low) * unit_weights * normal.density(nodes)
        scores = link.inverse(rule.facts, values, mean + sd * nodes)
        score = (weights * scores).sum(0)
        if rule.floor is not None:
            score = score + normal.cdf(low) * link.stated_bounds()[0]
        if rule.ceiling is not None:
            score = score + normal.cdf(-high) * link.stated_bounds()[1]
        return jnp.stack([score, (weights * link.is_beyond_reach(rule.facts, scores)).sum(0)])

    return total


def _over_latent_scores(
    engine: Engine, position: Array | None, target: Visits | None
) -> Callable[[OfNormal], Array]:
    """What averages a function over the latent process at some visits, given the state."""
    scores, process_at = engine.scores, engine.process_of(position)
    visits = target or scores.visits
    mean, design = process_at(visits)
    noise = taylor.linear(scores.variances.noise, visits.markers) + 1e-300  # padding has none

    times = cast(Array, visits.times)
    if scores.serial is not None and engine.block.visits is not None:
        exact = scores.exact(process_at)
        if target is None:
            errors = serial.errors(scores.serial, exact)
            known = serial.Given(exact.residuals - errors.mean, errors.variance)
        else:
            known = serial.at_other_visit(scores.serial, exact, times, design)
        return lambda function: function(mean + known.mean, jnp.sqrt(known.variance + noise))
    if scores.serial is not None:
        noise = noise + serial.prior_variance(scores.serial, times)

    def of_normal(function: OfNormal, effects: Array, covariance: Array) -> Array:
        variance = (design[:, None] * covariance[:, :, None] * design[None]).sum((0, 1))
        return function(mean + (design * effects[:, None]).sum(0), jnp.sqrt(variance + noise))

    effects = scores.random_effects(process_at)
    own_share = functools.partial(scores.in_own_group, visits=visits)

    def average(function: OfNormal) -> Array:
        if effects.nodes is None:
            return of_normal(function, effects.mean, effects.covariance)
        exact = _over_nodes(lambda *own: of_normal(function, *own), effects.nodes, own_share)
        if target is not None:
            return exact
        # At a subject's own visits the effects are close to normal, and the slopes of that
        # approximation spare a pass over every node and visit for each parameter.
        close = of_normal(function, effects.mean, effects.covariance)
        return close + jax.lax.stop_gradient(exact - close)

    return average


def _over_nodes(function: OfNormal, nodes: Nodes, own_share: Callable[[Array], Array]) -> Array:
    """A function of the effects' mean and covariance, averaged over the nodes.

    It starts from the normal distribution that the nodes were placed for, and they add only the
    difference. So an axis of which the scores say little needs few nodes for a forecast too.
    """

    def add(total: Array, own: tuple[Array, Array]) -> tuple[Array, None]:
        node, by_group = own
        excess = own_share(by_group[:, None])
        effects = nodes.centre + (nodes.loadings * node[:, None, None]).sum(1)
        return total + excess * function(effects, nodes.rest), None

    whole = nodes.rest + (nodes.loadings[:, None] * nodes.loadings).sum(2)
    excess = (nodes.shares - nodes.weights[:, None, None]).swapaxes(0, 1)
    return jax.lax.scan(add, function(nodes.centre, whole), (jnp.asarray(nodes.nodes), excess))[0]
