"""AUC and Brier score at one horizon."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jmjax.data.codes import Genuine
from jmjax.metrics.inputs import checked_sample
from jmjax.metrics.intervals import without_rounding
from jmjax.metrics.results import Measure
from jmjax.metrics.small_samples import FEW, ScoreInterval, UnseenShare
from jmjax.metrics.uncertainty import Uncertainty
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
    risk, window = checked_sample(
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
    risk, window = checked_sample(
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


class _Estimate(NamedTuple):
    """A metric's figures, and the part of the risks that they depend on."""

    uncertainty: Uncertainty
    influence: np.ndarray
    scored: np.ndarray


def measure(metric: str, risk: np.ndarray, window: Window, level: float) -> Measure:
    """One of `METRICS` for risks that are already checked."""
    if window.reason:
        unknown = without_rounding(np.full(len(risk), np.nan), np.nan)
        found = _Estimate(Uncertainty(np.nan, np.nan), unknown, risk)
    else:
        found = METRICS[metric](risk, window)
    uncertainty = found.uncertainty
    lower, upper = uncertainty.limits(normal_quantile(level))
    n_cases = window.weights.count(window.case)
    n_controls = window.weights.count(window.control)
    has_lone_subject = metric == "auc" and min(n_cases, n_controls) <= 1
    return Measure(
        metric,
        uncertainty.estimate,
        np.nan if has_lone_subject or uncertainty.estimate in (0, 1) else uncertainty.se,
        lower,
        upper,
        level,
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
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = window.mass * window.case, window.mass * window.control
    controls_below, cases_above = _share_below(rank, controls), 1 - _share_below(rank, cases)
    estimate = float((controls_below * cases).sum() / cases.sum())
    # To first order, the ratio of sums over pairs moves as the weighted mean of these terms.
    terms = np.where(
        window.case,
        (controls_below - estimate) * (window.n / cases.sum()),
        (cases_above - estimate) * (window.n / controls.sum()),
    )
    influence = without_rounding(window.mean(terms)[1], estimate)
    se = window.weights.standard_error(influence)

    n_cases = window.weights.effective_size(window.weight * window.case)
    n_controls = window.weights.effective_size(window.weight * window.control)
    if _are_few(min(n_cases, n_controls) * min(estimate, 1 - estimate)):
        uncertainty = Uncertainty(estimate, se, True, ScoreInterval(n_cases, n_controls))
        return _Estimate(uncertainty, influence, rank)
    # A group whose risks are all tied adds nothing to the standard error.
    groups = [(window.case, n_cases), (window.control, n_controls)]
    tied = [size for members, size in groups if _are_tied(rank, members)]
    least_width = UnseenShare(min(tied)) if tied else None
    return _Estimate(Uncertainty(estimate, se, False, least_width), influence, rank)


def _are_tied(rank: np.ndarray, members: np.ndarray) -> bool:
    return not (members & (rank != rank[members.argmax()])).any()


def _share_below(rank: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """For each subject, the share of the weight that ranks lower, with ties counting a half."""
    at_rank = np.bincount(rank, weight)
    up_to_rank = np.cumsum(at_rank)
    return ((up_to_rank - at_rank / 2) / up_to_rank[-1])[rank]


def _brier(risk: np.ndarray, window: Window) -> _Estimate:
    error = (window.case - risk) ** 2
    mean, influence = window.mean(error)
    estimate = min(mean, 1.0)  # whatever the rounding
    influence = without_rounding(influence, estimate)
    se = window.weights.standard_error(influence)

    # Set the errors' spread against that of one subject whom the boldest risk gets wrong.
    worst = max(risk.max(), 1 - risk.min()) ** 2 if se > 0 else 1.0
    best = (1 - np.sqrt(worst)) ** 2
    spread = window.weights.repeated(~window.lost * (error - estimate) ** 2).sum()
    if se > 0 and not _are_few(spread / max(worst - estimate, estimate - best) ** 2):
        return _Estimate(Uncertainty(estimate, se), influence, risk)
    least_width = UnseenShare(window.n_known, best, worst)
    return _Estimate(Uncertainty(estimate, se, True, least_width), influence, risk)


def _are_few(errors: float) -> bool:
    """Rounding must not decide: whole numbers of errors are common."""
    return bool(errors < FEW - 1e-9)


METRICS = {"auc": _auc, "brier": _brier}
