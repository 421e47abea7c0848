"""AUC and Brier score at one horizon."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from jmjax.data.codes import Genuine
from jmjax.metrics.inputs import checked_arrays
from jmjax.metrics.intervals import without_rounding
from jmjax.metrics.results import Measure
from jmjax.metrics.small_samples import FEW, ScoreInterval, UnseenShare
from jmjax.metrics.uncertainty import Uncertainty
from jmjax.metrics.window import Window
from jmjax.results.base import normal_quantile

COUNT_ROUNDING = 1e-9  # whole numbers of errors are common, and rounding must not decide if few


def auc(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    cause: int = 1,
    level: float = 0.95,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    genuine: Genuine | None = None,
) -> Measure:
    """The chance that a case was given a higher risk than a control.

    A case (D = 1) has the event `cause` at or before the horizon. Everyone else is a control,
    including those with a competing event. Counting tied risks as a half::

        AUC = sum_ij W_i D_i W_j (1 - D_j) [risk_i > risk_j] / sum_ij W_i D_i W_j (1 - D_j)

    W is 0 for those censored before the horizon and ``1 / G(min(time, horizon)-)`` for the
    rest, with G the Kaplan-Meier probability of staying uncensored. Sampling weights or counts
    multiply W, and enter G too.

    Parameters
    ----------
    risk : array of shape (n,)
        A probability, or any score that is larger when the event is more likely.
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
    weights : array of shape (n,), optional
        Positive sampling weights, in any unit.
    counts : array of shape (n,), optional
        Instead, the number of identical subjects that each row stands for.
    genuine : mapping, optional
        Values of "risk", "time" or "status" that are real though they look like codes for
        missing, as in ``{"status": [9]}``. True vouches for them all, and for the time's unit.

    Returns
    -------
    Measure
        The standard error allows for estimating G. The figures are NaN, with a `reason`, if
        there are no cases, no controls, or nobody is followed to the horizon.
    """
    risk, window = checked_arrays(
        risk,
        time,
        status,
        horizon,
        cause=cause,
        level=level,
        weights=weights,
        counts=counts,
        genuine=genuine,
        needs_probabilities=False,
    )
    return measure("auc", risk, window, level)


def brier(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    horizon: float,
    *,
    cause: int = 1,
    level: float = 0.95,
    weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    genuine: Genuine | None = None,
) -> Measure:
    """The mean squared error of predicted risks; lower is better.

    With the cases D and the weights W of `auc`::

        Brier = sum_i W_i (D_i - risk_i)^2 / n

    Parameters
    ----------
    risk : array of shape (n,)
        The predicted probability of `cause` by the horizon.
    time, status, horizon, cause, level, weights, counts, genuine
        As in `auc`.

    Returns
    -------
    Measure
        As in `auc`.
    """
    risk, window = checked_arrays(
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
    return measure("brier", risk, window, level)


@dataclass(frozen=True)
class _Estimate:
    """A metric's figures, and the part of the risks that they depend on."""

    uncertainty: Uncertainty
    influence: np.ndarray
    scored: np.ndarray


def measure(metric: str, risk: np.ndarray, window: Window, level: float) -> Measure:
    """Score risks that are already checked.

    Parameters
    ----------
    metric
        One of `METRICS`.
    risk, window
        The subjects' risks, and their outcomes.
    level
        The confidence of the interval.

    Returns
    -------
    Measure
        As in `auc`.
    """
    if window.reason:
        unknown = without_rounding(np.full(len(risk), np.nan), np.nan)
        found = _Estimate(Uncertainty(estimate=np.nan, se=np.nan), unknown, risk)
    else:
        found = METRICS[metric](risk, window)
    uncertainty = found.uncertainty
    limits = uncertainty.limits(normal_quantile(level))

    n_cases = window.weights.count(window.case)
    n_controls = window.weights.count(window.control)
    has_lone_subject = metric == "auc" and min(n_cases, n_controls) <= 1
    is_at_bound = uncertainty.estimate in (0, 1)
    return Measure(
        metric=metric,
        estimate=uncertainty.estimate,
        se=np.nan if has_lone_subject or is_at_bound else uncertainty.se,
        lower=limits.lower,
        upper=limits.upper,
        level=level,
        n_at_risk=window.n,
        n_cases=n_cases,
        n_controls=n_controls,
        n_censored=window.weights.count(window.lost),
        reason=window.reason,
        influence=found.influence,
        _window=window,
        _scored=found.scored,
        _uncertainty=uncertainty,
    )


def _auc(risk: np.ndarray, window: Window) -> _Estimate:
    _, rank = np.unique(risk, return_inverse=True)
    cases = window.mass * window.case
    controls = window.mass * window.control
    controls_below = _share_below(rank, controls)
    cases_above = 1 - _share_below(rank, cases)
    estimate = float((controls_below * cases).sum() / cases.sum())

    # To first order, the ratio of sums over pairs moves as the weighted mean of these terms.
    terms = np.where(
        window.case,
        (controls_below - estimate) * (window.n / cases.sum()),
        (cases_above - estimate) * (window.n / controls.sum()),
    )
    influence = without_rounding(window.mean(terms).influence, estimate)
    se = window.weights.standard_error(influence)

    n_cases = window.weights.effective_size(window.weight * window.case)
    n_controls = window.weights.effective_size(window.weight * window.control)
    n_errors = min(n_cases, n_controls) * min(estimate, 1 - estimate)
    if _are_few(n_errors):
        score_interval = ScoreInterval(n_cases, n_controls)
        uncertainty = Uncertainty(estimate, se, is_thin=True, least_width=score_interval)
        return _Estimate(uncertainty, influence, rank)

    # A group whose risks are all tied adds nothing to the standard error.
    tied_sizes = []
    if _are_tied(rank, window.case):
        tied_sizes.append(n_cases)
    if _are_tied(rank, window.control):
        tied_sizes.append(n_controls)
    least_width = UnseenShare(min(tied_sizes)) if tied_sizes else None
    return _Estimate(Uncertainty(estimate, se, least_width=least_width), influence, rank)


def _are_tied(rank: np.ndarray, members: np.ndarray) -> bool:
    rank_of_first = rank[members.argmax()]
    return not (members & (rank != rank_of_first)).any()


def _share_below(rank: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each subject, the share of the weight that ranks lower, with ties counting a half."""
    at_rank = np.bincount(rank, weight)
    up_to_rank = np.cumsum(at_rank)
    return ((up_to_rank - at_rank / 2) / up_to_rank[-1])[rank]


def _brier(risk: np.ndarray, window: Window) -> _Estimate:
    error = (window.case - risk) ** 2
    mean = window.mean(error)
    estimate = min(mean.estimate, 1.0)  # whatever the rounding
    influence = without_rounding(mean.influence, estimate)
    se = window.weights.standard_error(influence)

    # Set the errors' spread against that of one subject whom the boldest risk gets wrong.
    worst = max(risk.max(), 1 - risk.min()) ** 2 if se > 0 else 1.0
    best = (1 - np.sqrt(worst)) ** 2
    spread = window.weights.repeated(~window.lost * (error - estimate) ** 2).sum()
    if se > 0 and not _are_few(spread / max(worst - estimate, estimate - best) ** 2):
        return _Estimate(Uncertainty(estimate, se), influence, risk)
    least_width = UnseenShare(window.n_known, least=best, most=worst)
    uncertainty = Uncertainty(estimate, se, is_thin=True, least_width=least_width)
    return _Estimate(uncertainty, influence, risk)


def _are_few(n_errors: float) -> bool:
    return bool(n_errors < FEW - COUNT_ROUNDING)


METRICS = {"auc": _auc, "brier": _brier}
