"""Rules for the mean over several standard normal variables, of which the first matter most.

Every rule is exact for polynomials of degree 5, which is what a Hessian needs of a Gaussian
integrand. Each level has more nodes than the one before along every axis.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from jmjax.numerics.quadrature import Quadrature, hermite

COARSEST = -2  # which is only for searching; 0 is accurate for most data

# Gauss-Hermite nodes along each axis, by the number of axes and then by level.
PRODUCTS: dict[int, list[tuple[int, ...]]] = {
    1: [(8,), (16,), (32,), (64,), (128,), (256,), (512,), (1024,)],
    2: [(5, 3), (8, 4), (13, 7), (21, 12), (37, 21), (65, 37), (129, 73), (257, 145)],
    3: [(4, 3, 3), (7, 4, 4), (11, 7, 5), (17, 10, 7), (27, 17, 11), (45, 27, 17), (73, 45, 29),
        (129, 73, 49)],
    4: [(4, 3, 3, 3), (6, 4, 3, 3), (9, 6, 4, 4), (13, 9, 6, 5), (19, 13, 9, 7), (29, 19, 13, 9),
        (45, 29, 17, 11)],
}  # fmt: skip
INNER_NODES = (8, 8, 16, 24, 40, 64, 112, 192)  # by level, for an axis nested in the others
SPARSE_NODES = (1, 3, 5, 9, 15, 25, 41)  # on one axis, by its share of a sparse rule's depth
# Lighter nodes are dropped. Finer levels keep more, so that a check sees any tail that was cut.
LEAST_WEIGHT = 1e-12
LIGHTER_BY_LEVEL = 1e3


def levels(n_axes: int) -> range:
    """Those that there are. The finest only checks the one before."""
    count = len(PRODUCTS[n_axes]) if n_axes in PRODUCTS else 5 if n_axes <= 6 else 4
    return range(COARSEST, COARSEST + count)


@functools.cache
def normal_rule(n_axes: int, level: int) -> Quadrature:
    """Nodes ``[node, axis]``, and their weights, of which some are negative past four axes."""
    place = levels(n_axes).index(level)
    if n_axes in PRODUCTS:
        return _pruned(_product(PRODUCTS[n_axes][place]), level)
    return _pruned(_sparse(n_axes, depth=2 + place), level)


@functools.cache
def inner_rule(level: int) -> Quadrature:
    """The same for one axis that is integrated at each node of the others."""
    return _pruned(_product([INNER_NODES[level - COARSEST]]), level)


def _pruned(rule: Quadrature, level: int) -> Quadrature:
    is_kept = np.abs(rule.weights) > LEAST_WEIGHT / LIGHTER_BY_LEVEL ** max(level, 0)
    return Quadrature(rule.nodes[is_kept], rule.weights[is_kept] / rule.weights[is_kept].sum())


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
