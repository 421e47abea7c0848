"""The entries of theta whose sign means nothing, since the model takes their square."""

from dataclasses import dataclass

import numpy as np

from jmjax.models.mixture import Mixture

UNSIGNED = ("random", "marker_sd", "serial/sd")  # factors of a variance
LEAST_SIZE = 1e-300  # so that a row of zeros can be scaled


@dataclass(frozen=True)
class Root:
    """The root of a rate or a variance, or a diagonal entry of a covariance's factor.

    Its value is ``offset + row @ theta``. The model is the same if all its `coordinates` are
    mirrored in their `zero`: its own, which is the first, and the rest of the factor's column.
    """

    row: np.ndarray
    offset: float
    coordinates: np.ndarray
    zero: np.ndarray

    def mirrored(self, theta: np.ndarray, where: np.ndarray) -> np.ndarray:
        """``[..., theta]``, with the other sign `where` it is asked for."""
        own = theta[..., self.coordinates]
        result = theta.copy()
        result[..., self.coordinates] = np.where(where[..., None], 2 * self.zero - own, own)
        return result

    def positive(self, theta: np.ndarray) -> np.ndarray:
        """The same model, with this root above 0."""
        return self.mirrored(theta, self.offset + theta @ self.row < 0)

    def facing(self, draws: np.ndarray, peak: np.ndarray) -> np.ndarray:
        """The same models, with this root on the peak's side of 0."""
        side = peak[self.coordinates] - self.zero
        return self.mirrored(draws, (draws[..., self.coordinates] - self.zero) @ side < 0)


def roots_of(mixture: Mixture) -> list[Root]:
    """All of a model's roots."""
    roots = []
    for name, constraint, matrix, offset in mixture.space.parts():
        if constraint != "nonnegative" and name not in UNSIGNED:
            continue
        sizes = np.linalg.norm(matrix, axis=1) + LEAST_SIZE
        zero = -np.linalg.lstsq(matrix / sizes[:, None], offset / sizes)[0]
        # By each root's row, the coordinates that change sign with it.
        if name == "random":
            size = round(len(matrix) ** 0.5)
            columns = [np.flatnonzero(matrix[k::size].any(axis=0)) for k in range(size)]
            mirrored = {k * (size + 1): column for k, column in enumerate(columns)}
        else:
            free = np.flatnonzero(matrix.any(0))
            mirrored = {int(np.abs(matrix[:, own]).argmax()): np.array([own]) for own in free}
        for row, own in mirrored.items():
            roots.append(Root(matrix[row], offset[row], coordinates=own, zero=zero[own]))
    return roots
