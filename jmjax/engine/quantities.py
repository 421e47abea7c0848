"""Any quantity of each row of a block, at draws of theta or with its standard error."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jmjax.engine import taylor
from jmjax.engine.blocks import Data
from jmjax.engine.compiling import compiled
from jmjax.engine.contract import ParameterMap, Structure
from jmjax.engine.derivatives import jacobian_of
from jmjax.engine.integration import Engine
from jmjax.numerics.arrays import Numbers, PyTree


class Quantity(NamedTuple):
    """A function from the engine on a block to ``[..., row]`` values.

    One that `is_probability` returns `Engine.probability` as it is, and is differentiated far
    faster.
    """

    function: Callable[[Engine], Array]
    is_probability: bool = False


def engine_at(
    structure: Structure, parameter_map: ParameterMap, theta: Array, block: Data
) -> Engine:
    """The engine on a block, at plain parameters."""
    parameters = parameter_map.for_engine(theta)
    return Engine(structure, parameters, block, parameter_map.convention_at(theta))


@functools.partial(compiled, n_static=1)
def at_theta(
    function: Callable[[Engine], PyTree],
    structure: Structure,
    parameter_map: ParameterMap,
    theta: Numbers,
    block: Data,
) -> PyTree:
    """Any function of the engine."""
    return function(engine_at(structure, parameter_map, jnp.asarray(theta), block))


@functools.partial(compiled, n_static=1)
def at_draws(
    quantity: Quantity,
    structure: Structure,
    parameter_map: ParameterMap,
    draws: Numbers,
    block: Data,
) -> Array:
    """The quantity at each of several thetas."""

    def at(theta: Array) -> Array:
        return quantity.function(engine_at(structure, parameter_map, theta, block))

    return jax.lax.map(at, draws)


@functools.partial(compiled, n_static=1)
def with_standard_error(
    quantity: Quantity,
    structure: Structure,
    parameter_map: ParameterMap,
    theta: Numbers,
    covariance: Numbers,
    block: Data,
) -> tuple[Array, Array]:
    """The quantity, and its standard error by the delta method."""
    point = jnp.asarray(theta)
    if quantity.is_probability:
        unknowns = taylor.unknowns(parameter_map.for_engine(point))
        each = quantity.function(Engine(structure, unknowns, block))
        value = taylor.value_of(each).ravel()
        slopes = taylor.gradients_by(each, jacobian_of(parameter_map, point))
    else:

        def at(theta: Array) -> Array:
            return quantity.function(engine_at(structure, parameter_map, theta, block))

        value, along = jax.linearize(at, point)
        slopes = jnp.moveaxis(jax.lax.map(along, jnp.eye(len(point))), 0, -1)
    return value, jnp.sqrt(jnp.abs((slopes @ covariance * slopes).sum(-1)))
