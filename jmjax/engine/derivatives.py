"""The log-likelihood over blocks of subjects, and the chain rule back to theta."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import taylor
from jmjax.engine.blocks import Data
from jmjax.engine.compiling import compiled
from jmjax.engine.contract import ParameterMap, Parameters, Structure
from jmjax.engine.integration import Engine
from jmjax.engine.small import joined
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.numerics.compiling import numerical
from jmjax.numerics.devices import on_each_device
from jmjax.numerics.lockstep import BATCH
from jmjax.optimize.objective import Derivatives

BySubject = Callable[[Structure, Parameters, Array, Data], Array]  # also given their Jacobian


class Request(NamedTuple):
    """A point at which the derivatives are wanted, and the weights of each round of blocks."""

    theta: np.ndarray
    weights: list[Numbers]


class Stack(NamedTuple):
    """Blocks of one shape, stacked, and the weights of their subjects."""

    blocks: Data
    weights: Numbers


@numerical  # a batch may be evaluated on any thread
def derivatives(
    structure: Structure,
    parameter_map: ParameterMap,
    rounds: list[Data],
    order: int,
    requests: list[Request],
) -> list[Derivatives]:
    """The total and its derivatives for each request. Several are evaluated as one batch."""
    filled = requests if len(requests) == 1 else (requests * BATCH)[:BATCH]
    thetas = np.array([request.theta for request in filled])
    weights = zip(*(request.weights for request in filled), strict=True)
    parameters, jacobian_on_device = _parameters_and_jacobian(parameter_map, thetas)
    parts = [
        _round(order, structure, parameters, blocks, np.stack(own, axis=1))
        for blocks, own in zip(rounds, weights, strict=True)
    ]
    jacobian = np.asarray(jacobian_on_device)
    with np.errstate(invalid="ignore", over="ignore"):  # the optimiser tests for that
        value, first, second = _add_up(parts, *jacobian.shape[:2])
        found = [value, (first[:, None] @ jacobian)[:, 0]]
        if order == 2:
            of_the_map = np.asarray(_curvature(parameter_map, thetas, first))
            hessian = jacobian.mT @ second @ jacobian + of_the_map
            found.append((hessian + hessian.mT) / 2)
    return [Derivatives(*own) for own in zip(*found, strict=True)][: len(requests)]


def by_subject(
    function: BySubject,
    structure: Structure,
    parameter_map: ParameterMap,
    rounds: list[Data],
    theta: np.ndarray,
) -> np.ndarray:
    """`values`, `posterior` or `scores` of every place in every block."""
    parameters, jacobian = _parameters_and_jacobian(parameter_map, theta[None])
    rows = [_subjects(function, structure, parameters, jacobian, blocks) for blocks in rounds]
    return np.concatenate([np.concatenate(np.asarray(own)) for own in rows])


def values(structure: Structure, parameters: Parameters, jacobian: Array, block: Data) -> Array:
    """Each subject's log-likelihood."""
    return Engine(structure, parameters, block).log_likelihood().ravel()


def posterior(structure: Structure, parameters: Parameters, jacobian: Array, block: Data) -> Array:
    """Each subject's probability of each component."""
    return Engine(structure, parameters, block).given_data().shares[0].T


def scores(structure: Structure, parameters: Parameters, jacobian: Array, block: Data) -> Array:
    """Each subject's gradient by theta."""
    each = Engine(structure, taylor.unknowns(parameters), block).log_likelihood()
    return taylor.gradients_by(each, jacobian)


@jax.jit
def per_subject(
    structure: Structure, parameter_map: ParameterMap, theta: Array, stacks: list[Data]
) -> Array:
    """Every place's log-likelihood in plain JAX, for any transformation of the user's."""
    parameters = parameter_map.for_engine(theta)

    @jax.checkpoint  # a gradient then needs the memory of one block
    def of_block(block: Data) -> Array:
        return Engine(structure, parameters, block).log_likelihood()

    return jnp.concatenate([jax.lax.map(of_block, blocks).ravel() for blocks in stacks])


@jax.jit
def of_one_subject(
    structure: Structure, parameter_map: ParameterMap, theta: Array, block: Data
) -> Array:
    """The log-likelihood of a block that holds one subject, in plain JAX."""
    return Engine(structure, parameter_map.for_engine(theta), block).log_likelihood().reshape(())


def total_with_gradient(
    structure: Structure, parameter_map: ParameterMap, theta: Array, stacks: list[Stack]
) -> Array:
    """The total for a sampler: traceable, with the fitter's fast gradient and no Hessian."""
    parameters = parameter_map.for_engine(theta)
    held = jax.lax.stop_gradient(parameters)
    flat = taylor.flatten(parameters)
    total = jnp.zeros(())
    for stack in stacks:
        parts = jax.lax.map(lambda own: _in_block(1, structure, held, *own), stack)
        sums = parts.entries.sum(0) @ np.eye(1 + len(flat))[parts.index]  # faster than a scatter
        total += sums[0] + sums[1:] @ (flat - jax.lax.stop_gradient(flat))
    return total


def jacobian_of(parameter_map: ParameterMap, theta: Array) -> Array:
    """The slopes of all the engine's parameters, ``[parameter, theta]``."""
    return jax.jacfwd(lambda at: taylor.flatten(parameter_map.for_engine(at)))(theta)


def _in_block(
    order: int, structure: Structure, parameters: Parameters, block: Data, weights: Array
) -> taylor.Scattered:
    """A block's value, gradient and Hessian by the parameters, one after another."""
    size = sum(leaf.size for leaf in jax.tree.leaves(parameters))
    each = Engine(structure, taylor.unknowns(parameters), block).log_likelihood()
    gradients = taylor.gradients(each)
    entries = [taylor.value_of(each)[0] @ weights, gradients.entries @ weights]
    places = [np.zeros(1), 1 + gradients.index]
    if order == 2:
        hessian = taylor.hessian(each, weights, size)
        entries.append(hessian.entries)
        places.append(1 + size + hessian.index)
    return taylor.Scattered.of(joined(entries), np.concatenate(places))


def _add_up(
    parts: list[taylor.Scattered], n_requests: int, size: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each request's value, gradient and Hessian."""
    total = np.zeros((n_requests, 1 + size + size**2))
    for _, alike in itertools.groupby(parts, lambda part: part.places):
        first, *others = alike
        entries = sum((np.asarray(part.entries) for part in others), np.asarray(first.entries))
        total += [np.bincount(first.index, own, total.shape[1]) for own in entries.sum(0)]
    return total[:, 0], total[:, 1 : 1 + size], total[:, 1 + size :].reshape(-1, size, size)


def _over_batch(function: Callable[..., PyTree], *batches: PyTree) -> PyTree:
    """`jax.vmap`, without the layouts that it would force on a batch of one."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    result = function(*jax.tree.map(lambda leaf: leaf[0], batches))
    return jax.tree.map(lambda leaf: leaf[None], result)


@functools.partial(compiled, is_light=True)
def _parameters_and_jacobian(
    parameter_map: ParameterMap, thetas: Numbers
) -> tuple[Parameters, Array]:
    def at(theta: Array) -> tuple[Parameters, Array]:
        return parameter_map.for_engine(theta), jacobian_of(parameter_map, theta)

    return _over_batch(at, thetas)


@functools.partial(compiled, is_light=True)
def _curvature(parameter_map: ParameterMap, thetas: Numbers, weights: Numbers) -> Array:
    """The Hessian of the parameters' weighted sum."""

    def weighted_sum(theta: Array, own: Array) -> Array:
        return own @ taylor.flatten(parameter_map.for_engine(theta))

    return _over_batch(jax.hessian(weighted_sum), thetas, weights)


@functools.partial(compiled, n_static=1)
def _round(
    order: int, structure: Structure, parameters: Parameters, blocks: Data, weights: Numbers
) -> taylor.Scattered:
    def of_block(parameters: Parameters, block: Data, weights: Array) -> taylor.Scattered:
        def at(parameters: Parameters, weights: Array) -> taylor.Scattered:
            return _in_block(order, structure, parameters, block, weights)

        return _over_batch(at, parameters, weights)

    return on_each_device(of_block, (parameters,), (blocks, weights))


@functools.partial(compiled, n_static=1)
def _subjects(
    function: BySubject, structure: Structure, parameters: Parameters, jacobian: Array, blocks: Data
) -> Array:
    shared = jax.tree.map(lambda leaf: leaf[0], (parameters, jacobian))
    return on_each_device(functools.partial(function, structure), shared, (blocks,))
