"""Which class is which: the likelihood is the same in every order."""

import functools

import numpy as np
from jax import Array

from jmjax.engine.compiling import compiled
from jmjax.models.mixture import Mixture
from jmjax.models.parameter_map import ModelMap
from jmjax.numerics.arrays import PyTree
from jmjax.numerics.compiling import numerical


def class_arrays(mixture: Mixture) -> set[str]:
    """The keys of the arrays whose last axis runs over classes."""
    return {group.key for group in mixture.naming.groups if group.by_class}


def own_coordinates(mixture: Mixture) -> np.ndarray:
    """``[class, coordinate]``: whether that entry of theta shapes that class, and no other."""
    by_class = class_arrays(mixture) - {"membership"}
    touches = np.zeros((mixture.n_classes, mixture.space.size), bool)
    for part in mixture.space.parts():
        if part.name in by_class:
            touches |= (part.matrix.reshape(-1, *touches.shape) != 0).any(0)
    return touches & (touches.sum(0) == 1)


@numerical
def standard_order(mixture: Mixture, theta: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """The classes from the highest of their `levels` down, and then from the lowest hazard up."""
    keys = [-levels.round(9)]
    if len(set(keys[0])) < len(levels):
        times = [x.clock(x.facts["typical_time"]) for x in mixture.transitions.values()]
        keys += map(np.asarray, _burdens(mixture.parameter_map, theta, times))
    return np.lexsort(keys[::-1])


def relabelled(mixture: Mixture, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
    """The same distribution, with class ``order[g]`` as class g."""
    if (np.diff(order) > 0).all():
        return theta
    natural = mixture.describe(theta).arrays
    moved = {key: natural[key][..., order] for key in class_arrays(mixture)}
    return mixture.theta_of(natural | moved)


def aligned(mixture: Mixture, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """``[..., theta]`` draws, with each one's classes matched to the reference's."""
    from scipy.optimize import linear_sum_assignment

    is_own = own_coordinates(mixture)
    for part in mixture.space.parts():
        if part.name == "random/scale" or part.name.endswith("/class"):  # the last class has none
            is_own &= ~part.matrix.any(0)
    if not is_own.any():
        return np.apply_along_axis(mixture.in_standard_order, -1, draws)
    places = np.nonzero(is_own)[1].reshape(mixture.n_classes, -1)

    # Distances are in units of the spread within a class.
    flat = draws.reshape(-1, draws.shape[-1])
    of_reference = mixture.space.unsigned(reference)[places]
    of_draws = mixture.space.unsigned(flat)[:, places]
    spreads = np.sort(of_draws, axis=1).std(0).mean(0) + 1e-12
    costs = (((of_reference[:, None] - of_draws[:, None]) / spreads) ** 2).sum(-1)
    orders = (linear_sum_assignment(cost)[1] for cost in costs)
    matched = [relabelled(mixture, theta, order) for theta, order in zip(flat, orders, strict=True)]
    return np.reshape(matched, draws.shape)


@functools.partial(compiled, is_light=True)
def _burdens(parameter_map: ModelMap, theta: PyTree, times: list[PyTree]) -> list[Array]:
    arrays = parameter_map.space.values(theta)
    each = zip(parameter_map.transitions, times, strict=True)
    return [transition.burdens(arrays, time) for transition, time in each]
