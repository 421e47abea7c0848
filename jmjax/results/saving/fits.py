"""A fit's estimates and their uncertainty, as a file holds them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jmjax.results.saving.natural import CurrentScale, Place, Points, Scale
from jmjax.results.uncertainty import EDGE_QUANTILES, Estimates


@dataclass(frozen=True)
class Optimum:
    """Where a fit ended, on an internal scale. `Fit` describes the fields."""

    theta: np.ndarray
    covariance_root: np.ndarray
    flat_directions: np.ndarray
    flat_edges: np.ndarray
    rival_thetas: Sequence[np.ndarray]


@dataclass(frozen=True)
class SavedOptimum:
    """The same, in natural parameters alone.

    Attributes
    ----------
    estimates
        What the fit prints.
    place
        Its directions are the columns of the covariance's root, the flat ones, and the edges.
    rivals
        The other modes.
    """

    estimates: Estimates
    place: Place
    n_flat: int
    rivals: Points

    @classmethod
    def of(cls, scale: Scale, optimum: Optimum, estimates: Estimates) -> "SavedOptimum":
        """An optimum on the natural scale."""
        size = len(optimum.theta)
        edges = optimum.flat_edges.reshape(-1, size)
        directions = np.vstack([optimum.covariance_root.T, optimum.flat_directions.T, edges])
        rival_thetas = np.reshape(optimum.rival_thetas, (-1, size))
        rival_values = np.reshape([scale.describe(theta)[0] for theta in rival_thetas], (-1, size))
        return cls(
            estimates=estimates,
            place=Place.of(scale, optimum.theta, directions),
            n_flat=optimum.flat_directions.shape[1],
            rivals=Points.of(scale, rival_thetas, rival_values),
        )

    def restored(self, scale: CurrentScale) -> Optimum:
        """The optimum on the scale in use."""
        theta, directions = self.place.restored(scale)
        size = len(theta)
        root, flat, edges = np.split(directions, [size, size + self.n_flat])
        return Optimum(
            theta=theta,
            covariance_root=root.T,
            flat_directions=flat.T,
            flat_edges=edges.reshape(len(EDGE_QUANTILES), 2 * self.n_flat, size),
            rival_thetas=list(self.rivals.restored(scale, np.arange(len(self.rivals.values)))),
        )
