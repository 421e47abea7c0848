"""Who is a case by the horizon, and the weights that make up for those censored before it."""

import numpy as np

from jmjax.metrics.weights import Weights


class Window:
    """Outcomes up to a horizon, with inverse Kaplan-Meier censoring weights.

    Events come before censorings at tied times. So someone censored exactly at the horizon is
    known to be event-free through it, and everyone whose outcome is known has the weight
    ``1 / G(min(time, horizon)-)``. Unlike ``1 / G(horizon)``, that exists when a study closes at
    the horizon. `mass` is that weight times the row's own, and adds up to `n`.
    """

    def __init__(
        self, time: np.ndarray, status: np.ndarray, horizon: float, cause: int, weights: Weights
    ) -> None:
        self.time = time
        self.status = status
        self.horizon = horizon
        self.cause = cause
        self.weights = weights
        self.n = weights.count()
        self.lost = (status == 0) & (time < horizon)
        self.case = (status == cause) & (time <= horizon)
        self.control = ~self.lost & ~self.case
        # Without losses every outcome is known, even if all came before the horizon.
        self.beyond_follow_up = bool(self.lost.any() and time.max() < horizon)

        self._step, self._n_steps = _steps(time, self.lost)
        own_mass = weights.repeated(weights.weighted(np.ones(len(time))))
        later = self._sum_later(own_mass)
        self._later = np.where(later > 0, later, 1)  # as a divisor
        lost = np.bincount(self._step, own_mass * self.lost, self._n_steps)
        self._hazard = lost / np.where(lost > 0, lost + later, 1)
        uncensored_before = np.cumprod(np.append(1.0, 1 - self._hazard[:-1]))
        self.weight = ~self.lost / uncensored_before[self._step]
        self.mass = self.weight * own_mass

    def among(self, rows: np.ndarray) -> "Window":
        """The window of some rows, with their own censoring weights."""
        weights = self.weights.take(rows)
        return Window(self.time[rows], self.status[rows], self.horizon, self.cause, weights)

    def is_same(self, other: "Window") -> bool:
        """Whether another window has these subjects, outcomes and weights."""
        return other is self or (
            np.array_equal(self.case, other.case)
            and np.array_equal(self.weights.copies, other.weights.copies)
            and np.allclose(self.mass, other.mass, rtol=1e-9, atol=0)
        )

    @property
    def n_known(self) -> float:
        """The effective number of subjects whose outcome is known."""
        return self.weights.effective_size(~self.lost)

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
        A sampling weight, scaled to a mean of 1, multiplies it.
        """
        weighted = self.mass * values
        estimate = float(weighted.sum() / self.mass.sum())
        mean_later = self._sum_later(weighted) / self._later
        expected = mean_later * self._hazard
        expected_before = np.cumsum(expected) - expected
        # Only the censored are still at risk of censoring at their own time.
        martingale = self.lost * (mean_later - expected)[self._step] - expected_before[self._step]
        return estimate, self.weights.weighted(self.weight * values - estimate + martingale)

    def _sum_later(self, values: np.ndarray) -> np.ndarray:
        """At each time of censoring, the sum over the subjects followed past it."""
        at_time = np.bincount(self._step, values, self._n_steps)
        return np.append(np.cumsum(at_time[:0:-1])[::-1], 0.0)


def _steps(time: np.ndarray, lost: np.ndarray) -> tuple[np.ndarray, int]:
    """How many distinct times of censoring come before each time, and one more than there are."""
    censorings = np.unique(time[lost])
    step = np.full(len(time), len(censorings))
    early = np.flatnonzero(time <= censorings.max(initial=-np.inf))
    ascending = early[np.argsort(time[early])]  # a search is much quicker in order
    step[ascending] = np.searchsorted(censorings, time[ascending])
    return step, len(censorings) + 1
