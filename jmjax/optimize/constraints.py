"""Maximising while some smooth functions of theta are held at given values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jmjax.optimize.objective import Derivatives, Problem

HELD = 1e-11  # a gap under this, as a distance in theta, is rounding
LONGEST_CORRECTION = 1.0  # in theta; further off, the constraints are far from linear
MOST_CORRECTIONS = 100
LEAST_NORM = 1e-300  # spares a division by 0 where a constraint has no gradient


@dataclass(frozen=True)
class _UnitGaps:
    """The gaps and their Jacobian, each row divided by the norm of its gradient."""

    gaps: np.ndarray
    jacobian: np.ndarray
    norms: np.ndarray


@dataclass(frozen=True)
class Constraints:
    """Functions of theta, each held at a value.

    Attributes
    ----------
    gaps
        Takes theta, and gives how far each function is from its value, and their Jacobian.
    curvature
        Takes theta and a weight for each function, and gives the Hessian of their weighted sum.
    """

    gaps: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    curvature: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def _unit_gaps(self, theta: np.ndarray) -> _UnitGaps:
        gaps, jacobian = self.gaps(theta)
        norms = np.linalg.norm(jacobian, axis=1) + LEAST_NORM
        return _UnitGaps(gaps=gaps / norms, jacobian=jacobian / norms[:, None], norms=norms)

    def project(self, theta: np.ndarray) -> np.ndarray:
        """A near point where all hold, by Newton's method; NaN if there is none."""
        for _ in range(MOST_CORRECTIONS):
            unit = self._unit_gaps(theta)
            if not (np.isfinite(unit.gaps).all() and np.isfinite(unit.jacobian).all()):
                break
            if np.abs(unit.gaps).max() < HELD:
                return theta
            correction = np.linalg.lstsq(unit.jacobian, unit.gaps)[0]
            excess = float(np.linalg.norm(correction)) / LONGEST_CORRECTION
            theta = theta - correction / max(1.0, excess)
        return theta * np.nan

    def tangent(self, theta: np.ndarray) -> np.ndarray:
        """The projection on to the directions in which theta may move."""
        jacobian = self._unit_gaps(theta).jacobian
        return np.eye(len(theta)) - np.linalg.pinv(jacobian) @ jacobian

    def multipliers(self, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """Lagrange's multipliers: how much of a gradient each constraint holds back."""
        unit = self._unit_gaps(theta)
        return np.linalg.lstsq(unit.jacobian.T, gradient)[0] / unit.norms

    def restrict(self, problem: Problem) -> Problem:
        """The problem on the surface where all hold."""
        return replace(problem, derivatives=_OnSurface(self, problem), project=self.project)


@dataclass(frozen=True)
class _OnSurface:
    """A problem's derivatives along the surface. A class, so that it can be sent to a process."""

    constraints: Constraints
    problem: Problem

    def __call__(self, theta: np.ndarray, order: int) -> Derivatives:
        free = self.problem.derivatives(theta, order)
        if not free.finite:
            return free
        tangent = self.constraints.tangent(theta)
        gradient = tangent @ free.gradient
        if order == 1:
            return Derivatives(free.value, gradient)

        multipliers = self.constraints.multipliers(theta, free.gradient)
        lagrangian = free.hessian - self.constraints.curvature(theta, multipliers)
        along_surface = tangent @ lagrangian @ tangent
        # A curvature of 1 across the surface keeps those directions from counting as flat.
        hessian = along_surface - np.eye(len(theta)) + tangent
        return Derivatives(free.value, gradient, hessian)
