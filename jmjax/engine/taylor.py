"""Arrays that carry their first and second derivatives, so that Hessians cost a few values.

The engine's sums, and the models' equations once they are lifted, use the functions of this module.
Given plain coefficients they are ordinary JAX. Given `Unknown` ones they return a `Taylor`, which
then stands wherever an array would, and from which `gradients` and `hessian` read exact
derivatives. That is far faster than `jax.hessian`, which pushes every parameter
through every operation: here a slope is kept only for the coefficients that it depends on, and
each non-linear step adds one weighted matrix product to the Hessian.

Arrays have three axes, any of which may have length 1: ``[inner, component, subject]``. The
inner axis holds visits or onset times; a component is a class or a change point. Coefficients
are ``[row, component]``; designs and slopes are ``[row, inner, component, subject]``.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.small import joined, stored
from jmjax.numerics.arrays import Numbers, PyTree

INNER, COMPONENT = 0, 1

Positions = tuple[tuple[int, ...], ...]  # [row][component] -> place among all the coefficients
Slopes = dict[Positions, Array]
Pullback = Callable[[Array], Array]  # from weights on a step's value to those on its operand
Value: TypeAlias = "Taylor | Numbers | float"
V = TypeVar("V", Array, "Taylor")
T = TypeVar("T")


class Unknown(NamedTuple):
    """Coefficients ``[row, component]`` to differentiate by: a vector, or a single number."""

    value: Array
    positions: Positions
    is_single: bool = False


class Piece(NamedTuple):
    """A share of the Hessian: ``matrix[component, i, j]`` belongs at ``rows[i], columns[j]``."""

    rows: Positions
    columns: Positions
    matrix: Array


@dataclass(frozen=True, eq=False)
class Taylor:
    """A value, its slopes, and the step that made it.

    ``parents`` pairs each operand with the derivative by it, or with a `Pullback` if the step is
    not elementwise. ``curvature`` maps weights on the value to this step's own share of the
    Hessian of the weighted sum.
    """

    value: Array
    slopes: Slopes
    parents: Sequence[tuple["Taylor", Numbers | Pullback | None]] = ()
    curvature: Callable[[Array], Iterable[Piece]] = lambda weights: ()
    age: int = field(default_factory=itertools.count().__next__)

    __array_ufunc__ = None  # makes `array * taylor` come here

    def __add__(self, other: Value) -> "Taylor":
        return chain(self.value + value_of(other), [(self, None), (other, None)])

    def __neg__(self) -> "Taylor":
        return self * -1.0

    def __sub__(self, other: Value) -> "Taylor":
        return self + -other

    def __rsub__(self, other: Value) -> "Taylor":
        return -self + other

    def __mul__(self, other: Value) -> "Taylor":
        def curvature(weights: Array) -> Iterable[Piece]:
            if isinstance(other, Taylor):
                yield from gram(self.slopes, dict(other.slopes), weights)

        factor = value_of(other)
        return chain(self.value * factor, [(self, factor), (other, self.value)], curvature)

    __radd__, __rmul__ = __add__, __mul__


def value_of(x: "Value | Unknown") -> Array:
    """The value alone."""
    return x.value if isinstance(x, Taylor | Unknown) else cast(Array, x)


def held(x: "Value | Unknown") -> Array:
    """The value alone, which JAX too takes as a constant."""
    return jax.lax.stop_gradient(value_of(x))


def chain(
    value: Array,
    operands: Iterable[tuple[Value, Numbers | None]],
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


def linear(coefficients: Array | Unknown, design: Numbers | None = None) -> Array:
    """``sum_r coefficients[r] * design[r]``; without a design, the one coefficient itself."""
    if design is None:
        design = np.ones((1, 1, 1, 1))
    if not len(design):
        return jnp.zeros((1, 1, 1))
    value = (value_of(coefficients)[:, None, :, None] * design).sum(0)
    if isinstance(coefficients, Unknown):
        return cast(Array, Taylor(value, {coefficients.positions: cast(Array, design)}))
    return value


def elementwise(function: Callable[..., Array], *operands: Value) -> Array:
    """Apply an elementwise JAX function, whose derivatives JAX supplies."""
    values = [value_of(x) for x in operands]
    moving = {i: x for i, x in enumerate(operands) if isinstance(x, Taylor)}
    if not moving:
        return function(*values)

    def by(i: int, of: Callable[..., Array]) -> Callable[..., Array]:
        return lambda *at: derivative(lambda x: of(*at[:i], x, *at[i + 1 :]), at[i])[1]

    def curvature(weights: Array) -> Iterable[Piece]:
        for i, j in itertools.combinations_with_replacement(moving, 2):
            second = by(j, by(i, function))(*values)
            # A cross term counts twice, even where one quantity is both operands.
            other = moving[j].slopes if i == j else dict(moving[j].slopes)
            yield from gram(moving[i].slopes, other, weights * second)

    partials = [(operands[i], by(i, function)(*values)) for i in moving]
    return cast(Array, chain(function(*values), partials, curvature))


def derivative(function: Callable[[Array], T], at: Array) -> tuple[T, T]:
    """The value and the derivative of an elementwise function."""
    return jax.jvp(function, (at,), (jnp.ones_like(at),))


def sum_inner(x: V) -> V:
    """Sum over the inner axis."""
    total = value_of(x).sum(INNER, keepdims=True)
    if not isinstance(x, Taylor):
        return total
    return Taylor(total, weighted_slopes(x, jnp.ones_like(x.value), INNER), [(x, None)])


def log_sum_exp(x: V, axis: int) -> V:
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


def through(x: "Array | Taylor | None", function: Callable[[PyTree], Array]) -> Array:
    """``function(x)``, for a function that is elementwise in x but takes it as a plain array."""
    return through_each([x], lambda plain: function(plain[0]))


def through_each(operands: Sequence[PyTree], function: Callable[[PyTree], Array]) -> Array:
    """`through`, for a function of a list. Either all in it are `Taylor`, or none is."""
    if not isinstance(operands[0], Taylor):
        return function(operands)
    point = [x.value for x in operands]
    directions = np.eye(len(point))
    left, right = np.tril_indices(len(point))

    def parts(at: list[Array]) -> tuple[Array, Slopes]:
        result = cast(Taylor, function(at))
        return result.value, result.slopes

    def along(of: Callable[[list[Array]], T], at: list[Array], direction: Numbers) -> T:
        steps = [jnp.full_like(x, size) for x, size in zip(at, direction, strict=True)]
        return jax.jvp(of, (at,), (steps,))[1]

    def twice(one: Numbers, other: Numbers) -> Array:
        return along(lambda at: along(parts, at, one)[0], point, other)

    still = function(point)
    firsts, mixed = jax.vmap(functools.partial(along, parts, point))(directions)

    def curvature(weights: Array) -> Iterable[Piece]:
        seconds = jax.vmap(twice)(directions[left], directions[right])
        for i, j, second in zip(left.tolist(), right.tolist(), seconds, strict=True):
            other = operands[j].slopes if i == j else dict(operands[j].slopes)
            yield from gram(operands[i].slopes, other, weights * second)
        for i, x in enumerate(operands):
            yield from gram(x.slopes, {key: slope[i] for key, slope in mixed.items()}, weights)

    partials = [(still, None), *zip(operands, firsts, strict=True)]
    return cast(Array, chain(value_of(still), partials, curvature))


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
        pairs: Iterable[tuple[tuple[Positions, Array], ...]]
        pairs = itertools.combinations_with_replacement(_by_shape(left), 2)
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


def unknowns(coefficients: T) -> T:
    """Mark ``[component]`` and ``[row, component]`` arrays for differentiation.

    They are numbered as `flatten` lays them out.
    """
    leaves, layout = jax.tree.flatten(coefficients)
    marked, start = [], 0
    for leaf in leaves:
        value = leaf[None] if leaf.ndim == 1 else leaf
        places = start + np.arange(value.size).reshape(value.shape)
        marked.append(Unknown(value, tuple(map(tuple, places.tolist())), is_single=leaf.ndim == 1))
        start += value.size
    return jax.tree.unflatten(layout, marked)


def flatten(coefficients: PyTree) -> Array:
    """All the coefficients as one vector."""
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(coefficients)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scattered:
    """Entries that add up, at their `places`, to a flat gradient or Hessian.

    XLA adds them one at a time, so that is best left until after the sum over blocks.
    """

    entries: Array
    places: bytes = field(metadata={"static": True})

    @classmethod
    def of(cls, entries: Array, places: np.ndarray) -> "Scattered":
        """Keep the places in a form that compiled code can return without copying."""
        return cls(entries, places.astype(np.int64).tobytes())

    @property
    def index(self) -> np.ndarray:
        """The places, as an array."""
        return np.frombuffer(self.places, np.int64)


def gradients(x: Array | Taylor) -> Scattered:
    """``[entry, subject]`` gradients of a quantity that has one value for each subject."""
    assert isinstance(x, Taylor)
    positions, slopes = stack(x.slopes, x.value.shape)
    return Scattered.of(slopes[:, 0, 0], np.ravel(positions))


def gradients_by(x: Array | Taylor, jacobian: Array) -> Array:
    """``[subject, theta]`` gradients, given the ``[coefficient, theta]`` Jacobian."""
    own = gradients(x)
    return own.entries.T @ jacobian[own.index]


def hessian(x: Array | Taylor, weights: Array, size: int) -> Scattered:
    """A matrix whose symmetric part is the Hessian of ``sum(weights * x)``, `size` square."""
    assert isinstance(x, Taylor)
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
            if callable(partial):
                share = partial(weights)
            else:
                share = weights if partial is None else weights * partial
            share = sum_to(share, parent.value.shape)
            waiting[parent] = waiting[parent] + share if parent in waiting else share
    return Scattered.of(joined(entries), np.concatenate(places))
