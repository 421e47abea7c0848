"""Marquardt's method: Newton steps on the exact Hessian, damped where they would overshoot."""

import numpy as np

from jmjax.optimize.objective import (
    NOT_MEASURED,
    Criteria,
    Derivatives,
    Problem,
    Run,
    distance_to_maximum,
)

# The radius that a step must keep within, in units where parameters are of order 1.
FIRST_RADIUS = 1.0
LONGEST_STEP = 4.0  # many parameters are logarithms, so this is already a factor of 50
LEAST_RADIUS = 1e-9  # a shorter step changes the function by no more than rounding does

# A step is judged by the share that it gains of what the quadratic model promised. Trust-region
# methods customarily cut at about a quarter and three quarters, and are not sensitive to either.
POOR_GAIN = 0.25
GOOD_GAIN = 0.7
SHRINKING = 3  # after a poor step, the radius is its length over this
GROWTH = 2  # after a good one, at least its length times this
ROUNDING_LOSS = 1e-9  # a step that loses no more is taken, so that the criteria can be measured

LEAST_DAMPING = 1e-6  # keeps the step finite in a flat direction
MOST_DAMPING_UPDATES = 50
RADIUS_SLACK = 1.02  # the updates near the radius from above, and would never quite reach it
SADDLE_PUSH = 0.05  # the least share of the radius that a step takes along an upward curve


def marquardt(problem: Problem, theta: np.ndarray, max_iterations: int) -> Run:
    """Climb until the three criteria hold together.

    The damping is the least that keeps the step within a radius, which grows while the
    quadratic model predicts well and shrinks when it does not.

    Parameters
    ----------
    problem
        What to maximise.
    theta
        Where to start.
    max_iterations
        How many steps to try, counting those that are rejected.

    Returns
    -------
    Run
        The last point, with the reason if it is not a maximum.
    """
    theta = problem.project(theta)
    here = problem.derivatives(theta, 2)
    criteria = NOT_MEASURED
    if not here.finite:
        failure = "the log-likelihood is not finite at the start"
        return Run(theta, here, iterations=0, criteria=criteria, failure=failure)

    radius = FIRST_RADIUS
    for iteration in range(1, max_iterations + 1):
        step = _damped_step(here, radius)
        length = float(np.linalg.norm(step))
        tried = problem.project(theta + step)
        there = problem.derivatives(tried, 2)

        promised = here.gradient @ step + step @ here.hessian @ step / 2
        gain = _gain(here, there, step, problem.noise)
        radius = _next_radius(radius, length, gain=gain, promised=promised)

        if gain >= -ROUNDING_LOSS:
            criteria = Criteria(
                parameters=length**2,
                loglik=abs(float(there.value - here.value)),
                distance=distance_to_maximum(there),
            )
            theta = tried
            here = there
            if criteria.met(problem.thresholds):
                return Run(theta, here, iteration, criteria)

        can_move = radius > LEAST_RADIUS and length > 0
        if not can_move:
            failure = "no step raises the log-likelihood"
            return Run(theta, here, iteration, criteria, failure)

    failure = f"the estimates were still moving after {max_iterations} iterations"
    return Run(theta, here, max_iterations, criteria, failure)


def _next_radius(radius: float, length: float, *, gain: float, promised: float) -> float:
    """The radius after a step of this length."""
    if not gain >= POOR_GAIN * promised:  # as is the case if either is NaN
        return length / SHRINKING
    if gain > GOOD_GAIN * promised:
        return min(max(radius, GROWTH * length), LONGEST_STEP)
    return radius


@np.errstate(all="ignore")  # an overflow gives a step that is then rejected
def _damped_step(here: Derivatives, radius: float) -> np.ndarray:
    """``(|H| + damping I)^-1 g``, with the least damping that keeps it within the radius."""
    signed_curvatures, directions = here.spectrum
    curvatures = np.abs(signed_curvatures)
    slopes = here.gradient @ directions

    if signed_curvatures[0] < 0:
        # On a saddle the gradient vanishes, and only the curvature shows the way.
        least_slope = SADDLE_PUSH * radius * curvatures[0]
        slopes[0] = np.copysign(max(abs(slopes[0]), least_slope), slopes[0])

    damping = LEAST_DAMPING
    for _ in range(MOST_DAMPING_UPDATES):
        damped_curvatures = curvatures + damping
        step = slopes / damped_curvatures
        length = np.sqrt(step @ step)
        if length <= RADIUS_SLACK * radius:
            break
        # Newton's method on 1 / length, which is nearly linear in the damping.
        sensitivity = step @ (step / damped_curvatures)
        damping += (length / radius - 1) * length**2 / sensitivity
    return directions @ step


@np.errstate(all="ignore")
def _gain(here: Derivatives, there: Derivatives, step: np.ndarray, noise: float) -> float:
    """How much higher the step leads."""
    if not there.finite:
        return -np.inf
    by_values = there.value - here.value

    # Near the top, integrating the slopes is better than two values with quadrature error in each.
    # This is the trapezoid rule with its end correction.
    trapezoid = (here.gradient + there.gradient) / 2
    end_correction = (here.hessian - there.hessian) @ step / 12
    by_slopes = (trapezoid + end_correction) @ step
    return by_slopes if abs(by_slopes - by_values) < noise else by_values
