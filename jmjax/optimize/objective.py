"""What an optimiser is given, and what it returns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Below this curvature, in units where parameters are of order 1, a direction counts as flat.
FLAT = 1e-4


@dataclass(frozen=True)
class Derivatives:
    """A function to maximise, at one point."""

    value: Any
    gradient: Any
    hessian: Any = None

    @functools.cached_property
    def finite(self) -> bool:
        """Whether every number is."""
        parts = (self.value, self.gradient, self.hessian)
        return all(x is None or np.isfinite(x).all() for x in parts)

    @functools.cached_property
    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of minus the Hessian, from the least, and its eigenvectors."""
        return np.linalg.eigh(-self.hessian)


class Criteria(NamedTuple):
    """The three classic measures of convergence, or the thresholds that they must be under."""

    parameters: float  # the sum of the last step's squares
    loglik: float  # the last change in log-likelihood
    distance: float  # g' H^-1 g

    def met(self, thresholds: "Criteria") -> bool:
        """Whether all three are small enough."""
        return all(x <= limit for x, limit in zip(self, thresholds, strict=True))


@dataclass(frozen=True)
class Problem:
    """A function to maximise, and when to stop.

    `derivatives` takes a point and an order, 1 or 2. `project` takes a point to the nearest one
    allowed. `noise` bounds how far the values may stray from what their slopes imply.
    """

    derivatives: Callable[[np.ndarray, int], Derivatives]
    thresholds: Criteria = Criteria(1e-4, 1e-4, 1e-4)  # noqa: RUF009
    noise: float = 0.01
    project: Callable[[np.ndarray], np.ndarray] = np.asarray


@dataclass(frozen=True)
class Run:
    """Where one start ended. `failure` says why that is not a maximum, if it is not."""

    theta: np.ndarray
    at: Derivatives
    iterations: int
    criteria: Criteria
    failure: str | None = None

    @property
    def value(self) -> float:
        """The height reached."""
        return float(self.at.value) if self.at.finite else -np.inf


def distance_to_maximum(at: Derivatives) -> float:
    """``g' H^-1 g``, and infinity where the function curves upwards."""
    curvatures, directions = at.spectrum
    if curvatures.min(initial=0) < -FLAT:
        return np.inf
    return float(((at.gradient @ directions) ** 2 / curvatures.clip(FLAT)).sum())
