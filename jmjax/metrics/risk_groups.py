"""Calibration: predicted risk against observed incidence, by risk group."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data.codes import Genuine
from jmjax.errors import DataError, ModelError
from jmjax.metrics.inputs import checked_sample
from jmjax.metrics.intervals import Limits, probability_limits
from jmjax.metrics.small_samples import FEW, exact_limits
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile

ON_A_QUANTILE = 1e-10  # so that rounding in a sum of weights moves nobody down a group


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
    risk, everyone = checked_sample(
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
    rank = np.unique(risk, return_inverse=True)[1]
    at_rank = np.bincount(rank, mass)
    share_below = (np.cumsum(at_rank) - at_rank) / mass.sum()
    quantile_group = np.floor(share_below * groups + ON_A_QUANTILE).clip(max=groups - 1)[rank]
    rows = []
    for number, label in enumerate(np.unique(quantile_group), start=1):
        member = quantile_group == label
        window = everyone.among(member)
        predicted = np.average(risk[member], weights=mass[member])
        observed, limits = _incidence(window, level)
        n_cases = window.weights.count(window.case)
        reason = window.reason if window.beyond_follow_up else ""
        rows.append((number, window.n, n_cases, predicted, observed, *limits, reason))
    columns = ["group", "n", "n_cases", "predicted", "observed", "lower", "upper", "reason"]
    return pd.DataFrame(rows, columns=columns)


def _incidence(window: Window, level: float) -> tuple[float, Limits]:
    """The weighted share of cases, which equals the Aalen-Johansen estimate, and its limits."""
    if window.beyond_follow_up:
        return np.nan, Limits(np.nan, np.nan)
    if window.reason:  # no cases, or only cases, and so a standard error of 0
        observed = float(window.case.any())
        return observed, exact_limits(observed, window.n_known, level)
    observed, influence = window.mean(window.case)
    se = window.weights.standard_error(influence)
    limits = probability_limits(observed, se, normal_quantile(level))
    if min(window.weights.count(window.case), window.weights.count(window.control)) < FEW:
        # Korn and Graubard's effective size: that of a binomial sample with this variance.
        size = observed * (1 - observed) / se**2
        limits = limits.widened_to(exact_limits(observed, size, level))
    return observed, limits
