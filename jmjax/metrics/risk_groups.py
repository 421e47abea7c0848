"""Calibration: predicted risk against observed incidence, by risk group."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.codes import Genuine
from jmjax.errors import DataError, ModelError
from jmjax.metrics.inputs import checked_arrays
from jmjax.metrics.intervals import Limits, probability_limits
from jmjax.metrics.small_samples import FEW, exact_limits
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile

ON_A_QUANTILE = 1e-10  # so that rounding in a sum of weights moves nobody down a group


class _Incidence(NamedTuple):
    observed: float
    limits: Limits


class _Row(NamedTuple):
    """A row of `calibration`'s table."""

    group: int
    n: float
    n_cases: float
    predicted: float
    observed: float
    lower: float
    upper: float
    reason: str


def calibration(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    groups: int = 10,
    cause: int = 1,
    level: float = 0.95,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    genuine: Genuine | None = None,
) -> pd.DataFrame:
    """Mean predicted risk and observed cumulative incidence in quantile groups of risk.

    The incidence is each group's own Aalen-Johansen estimate, so other events compete::

        observed = sum_{u <= horizon} S(u-) * (events of `cause` at u) / (number at risk at u)

    with S the Kaplan-Meier probability of having had no event of any kind.

    Parameters
    ----------
    risk, time, status, horizon, cause, level, weights, counts, genuine
        As in `brier`.
    groups : int
        How many groups of about equal weight. Tied risks stay together, so there may be fewer.

    Returns
    -------
    DataFrame
        From the lowest risks up: group, n, n_cases, predicted, observed, lower, upper, reason.
        `observed` is NaN, with the reason, where nobody is followed to the horizon.
    """
    risk, everyone = checked_arrays(
        risk,
        time,
        status,
        horizon,
        cause=cause,
        level=level,
        weights=weights,
        counts=counts,
        genuine=genuine,
        needs_probabilities=True,
    )
    if not isinstance(groups, Integral) or groups < 1:
        raise ModelError(f"groups must be a whole number of 1 or more, not {groups!r}.")
    if len(risk) == 0:
        raise DataError("risk, time and status are empty, so there is nobody to group.")

    mass = everyone.weights.mass
    quantile_group = _quantile_groups(risk, mass, groups)
    rows = []
    for number, label in enumerate(np.unique(quantile_group), start=1):
        is_member = quantile_group == label
        window = everyone.among(is_member)
        incidence = _incidence(window, level)
        row = _Row(
            group=number,
            n=window.n,
            n_cases=window.weights.count(window.case),
            predicted=np.average(risk[is_member], weights=mass[is_member]),
            observed=incidence.observed,
            lower=incidence.limits.lower,
            upper=incidence.limits.upper,
            reason=window.reason if window.beyond_follow_up else "",
        )
        rows.append(row)
    return pd.DataFrame(rows)


def _quantile_groups(risk: np.ndarray, mass: np.ndarray, n_groups: int) -> np.ndarray:
    """Each subject's group, from 0, by the share of the mass that has a lower risk."""
    _, rank = np.unique(risk, return_inverse=True)
    at_rank = np.bincount(rank, weights=mass)
    share_below = (np.cumsum(at_rank) - at_rank) / mass.sum()
    group_of_rank = np.floor(share_below * n_groups + ON_A_QUANTILE).clip(max=n_groups - 1)
    return group_of_rank[rank]


def _incidence(window: Window, level: float) -> _Incidence:
    """The weighted share of cases, which equals the Aalen-Johansen estimate, and its limits."""
    if window.beyond_follow_up:
        return _Incidence(np.nan, Limits(np.nan, np.nan))
    if window.reason:  # no cases, or only cases, and so a standard error of 0
        observed = float(window.case.any())
        return _Incidence(observed, exact_limits(observed, window.n_known, level))

    observed, influence = window.mean(window.case)
    se = window.weights.standard_error(influence)
    limits = probability_limits(observed, se, normal_quantile(level))
    if min(window.weights.count(window.case), window.weights.count(window.control)) < FEW:
        # Korn and Graubard's effective size: that of a binomial sample with this variance.
        size = observed * (1 - observed) / se**2
        limits = limits.widened_to(exact_limits(observed, size, level))
    return _Incidence(observed, limits)
