"""Calibration: predicted risk against observed incidence, by risk group."""

from numbers import Integral

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.errors import DataError, ModelError
from jmjax.metrics.inputs import check_probabilities, checked_arrays
from jmjax.metrics.intervals import probability_limits, standard_error
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile


def calibration(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    groups: int = 10,
    cause: int = 1,
    level: float = 0.95,
) -> pd.DataFrame:
    """Mean predicted risk and observed cumulative incidence in quantile groups of risk.

    The incidence is each group's own Aalen-Johansen estimate, so other events compete::

        observed = sum_{u <= horizon} S(u-) * (events of `cause` at u) / (number at risk at u)

    with S the Kaplan-Meier probability of having had no event of any kind.

    Parameters
    ----------
    risk, time, status, horizon, cause, level
        As in `brier`.
    groups : int
        How many groups of about equal size. Tied risks stay together, so there may be fewer.

    Returns
    -------
    DataFrame
        From the lowest risks up: group, n, n_cases, predicted, observed, lower, upper, reason.
        `observed` is NaN, with the reason, where nobody is followed to the horizon.
    """
    risk, time, status = checked_arrays(risk, time, status, horizon, cause, level)
    check_probabilities(risk, "risk")
    if not isinstance(groups, Integral) or groups < 1:
        raise ModelError(f"groups must be a whole number of 1 or more, not {groups!r}.")
    if len(risk) == 0:
        raise DataError("risk, time and status are empty, so there is nobody to group.")
    n_below = np.searchsorted(np.sort(risk), risk)
    quantile_group = n_below * groups // len(risk)
    rows = []
    for number, label in enumerate(np.unique(quantile_group), start=1):
        member = quantile_group == label
        window = Window(time[member], status[member], horizon, cause)
        reason = window.reason if window.beyond_follow_up else ""
        incidence = (np.nan,) * 3 if reason else _incidence(window, level)
        rows.append((number, window.n, window.case.sum(), risk[member].mean(), *incidence, reason))
    columns = ["group", "n", "n_cases", "predicted", "observed", "lower", "upper", "reason"]
    return pd.DataFrame(rows, columns=columns)


def _incidence(window: Window, level: float) -> tuple[float, float, float]:
    """The weighted share of cases, which equals the Aalen-Johansen estimate, and its limits."""
    if window.reason:
        # With no cases, or only cases, the standard error is 0. Give the exact binomial limit
        # among those whose outcome is known.
        limit = ((1 - level) / 2) ** (1 / np.count_nonzero(~window.lost))
        return (1.0, limit, 1.0) if window.case.any() else (0.0, 0.0, 1 - limit)
    observed, influence = window.mean(window.case)
    critical = normal_quantile(level)
    return observed, *probability_limits(observed, standard_error(influence), critical)
