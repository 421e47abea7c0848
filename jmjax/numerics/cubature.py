"""Rules for the mean over several standard normal variables, of which the first matter most.

Every rule is exact for polynomials of degree 5, which is what a Hessian needs of a Gaussian
integrand.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from jmjax.numerics.quadrature import Quadrature, hermite

LEVELS = range(-1, 5)  # the coarsest is for searching, and the finest only checks the one before

# Gauss-Hermite nodes along each axis, by the number of axes and then by level.
PRODUCTS: dict[int, list[tuple[int, ...]]] = {
    1: [(16,), (32,), (64,), (128,), (200,), (320,)],
    2: [(5, 3), (12, 5), (21, 9), (41, 17), (81, 33), (161, 65)],
    3: [(5, 3, 3), (11, 5, 3), (19, 9, 5), (35, 15, 7), (65, 25, 11), (121, 41, 17)],
    4: [(5, 3, 3, 3), (9, 5, 5, 3), (15, 7, 5, 5), (25, 11, 7, 5), (41, 17, 9, 7), (65, 25, 13, 9)],
}
LEAST_WEIGHTS = [0, 1e-9, 1e-11, 1e-13, 1e-15, 1e-17]  # by level; lighter nodes are dropped
SPARSE_NODES = (1, 3, 5, 9, 15, 25, 41, 65)  # on one axis, by its share of a sparse rule's depth


@functools.cache
def normal_rule(n_axes: int, level: int) -> Quadrature:
    """Nodes ``[node, axis]``, and their weights, of which some are negative past four axes."""
    place = LEVELS.index(level)
    if n_axes in PRODUCTS:
        nodes, weights = _product(PRODUCTS[n_axes][place])
    else:
        nodes, weights = _sparse(n_axes, depth=2 + place)
    is_kept = np.abs(weights) > LEAST_WEIGHTS[place]
    return Quadrature(nodes[is_kept], weights[is_kept] / weights[is_kept].sum())


def _product(counts: Sequence[int]) -> Quadrature:
    rules = [hermite(count) for count in counts]
    nodes = np.meshgrid(*(rule.nodes for rule in rules), indexing="ij")
    weights = functools.reduce(np.multiply.outer, (rule.weights for rule in rules))
    return Quadrature(np.reshape(nodes, (len(counts), -1)).T, weights.ravel())


def _sparse(n_axes: int, depth: int) -> Quadrature:
    """Smolyak's sum of small products (Heiss and Winschel, 2008)."""
    nodes, weights = [], []
    for total in range(max(depth - n_axes + 1, 0), depth + 1):
        factor = (-1) ** (depth - total) * math.comb(n_axes - 1, depth - total)
        for axes in itertools.combinations_with_replacement(range(n_axes), total):
            product = _product([SPARSE_NODES[axes.count(axis)] for axis in range(n_axes)])
            nodes.append(product.nodes)
            weights.append(factor * product.weights)
    distinct, places = np.unique(np.vstack(nodes).round(13) + 0.0, axis=0, return_inverse=True)
    return Quadrature(distinct, np.bincount(places.ravel(), np.concatenate(weights)))
