"""Limited-memory BFGS, with directions from optax."""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import jax
import numpy as np

from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.objective import Derivatives, Problem, Run

if TYPE_CHECKING:
    import optax

MEMORY = 40  # past steps kept: about as many as a large model has parameters
STEPS_PER_ITERATION = 10  # first-order steps allowed for each Marquardt iteration
MARGIN = 100  # our own g' H^-1 g is only an estimate, so it must be this far under the threshold

# Wolfe's conditions, with the values customary for quasi-Newton methods.
SUFFICIENT_GAIN = 1e-4  # the share that a step must gain of what its first slope promises
REMAINING_SLOPE = 0.9  # the share of that slope that may be left at its end
MOST_TRIALS = 25  # halving so often leaves 3e-8 of the step


@dataclass(frozen=True)
class _Accepted:
    """The multiple of a step that the line search took, and where it leads."""

    size: float
    theta: np.ndarray
    derivatives: Derivatives


def bfgs(problem: Problem, theta: np.ndarray, max_iterations: int) -> Run:
    """Climb on gradients alone, then let Marquardt's method test the three criteria.

    Parameters
    ----------
    problem
        What to maximise.
    theta
        Where to start.
    max_iterations
        For Marquardt's method. The climb may take `STEPS_PER_ITERATION` times as many.

    Returns
    -------
    Run
        The last point. Its iterations count the steps of both kinds.
    """
    theta = problem.project(theta)
    here = problem.derivatives(theta, 2)
    if not here.finite:
        return marquardt(problem, theta, max_iterations)

    # Work in coordinates where the curvature at the start is about 1 in every direction.
    curvatures, directions = here.spectrum
    basis = directions / np.sqrt(np.abs(curvatures) + 1)
    coordinates = np.zeros(len(theta))
    lbfgs = _compiled_lbfgs()
    history = lbfgs.init(coordinates)

    n_steps = 0
    while n_steps < STEPS_PER_ITERATION * max_iterations:
        n_steps += 1
        # optax minimises, so it takes minus the gradient and points downhill.
        downhill, history = lbfgs.update(-here.gradient @ basis, history, coordinates)
        step = -basis @ np.asarray(downhill)
        accepted = _line_search(problem, theta, here, step)
        is_near_top = here.gradient @ step < problem.thresholds.distance / MARGIN
        if accepted is None or is_near_top:
            break
        theta = accepted.theta
        here = accepted.derivatives
        coordinates = coordinates - accepted.size * np.asarray(downhill)

    run = marquardt(problem, theta, max_iterations)
    return replace(run, iterations=run.iterations + n_steps)


@functools.cache
def _compiled_lbfgs() -> "optax.GradientTransformation":
    import optax

    lbfgs = optax.scale_by_lbfgs(MEMORY)
    return optax.GradientTransformation(init=jax.jit(lbfgs.init), update=jax.jit(lbfgs.update))


def _line_search(
    problem: Problem, theta: np.ndarray, here: Derivatives, step: np.ndarray
) -> _Accepted | None:
    """A point that meets Wolfe's conditions. optax's own search would accept an infinite value."""
    slope = here.gradient @ step
    if not slope > 0:
        return None

    size = 1.0
    too_short = 0.0
    too_long = np.inf
    for _ in range(MOST_TRIALS):
        tried = problem.project(theta + size * step)
        there = problem.derivatives(tried, 1)
        if not there.finite or there.value < here.value + SUFFICIENT_GAIN * size * slope:
            too_long = size
        elif there.gradient @ step > REMAINING_SLOPE * slope:
            too_short = size
        else:
            return _Accepted(size, tried, there)
        size = min(2 * size, (too_short + too_long) / 2)
    return None
