"""Limited-memory BFGS, with directions from optax."""

import functools
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.objective import Derivatives, Problem, Run

MEMORY = 40
STEPS_PER_ITERATION = 10  # first-order steps allowed for each Marquardt iteration


def bfgs(problem: Problem, theta: np.ndarray, max_iterations: int) -> Run:
    """Climb on gradients alone, then let Marquardt's method test the three criteria."""
    theta = problem.project(theta)
    here = problem.derivatives(theta, 2)
    steps = 0
    if here.finite:
        # Work in coordinates where the curvature at the start is about 1 in every direction.
        curvatures, directions = here.spectrum
        basis = directions / np.sqrt(np.abs(curvatures) + 1)
        start, update = _optax()
        place = np.zeros(len(theta))
        state = start(place)
        for steps in range(1, STEPS_PER_ITERATION * max_iterations + 1):  # noqa: B007
            direction, state = update(-here.gradient @ basis, state, place)
            step = -basis @ np.asarray(direction)
            found = _line_search(problem, theta, here, step)
            if found is None or here.gradient @ step < problem.thresholds.distance / 100:
                break
            size, theta, here = found
            place = place - size * np.asarray(direction)
    run = marquardt(problem, theta, max_iterations)
    return replace(run, iterations=run.iterations + steps)


@functools.cache
def _optax() -> tuple[Any, Any]:
    import optax

    directions = optax.scale_by_lbfgs(MEMORY)
    return jax.jit(directions.init), jax.jit(directions.update)


def _line_search(
    problem: Problem, theta: np.ndarray, here: Derivatives, step: np.ndarray
) -> tuple[float, np.ndarray, Derivatives] | None:
    """A point that meets Wolfe's conditions. optax's own search would accept an infinite value."""
    slope, size, low, high = here.gradient @ step, 1.0, 0.0, np.inf
    for _ in range(25 if slope > 0 else 0):
        tried = problem.project(theta + size * step)
        there = problem.derivatives(tried, 1)
        if not there.finite or there.value < here.value + 1e-4 * size * slope:
            high = size
        elif there.gradient @ step > 0.9 * slope:
            low = size
        else:
            return size, tried, there
        size = min(2 * size, (low + high) / 2)
    return None
