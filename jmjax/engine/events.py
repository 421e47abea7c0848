"""The probability of a subject's events given the state, for every outcome and model."""

from collections.abc import Sequence
from typing import NamedTuple

from jax import Array

from jmjax.engine.lifting import lift
from jmjax.engine.taylor import COMPONENT, INNER, log_sum_exp, value_of
from jmjax.hazards.laws import Law
from jmjax.numerics.arrays import Numbers, PyTree


class Leg(NamedTuple):
    """The stretch of each path that is at risk of one transition.

    Attributes
    ----------
    stop, start
        Its ends, as the baseline's features. With no `start`, it is at risk from the beginning.
    lasts
        With a `start`, whether the stretch has any length.
    happens
        Whether the transition happens at its end. None if it does on no path.
    """

    stop: PyTree
    start: PyTree = None
    lasts: Numbers | None = None
    happens: Numbers | None = None


class PathSet(NamedTuple):
    """Weighted paths through the states, with a leg for each transition that they may take."""

    log_weight: Numbers
    legs: tuple[Leg | None, ...]


def log_probability(laws: Sequence[Law], paths: PathSet) -> Array:
    """``log P(paths | state)``, not yet conditional on entry.

    A path that leaves health at u and is ill until T contributes::

        exp(-sum_k A_k(u)) alpha_cause(u) exp(-(A12(T) - A12(u))) alpha12(T)^died
    """
    total: PyTree = paths.log_weight
    for law, leg in zip(laws, paths.legs, strict=True):
        if leg is not None:
            total = total + lift(_log_probability_of_leg)(law, leg)
    return log_sum_exp(total, INNER)


def _log_probability_of_leg(law: Law, leg: Leg) -> Array:
    at_stop = law.at(leg.stop)
    accrued = at_stop.cumulative
    if leg.lasts is not None:  # the difference first, and exactly 0 over no time: both may be huge
        accrued = (accrued - law.at(leg.start).cumulative) * leg.lasts
    return -accrued if leg.happens is None else at_stop.log_rate * leg.happens - accrued


def conditional(log_weights: Array, log_event: Array, log_given: Array) -> Array:
    """``log sum_c w_c P(event | c) - log sum_c w_c P(given | c)``, for an event within `given`."""
    # Huge cumulative hazards would round the weights away, which can look like a better fit.
    largest = value_of(log_given).max(COMPONENT, keepdims=True)
    numerator = log_sum_exp(log_weights + (log_event - largest), COMPONENT)
    denominator = log_sum_exp(log_weights + (log_given - largest), COMPONENT)
    return numerator - denominator
