"""Marquardt's method: Newton steps on the exact Hessian, damped where they would overshoot."""

import numpy as np

from jmjax.optimize.objective import (
    THRESHOLDS,
    Criteria,
    Derivatives,
    Objective,
    Run,
    distance_to_maximum,
)

LEAST_DAMPING = 1e-6
LONGEST_STEP = 4.0
SMALL_GAIN = 0.02


def marquardt(
    objective: Objective,
    theta: np.ndarray,
    max_iterations: int = 200,
    thresholds: Criteria = THRESHOLDS,
    radius: float = 1.0,
) -> Run:
    """Climb until the three criteria hold together.

    The damping is the least that keeps the step within a radius, which grows while the
    quadratic model predicts well and shrinks when it does not.
    """
    here, criteria = objective(theta), Criteria(np.inf, np.inf, np.inf)
    if not here.finite:
        return Run(theta, here, 0, criteria, "the log-likelihood is not finite at the start")
    for iteration in range(1, max_iterations + 1):
        step = _damped_step(here, radius)
        promised = here.gradient @ step + step @ here.hessian @ step / 2
        there, length = objective(theta + step), np.linalg.norm(step)
        gain = _gain(here, there, step, promised)
        if gain < 0.25 * promised:
            radius = length / 3
        elif gain > 0.7 * promised:
            radius = min(max(radius, 2 * length), LONGEST_STEP)
        if gain >= -1e-9:
            change = abs(float(there.value - here.value))
            theta, here = theta + step, there
            criteria = Criteria(float(step @ step), change, distance_to_maximum(here))
            if criteria.met(thresholds):
                return Run(theta, here, iteration, criteria)
        if radius < 1e-9:
            return Run(theta, here, iteration, criteria, "no step raises the log-likelihood")
    return Run(
        theta,
        here,
        max_iterations,
        criteria,
        f"it was still moving after {max_iterations} iterations",
    )


def _damped_step(at: Derivatives, radius: float) -> np.ndarray:
    """``(-H + damping I)^-1 g``, with the least damping that keeps it within the radius."""
    curvatures, directions = np.linalg.eigh(-at.hessian)
    slopes, curvatures = at.gradient @ directions, np.abs(curvatures)
    damping = LEAST_DAMPING
    for _ in range(50):
        step = slopes / (curvatures + damping)
        length = np.linalg.norm(step)
        if length <= 1.02 * radius:
            break
        damping += (length / radius - 1) * length**2 / (step**2 / (curvatures + damping)).sum()
    return directions @ step


def _gain(here: Derivatives, there: Derivatives, step: np.ndarray, promised: float) -> float:
    """How much higher the step leads."""
    if not there.finite:
        return -np.inf
    gain = there.value - here.value
    # Near the top, slopes tell it better than two values that each carry quadrature error.
    if max(promised, abs(gain)) < SMALL_GAIN:
        return (here.gradient + there.gradient) @ step / 2
    return gain
