"""Small matrices, one for each component and subject: the matrix axes come first.

They are unrolled because batched LAPACK is many times slower at this size, and its Hessian
can deadlock.
"""

from collections.abc import Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.numerics.arrays import Numbers

T = TypeVar("T")


def stored(arrays: T) -> T:
    """Have XLA compute arrays once and keep them, rather than redo them inside each later loop."""
    return jax.lax.optimization_barrier(arrays)


def joined(parts: Sequence[Array], axis: int = 0) -> Array:
    """Concatenate by copying. Fused with its neighbours, this would stop their vectorisation."""
    return parts[0] if len(parts) == 1 else stored(jnp.concatenate(stored(list(parts)), axis))


def stacked(rows: Sequence[Array]) -> Array:
    """`joined`, on a new first axis."""
    return joined([row[None] for row in jnp.broadcast_arrays(*rows)])


def matmul(left: Numbers, right: Numbers) -> Array:
    """``[i, k, ...] @ [k, j, ...]``."""
    return stored(jnp.sum(left[:, :, None] * right[None], axis=1))


def matvec(matrix: Array, vector: Array) -> Array:
    """``[i, k, ...] @ [k, ...]``."""
    return stored((matrix * vector[None]).sum(1))


def transpose(matrix: Array) -> Array:
    """Swap the matrix axes."""
    return matrix.swapaxes(0, 1)


def identity(size: int) -> np.ndarray:
    """The identity matrix, for every component and subject."""
    return np.eye(size)[:, :, None, None]


def diagonal(matrix: Array) -> Array:
    """The entries ``[i, i]``."""
    return stacked([matrix[i, i] for i in range(len(matrix))])


def places_of_pairs(size: int) -> np.ndarray:
    """``[size, size]``: each pair's place in a lower triangle."""
    places = np.zeros((size, size), int)
    rows, columns = np.tril_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places


def root_and_inverse(matrix: Array) -> tuple[Array, Array]:
    """The lower triangular L with ``matrix = L L'``, and its inverse."""
    size = len(matrix)
    zero = jnp.zeros_like(matrix[0, 0])
    root = [[zero] * size for _ in range(size)]
    inverse = [[zero] * size for _ in range(size)]
    for i in range(size):
        for j in range(i + 1):
            rest = matrix[i, j] - sum(root[i][k] * root[j][k] for k in range(j))
            root[i][j] = jnp.sqrt(rest) if i == j else rest / root[j][j]
        for j in range(i + 1):
            known = sum(root[i][k] * inverse[k][j] for k in range(j, i))
            inverse[i][j] = ((i == j) - known) / root[i][i]
    both = stacked([entry for rows in (root, inverse) for row in rows for entry in row])
    return both[: size**2].reshape(matrix.shape), both[size**2 :].reshape(matrix.shape)


def principal_axes(matrix: Array) -> Array:
    """A symmetric matrix's eigenvectors as columns, from the largest value, by Jacobi's method."""
    size = len(matrix)
    axes = jnp.broadcast_to(identity(size), matrix.shape)
    if size == 1:
        return axes
    pairs = identity(size)[np.transpose(np.triu_indices(size, 1))]  # [pair, 2, size, 1, 1]

    def rotate(both: tuple[Array, Array], pair: Array) -> tuple[tuple[Array, Array], None]:
        matrix, axes = both
        first, second = pair
        plane = first * first[:, None] + second * second[:, None]
        turn = first * second[:, None] - second * first[:, None]
        gap = (matrix * (first * first[:, None] - second * second[:, None])).sum((0, 1))
        cross = 2 * (matrix * first * second[:, None]).sum((0, 1))
        angle = stored(jnp.arctan2(cross, gap) / 2)  # which leaves the larger value first
        cosine, sine = stored((jnp.cos(angle), jnp.sin(angle)))
        rotation = stored(identity(size) + (cosine - 1) * plane + sine * turn)
        turned = matmul(transpose(rotation), matmul(matrix, rotation))
        return (turned, matmul(axes, rotation)), None

    n_sweeps = 1 if size == 2 else 2 + size // 2
    (_, axes), _ = jax.lax.scan(rotate, (matrix, axes), jnp.concatenate([pairs] * n_sweeps))
    return axes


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
