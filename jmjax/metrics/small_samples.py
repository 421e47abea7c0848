"""Limits that do not rest on a standard error, for samples that are too thin to give one.

A sample in which hardly any case is misranked, or hardly any risk is far wrong, has a small
standard error just because it has not yet met such subjects.
"""

import math
from dataclasses import dataclass

from jmjax.metrics.intervals import Limits

FEW = 3.0  # the subjects' worth of errors under which a standard error is not trusted
ALMOST_ONE = 1 - 1e-15  # at 1 itself the variance is 0, which gives a false root


@dataclass(frozen=True)
class ScoreInterval:
    """Newcombe's interval: the AUCs whose Hanley-McNeil variance makes the estimate plausible.

    Attributes
    ----------
    n_cases, n_controls
        The groups' effective sizes.
    """

    n_cases: float
    n_controls: float

    def limits(self, estimate: float, critical: float) -> Limits:
        """The limits at a normal critical value. The variance is symmetric about a half."""
        lower = self._lower(estimate, critical)
        upper = 1 - self._lower(1 - estimate, critical)
        return Limits(lower, upper)

    def _lower(self, estimate: float, critical: float) -> float:
        from scipy.optimize import brentq

        def excess(auc: float) -> float:
            return estimate - auc - critical * math.sqrt(self._variance(auc))

        highest = min(estimate, ALMOST_ONE)
        return brentq(excess, 0, highest) if excess(highest) < 0 else estimate

    def _variance(self, auc: float) -> float:
        # The formula spreads one group more than the other. It is safer if that is the smaller.
        smaller, larger = sorted([max(self.n_cases, 1), max(self.n_controls, 1)])
        narrow, wide = sorted([auc / (1 + auc), (1 - auc) / (2 - auc)])
        pairs = 1 + (smaller - 1) * narrow + (larger - 1) * wide
        return auc * (1 - auc) * pairs / (smaller * larger)


@dataclass(frozen=True)
class UnseenShare:
    """How far a mean could move for a kind of subject that `n` draws happened to miss.

    Their share is at most the exact binomial limit for 0 of n.

    Attributes
    ----------
    n
        The effective number of subjects.
    least, most
        The bounds on the missed subjects' values.
    """

    n: float
    least: float = 0.0
    most: float = 1.0

    def limits(self, estimate: float, critical: float) -> Limits:
        """The limits at a normal critical value."""
        from scipy.special import log_ndtr

        share = -math.expm1(log_ndtr(-critical) / self.n)
        lower = estimate - share * (estimate - self.least)
        upper = estimate + share * (self.most - estimate)
        return Limits(lower, upper)


LeastWidth = ScoreInterval | UnseenShare


def exact_limits(share: float, n: float, level: float) -> Limits:
    """Clopper and Pearson's limits for a binomial share.

    Parameters
    ----------
    share, n
        The share observed, and of how many. That may be an effective number.
    level
        The confidence of the interval.

    Returns
    -------
    Limits
        The interval.
    """
    from scipy.special import betaincinv

    tail = (1 - level) / 2
    events = share * n
    others = (1 - share) * n
    lower = betaincinv(events, others + 1, tail) if events > 0 else 0
    upper = betaincinv(events + 1, others, 1 - tail) if others > 0 else 1
    return Limits(float(lower), float(upper))


def recovered_limits(
    first: float, first_limits: Limits, second: float, second_limits: Limits, correlation: float
) -> Limits:
    """Limits for ``first - second`` from each one's own, by Newcombe's square-and-add method.

    Parameters
    ----------
    first, first_limits, second, second_limits
        Two estimates between 0 and 1, each with its limits.
    correlation
        Between the estimates.

    Returns
    -------
    Limits
        The interval, cut at -1 and 1.
    """

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    below = margin(first - first_limits.lower, second_limits.upper - second)
    above = margin(first_limits.upper - first, second - second_limits.lower)
    difference = first - second
    return Limits(max(difference - below, -1), min(difference + above, 1))
