"""A mixture's equations, compiled for blocks of subjects, and the chain rule back to theta."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.models.mixture import Mixture
from jmjax.numerics import taylor
from jmjax.numerics.blocks import Tree
from jmjax.numerics.compiling import compiled, numerical
from jmjax.numerics.devices import on_each_device
from jmjax.numerics.lockstep import BATCH
from jmjax.numerics.small import joined
from jmjax.optimize.objective import Derivatives
from jmjax.parameters import Arrays

Request = tuple[np.ndarray, list[np.ndarray]]  # a theta, and the weights of each round of blocks


def coefficients_at(mixture: Mixture, theta: Array) -> Arrays:
    """The coefficients at theta."""
    return mixture.coefficients(mixture.space.values(theta))


@numerical  # a batch may be evaluated on any thread
def derivatives(
    mixture: Mixture, bare: Mixture, rounds: list[Tree], order: int, requests: list[Request]
) -> list[Derivatives]:
    """The total and its derivatives for each request. Several are evaluated as one batch."""
    filled = requests if len(requests) == 1 else (requests * BATCH)[:BATCH]
    thetas = np.array([theta for theta, _ in filled])
    weights = zip(*(own for _, own in filled), strict=True)
    c, on_device = _coefficients(mixture, thetas)
    parts = [
        _round(bare, c, x, np.stack(w, 1), order) for x, w in zip(rounds, weights, strict=True)
    ]
    jacobian = np.asarray(on_device)
    with np.errstate(invalid="ignore", over="ignore"):  # the optimiser tests for that
        value, first, second = _add_up(parts, *jacobian.shape[:2])
        found = [value, (first[:, None] @ jacobian)[:, 0]]
        if order == 2:
            hessian = jacobian.mT @ second @ jacobian + np.asarray(
                _curvature(mixture, thetas, first)
            )
            found.append((hessian + hessian.mT) / 2)
    return [Derivatives(*own) for own in zip(*found, strict=True)][: len(requests)]


def by_subject(
    quantity: Callable[..., Array],
    mixture: Mixture,
    bare: Mixture,
    rounds: list[Tree],
    theta: np.ndarray,
) -> np.ndarray:
    """`values`, `posterior` or `scores` of every place in every block."""
    c, jacobian = _coefficients(mixture, theta[None])
    rows = [_subjects(quantity, bare, c, jacobian, blocks) for blocks in rounds]
    return np.concatenate([np.concatenate(np.asarray(x)) for x in rows])


def values(mixture: Mixture, c: Arrays, jacobian: Array, block: Tree) -> Array:
    """Each subject's log-likelihood."""
    return mixture.log_likelihood(c, block).ravel()


def posterior(mixture: Mixture, c: Arrays, jacobian: Array, block: Tree) -> Array:
    """Each subject's probability of each component."""
    return jax.nn.softmax(mixture.given_data(c, block).log_weight[0].T)


def scores(mixture: Mixture, c: Arrays, jacobian: Array, block: Tree) -> Array:
    """Each subject's gradient by theta."""
    gradients = taylor.gradients(mixture.log_likelihood(taylor.unknowns(c), block))
    return gradients.entries.T @ jacobian[gradients.index]


@jax.jit
def per_subject(mixture: Mixture, theta: Array, stacked: list[Tree], order: Array) -> Array:
    """The subjects' log-likelihoods in plain JAX, for any transformation of the user's."""
    c = coefficients_at(mixture, theta)
    # Recomputing each block on the way back keeps a gradient's memory to that of one block.
    one = jax.checkpoint(lambda block: mixture.log_likelihood(c, block))
    return jnp.concatenate([jax.lax.map(one, bucket).ravel() for bucket in stacked])[order]


def total_with_gradient(mixture: Mixture, theta: Array, stacked: list[tuple[Tree, Any]]) -> Array:
    """The total for a sampler: traceable, with the fitter's fast gradient and no Hessian."""
    c = coefficients_at(mixture, theta)
    held, flat, total = jax.lax.stop_gradient(c), taylor.flatten(c), jnp.zeros(())
    for bucket in stacked:
        parts = jax.lax.map(lambda pair: _in_block(1, mixture, held, *pair), bucket)
        sums = parts.entries.sum(0) @ np.eye(1 + len(flat))[parts.index]  # faster than a scatter
        total += sums[0] + sums[1:] @ (flat - jax.lax.stop_gradient(flat))
    return total


def _in_block(
    order: int, mixture: Mixture, c: Arrays, block: Tree, weights: Array
) -> taylor.Scattered:
    """A block's value, gradient and Hessian by the coefficients, one after another."""
    size, each = sum(x.size for x in c.values()), mixture.log_likelihood(taylor.unknowns(c), block)
    gradients = taylor.gradients(each)
    entries = [each.value[0] @ weights, gradients.entries @ weights]
    places = [np.zeros(1), 1 + gradients.index]
    if order == 2:
        hessian = taylor.hessian(each, weights, size)
        entries, places = [*entries, hessian.entries], [*places, 1 + size + hessian.index]
    return taylor.Scattered.of(joined(entries), np.concatenate(places))


def _add_up(parts: list[taylor.Scattered], count: int, size: int) -> tuple[np.ndarray, ...]:
    total = np.zeros((count, 1 + size + size**2))
    for _, alike in itertools.groupby(parts, lambda part: part.places):
        first, *others = alike
        entries = sum((np.asarray(part.entries) for part in others), np.asarray(first.entries))
        total += [np.bincount(first.index, own, total.shape[1]) for own in entries.sum(0)]
    return total[:, 0], total[:, 1 : 1 + size], total[:, 1 + size :].reshape(count, size, size)


def _over_batch(function: Callable[..., Any], *batches: Any) -> Any:
    """`jax.vmap`, without the layouts that it would force on a batch of one."""
    if len(jax.tree.leaves(batches)[0]) > 1:
        return jax.vmap(function)(*batches)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], batches)))


def _flat_coefficients(mixture: Mixture, theta: Array) -> Array:
    return taylor.flatten(coefficients_at(mixture, theta))


@functools.partial(compiled, light=True)
def _coefficients(mixture: Mixture, thetas: Array) -> tuple[Arrays, Array]:
    """The coefficients, and their Jacobian."""
    jacobian = jax.jacfwd(_flat_coefficients, 1)
    return _over_batch(lambda x: (coefficients_at(mixture, x), jacobian(mixture, x)), thetas)


@functools.partial(compiled, light=True)
def _curvature(mixture: Mixture, thetas: Array, weights: Array) -> Array:
    """The Hessian of the coefficients' weighted sum."""
    hessian = jax.hessian(lambda theta, own: own @ _flat_coefficients(mixture, theta))
    return _over_batch(hessian, thetas, weights)


@functools.partial(compiled, static=(4,))
def _round(mixture: Mixture, c: Arrays, blocks: Tree, weights: Array, order: int) -> Any:
    def one(c: Arrays, block: Tree, weights: Array) -> Any:
        return _over_batch(lambda own, w: _in_block(order, mixture, own, block, w), c, weights)

    return on_each_device(one, (c,), (blocks, weights))


@functools.partial(compiled, static=(0,))
def _subjects(quantity: Any, mixture: Mixture, c: Arrays, jacobian: Array, blocks: Tree) -> Array:
    shared = jax.tree.map(lambda x: x[0], (c, jacobian))
    return on_each_device(functools.partial(quantity, mixture), shared, (blocks,))
