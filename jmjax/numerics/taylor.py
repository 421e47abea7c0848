"""Arrays that carry their first and second derivatives, so that Hessians cost a few values.

A likelihood is written once, with the functions of this module. Given plain coefficients it is
ordinary JAX. Given `Unknown` ones it returns a `Taylor`, from which `gradients` and `hessian`
read exact derivatives. That is far faster than `jax.hessian`, which pushes every parameter
through every operation: here a slope is kept only for the coefficients that it depends on, and
each non-linear step adds one weighted matrix product to the Hessian.

Arrays have three axes, any of which may have length 1: ``[inner, component, subject]``. The
inner axis holds visits or onset times; a component is a class or a change point. Coefficients
are ``[row, component]``; designs and slopes are ``[row, inner, component, subject]``.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.numerics.small import joined, stored

INNER, COMPONENT = 0, 1
IMPOSSIBLE = -1e200  # the log of zero, in a form that survives being multiplied by zero

Positions = tuple[tuple[int, ...], ...]  # [row][component] -> place among all the coefficients
Slopes = dict[Positions, Array]
Quantity = Any  # a Taylor, a JAX array or a NumPy array


class Unknown(NamedTuple):
    """Coefficients ``[row, component]`` to differentiate by."""

    value: Array
    positions: Positions


class Piece(NamedTuple):
    """A share of the Hessian: ``matrix[component, i, j]`` belongs at ``rows[i], columns[j]``."""

    rows: Positions
    columns: Positions
    matrix: Any


@dataclass(frozen=True, eq=False)
class Taylor:
    """A value, its slopes, and the step that made it.

    ``parents`` pairs each operand with the derivative by it. ``curvature`` maps weights on the
    value to this step's own share of the Hessian of the weighted sum.
    """

    value: Array
    slopes: Slopes
    parents: Sequence[tuple["Taylor", Any]] = ()
    curvature: Callable[[Array], Iterable[Piece]] = lambda weights: ()
    age: int = field(default_factory=itertools.count().__next__)

    __array_ufunc__ = None  # makes `array * taylor` come here

    def __add__(self, other: Quantity) -> "Taylor":
        return chain(self.value + value_of(other), [(self, None), (other, None)])

    def __neg__(self) -> "Taylor":
        return self * -1.0

    def __sub__(self, other: Quantity) -> "Taylor":
        return self + -other

    def __rsub__(self, other: Quantity) -> "Taylor":
        return -self + other

    def __mul__(self, other: Quantity) -> "Taylor":
        def curvature(weights: Array) -> Iterable[Piece]:
            if isinstance(other, Taylor):
                yield from gram(self.slopes, dict(other.slopes), weights)

        factor = value_of(other)
        return chain(self.value * factor, [(self, factor), (other, self.value)], curvature)

    __radd__, __rmul__ = __add__, __mul__


def value_of(x: Quantity) -> Array:
    """The value alone."""
    return x.value if isinstance(x, Taylor | Unknown) else x


def chain(
    value: Array,
    operands: Iterable[tuple[Quantity, Any]],
    curvature: Callable[[Array], Iterable[Piece]] = lambda weights: (),
) -> Taylor:
    """An elementwise step, from each operand and the derivative by it (None for 1)."""
    parents = [(x, partial) for x, partial in operands if isinstance(x, Taylor)]
    scaled = (
        {key: slope if partial is None else slope * partial for key, slope in x.slopes.items()}
        for x, partial in parents
    )
    return Taylor(value, merge(scaled), parents, curvature)


def merge(several: Iterable[Slopes]) -> Slopes:
    """The slopes of a sum."""
    total: Slopes = {}
    for slopes in several:
        for key, slope in slopes.items():
            total[key] = total[key] + slope if key in total else slope
    return total


def linear(coefficients: Quantity, design: Any = None) -> Quantity:
    """``sum_r coefficients[r] * design[r]``; without a design, the one coefficient itself."""
    if design is None:
        design = np.ones((1, 1, 1, 1))
    if not len(design):
        return np.zeros((1, 1, 1))
    value = (value_of(coefficients)[:, None, :, None] * design).sum(0)
    if isinstance(coefficients, Unknown):
        return Taylor(value, {coefficients.positions: design})
    return value


def row(coefficients: Quantity, index: int) -> Quantity:
    """One of several coefficients."""
    chosen = slice(index, index + 1)
    if isinstance(coefficients, Unknown):
        return linear(Unknown(coefficients.value[chosen], coefficients.positions[chosen]))
    return linear(coefficients[chosen])


def elementwise(function: Callable[..., Array], *operands: Quantity) -> Quantity:
    """Apply an elementwise JAX function, whose derivatives JAX supplies."""
    values = [value_of(x) for x in operands]
    moving = [i for i, x in enumerate(operands) if isinstance(x, Taylor)]
    if not moving:
        return function(*values)

    def by(i: int, of: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *at: derivative(lambda x: of(*at[:i], x, *at[i + 1 :]), at[i])[1]

    def curvature(weights: Array) -> Iterable[Piece]:
        for i, j in itertools.combinations_with_replacement(moving, 2):
            second = by(j, by(i, function))(*values)
            # A cross term counts twice, even where one quantity is both operands.
            other = operands[j].slopes if i == j else dict(operands[j].slopes)
            yield from gram(operands[i].slopes, other, weights * second)

    partials = [(operands[i], by(i, function)(*values)) for i in moving]
    return chain(function(*values), partials, curvature)


def derivative(function: Callable[[Array], Any], at: Array) -> tuple[Any, Any]:
    """The value and the derivative of an elementwise function."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))


def exp(x: Quantity) -> Quantity:
    """The exponential. NumPy stays NumPy, so that simulation compiles nothing."""
    return np.exp(x) if isinstance(x, np.ndarray) else elementwise(jnp.exp, x)


def log(x: Quantity) -> Quantity:
    """The logarithm of something non-negative, finite at a weight that has reached 0."""
    return elementwise(lambda positive: jnp.log(positive + 1e-100), x)


def sum_inner(x: Quantity) -> Quantity:
    """Sum over the inner axis."""
    total = value_of(x).sum(INNER, keepdims=True)
    if not isinstance(x, Taylor):
        return total
    return Taylor(total, weighted_slopes(x, jnp.ones_like(x.value), INNER), [(x, None)])


def log_sum_exp(x: Quantity, axis: int) -> Quantity:
    """``log(sum(exp(x)))`` over the inner or the component axis.

    Its Hessian is ``E[H] + Cov[g]``, under the shares of the terms in the sum.
    """
    if value_of(x).shape[axis] == 1:
        return x
    logs = stored(value_of(x))
    largest = jax.lax.stop_gradient(logs.max(axis, keepdims=True))
    terms = jnp.exp(logs - largest)
    total = terms.sum(axis, keepdims=True)
    if not isinstance(x, Taylor):
        return largest + jnp.log(total)
    shares = stored(terms / total)
    mean_slopes = weighted_slopes(x, shares, axis)

    def curvature(weights: Array) -> Iterable[Piece]:
        yield from gram(x.slopes, x.slopes, weights * shares)
        yield from gram(mean_slopes, mean_slopes, -weights)

    return Taylor(largest + jnp.log(total), mean_slopes, [(x, shares)], curvature)


def weighted_slopes(x: Taylor, weights: Array, axis: int) -> Slopes:
    """The slopes of ``sum(weights * x)`` over one axis."""
    summed: list[Slopes] = []
    for key, slope in x.slopes.items():
        if axis == COMPONENT and len(key[0]) > 1:  # each component has coefficients of its own
            spread = jnp.moveaxis(slope * weights, 2, 1)
            flat_key = tuple((position,) for row in key for position in row)
            summed.append({flat_key: spread.reshape(len(flat_key), -1, 1, spread.shape[-1])})
        else:
            summed.append({key: (slope * weights).sum(1 + axis, keepdims=True)})
    return merge(summed)


def through(x: Quantity, function: Callable[[Array], Quantity]) -> Quantity:
    """``function(x)``, for a function that is elementwise in x but takes it as a plain array."""
    if not isinstance(x, Taylor):
        return function(x)

    def parts(at: Array) -> tuple[Array, Slopes]:
        result = function(at)
        return result.value, result.slopes

    held = function(x.value)
    (_, (first, mixed)), (_, (second, _)) = derivative(lambda at: derivative(parts, at), x.value)

    def curvature(weights: Array) -> Iterable[Piece]:
        yield from gram(x.slopes, x.slopes, weights * second)
        yield from gram(x.slopes, mixed, weights)

    return chain(held.value, [(held, None), (x, first)], curvature)


def sum_to(x: Array, shape: Sequence[int]) -> Array:
    """Undo broadcasting: sum over the axes where `shape` has length 1, and fill the others."""
    x = x.sum(tuple(i for i, n in enumerate(shape) if n == 1 < x.shape[i]), keepdims=True)
    return jnp.broadcast_to(x, shape)


def width_of(*several: Slopes) -> int:
    """The number of components that have coefficients of their own, or 1."""
    return max(len(key[0]) for slopes in several for key in slopes)


def stack(slopes: Slopes, shape: Sequence[int]) -> tuple[Positions, Array]:
    """All the slopes as one array, with their positions."""
    width = width_of(slopes)
    positions = tuple(row * (width // len(row)) for key in slopes for row in key)
    return positions, joined([jnp.broadcast_to(x, (len(x), *shape)) for x in slopes.values()])


def _by_shape(slopes: Slopes) -> list[tuple[Positions, Array]]:
    shapes = sorted({x.shape[1:] for x in slopes.values()})
    return [stack({k: x for k, x in slopes.items() if x.shape[1:] == s}, s) for s in shapes]


def gram(left: Slopes, right: Slopes, weights: Array) -> Iterator[Piece]:
    """``sum(weights * left * right')``, plus its transpose if the two differ."""
    if left is right:
        pairs: Any = itertools.combinations_with_replacement(_by_shape(left), 2)
    else:
        pairs = itertools.product(_by_shape(left), _by_shape(right))
    for pair in pairs:
        (columns, small), (rows, large) = sorted(pair, key=lambda x: x[1][0].size)
        width = max(len(rows[0]), len(columns[0]))
        # Sum first over any axis that a factor lacks, so that the product is no larger than needed.
        both = np.broadcast_shapes((1, width, 1), small.shape[1:], large.shape[1:])
        kept = np.broadcast_shapes((1, 1, width, 1), (len(large), *small.shape[1:]))
        weighted = sum_to(large * stored(sum_to(weights, both)), kept)
        piece = Piece(rows, columns, products(weighted, small, width))
        yield piece if pair[0] is pair[1] else mirrored(piece)


def products(left: Array, right: Array, width: int) -> Array:
    """``[width, i, j]`` sums of ``left[i] * right[j]``, by component if width is over 1."""
    if width == 1:
        return (left.reshape(len(left), -1) @ right.reshape(len(right), -1).T)[None]
    first, second = (jnp.moveaxis(x, 2, 0).reshape(x.shape[2], len(x), -1) for x in (left, right))
    return first @ second[0].T if len(second) == 1 else first @ second.swapaxes(1, 2)


def mirrored(piece: Piece) -> Piece:
    """A cross term with its transpose, as it counts once the Hessian is made symmetric."""
    return piece._replace(matrix=2 * piece.matrix)


def unknowns(coefficients: dict[str, Array]) -> dict[str, Unknown]:
    """Mark coefficients for differentiation, numbered as `flatten` lays them out."""
    marked, start = {}, 0
    for name, value in sorted(coefficients.items()):
        places = start + np.arange(math.prod(value.shape)).reshape(value.shape)
        marked[name] = Unknown(value, tuple(map(tuple, places.tolist())))
        start += places.size
    return marked


def flatten(coefficients: dict[str, Array]) -> Array:
    """All the coefficients as one vector."""
    return jnp.concatenate([value.ravel() for _, value in sorted(coefficients.items())])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scattered:
    """Entries that add up, at their `places`, to a flat gradient or Hessian.

    XLA adds them one at a time, so that is best left until after the sum over blocks.
    """

    entries: Any
    places: bytes = field(metadata={"static": True})

    @classmethod
    def of(cls, entries: Array, places: np.ndarray) -> "Scattered":
        """Keep the places in a form that compiled code can return without copying."""
        return cls(entries, places.astype(np.int64).tobytes())

    @property
    def index(self) -> np.ndarray:
        """The places, as an array."""
        return np.frombuffer(self.places, np.int64)


def gradients(x: Taylor) -> Scattered:
    """``[entry, subject]`` gradients of a quantity that has one value for each subject."""
    positions, slopes = stack(x.slopes, x.value.shape)
    return Scattered.of(slopes[:, 0, 0], np.ravel(positions))


def hessian(x: Taylor, weights: Array, size: int) -> Scattered:
    """A matrix whose symmetric part is the Hessian of ``sum(weights * x)``, `size` square."""
    waiting = {x: jnp.broadcast_to(weights, x.value.shape)}
    places, entries = [], []
    while waiting:
        step = max(waiting, key=lambda taylor: taylor.age)  # after all that depend on it
        weights = waiting.pop(step)
        for rows, columns, matrix in step.curvature(weights):
            place = size * np.transpose(rows)[:, :, None] + np.transpose(columns)[:, None, :]
            places.append(np.broadcast_to(place, matrix.shape).ravel())
            entries.append(matrix.ravel())
        for parent, partial in step.parents:
            share = sum_to(weights if partial is None else weights * partial, parent.value.shape)
            waiting[parent] = waiting[parent] + share if parent in waiting else share
    return Scattered.of(joined(entries), np.concatenate(places))
