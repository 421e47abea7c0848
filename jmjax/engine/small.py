"""Small matrices, one for each component and subject: the matrix axes come first.

They are unrolled because batched LAPACK is many times slower at this size, and its Hessian
can deadlock.
"""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

T = TypeVar("T")


def stored(arrays: T) -> T:
    """Have XLA compute arrays once and keep them, rather than redo them inside each later loop."""
    return jax.lax.optimization_barrier(arrays)


def joined(parts: Sequence[Array]) -> Array:
    """Concatenate by copying. Fused with its neighbours, this would stop their vectorisation."""
    return parts[0] if len(parts) == 1 else stored(jnp.concatenate(stored(list(parts))))


def stacked(rows: Sequence[Array]) -> Array:
    """`joined`, on a new first axis."""
    return joined([row[None] for row in jnp.broadcast_arrays(*rows)])


def matmul(left: Array, right: Array) -> Array:
    """``[i, k, ...] @ [k, j, ...]``."""
    return stored((left[:, :, None] * right[None]).sum(1))


def matvec(matrix: Array, vector: Array) -> Array:
    """``[i, k, ...] @ [k, ...]``."""
    return stored((matrix * vector[None]).sum(1))


def transpose(matrix: Array) -> Array:
    """Swap the matrix axes."""
    return matrix.swapaxes(0, 1)


def invert_plus_identity(matrix: Array) -> tuple[Array, Array]:
    """The inverse and the log-determinant of ``I + matrix``, for a positive semi-definite one."""
    size = len(matrix)
    swept = {(i, j): matrix[i, j] + (i == j) for i in range(size) for j in range(i + 1)}
    determinant = jnp.ones(())
    for k in range(size):
        column = [swept[max(i, k), min(i, k)] for i in range(size)]
        # Every pivot is at least 1. A smaller one is rounding, and must not pass for a good fit.
        pivot = jnp.where(column[k] < 0.999, jnp.nan, column[k])
        determinant, reciprocal = determinant * pivot, 1 / pivot
        for i, j in swept:
            if i == j == k:
                swept[i, j] = -reciprocal
            elif k in (i, j):
                swept[i, j] = swept[i, j] * reciprocal
            else:
                swept[i, j] = swept[i, j] - column[i] * column[j] * reciprocal
    inverse = stacked([-swept[max(i, j), min(i, j)] for i in range(size) for j in range(size)])
    return inverse.reshape(matrix.shape), jnp.log(determinant)
