"""Maximising while some smooth functions of theta are held at given values."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jmjax.optimize.objective import Derivatives, Problem


@dataclass(frozen=True)
class Constraints:
    """`gaps` gives how far each is from its value, with the Jacobian; `curvature` gives the
    Hessian of their weighted sum."""

    gaps: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    curvature: Callable[[np.ndarray, np.ndarray], np.ndarray]

    def _normalised(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        gaps, jacobian = self.gaps(theta)
        sizes = np.linalg.norm(jacobian, axis=1) + 1e-300
        return gaps / sizes, jacobian / sizes[:, None], sizes

    def project(self, theta: np.ndarray) -> np.ndarray:
        """A near point where all hold, by Newton's method; NaN if there is none."""
        for _ in range(100):
            gaps, jacobian, _ = self._normalised(theta)
            if not (np.isfinite(gaps).all() and np.isfinite(jacobian).all()):
                break
            if np.abs(gaps).max() < 1e-11:
                return theta
            step = np.linalg.lstsq(jacobian, gaps)[0]
            theta = theta - step / max(1.0, float(np.linalg.norm(step)))
        return theta * np.nan

    def tangent(self, theta: np.ndarray) -> np.ndarray:
        """The projection on to the directions in which theta may move."""
        _, jacobian, _ = self._normalised(theta)
        return np.eye(len(theta)) - np.linalg.pinv(jacobian) @ jacobian

    def restrict(self, problem: Problem) -> Problem:
        """The problem on the surface where all hold."""
        return replace(problem, derivatives=_OnSurface(self, problem), project=self.project)


@dataclass(frozen=True)
class _OnSurface:
    constraints: Constraints
    problem: Problem

    def __call__(self, theta: np.ndarray, order: int) -> Derivatives:
        at = self.problem.derivatives(theta, order)
        if not at.finite:
            return at
        tangent = self.constraints.tangent(theta)
        if order == 1:
            return Derivatives(at.value, tangent @ at.gradient)
        _, jacobian, sizes = self.constraints._normalised(theta)
        multipliers = np.linalg.lstsq(jacobian.T, at.gradient)[0] / sizes
        hessian = tangent @ (at.hessian - self.constraints.curvature(theta, multipliers)) @ tangent
        return Derivatives(at.value, tangent @ at.gradient, hessian - np.eye(len(theta)) + tangent)
