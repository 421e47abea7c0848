"""A posterior's draws, and the state of its sampler, as a file holds them."""

from dataclasses import dataclass

import numpy as np

from jmjax.results.saving.natural import CurrentScale, Points, Scale

SAME = 1e-9  # the relative difference under which two internal scales are one


@dataclass(frozen=True)
class SavedDraws:
    """Natural draws, chain after chain."""

    points: Points
    n_chains: int

    @classmethod
    def of(cls, scale: Scale, thetas: np.ndarray, values: np.ndarray) -> "SavedDraws":
        """``[chain, draw, theta]`` draws, whose natural `values` are known."""
        size = thetas.shape[-1]
        points = Points.of(scale, thetas.reshape(-1, size), values.reshape(-1, size))
        return cls(points, len(thetas))


def scale_marks(scale: Scale) -> np.ndarray:
    """The natural values at a few fixed thetas, by which an internal scale is known again.

    The default priors and the state of a chain have a meaning on one internal scale alone.
    """
    entries = 1.0 + np.arange(len(scale.is_bounded))
    thetas = [0 * entries, 0.3 * np.sin(entries), -0.7 * np.cos(entries)]
    return np.array([scale.describe(theta)[0] for theta in thetas])


def has_marks(scale: CurrentScale, marks: np.ndarray) -> bool:
    """Whether this is the scale that left these `scale_marks`."""
    sizes = np.abs(marks).max(axis=0)
    return bool(np.isclose(scale_marks(scale), marks, 0, SAME * sizes, equal_nan=True).all())
