"""Linear algebra on values that may carry derivatives: the entries lie along the inner axis."""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import taylor
from jmjax.engine.small import joined, matmul, transpose
from jmjax.engine.taylor import Piece, Slopes, Taylor, value_of
from jmjax.numerics.arrays import Numbers


def mapped(function: Callable[[Array], Array], x: Array) -> Array:
    """A linear function along the inner axis."""
    if not isinstance(x, Taylor):
        return function(x)

    def pullback(weights: Array) -> Array:
        return _transposed(function, len(x.value), weights)

    slopes = _on_slopes(function, x)
    return cast(Array, Taylor(function(x.value), slopes, [(x, pullback)]))


def bilinear(function: Callable[[Array, Array], Array], left: Array, right: Array) -> Array:
    """A function along the inner axis that is linear in each of two operands."""
    by_left = mapped(lambda x: function(x, value_of(right)), left)
    if not isinstance(right, Taylor):
        return by_left
    by_right = mapped(lambda x: function(value_of(left), x), right)
    if not isinstance(left, Taylor):
        return by_right

    def curvature(weights: Array) -> Iterable[Piece]:
        def paired(slope: Array) -> Array:
            return _transposed(lambda x: function(x, slope), len(left.value), weights)

        return taylor.gram(left.slopes, _on_slopes(paired, right), jnp.ones((1, 1, 1)))

    parents = [(by_left, None), (by_right, None)]
    return cast(Array, taylor.chain(value_of(by_left), parents, curvature))


def concatenated(parts: Sequence[Array | Taylor]) -> Array:
    """One after another along the inner axis."""
    values = [value_of(part) for part in parts]
    moving = [part for part in parts if isinstance(part, Taylor)]
    value = _joined_inner([own[None] for own in values], values)[0]
    if not moving:
        return value
    slopes: Slopes = {}
    for key in dict.fromkeys(key for part in moving for key in part.slopes):
        zero = jnp.zeros((len(key), 1, 1, 1))
        each = [x.slopes.get(key, zero) if isinstance(x, Taylor) else zero for x in parts]
        slopes[key] = _joined_inner(each, values)
    stretches = pairwise(np.cumsum([0, *map(len, values)]))
    parents = [
        (part, operator.itemgetter(slice(*stretch)))
        for part, stretch in zip(parts, stretches, strict=True)
        if isinstance(part, Taylor)
    ]
    return cast(Array, Taylor(value, slopes, parents))


@dataclass(frozen=True)
class Matrix:
    """A small matrix for each component and subject, with its `entries` by rows."""

    entries: Array
    n_rows: int

    @classmethod
    def of(cls, plain: Numbers) -> "Matrix":
        """From ``[row, column, component, subject]``."""
        return cls(jnp.reshape(plain, (-1, *plain.shape[2:])), len(plain))

    @property
    def value(self) -> Array:
        """``[row, column, component, subject]``."""
        return self._unfolded(value_of(self.entries))

    @property
    def T(self) -> "Matrix":
        """The transpose."""
        return self.through(transpose)

    def through(self, function: Callable[[Array], Array]) -> "Matrix":
        """A linear function of ``[row, column, component, subject]`` arrays."""
        entries = mapped(lambda x: Matrix.of(function(self._unfolded(x))).entries, self.entries)
        return Matrix(entries, len(function(self.value)))

    def __matmul__(self, other: "Matrix") -> "Matrix":
        def product(left: Array, right: Array) -> Array:
            return Matrix.of(matmul(self._unfolded(left), other._unfolded(right))).entries

        return Matrix(bilinear(product, self.entries, other.entries), self.n_rows)

    def __add__(self, other: "Matrix") -> "Matrix":
        return Matrix(self.entries + other.entries, self.n_rows)

    def __sub__(self, other: "Matrix") -> "Matrix":
        return Matrix(self.entries - other.entries, self.n_rows)

    def _unfolded(self, entries: Array) -> Array:
        return entries.reshape(self.n_rows, -1, *entries.shape[1:])


def _on_slopes(function: Callable[[Array], Array], x: Taylor) -> Slopes:
    def whole(slope: Array) -> Array:
        return jnp.broadcast_to(slope, (len(slope), len(x.value), *slope.shape[2:]))

    return {key: jax.vmap(function)(whole(slope)) for key, slope in x.slopes.items()}


def _transposed(function: Callable[[Array], Array], n_inner: int, weights: Array) -> Array:
    """The weights on a linear function's operand, for each component and subject."""
    operand = jnp.zeros((n_inner, *weights.shape[1:]))
    return jax.vjp(function, operand)[1](weights)[0]


def _joined_inner(parts: Sequence[Array], values: Sequence[Array]) -> Array:
    """``[row, inner, component, subject]`` parts, each made as long as its value."""
    batch = np.broadcast_shapes(*(part.shape[2:] for part in parts))
    whole = [
        jnp.broadcast_to(part, (len(part), len(value), *batch))
        for part, value in zip(parts, values, strict=True)
    ]
    return joined(whole, axis=1)
