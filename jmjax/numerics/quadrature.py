"""Quadrature rules: over a normal variable, and over an interval with breaks in it."""

import functools

import numpy as np


@functools.cache
def legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def hermite(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite nodes and weights for the mean over a standard normal."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def split_at_breaks(breaks: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre on (0, 1) in pieces, for `breaks` ``[break, subject]``.

    All subjects get the same number of nodes: a third of `count` in each of their pieces, and
    the rest shared out by length. Returns nodes and weights, ``[node, subject]``.
    """
    n_subjects = breaks.shape[1]
    if not len(breaks):
        nodes, weights = (np.tile(x[:, None], n_subjects) for x in legendre(count))
        return nodes, weights
    edges = np.sort(np.vstack([np.zeros(n_subjects), breaks.clip(0, 1), np.ones(n_subjects)]), 0)
    lengths = np.diff(edges, axis=0)
    least = (count // 3) * (lengths > 0)
    total = count - count // 3 + least.sum(0).max(initial=0)
    total += -total % 8  # few distinct shapes, so few compilations
    ends = least.cumsum(0) + np.rint(edges[1:] * (total - least.sum(0))).astype(int)
    sizes = np.diff(ends, axis=0, prepend=0)

    node, subject = np.arange(total)[:, None], np.arange(n_subjects)
    piece = sum((node >= end).astype(int) for end in ends)
    size = sizes[piece, subject]
    rules = np.zeros((2, total + 1, total))
    for used in np.unique(size):
        rules[:, used, :used] = legendre(used)
    nodes, weights = rules[:, size, node - ends[piece, subject] + size]
    length = lengths[piece, subject]
    return edges[piece, subject] + length * nodes, length * weights
