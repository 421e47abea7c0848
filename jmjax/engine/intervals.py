"""Scores that are known only to lie between two edges: ordinal, rounded or censored ones.

The exact scores leave the random effects u normal. The other scores see only some sums of them,
``v = sums @ u``, and these alone need nodes: ``v = mean + root @ (centre + frame @ node)``.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import node_sums, placement
from jmjax.engine.conditioning import Normal
from jmjax.engine.matrices import Matrix, concatenated, mapped
from jmjax.engine.node_loops import joint_rule
from jmjax.engine.node_sums import FixedLevel, Level
from jmjax.engine.placement import Edges, Placement
from jmjax.engine.small import (
    diagonal,
    identity,
    joined,
    matmul,
    matvec,
    root_and_inverse,
    stacked,
    stored,
    transpose,
)
from jmjax.engine.taylor import held
from jmjax.numerics.quadrature import Quadrature

# Added to the variances of v, so that they have a root where a covariance has lost rank: a share
# of each, and a share of the error's. Neither moves a log-likelihood.
OWN_JITTER = 1e-13
ERROR_JITTER = 1e-9


@dataclass(frozen=True)
class SeenEffects:
    """On the rows of intervals, ``Z @ u = Z[columns] @ sums @ u``.

    The last `n_own` of them are intercepts, one for each marker that has edges, in their order.
    """

    columns: tuple[int, ...]
    sums: tuple[tuple[float, ...], ...]
    n_own: int = 0

    @property
    def n_shared(self) -> int:
        """The number that need nodes together."""
        return len(self.columns) - self.n_own

    def rule(self, level: int) -> Quadrature:
        """Nodes ``[node, axis]``. Each own axis is integrated apart, so they all take one value."""
        nodes, weights = joint_rule(self.n_shared, level, is_nested=self.n_own > 0)
        return Quadrature(nodes[:, np.arange(len(self.columns)).clip(max=self.n_shared)], weights)

    @classmethod
    def of(cls, columns: Iterable[int], sums: np.ndarray, n_own: int = 0) -> "SeenEffects":
        """From a list and a matrix."""
        return cls(tuple(columns), tuple(map(tuple, sums.tolist())), n_own)


class IntervalScores(NamedTuple):
    """``[score, component, subject]``: each edge less the mean, and ``1 / error SD``; and Z."""

    lower: Array
    upper: Array
    root_precision: Array
    random_design: Array


class Nodes(NamedTuple):
    """At a node, the random effects are ``N(centre + loadings @ node, rest)``.

    `shares` are the nodes' probabilities, and the rule's `weights` what they would be if the
    effects were normal. With intercepts of their own, each marker has its own group of shares.
    """

    nodes: np.ndarray  # [node, axis]
    weights: np.ndarray
    shares: Array  # [group, node, component, subject]
    centre: Array  # [effect, component, subject]
    loadings: Array  # [effect, axis, component, subject]
    rest: Array  # [effect, effect, component, subject]

    def moments(self) -> tuple[Array, Array]:
        """The effects' mean, and their covariance as far as any one score depends on it."""
        n_groups, n_axes = len(self.shares), self.nodes.shape[1]
        group = (np.arange(n_axes) - (n_axes - n_groups)).clip(0)
        mean = jnp.einsum("na,ancs->acs", self.nodes, self.shares[group])
        products = jnp.einsum("na,nb,ancs->abcs", self.nodes, self.nodes, self.shares[group])
        is_lower = np.tri(n_axes)[:, :, None, None]
        squares = is_lower * products + (1 - is_lower) * transpose(products)
        between = matmul(self.loadings, squares - mean[:, None] * mean)
        covariance = self.rest + matmul(between, transpose(self.loadings))
        return self.centre + matvec(self.loadings, mean), covariance


class Integral:
    """Over the random effects, whose distribution given the exact scores is `effects`."""

    def __init__(self, scores: IntervalScores, effects: Normal, seen: SeenEffects) -> None:
        self._scores = scores
        self._effects = effects
        self._seen = seen
        self._sums = Matrix.of(np.array(seen.sums)[:, :, None, None])
        self._design = stacked([scores.random_design[column] for column in seen.columns])
        self._mean = self._sums @ effects.mean
        self._covariance = self._sums @ effects.covariance @ self._sums.T

    def log_probability(self, level: Level) -> Array:
        """``log P(intervals | exact scores, state)``."""
        return node_sums.log_probability(self._operands, self._placement, level)

    def nodes(self, level: FixedLevel) -> Nodes:
        """The random effects, given the intervals too."""
        place = self._placement
        _, inverse = self._turned_root
        covariance = self._effects.covariance.value
        # The regression of u on x. It follows the parameters as the root does, to the first order.
        inverse = matmul(identity(len(inverse)) - self._root_step.value, inverse)
        loadings = matmul(covariance, transpose(matmul(inverse, self._sums.value)))
        rule = self._seen.rule(level.level)
        return Nodes(
            nodes=rule.nodes,
            weights=rule.weights,
            shares=node_sums.shares(self._operands, place, level),
            centre=self._effects.mean.value[:, 0] + matvec(loadings, place.centre),
            loadings=matmul(loadings, place.frame),
            rest=covariance - matmul(loadings, transpose(loadings)),
        )

    # Where the nodes go. JAX and `Taylor` both take this as constant.

    @functools.cached_property
    def _plain_root(self) -> tuple[Array, Array]:
        covariance = jax.lax.stop_gradient(self._covariance.value)
        sizes = ((held(self._design) * held(self._scores.root_precision)) ** 2).sum(1)
        jitter = OWN_JITTER * diagonal(covariance) + ERROR_JITTER / jnp.where(sizes > 0, sizes, 1)
        return root_and_inverse(covariance + identity(len(sizes)) * jitter)

    @functools.cached_property
    def _edges(self) -> Edges:
        root, _ = self._plain_root
        design, scale = held(self._design), held(self._scores.root_precision)
        mean = matvec(transpose(design), held(self._mean.entries))
        lower = (held(self._scores.lower) - mean) * scale
        upper = (held(self._scores.upper) - mean) * scale
        loadings = matmul(transpose(root), design) * scale
        shape = np.broadcast_shapes(lower.shape, loadings.shape[1:])
        whole = jnp.broadcast_to(loadings, (len(loadings), *shape))
        return Edges(jnp.broadcast_to(lower, shape), jnp.broadcast_to(upper, shape), whole)

    @functools.cached_property
    def _placement(self) -> Placement:
        return placement.place(self._edges, self._seen.n_shared)

    @functools.cached_property
    def _turned_root(self) -> tuple[Array, Array]:
        root, inverse = self._plain_root
        axes = self._placement.axes
        return matmul(root, axes), matmul(transpose(axes), inverse)

    # What moves with the parameters

    @functools.cached_property
    def _root_step(self) -> Matrix:
        """The F that makes ``root @ (I + F)`` a root as the covariance moves, to the first order.

        It is lower triangular, so an axis that has no variance never turns the others.
        """
        _, inverse = self._turned_root
        change = self._covariance - Matrix.of(jax.lax.stop_gradient(self._covariance.value))
        return change.through(
            lambda own: _lower_half(matmul(inverse, matmul(own, transpose(inverse))))
        )

    @functools.cached_property
    def _operands(self) -> Array:
        """What `node_sums` takes. At a node, a score's edge in error SDs is::

        (edge - Z (mean + root centre)) / sd  -  (Z root frame / sd) node
        """
        scores, place = self._scores, self._placement
        root, _ = self._turned_root
        n_axes = len(root)
        step = self._root_step
        moved = Matrix.of(identity(n_axes)) + step - (step @ step.T).through(_lower_half)

        # A column for the edges, and then one for each axis.
        frame = joined([place.centre[:, None], place.frame], axis=1)
        first_column = Matrix.of(np.eye(1, 1 + n_axes)[:, :, None, None])
        columns = moved.through(lambda own: matmul(root, matmul(own, frame)))
        columns = columns + self._mean @ first_column
        n_loadings = min(n_axes, self._seen.n_shared + 1)
        of_centre, *of_axes = np.eye(1 + n_axes)
        of_last = np.sum(of_axes[n_loadings - 1 :], axis=0)  # a score has at most one own axis
        to_kinds = np.array([-of_centre, -of_centre, *of_axes[: n_loadings - 1], of_last])
        of_effects = columns.through(
            lambda own: matmul(matmul(to_kinds[:, :, None, None], transpose(own)), self._design)
        )

        n_scores = self._design.shape[1]
        of_edges = concatenated(
            [scores.lower, scores.upper, jnp.zeros((n_loadings * n_scores, 1, 1))]
        )
        scale = mapped(lambda own: jnp.tile(own, (2 + n_loadings, 1, 1)), scores.root_precision)
        return (of_edges + of_effects.entries) * scale


def _lower_half(matrix: Array) -> Array:
    """The lower triangle, with half the diagonal."""
    size = len(matrix)
    return stored(matrix * (np.tri(size)[:, :, None, None] - identity(size) / 2))
