"""The loops over the nodes of the random effects, in plain JAX.

A case is one subject in one state. Here alone cases are the first axis and nodes the last, since
every sum over nodes is then a matrix product.

At a node n, a score's edges are ``lower - loadings @ n`` and ``upper - loadings @ n``. Those
``2 + n_axes`` numbers are its operands. Where markers have intercepts of their own, the last axis
is another variable for each marker, and is integrated at each node of the shared axes.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.small import stored
from jmjax.numerics import cubature, normal
from jmjax.numerics.arrays import Numbers
from jmjax.numerics.quadrature import Quadrature
from jmjax.numerics.special import IMPOSSIBLE

CACHED_PLACES = 8192  # scores times nodes at one time, so that the arrays stay in cache
NODES_AT_A_TIME = {1: 8, 2: 16}  # by the number of axes
MOST_NODES_AT_A_TIME = 40


class Axes(NamedTuple):
    """Standard normal variables ``centre + scale * node``: ``[case, axis]``."""

    centre: Array
    scale: Array

    def log_ratio(self, nodes: Numbers) -> Array:
        """Their density at ``[axis, node]`` nodes, over the one that the rule is for."""
        moved = self.centre[:, :, None] + self.scale[:, :, None] * nodes
        return (nodes**2 - moved**2).sum(1) / 2 + stored(jnp.log(self.scale.prod(1)))[:, None]


class Cases(NamedTuple):
    """Cases, with their scores in one group, or in one for each marker that has its `own` axis."""

    operands: Array  # [case, group, kind, score]
    shared: Axes
    own: Axes | None
    regression: Array | None  # how the own axes' centres follow the node: [case, group, axis]

    @property
    def by_group(self) -> Array:
        """The operands, with each group as a case."""
        return self.operands.reshape(-1, *self.operands.shape[2:])

    def own_at(self, node: Array) -> Axes:
        """Each group's own axis, as a case, at one node of the shared ones."""
        assert self.own is not None and self.regression is not None
        centre = self.own.centre + self.regression @ node
        return Axes(centre.reshape(-1, 1), self.own.scale.reshape(-1, 1))


class Sums(NamedTuple):
    """Over the nodes, weighted by each one's term. All but the first need slopes."""

    total: Array  # [case, 1, 1]
    first: Array | None = None  # the derivatives by the operands: [case, score, kind]
    second: Array | None = None  # [case, score, pair of kinds], as in a lower triangle
    squares: Array | None = None  # of the gradient: [case, coefficient, coefficient]


class _AtNodes(NamedTuple):
    """``[case, score, node]``."""

    lower: Array
    upper: Array
    interval: normal.Interval

    @classmethod
    def of(cls, operands: Array, nodes: Numbers) -> "_AtNodes":
        shift = stored(sum(operands[:, 2 + k, :, None] * nodes[k] for k in range(len(nodes))))
        lower = operands[:, 0, :, None] - shift
        upper = operands[:, 1, :, None] - shift
        return cls(lower, upper, normal.interval(lower, upper))

    @property
    def log_probability(self) -> Array:
        return stored(self.interval.log_probability).sum(1)


class _Chunk(NamedTuple):
    """Some nodes: their ``[case, node]`` log-integrands, and their sums given their terms."""

    logs: Array
    sums: Callable[[Array], Sums]


class _Table(NamedTuple):
    """Every level's rule in chunks of one size, and the chunk at which each level starts."""

    nodes: np.ndarray  # [chunk, axis, node]
    weights: np.ndarray
    starts: np.ndarray


def all_at_once(cases: Cases, level: int) -> tuple[Array, Array]:
    """The log of the sum, and ``[case, group, node]`` shares of the nodes of `joint_rule`."""
    rule = cubature.normal_rule(cases.shared.centre.shape[1], level)
    logs = cases.shared.log_ratio(rule.nodes.T)
    if cases.own is None:
        logs = logs + _AtNodes.of(cases.by_group, rule.nodes.T).log_probability
        log_total, shares = _log_sum(logs, rule.weights)
        return log_total, shares[:, None]

    inner = cubature.inner_rule(level)
    nodes = joint_rule(cases.shared.centre.shape[1], level, is_nested=True).nodes
    of_scores = _AtNodes.of(cases.by_group, nodes.T).log_probability
    ratios = jax.vmap(lambda node: cases.own_at(node).log_ratio(inner.nodes.T), out_axes=1)
    of_groups = of_scores.reshape(len(of_scores), len(rule.nodes), -1) + ratios(rule.nodes)
    log_inner, within = _log_sum(of_groups, inner.weights)
    by_case = cases.operands.shape[:2]
    log_total, shares = _log_sum(logs + log_inner.reshape(*by_case, -1).sum(1), rule.weights)
    joint = shares[:, None, :, None] * within.reshape(*by_case, *within.shape[1:])
    return log_total, joint.reshape(*by_case, -1)


def joint_rule(n_shared: int, level: int, is_nested: bool) -> Quadrature:
    """The nodes over the shared axes, each with all those of any own axis."""
    rule = cubature.normal_rule(n_shared, level)
    if not is_nested:
        return rule
    inner = cubature.inner_rule(level)
    both = [rule.nodes.repeat(len(inner.nodes), 0), np.tile(inner.nodes, (len(rule.nodes), 1))]
    return Quadrature(np.hstack(both), np.outer(rule.weights, inner.weights).ravel())


def in_turn(cases: Cases, slopes: Array | None, level: Numbers | int) -> tuple[Array, Sums]:
    """The log of the sum, and the means, a few cases and a few nodes at a time.

    `slopes` are the operands', ``[coefficient, kind, group, score, case]``.
    """
    n_cases, n_groups, n_kinds, n_scores = cases.operands.shape
    is_nested = cases.own is not None
    table = _inner_table() if is_nested else _table(n_kinds - 2, _chunk_size(n_kinds - 2))
    most = max(1, CACHED_PLACES // (n_groups * n_scores * table.weights.shape[1]))
    size = max(size for size in range(1, most + 1) if n_cases % size == 0)

    def of_some(start: Array) -> tuple[Array, Sums]:
        own = jax.tree.map(lambda x: jax.lax.dynamic_slice_in_dim(x, start, size), cases)
        own_slopes = None
        if slopes is not None:
            sliced = stored(jax.lax.dynamic_slice_in_dim(slopes, start, size, axis=4))
            by_group = sliced.transpose(4, 2, 0, 1, 3)
            own_slopes = stored(by_group.reshape(size * n_groups, len(slopes), -1))
        if is_nested:
            return _nested(own, own_slopes, level)
        return _flat(own.by_group, own.shared, own_slopes, table, level, outer=jnp.zeros(0))

    each = jax.lax.map(of_some, jnp.arange(0, n_cases, size))
    return jax.tree.map(lambda x: x.reshape(n_cases, *x.shape[2:]), each)


def _flat(
    operands: Array,
    axes: Axes,
    slopes: Array | None,
    table: _Table,
    level: Numbers | int,
    outer: Array,
) -> tuple[Array, Sums]:
    """Over the last axes, with any before them at the node `outer`."""

    def of_chunk(own_nodes: Array) -> _Chunk:
        nodes = stored(jnp.vstack([jnp.tile(outer[:, None], own_nodes.shape[1]), own_nodes]))
        at = _AtNodes.of(operands, nodes)
        logs = at.log_probability + axes.log_ratio(own_nodes)
        return _Chunk(logs, lambda terms: _sums_over(at, terms, nodes, slopes))

    return _accumulated(of_chunk, table, level, len(operands))


def _nested(cases: Cases, slopes: Array | None, level: Numbers | int) -> tuple[Array, Sums]:
    """Over the shared axes, one node at a time, and at each over every group's own axis."""
    n_cases = len(cases.operands)

    def of_node(nodes: Array) -> _Chunk:
        node = nodes[:, 0]
        logs, means = _flat(cases.by_group, cases.own_at(node), slopes, _inner_table(), level, node)
        logs = logs.reshape(n_cases, -1).sum(1, keepdims=True) + cases.shared.log_ratio(nodes)
        together = _together(means, slopes, n_cases)
        return _Chunk(logs, lambda term: jax.tree.map(lambda mean: term * mean, together))

    return _accumulated(of_node, _table(cases.shared.centre.shape[1], 1), level, n_cases)


def _together(means: Sums, slopes: Array | None, n_cases: int) -> Sums:
    """From each group's means to its case's. The groups are independent, so covariances add."""
    one = jnp.ones((n_cases, 1, 1))
    if slopes is None:
        return Sums(one)
    _, first, second, squares = cast(tuple[Array, ...], means)
    gradients = (slopes @ first.mT.reshape(len(first), -1, 1)).reshape(n_cases, -1, slopes.shape[1])
    total = stored(gradients.sum(1))
    between = total[:, :, None] * total[:, None] - gradients.mT @ gradients
    return Sums(
        total=one,
        first=first.reshape(n_cases, -1, first.shape[-1]),
        second=second.reshape(n_cases, -1, second.shape[-1]),
        squares=squares.reshape(n_cases, -1, *squares.shape[1:]).sum(1) + between,
    )


def _accumulated(
    of_chunk: Callable[[Array], _Chunk], table: _Table, level: Numbers | int, n_cases: int
) -> tuple[Array, Sums]:
    """Add up the chunks of one level, relative to the largest integrand so far."""
    all_nodes, all_weights, starts = map(jnp.asarray, table)
    first, stop = starts[level - cubature.COARSEST], starts[level - cubature.COARSEST + 1]

    def step(number: Array, so_far: Array) -> tuple[Array, Sums]:
        nodes, weights = stored((all_nodes[number], all_weights[number]))
        chunk = of_chunk(nodes)
        logs = stored(chunk.logs)
        largest = stored(jnp.maximum(so_far, jax.lax.stop_gradient(logs.max(-1))))
        terms = stored(weights * jnp.exp(logs - largest[:, None]))
        return largest, chunk.sums(terms[:, None])

    def add(number: Array, before: tuple[Array, Sums]) -> tuple[Array, Sums]:
        largest, new = step(number, before[0])
        kept = stored(jnp.exp(before[0] - largest))[:, None, None]
        return largest, jax.tree.map(lambda old, more: kept * old + more, before[1], new)

    lowest = jnp.full(n_cases, IMPOSSIBLE)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(step, first, lowest)[1])
    largest, sums = jax.lax.fori_loop(first, stop, add, (lowest, zeros))
    reciprocal = stored(1 / sums.total)
    return largest + jnp.log(sums.total[:, 0, 0]), jax.tree.map(lambda x: x * reciprocal, sums)


def _sums_over(at: _AtNodes, terms: Array, nodes: Array, slopes: Array | None) -> Sums:
    total = terms.sum(-1, keepdims=True)
    if slopes is None:
        return Sums(total)

    # How each kind of operand moves each edge: [kind, node].
    on_nodes = jnp.pad(nodes, ((2, 0), (0, 0)))
    on_lower, on_upper = (stored(jnp.eye(len(on_nodes), 1, -edge) - on_nodes) for edge in (0, 1))
    rows, columns = np.tril_indices(len(on_nodes))

    def summed(values: Array, factors: Array) -> Array:
        return stored(values * terms) @ stored(factors.T)

    def paired(left: Array, right: Array) -> Array:
        return left[rows] * right[columns]

    first = stored(at.interval)
    second = normal.curvatures(at.lower, at.upper, first)
    by_lower = first.by_lower[:, None] * on_lower[:, None]
    by_upper = first.by_upper[:, None] * on_upper[:, None]
    gradients = slopes @ stored(by_lower + by_upper).reshape(len(terms), -1, terms.shape[-1])
    return Sums(
        total=total,
        first=summed(first.by_lower, on_lower) + summed(first.by_upper, on_upper),
        second=summed(second.lower, paired(on_lower, on_lower))
        + summed(second.cross, paired(on_lower, on_upper) + paired(on_upper, on_lower))
        + summed(second.upper, paired(on_upper, on_upper)),
        squares=stored(gradients * terms) @ gradients.mT,
    )


def _log_sum(logs: Array, weights: np.ndarray) -> tuple[Array, Array]:
    """The log of a weighted sum over the last axis, and each term's share of it."""
    largest = jax.lax.stop_gradient(logs.max(-1, keepdims=True))
    terms = weights * jnp.exp(logs - largest)
    total = terms.sum(-1, keepdims=True)
    return (largest + jnp.log(total))[..., 0], terms / total


def _chunk_size(n_axes: int) -> int:
    return NODES_AT_A_TIME.get(n_axes, MOST_NODES_AT_A_TIME)


@functools.cache
def _table(n_axes: int, size: int) -> _Table:
    return _in_chunks([cubature.normal_rule(n_axes, x) for x in cubature.levels(n_axes)], size)


@functools.cache
def _inner_table() -> _Table:
    return _in_chunks([cubature.inner_rule(level) for level in cubature.levels(1)], _chunk_size(1))


def _in_chunks(rules: list[Quadrature], size: int) -> _Table:
    nodes, weights = [], []
    for rule in rules:
        n_spare = -len(rule.weights) % size
        padded = np.pad(rule.nodes, ((0, n_spare), (0, 0)))
        nodes.append(padded.reshape(-1, size, padded.shape[1]).mT)
        weights.append(np.pad(rule.weights, (0, n_spare)).reshape(-1, size))
    starts = np.cumsum([0, *map(len, weights)])
    return _Table(np.ascontiguousarray(np.concatenate(nodes)), np.concatenate(weights), starts)
