"""From a plain function of one visit, state and subject to the same function of a whole block.

`lift` does what three nested `jax.vmap`s would, with two differences. The batch axes come last,
``[..., inner, component, subject]``, which vectorises far better on a CPU. And an argument may be a
`Taylor` or an `Unknown`, so that the result carries its exact derivatives.

It traces the function once on single values, and then takes each of its steps on arrays. A call of
a `jax.jit` function of numbers is one step, whose derivatives JAX supplies.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeAlias, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from jmjax.engine import taylor
from jmjax.engine.blocks import Table
from jmjax.engine.taylor import Taylor, Unknown
from jmjax.numerics.arrays import PyTree

P = ParamSpec("P")
R = TypeVar("R")
Operand: TypeAlias = Array | Taylor | Unknown | Table

N_BATCH_AXES = 3
ARITHMETIC: dict[str, Callable[..., Array]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
}
# These need only broadcasting. Any other step is batched by `jax.vmap`, which traces more slowly.
ELEMENTWISE = frozenset(["div", "exp", "log", "max", "min", "sqrt", "integer_pow", "pow"])


def lift(function: Callable[P, R]) -> Callable[P, R]:
    """The function on blocks. It must take its arguments by position."""

    def on_block(*arguments: PyTree) -> R:
        operands, layout = jax.tree.flatten(arguments, is_leaf=_is_operand)

        def flat(*singles: Array) -> R:
            return cast(Callable[..., R], function)(*jax.tree.unflatten(layout, singles))

        singles = [jax.ShapeDtypeStruct(_own_shape(operand), float) for operand in operands]
        traced, result = jax.make_jaxpr(flat, return_shape=True)(*singles)
        return jax.tree.unflatten(jax.tree.structure(result), _run(traced, operands))

    return cast(Callable[P, R], on_block)


def as_operands(parameters: R) -> R:
    """Parameters ``[class]`` or ``[row, class]``, plain or `Unknown`, as `lift` takes them."""

    def as_operand(leaf: Array | Unknown) -> Operand:
        if not isinstance(leaf, Unknown):
            return leaf[..., None, :, None]
        return taylor.linear(leaf) if leaf.is_single else leaf

    return jax.tree.map(as_operand, parameters, is_leaf=_is_operand)


def _is_operand(value: object) -> bool:
    return isinstance(value, Taylor | Unknown | Table)


def _own_shape(operand: Operand) -> tuple[int, ...]:
    """The shape that the function sees."""
    if isinstance(operand, Unknown):
        return (len(operand.value),)
    return () if isinstance(operand, Taylor | Table) else operand.shape[:-N_BATCH_AXES]


def _run(traced: ClosedJaxpr, arguments: Sequence[Operand]) -> list[Operand]:
    jaxpr = traced.jaxpr
    known: dict[Var, Operand] = dict(zip(jaxpr.invars, arguments, strict=True))
    known |= dict(zip(jaxpr.constvars, map(_constant, traced.consts), strict=True))

    def read(atom: Var | Literal) -> Operand:
        if isinstance(atom, Literal):
            return _constant(np.asarray(atom.val, _type_of(atom).dtype))
        return known[atom]

    for step in _needed(jaxpr.eqns, jaxpr.outvars):
        results = _take(step, [read(atom) for atom in step.invars])
        known |= dict(zip(step.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _type_of(atom: Var | Literal) -> jax.ShapeDtypeStruct:
    return cast(jax.ShapeDtypeStruct, atom.aval)


def _constant(value: Array | np.ndarray) -> Array:
    return cast(Array, np.asarray(value)[..., None, None, None])


def _needed(steps: Sequence[JaxprEqn], results: Sequence[Var | Literal]) -> list[JaxprEqn]:
    """The steps that the results depend on."""
    wanted = {atom for atom in results if isinstance(atom, Var)}
    needed = []
    for step in reversed(steps):
        if wanted.intersection(step.outvars):
            needed.append(step)
            wanted.update(atom for atom in step.invars if isinstance(atom, Var))
    return needed[::-1]


def _take(step: JaxprEqn, operands: list[Operand]) -> Sequence[Operand]:
    """One step of the traced function, on a block."""
    name = step.primitive.name
    shapes = [_own_shape(operand) for operand in operands]
    gives_a_number = [_type_of(result).shape for result in step.outvars] == [()]
    if name == "jit" and (any(shapes) or not gives_a_number):
        return _run(step.params["jaxpr"], operands)
    if name == "dot_general" and gives_a_number and list(map(len, shapes)) == [1, 1]:
        return [_dot(*operands)]
    if isinstance(operands[0] if operands else None, Unknown):
        return [_index(step, cast(Unknown, operands[0]))]

    function = _on_arrays(step)
    tables = [operand for operand in operands if isinstance(operand, Table)]
    if name == "jit" and len(tables) == 1 and all(map(_is_table_or_single, operands)):
        return [_by_table(function, operands, tables[0])]
    values = [_looked_up(operand) for operand in operands]
    if not any(isinstance(value, Taylor) for value in values):
        return function(*values)
    if not gives_a_number or any(shapes):
        raise NotImplementedError(
            f"{name} makes or takes a vector that depends on the parameters. Put that part of the "
            "function, from numbers to one number, under jax.jit."
        )
    return [_with_derivatives(step, function, values)]


def _with_derivatives(
    step: JaxprEqn, function: Callable[..., list[Array]], values: list[Array | Taylor]
) -> Array | Taylor:
    name = step.primitive.name
    if _type_of(step.outvars[0]).dtype.kind != "f":  # a comparison has no slope
        return function(*map(taylor.value_of, values))[0]
    if name in ARITHMETIC:
        return ARITHMETIC[name](*values)
    if name == "convert_element_type":
        return values[0]
    if name == "div" and not isinstance(values[1], Taylor):
        return values[0] * (1 / values[1])
    return taylor.elementwise(lambda *arrays: function(*arrays)[0], *values)


def _dot(left: Operand, right: Operand) -> Array | Taylor:
    coefficients, design = (right, left) if isinstance(right, Unknown) else (left, right)
    if isinstance(design, Unknown):
        raise NotImplementedError("Two vectors of parameters cannot be multiplied.")
    if isinstance(coefficients, Unknown):
        return taylor.linear(coefficients, cast(Array, design))
    return (cast(Array, coefficients) * cast(Array, design)).sum(axis=0)


def _index(step: JaxprEqn, vector: Unknown) -> Unknown | Array | Taylor:
    """``vector[i]``, which JAX traces as a slice and a squeeze."""
    if step.primitive.name == "slice":
        rows = slice(*step.params["start_indices"], *step.params["limit_indices"])
        return Unknown(vector.value[rows], vector.positions[rows], is_single=False)
    if step.primitive.name == "squeeze":
        return taylor.linear(vector)
    raise NotImplementedError(
        f"A vector of parameters takes only @ and indexing, and not {step.primitive.name}."
    )


def _is_table_or_single(operand: Operand) -> bool:
    return isinstance(operand, Table) or taylor.value_of(operand).size == 1


def _by_table(
    function: Callable[..., list[Array]], operands: list[Operand], table: Table
) -> Array | Taylor:
    """A step on the distinct values of a table, and on numbers that all visits share."""
    place = next(k for k, operand in enumerate(operands) if operand is table)

    def looked_up(*others: Array) -> Array:
        levels = table.levels[:, None, None]
        return function(*others[:place], levels, *others[place:])[0][table.places, 0, 0]

    others = [_looked_up(operand) for operand in operands if operand is not table]
    return taylor.elementwise(looked_up, *others)


def _looked_up(operand: Operand) -> Array | Taylor:
    if isinstance(operand, Unknown):
        raise NotImplementedError("A vector of parameters takes only @ and indexing.")
    return cast(Array, operand.levels[operand.places]) if isinstance(operand, Table) else operand


def _on_arrays(step: JaxprEqn) -> Callable[..., list[Array]]:
    """The step as a function of plain arrays that have the batch axes."""
    name = step.primitive.name

    def on_singles(*singles: Array) -> list[Array]:
        options = step.primitive.get_bind_params(step.params)
        results = step.primitive.bind(*singles, **options)
        return results if step.primitive.multiple_results else [results]

    if name in ARITHMETIC:
        return lambda *arrays: [ARITHMETIC[name](*arrays)]
    if name in ELEMENTWISE:
        return lambda *arrays: on_singles(*jnp.broadcast_arrays(*arrays))
    return functools.partial(_batched, on_singles, N_BATCH_AXES)


def _batched(function: Callable[..., list[Array]], n_axes: int, *arrays: Array) -> list[Array]:
    """`jax.vmap` over the last axes, along which an array of length 1 is shared."""
    if n_axes == 0:
        return function(*arrays)
    inner = functools.partial(_batched, function, n_axes - 1)
    varies = [array.shape[-1] != 1 for array in arrays]
    given = [array if own else array[..., 0] for array, own in zip(arrays, varies, strict=True)]
    if not any(varies):
        return [result[..., None] for result in inner(*given)]
    return jax.vmap(inner, [-1 if own else None for own in varies], -1)(*given)
