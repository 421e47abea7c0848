"""Who is a case by the horizon, and the weights that make up for those censored before it."""

import numpy as np


class Window:
    """Outcomes up to a horizon, with inverse Kaplan-Meier censoring weights.

    Events come before censorings at tied times. So someone censored exactly at the horizon is
    known to be event-free through it, and everyone whose outcome is known has the weight
    ``1 / G(min(time, horizon)-)``. Unlike ``1 / G(horizon)``, that exists when a study closes at
    the horizon.
    """

    def __init__(self, time: np.ndarray, status: np.ndarray, horizon: float, cause: int) -> None:
        self.n = len(time)
        self.lost = (status == 0) & (time < horizon)
        self.case = (status == cause) & (time <= horizon)
        self.control = ~self.lost & ~self.case
        # Without losses every outcome is known, even if all came before the horizon.
        self.beyond_follow_up = bool(self.lost.any() and time.max() < horizon)

        distinct, self._step = np.unique(np.minimum(time, horizon), return_inverse=True)
        self._n_steps = len(distinct)
        self._n_later = self._sum_later(np.ones(self.n))
        n_lost = np.bincount(self._step, self.lost, self._n_steps)
        self._hazard = n_lost / np.maximum(n_lost + self._n_later, 1)
        uncensored_before = np.cumprod(np.append(1.0, 1 - self._hazard[:-1]))
        self.weight = ~self.lost / uncensored_before[self._step]

    @property
    def reason(self) -> str:
        """Why accuracy cannot be measured here; empty if it can."""
        if self.n == 0:
            return "nobody is at risk"
        if self.beyond_follow_up:
            return "nobody is followed to the horizon"
        if not self.case.any():
            return "no cases by the horizon"
        return "" if self.control.any() else "no controls at the horizon"

    def mean(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted mean of one value a subject, and each subject's influence on it.

        The influence is ``W_i v_i - mean + integral Q(u) dM_i(u)``, where the integral allows
        for estimating G: M_i is the censoring martingale, and Q(u) the mean of ``W v`` among
        those followed past u. It is the exact derivative of the estimate, ties included.
        """
        weighted = self.weight * values
        estimate = float(weighted.mean())
        mean_later = self._sum_later(weighted) / np.maximum(self._n_later, 1)
        expected = mean_later * self._hazard
        expected_before = np.cumsum(expected) - expected
        # Only the censored are still at risk of censoring at their own time.
        martingale = self.lost * (mean_later - expected)[self._step] - expected_before[self._step]
        return estimate, weighted - estimate + martingale

    def _sum_later(self, values: np.ndarray) -> np.ndarray:
        """At each distinct time, the sum over the subjects followed past it."""
        at_time = np.bincount(self._step, values, self._n_steps)
        return np.cumsum(at_time[::-1])[::-1] - at_time
