"""The probability of a subject's events given the component, for every outcome and model."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.models.paths import Paths
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import COMPONENT, INNER, Quantity, log_sum_exp, value_of

Clock = Callable[[np.ndarray], Tree]  # from times to a hazard's design


class Intensity(NamedTuple):
    """A transition's A(t) and log alpha(t) for each component, as functions of its design."""

    cumulative: Callable[[Tree], Quantity]
    log_rate: Callable[[Tree], Quantity]


def log_probability(intensities: Mapping[str, Intensity], paths: Tree) -> Quantity:
    """``log P(events | component)``, not yet conditional on entry.

    A path that leaves at u and is ill until T contributes::

        exp(-sum_k A_k(u)) alpha_cause(u) exp(-(A12(T) - A12(u))) alpha12(T)^died
    """
    total = paths["log_weight"]
    for name, leg in paths["legs"].items():
        cumulative, log_rate = intensities[name]
        accrued = cumulative(leg["stop"])
        if "start" in leg:  # the difference first, and exactly 0 over no time: both may be huge
            accrued = (accrued - cumulative(leg["start"])) * leg["lasts"]
        total = total - accrued
        if "happens" in leg:
            total = total + log_rate(leg["stop"]) * leg["happens"]
    return log_sum_exp(total, INNER)


def conditional(log_weights: Quantity, log_event: Quantity, log_given: Quantity) -> Quantity:
    """``log sum_c w_c P(event | c) - log sum_c w_c P(given | c)``, for an event within `given`."""
    # Huge cumulative hazards would round the weights away, which can look like a better fit.
    largest = value_of(log_given).max(COMPONENT, keepdims=True)
    numerator = log_sum_exp(log_weights + (log_event - largest), COMPONENT)
    return numerator - log_sum_exp(log_weights + (log_given - largest), COMPONENT)


def path_arrays(
    paths: Paths,
    clocks: Mapping[str, Clock],
    exits: Sequence[str],
    semi_markov: bool,
    causes: Sequence[int] = (),
    end: np.ndarray | None = None,
) -> Tree:
    """What `log_probability` needs. `causes` are those that may happen; `end` ends illness."""
    leaves = paths.leaves[:, None]
    legs: Tree = {}
    for cause, name in enumerate(exits, 1):
        legs[name] = {"stop": clocks[name](leaves)}
        if cause in causes:
            legs[name]["happens"] = (paths.cause == cause)[:, None]
    if end is not None:
        clock = clocks[DEATH_AFTER_ONSET]
        legs[DEATH_AFTER_ONSET] = {"happens": paths.dies_ill[:, None]} | (
            {"stop": clock(paths.ill_for[:, None])}
            if semi_markov
            else {"start": clock(leaves), "stop": clock(end[None, None]), "lasts": leaves < end}
        )
    return {"log_weight": paths.log_weight[:, None], "legs": legs}
