"""AUC and Brier score at one horizon, and their paired differences."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jmjax.errors import DataError
from jmjax.metrics.inputs import check_probabilities, checked_arrays
from jmjax.metrics.intervals import difference_limits, probability_limits, standard_error
from jmjax.metrics.results import Difference, Measure
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile


def auc(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    cause: int = 1,
    level: float = 0.95,
) -> Measure:
    """The chance that a case was given a higher risk than a control.

    A case (D = 1) has the event `cause` at or before the horizon. Everyone else is a control,
    including those with a competing event. Counting tied risks as a half::

        AUC = sum_ij W_i D_i W_j (1 - D_j) [risk_i > risk_j] / sum_ij W_i D_i W_j (1 - D_j)

    W is 0 for those censored before the horizon and ``1 / G(min(time, horizon)-)`` for the
    rest, with G the Kaplan-Meier probability of staying uncensored.

    Parameters
    ----------
    risk : array of shape (n,)
        Any score that is larger when the event is more likely.
    time : array of shape (n,)
        Time from the prediction to the first event, or to censoring.
    status : array of shape (n,)
        0 for censored, otherwise the event's code. Codes other than `cause` compete.
    horizon : float
        The length of the window, in the units of `time`.
    cause : int
        The code of the predicted event.
    level : float
        The confidence of the interval.

    Returns
    -------
    Measure
        The standard error allows for estimating G. The figures are NaN, with a `reason`, if
        there are no cases, no controls, or nobody is followed to the horizon.
    """
    risk, time, status = checked_arrays(risk, time, status, horizon, cause, level)
    return measure("auc", risk, Window(time, status, horizon, cause), level)


def brier(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    cause: int = 1,
    level: float = 0.95,
) -> Measure:
    """The mean squared error of predicted risks; lower is better.

    With the cases D and the weights W of `auc`::

        Brier = sum_i W_i (D_i - risk_i)^2 / n

    Parameters
    ----------
    risk : array of shape (n,)
        The predicted probability of `cause` by the horizon.
    time, status, horizon, cause, level
        As in `auc`.

    Returns
    -------
    Measure
        As in `auc`.
    """
    risk, time, status = checked_arrays(risk, time, status, horizon, cause, level)
    check_probabilities(risk, "risk")
    return measure("brier", risk, Window(time, status, horizon, cause), level)


def difference(a: Measure, b: Measure) -> Difference:
    """Compare two models' AUCs, or Brier scores, on the same subjects.

    ::

        estimate = a - b,    se = sd(influence_a - influence_b) / sqrt(n)

    Parameters
    ----------
    a, b : Measure
        Both from `auc` or both from `brier`, with the same time, status, horizon and cause.

    Returns
    -------
    Difference
        With limits at the level of `a`, and a two-sided normal p-value.
    """
    if a.metric != b.metric:
        raise DataError(f"A difference needs one metric, but got {a.metric} and {b.metric}.")
    if not (
        np.array_equal(a._window.case, b._window.case)
        and np.array_equal(a._window.weight, b._window.weight)
    ):
        raise DataError(
            "A paired difference needs the same subjects in the same order, "
            "with the same horizon and cause."
        )
    estimate, influence = a.estimate - b.estimate, a.influence - b.influence
    influence.flags.writeable = False
    se = standard_error(influence)
    lower, upper = difference_limits(estimate, se, normal_quantile(a.level))
    p = float(estimate == 0 if se == 0 else math.erfc(abs(estimate) / se / math.sqrt(2)))
    return Difference(a.metric, estimate, se, lower, upper, a.level, p, a.reason, influence)


def measure(metric: str, risk: np.ndarray, window: Window, level: float) -> Measure:
    """One of `METRICS` for risks that are already checked."""
    if window.reason:
        estimate, influence = np.nan, np.full(window.n, np.nan)
    else:
        estimate, influence = METRICS[metric](risk, window)
    influence.flags.writeable = False
    estimate = float(np.clip(estimate, 0, 1))  # the weights average 1 only up to rounding
    se = standard_error(influence)
    lower, upper = probability_limits(estimate, se, normal_quantile(level))
    return Measure(
        metric,
        estimate,
        se,
        lower,
        upper,
        level,
        n_at_risk=window.n,
        n_cases=int(window.case.sum()),
        n_controls=int(window.control.sum()),
        n_censored=int(window.lost.sum()),
        reason=window.reason,
        influence=influence,
        _window=window,
    )


def _auc(risk: np.ndarray, window: Window) -> tuple[float, np.ndarray]:
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = window.weight * window.case, window.weight * window.control
    controls_below, cases_above = _share_below(rank, controls), 1 - _share_below(rank, cases)
    estimate = float(np.average(controls_below, weights=cases))
    # To first order, the ratio of sums over pairs moves as the weighted mean of these terms.
    terms = np.where(
        window.case,
        (controls_below - estimate) / cases.mean(),
        (cases_above - estimate) / controls.mean(),
    )
    return estimate, window.mean(terms)[1]


def _share_below(rank: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each subject, the share of the weight that ranks lower, with ties counting a half."""
    at_rank = np.bincount(rank, weight)
    up_to_rank = np.cumsum(at_rank)
    return ((up_to_rank - at_rank / 2) / up_to_rank[-1])[rank]


def _brier(risk: np.ndarray, window: Window) -> tuple[float, np.ndarray]:
    return window.mean((window.case - risk) ** 2)


METRICS = {"auc": _auc, "brier": _brier}
