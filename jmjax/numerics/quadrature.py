"""Quadrature rules: over a normal variable, and over an interval with breaks in it."""

import functools
from typing import NamedTuple

import numpy as np

NODES_MULTIPLE = 8  # few distinct shapes, so few compilations


class Quadrature(NamedTuple):
    """The integral of ``f`` is about the sum of ``weights * f(nodes)`` over the first axis."""

    nodes: np.ndarray
    weights: np.ndarray


@functools.cache
def legendre(count: int) -> Quadrature:
    """Gauss-Legendre on (0, 1).

    Parameters
    ----------
    count
        Of nodes.

    Returns
    -------
    Quadrature
    """
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Quadrature((nodes + 1) / 2, weights / 2)


@functools.cache
def hermite(count: int) -> Quadrature:
    """Gauss-Hermite, for the mean over a standard normal.

    Parameters
    ----------
    count
        Of nodes.

    Returns
    -------
    Quadrature
    """
    from scipy.special import roots_hermitenorm

    nodes, weights = roots_hermitenorm(count)
    return Quadrature(nodes, weights / weights.sum())


def split_at_breaks(breaks: np.ndarray, count: int) -> Quadrature:
    """Gauss-Legendre on (0, 1), in pieces.

    All subjects get the same number of nodes: a third of `count` in each of their pieces, and
    the rest shared out by length.

    Parameters
    ----------
    breaks
        ``[break, subject]``. Those outside (0, 1) have no effect.
    count
        Of nodes, if there is no break.

    Returns
    -------
    Quadrature
        With arrays ``[node, subject]``.
    """
    n_subjects = breaks.shape[1]
    if not len(breaks):
        whole = legendre(count)
        return Quadrature(
            nodes=np.tile(whole.nodes[:, None], n_subjects),
            weights=np.tile(whole.weights[:, None], n_subjects),
        )
    inner_edges = np.sort(breaks.clip(0, 1), axis=0)
    edges = np.vstack([np.zeros(n_subjects), inner_edges, np.ones(n_subjects)])
    lengths = np.diff(edges, axis=0)

    least = count // 3
    assured = least * (lengths > 0)
    n_nodes = count - least + assured.sum(axis=0).max(initial=0)
    n_nodes += -n_nodes % NODES_MULTIPLE
    n_shared = n_nodes - assured.sum(axis=0)
    stops = assured.cumsum(axis=0) + np.rint(edges[1:] * n_shared).astype(int)
    sizes = np.diff(stops, axis=0, prepend=0)

    # From here on, arrays are [node, subject], and describe the piece that holds the node.
    node = np.arange(n_nodes)[:, None]
    subject = np.arange(n_subjects)
    piece = sum((node >= stop).astype(int) for stop in stops)
    size = sizes[piece, subject]
    first_node = stops[piece, subject] - size
    within = _legendre_entries(size, node - first_node)
    length = lengths[piece, subject]
    return Quadrature(edges[piece, subject] + length * within.nodes, length * within.weights)


def _legendre_entries(count: np.ndarray, place: np.ndarray) -> Quadrature:
    """For each pair, the node and weight at that place in the rule with that count of nodes."""
    most = count.max(initial=0)
    nodes = np.zeros((most + 1, most))
    weights = np.zeros((most + 1, most))
    for used in np.unique(count):
        rule = legendre(used)
        nodes[used, :used] = rule.nodes
        weights[used, :used] = rule.weights
    return Quadrature(nodes[count, place], weights[count, place])
