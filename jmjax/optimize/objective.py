"""What an optimiser is given, and what it returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

# Below this curvature, in units where parameters are of order 1, a direction counts as flat.
FLAT = 1e-4


class Derivatives(NamedTuple):
    """A function to maximise, at one point. `outer` sums the subjects' squared gradients."""

    value: Any
    gradient: Any
    hessian: Any = None
    outer: Any = None

    @property
    def finite(self) -> bool:
        """Whether every number is."""
        return all(x is None or np.isfinite(x).all() for x in self)


class Objective(Protocol):
    """A function with first, or first and second, derivatives."""

    def __call__(self, theta: np.ndarray, order: int = 2) -> Derivatives: ...


class Criteria(NamedTuple):
    """The three classic measures of convergence, or the thresholds that they must be under."""

    parameters: float  # the sum of the last step's squares
    loglik: float  # the last change in log-likelihood
    distance: float  # g' H^-1 g

    def met(self, thresholds: "Criteria") -> bool:
        """Whether all three are small enough."""
        return all(x <= limit for x, limit in zip(self, thresholds, strict=True))


THRESHOLDS = Criteria(1e-4, 1e-4, 1e-4)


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
    curvatures, directions = np.linalg.eigh(-at.hessian)
    if curvatures.min(initial=0) < -FLAT:
        return np.inf
    return float(((at.gradient @ directions) ** 2 / curvatures.clip(FLAT)).sum())
