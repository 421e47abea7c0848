"""The covariance of the random effects, which inside is held as a triangular factor."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.gaussian import Variances
from jmjax.errors import ModelError
from jmjax.parameters import Group, Segment

# First guesses at the effects' standard deviations, as shares of the scores'.
FIRST_SHARE = 0.6
OTHER_SHARES = 0.25


def variances(factor: Array, noise_sd: Array) -> Variances:
    """What the engine takes, from the factor ``[q, q, component]`` and each error's spread."""
    if not len(factor):  # one effect of variance 0 spares the density a special case
        factor = jnp.zeros((1, 1, factor.shape[-1]))
    covariance = (factor[:, None] * factor[None]).sum(2)
    return Variances(
        factor=factor.reshape(-1, factor.shape[-1]),
        covariance=covariance[np.tril_indices(len(factor))],
        noise=noise_sd[:, None] ** 2,
    )


def factor_segment(whiten: np.ndarray, spread: float, is_diagonal: bool = False) -> Segment:
    """A factor of the covariance of the effects on a design, given that design's whitening."""
    size = len(whiten)
    is_free = np.eye(size, dtype=bool) if is_diagonal else np.tri(size, dtype=bool)
    entries = np.eye(size * size)[:, is_free.ravel()].reshape(size, size, is_free.sum())
    start = whiten * np.where(np.arange(size) == 0, FIRST_SHARE, OTHER_SHARES)
    return Segment("random", 0.5 * spread * np.tensordot(whiten, entries, 1), spread * start)


def covariance_group(
    terms: Sequence[object], is_diagonal: bool = False, first_is_unit: bool = False
) -> Group:
    """The names of the covariance's entries."""
    labels = np.full((len(terms), len(terms)), None)
    for i, term in enumerate(terms):
        labels[i, i] = None if first_is_unit and i == 0 else f"random.var({term})"
        for j, other in enumerate(() if is_diagonal else terms[:i]):
            labels[i, j] = labels[j, i] = f"random.cov({other},{term})"
    return Group("random", labels, "covariance", held=1.0)


def factor_of(covariance: np.ndarray, whiten: np.ndarray, is_diagonal: bool = False) -> np.ndarray:
    """The factor of this covariance that `factor_segment` can give."""
    if is_diagonal:
        return np.sqrt(covariance)
    white = np.linalg.solve(whiten, np.linalg.solve(whiten, covariance).T)
    values, vectors = np.linalg.eigh(white)
    if values.min(initial=0) < -1e-4 * values.max(initial=0):
        raise ModelError(
            "The random effects' covariance is not positive semi-definite: some correlation is "
            f"beyond 1 in {covariance.tolist()}."
        )
    # Unlike Cholesky's, this triangular factor exists at less than full rank.
    root = vectors * np.sqrt(values.clip(0))
    return whiten @ np.linalg.qr(root.T).R.T
