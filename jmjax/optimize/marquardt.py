"""Marquardt's method: Newton steps on the exact Hessian, damped where they would overshoot."""

import numpy as np

from jmjax.optimize.objective import Criteria, Derivatives, Problem, Run, distance_to_maximum

LEAST_DAMPING = 1e-6
LONGEST_STEP = 4.0


def marquardt(problem: Problem, theta: np.ndarray, max_iterations: int) -> Run:
    """Climb until the three criteria hold together.

    The damping is the least that keeps the step within a radius, which grows while the
    quadratic model predicts well and shrinks when it does not.
    """
    theta, radius = problem.project(theta), 1.0
    here, criteria = problem.derivatives(theta, 2), Criteria(np.inf, np.inf, np.inf)
    if not here.finite:
        return Run(theta, here, 0, criteria, "the log-likelihood is not finite at the start")
    for iteration in range(1, max_iterations + 1):
        step = _damped_step(here, radius)
        promised = here.gradient @ step + step @ here.hessian @ step / 2
        tried, length = problem.project(theta + step), float(np.linalg.norm(step))
        there = problem.derivatives(tried, 2)
        gain = _gain(here, there, step, problem.noise)
        if not gain >= 0.25 * promised:
            radius = length / 3
        elif gain > 0.7 * promised:
            radius = min(max(radius, 2 * length), LONGEST_STEP)
        if gain >= -1e-9:
            change = abs(float(there.value - here.value))
            theta, here = tried, there
            criteria = Criteria(length**2, change, distance_to_maximum(here))
            if criteria.met(problem.thresholds):
                return Run(theta, here, iteration, criteria)
        if not (radius > 1e-9 and length > 0):
            return Run(theta, here, iteration, criteria, "no step raises the log-likelihood")
    failure = f"the estimates were still moving after {max_iterations} iterations"
    return Run(theta, here, max_iterations, criteria, failure)


@np.errstate(all="ignore")  # an overflow gives a step that is then rejected
def _damped_step(at: Derivatives, radius: float) -> np.ndarray:
    """``(|H| + damping I)^-1 g``, with the least damping that keeps it within the radius."""
    signed, directions = at.spectrum
    slopes, curvatures = at.gradient @ directions, np.abs(signed)
    if signed[0] < 0:  # on a saddle the gradient vanishes, and only the curvature shows the way
        slopes[0] = np.copysign(max(abs(slopes[0]), 0.05 * radius * curvatures[0]), slopes[0])
    damping = LEAST_DAMPING
    for _ in range(50):
        step = slopes / (curvatures + damping)
        length = np.sqrt(step @ step)
        if length <= 1.02 * radius:
            break
        damping += (length / radius - 1) * length**2 / (step @ (step / (curvatures + damping)))
    return directions @ step


@np.errstate(all="ignore")
def _gain(here: Derivatives, there: Derivatives, step: np.ndarray, noise: float) -> float:
    """How much higher the step leads."""
    if not there.finite:
        return -np.inf
    gain = there.value - here.value
    # Near the top, integrating the slopes is better than two values with quadrature error in each.
    slopes = (here.gradient + there.gradient) / 2 + (here.hessian - there.hessian) @ step / 12
    return slopes @ step if abs(slopes @ step - gain) < noise else gain
