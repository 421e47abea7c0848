"""What an optimiser is given, and what it returns."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# Below this curvature, in units where parameters are of order 1, a direction counts as flat.
FLAT = 1e-4


class Spectrum(NamedTuple):
    """The eigendecomposition of minus a Hessian.

    Attributes
    ----------
    curvatures
        The eigenvalues, from the least.
    directions
        The eigenvectors, as columns.
    """

    curvatures: np.ndarray
    directions: np.ndarray


@dataclass(frozen=True)
class Derivatives:
    """A function to maximise, at one point.

    Attributes
    ----------
    value, gradient
        Its height there, as a Python, NumPy or JAX scalar, and its slopes.
    hessian
        A matrix, or None if only the first order was asked for.
    """

    value: Any
    gradient: np.ndarray
    hessian: Any = None

    @functools.cached_property
    def finite(self) -> bool:
        """Whether every number is."""
        parts = (self.value, self.gradient, self.hessian)
        return all(part is None or np.isfinite(part).all() for part in parts)

    @functools.cached_property
    def spectrum(self) -> Spectrum:
        """How sharply the function curves downwards, along each of its own axes."""
        return Spectrum(*np.linalg.eigh(-self.hessian))


class Criteria(NamedTuple):
    """The three classic measures of convergence, or the thresholds that they must be under.

    Attributes
    ----------
    parameters
        The sum of the last step's squares.
    loglik
        The last change in log-likelihood.
    distance
        ``g' H^-1 g``, with g the gradient and H minus the Hessian.
    """

    parameters: float
    loglik: float
    distance: float

    def met(self, thresholds: "Criteria") -> bool:
        """Whether all three are small enough."""
        return all(value <= limit for value, limit in zip(self, thresholds, strict=True))


THRESHOLDS = Criteria(parameters=1e-4, loglik=1e-4, distance=1e-4)
NOT_MEASURED = Criteria(parameters=np.inf, loglik=np.inf, distance=np.inf)


def _unconstrained(theta: np.ndarray) -> np.ndarray:
    return np.asarray(theta)


@dataclass(frozen=True)
class Problem:
    """A function to maximise, and when to stop.

    Attributes
    ----------
    derivatives
        Takes a point and an order, 1 or 2.
    thresholds
        What the criteria must be under.
    noise
        How far the values may stray from what their slopes imply.
    project
        Takes a point to the nearest one allowed.
    """

    derivatives: Callable[[np.ndarray, int], Derivatives]
    thresholds: Criteria = THRESHOLDS
    noise: float = 0.01
    project: Callable[[np.ndarray], np.ndarray] = _unconstrained


@dataclass(frozen=True)
class Run:
    """Where one start ended.

    Attributes
    ----------
    theta, at
        The last point, and the function's derivatives there.
    iterations, criteria
        How many steps were tried, and how settled the last was.
    failure
        Why the point is not a maximum, or None if it is one.
    """

    theta: np.ndarray
    at: Derivatives
    iterations: int
    criteria: Criteria
    failure: str | None = None

    @property
    def value(self) -> float:
        """The height reached."""
        return float(self.at.value) if self.at.finite else -np.inf


def distance_to_maximum(point: Derivatives) -> float:
    """Twice the gain that a Newton step promises.

    Parameters
    ----------
    point
        Derivatives to the second order.

    Returns
    -------
    float
        ``g' H^-1 g``, or infinity where the function curves upwards.
    """
    curvatures, directions = point.spectrum
    if curvatures.min(initial=0) < -FLAT:
        return np.inf
    slopes = point.gradient @ directions
    return float((slopes**2 / curvatures.clip(FLAT)).sum())
