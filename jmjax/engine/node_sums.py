"""The probability of a subject's intervals, summed over the nodes of their random effects.

At a node n, a score's edges are ``lower - loadings @ n`` and ``upper - loadings @ n``. The
`operands` hold those ``2 + n_axes`` numbers for each score, one kind after another along the inner
axis. The nodes stand still, so the Hessian is ``E[H] + Cov[g]`` over them.

Here alone the nodes are the last axis, since every sum over them is then a matrix product.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import taylor
from jmjax.engine.matrices import Matrix
from jmjax.engine.placement import Placement
from jmjax.engine.small import stored
from jmjax.engine.taylor import Piece, Taylor, value_of
from jmjax.numerics import cubature, normal
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.numerics.quadrature import Quadrature

CACHED_PLACES = 8192  # scores times nodes at one time, so that the arrays stay in cache
NODES_AT_A_TIME = {1: 16, 2: 16}  # by the number of axes
MOST_NODES_AT_A_TIME = 48


@jax.tree_util.register_static
@dataclass(frozen=True)
class FixedLevel:
    """A level of `cubature.normal_rule` that is part of the compiled code."""

    level: int


# As a number, one compiled loop serves every level, but JAX cannot differentiate it in reverse.
Level: TypeAlias = FixedLevel | Numbers


class _Case(NamedTuple):
    """Some pairs of a component and a subject, on the first axis."""

    operands: Array  # [case, kind, score]
    centre: Array  # [case, axis]
    scale: Array
    slopes: Array | None = None  # [case, coefficient, kind * score]


class _Sums(NamedTuple):
    """Over the nodes, weighted by each one's term; all but the first are only for `Taylor`."""

    total: Array
    first: Array | None = None  # derivatives by the operands: [case, score, kind]
    second: Array | None = None  # [case, score, kind * kind]
    squares: Array | None = None  # of the gradient: [case, coefficient, coefficient]


def log_probability(operands: Array, placement: Placement, level: Level) -> Array:
    """``log P(intervals | exact scores, state)``: ``[1, component, subject]``."""
    batch = value_of(operands).shape[1:]
    cases = _cases(value_of(operands), placement)
    middle = _log_middle(cases)
    if not isinstance(operands, Taylor):
        if isinstance(level, FixedLevel):
            total = _terms_of(cases, middle, level).sum(-1)
        else:
            total = _summed(cases, middle, level).total
        return _by_subject(middle + jnp.log(total), batch)[None]

    positions, slopes = taylor.stack(operands.slopes, operands.value.shape)
    sums = _summed(cases._replace(slopes=_by_case(slopes)), middle, level)
    n_kinds = cases.operands.shape[1]

    def mean(weighted: Array | None) -> Array:
        assert weighted is not None
        return stored(_by_subject(weighted / sums.total[:, None, None], batch))

    partials = mean(sums.first).swapaxes(0, 1).reshape(operands.value.shape)
    mean_slopes = taylor.weighted_slopes(operands, partials, taylor.INNER)

    def curvature(weights: Array) -> Iterable[Piece]:
        width = len(positions[0])
        second = mean(sums.second).swapaxes(0, 1).reshape(n_kinds, n_kinds, -1, *batch)
        by_kind = slopes.reshape(len(slopes), 1, n_kinds, -1, *batch)
        curved = stored((by_kind * stored(second * weights)).sum(2)).reshape(slopes.shape)
        yield Piece(positions, positions, taylor.products(curved, slopes, width))

        squares = taylor.sum_to(mean(sums.squares) * weights, (len(slopes), len(slopes), width, 1))
        yield Piece(positions, positions, jnp.moveaxis(squares[..., 0], -1, 0))
        yield from taylor.gram(mean_slopes, mean_slopes, -weights)

    value = _by_subject(middle + jnp.log(sums.total), batch)[None]
    return cast(Array, Taylor(value, mean_slopes, [(operands, partials)], curvature))


def shares(operands: Array, placement: Placement, level: FixedLevel) -> Array:
    """Each node's share of that probability: ``[node, component, subject]``."""
    cases = _cases(operands, placement)
    terms = _terms_of(cases, _log_middle(cases), level)
    return _by_subject(terms / terms.sum(-1, keepdims=True), operands.shape[1:])


def _cases(operands: Array, placement: Placement) -> _Case:
    by_kind = Matrix(operands, 2 + len(placement.centre)).value
    return _Case(*map(_by_case, (by_kind, placement.centre, placement.scale)))


def _by_case(array: Array) -> Array:
    return stored(jnp.moveaxis(array.reshape(*array.shape[:-2], -1), -1, 0))


def _by_subject(array: Array, batch: tuple[int, ...]) -> Array:
    return jnp.moveaxis(array, 0, -1).reshape(*array.shape[1:], *batch)


def _log_middle(cases: _Case) -> Array:
    """The log of the middle node's integrand, by which all are divided so that none underflows."""
    n_axes = cases.centre.shape[1]
    return jax.lax.stop_gradient(_at_nodes(cases, np.zeros((1, n_axes))).log_integrand[:, 0])


class _AtNodes(NamedTuple):
    """`log_integrand` is ``[case, node]``, and the rest ``[case, score, node]``."""

    log_integrand: Array
    lower: Array
    upper: Array
    interval: normal.Interval


def _at_nodes(cases: _Case, nodes: Numbers) -> _AtNodes:
    axes = range(nodes.shape[1])
    shift = stored(sum(cases.operands[:, 2 + k, :, None] * nodes[:, k] for k in axes))
    lower = cases.operands[:, 0, :, None] - shift
    upper = cases.operands[:, 1, :, None] - shift
    interval = normal.interval(lower, upper)
    # The effects' own density, over the one that the rule is for.
    moved = cases.centre[:, :, None] + cases.scale[:, :, None] * nodes.T
    log_ratio = (nodes.T**2 - moved**2).sum(1) / 2 + stored(jnp.log(cases.scale).sum(1))[:, None]
    return _AtNodes(stored(interval.log_probability).sum(1) + log_ratio, lower, upper, interval)


def _terms_of(cases: _Case, middle: Array, level: FixedLevel) -> Array:
    rule = cubature.normal_rule(cases.centre.shape[1], level.level)
    return rule.weights * jnp.exp(_at_nodes(cases, rule.nodes).log_integrand - middle[:, None])


def _sums_over(cases: _Case, middle: Array, rule: Quadrature) -> _Sums:
    at = _at_nodes(cases, rule.nodes)
    terms = stored(rule.weights * jnp.exp(at.log_integrand - middle[:, None]))
    if cases.slopes is None:
        return _Sums(terms.sum(-1))

    # How each kind of operand moves each edge: [node, kind].
    one, zero = jnp.ones((len(rule.nodes), 1)), jnp.zeros((len(rule.nodes), 1))
    on_lower = jnp.hstack([one, zero, -rule.nodes])
    on_upper = jnp.hstack([zero, one, -rule.nodes])

    def total(values: Array, factors: Array) -> Array:
        return stored(values * terms[:, None]) @ stored(factors.reshape(len(factors), -1))

    def outer(left: Array, right: Array) -> Array:
        return left[:, :, None] * right[:, None]

    interval = stored(at.interval)
    second = normal.curvatures(at.lower, at.upper, interval)
    by_operand = stored(
        interval.by_lower[:, None] * stored(on_lower.T)[:, None]
        + interval.by_upper[:, None] * stored(on_upper.T)[:, None]
    )
    gradients = cases.slopes @ by_operand.reshape(len(terms), -1, len(rule.nodes))
    return _Sums(
        total=terms.sum(-1),
        first=total(interval.by_lower, on_lower) + total(interval.by_upper, on_upper),
        second=total(second.lower, outer(on_lower, on_lower))
        + total(second.cross, outer(on_lower, on_upper) + outer(on_upper, on_lower))
        + total(second.upper, outer(on_upper, on_upper)),
        squares=stored(gradients * terms[:, None]) @ gradients.mT,
    )


def _summed(cases: _Case, middle: Array, level: Level) -> _Sums:
    """`_sums_over` the whole rule, a few cases and a few nodes at a time."""
    n_cases, n_kinds, n_scores = cases.operands.shape
    chunks, starts = _chunks(n_kinds - 2)
    place = (level.level if isinstance(level, FixedLevel) else level) - cubature.LEVELS[0]
    first, stop = jnp.asarray(starts)[place], jnp.asarray(starts)[place + 1]

    def of_group(group: tuple[_Case, Array]) -> _Sums:
        def of_chunk(number: Array) -> _Sums:
            return _sums_over(*group, jax.tree.map(lambda x: jnp.asarray(x)[number], chunks))

        def add(number: Array, sums: _Sums) -> _Sums:
            return jax.tree.map(jnp.add, sums, of_chunk(number))

        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(of_chunk, first))
        return jax.lax.fori_loop(first, stop, add, zeros)

    most = max(1, CACHED_PLACES // (n_scores * chunks.weights.shape[1]))
    size = max(size for size in range(1, most + 1) if n_cases % size == 0)
    groups: PyTree = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), (cases, middle))
    return jax.tree.map(lambda x: x.reshape(n_cases, *x.shape[2:]), jax.lax.map(of_group, groups))


@functools.cache
def _chunks(n_axes: int) -> tuple[Quadrature, np.ndarray]:
    """Every level's rule in chunks of one size, and the chunk at which each level starts."""
    size = NODES_AT_A_TIME.get(n_axes, MOST_NODES_AT_A_TIME)
    nodes, weights = [], []
    for level in cubature.LEVELS:
        rule = cubature.normal_rule(n_axes, level)
        n_spare = -len(rule.weights) % size
        nodes.append(np.pad(rule.nodes, ((0, n_spare), (0, 0))).reshape(-1, size, n_axes))
        weights.append(np.pad(rule.weights, (0, n_spare)).reshape(-1, size))
    starts = np.cumsum([0, *map(len, weights)])
    return Quadrature(np.concatenate(nodes), np.concatenate(weights)), starts
