"""Paired differences between two models' AUCs or Brier scores."""

import math

import numpy as np

from jmjax.errors import DataError
from jmjax.metrics.intervals import without_rounding
from jmjax.metrics.results import Difference, Measure
from jmjax.metrics.uncertainty import PairedUncertainty
from jmjax.results.base import normal_quantile

MOST_CRITICAL = 37.0  # a normal tail past this is too small for a float


def difference(a: Measure, b: Measure) -> Difference:
    """Compare two models' AUCs, or Brier scores, on the same subjects.

    ::

        estimate = a - b,    se = sd(influence_a - influence_b) / sqrt(n)

    Parameters
    ----------
    a, b : Measure
        Both from `auc` or both from `brier`, with the same time, status, horizon, cause and
        weights.

    Returns
    -------
    Difference
        With limits at the level of `a`, and the two-sided p-value that agrees with them. Where
        either measure rests on few errors, the limits are widened to allow for that.
    """
    if a.metric != b.metric:
        raise DataError(f"A difference needs one metric, but got {a.metric} and {b.metric}.")
    if not a._window.is_same(b._window):
        raise DataError(
            "A paired difference needs the same subjects in the same order, "
            "with the same horizon, cause and weights."
        )

    first = a._uncertainty
    second = b._uncertainty
    estimate = a.estimate - b.estimate
    influence = without_rounding(a.influence - b.influence, max(a.estimate, b.estimate))
    se = a._window.weights.standard_error(influence)

    is_thin = first.is_thin or second.is_thin
    if se == 0:
        # One rule under two names has no difference. Two rules may agree on a sample by chance.
        is_one_rule = first.se > 0 and np.array_equal(a._scored, b._scored)
        is_thin = not is_one_rule and (is_thin or first.se == 0 or estimate != 0)
    uncertainty = PairedUncertainty(first, second, se, is_thin)
    limits = uncertainty.limits(normal_quantile(a.level))
    return Difference(
        metric=a.metric,
        estimate=estimate,
        se=np.nan if np.isnan(a.se) and np.isnan(b.se) else se,
        lower=limits.lower,
        upper=limits.upper,
        level=a.level,
        p=_p_value(estimate, uncertainty),
        reason=a.reason,
        influence=influence,
        _uncertainty=uncertainty,
    )


def _p_value(estimate: float, uncertainty: PairedUncertainty) -> float:
    """One minus the level at which the interval reaches 0."""
    from scipy.optimize import brentq

    if estimate == 0:
        return 1.0
    critical = math.inf if uncertainty.se == 0 else abs(estimate) / uncertainty.se

    def clearance(critical: float) -> float:
        limits = uncertainty.limits(critical)
        return limits.lower if estimate > 0 else -limits.upper

    if uncertainty.is_thin:
        critical = min(critical, MOST_CRITICAL)
        if clearance(0) <= 0:
            return 1.0
        if clearance(critical) < 0:
            critical = brentq(clearance, 0, critical)
    return math.erfc(critical / math.sqrt(2))
