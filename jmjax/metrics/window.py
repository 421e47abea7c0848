"""Who is a case by the horizon, and the weights that make up for those censored before it."""

from typing import NamedTuple

import numpy as np

from jmjax.metrics.weights import Weights

SAME_MASS = 1e-9  # weights in two units differ by this share at most, once they are scaled


class Mean(NamedTuple):
    """What `Window.mean` finds.

    Attributes
    ----------
    estimate
        The weighted mean.
    influence
        Each subject's influence on it.
    """

    estimate: float
    influence: np.ndarray


class Window:
    """Outcomes up to a horizon, with inverse Kaplan-Meier censoring weights.

    Events come before censorings at tied times. So someone censored exactly at the horizon is
    known to be event-free through it, and everyone whose outcome is known has the weight
    ``1 / G(min(time, horizon)-)``. Unlike ``1 / G(horizon)``, that exists when a study closes at
    the horizon.

    Parameters
    ----------
    time, status, horizon, cause
        As in `auc`.
    weights
        The rows' own sampling weights or counts.

    Attributes
    ----------
    n
        The number of subjects.
    case, control, lost
        Masks that split the rows. The lost were censored before the horizon.
    weight, mass
        Each row's censoring weight, and that times its own. The masses add up to `n`.
    beyond_follow_up
        Whether some were lost, and nobody was followed to the horizon.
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

        # G falls in steps, one at each distinct time of loss.
        loss_times = np.unique(time[self.lost])
        self._step = _n_earlier(loss_times, time)
        self._n_steps = len(loss_times) + 1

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
            and np.allclose(self.mass, other.mass, rtol=SAME_MASS, atol=0)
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

    def mean(self, values: np.ndarray) -> Mean:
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
        influence = self.weight * values - estimate + martingale
        return Mean(estimate, self.weights.weighted(influence))

    def _sum_later(self, values: np.ndarray) -> np.ndarray:
        """At each time of censoring, the sum over the subjects followed past it."""
        at_time = np.bincount(self._step, values, self._n_steps)
        return np.append(np.cumsum(at_time[:0:-1])[::-1], 0.0)


def _n_earlier(loss_times: np.ndarray, time: np.ndarray) -> np.ndarray:
    """How many of the sorted times of loss come before each time."""
    counts = np.full(len(time), len(loss_times))
    early = np.flatnonzero(time <= loss_times.max(initial=-np.inf))
    ascending = early[np.argsort(time[early])]  # a search is much quicker in order
    counts[ascending] = np.searchsorted(loss_times, time[ascending])
    return counts
