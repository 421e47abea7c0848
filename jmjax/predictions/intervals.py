"""Confidence limits that stay in range, from a standard error or from draws."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from jmjax.errors import ModelError, warn
from jmjax.models.mixture import Mixture
from jmjax.predictions.options import Intervals
from jmjax.results.base import Result
from jmjax.results.fit import Fit


class Bounds(NamedTuple):
    """The lowest and the highest value that a quantity can take, for all rows or for each."""

    low: ArrayLike
    high: ArrayLike


REAL = Bounds(-np.inf, np.inf)
POSITIVE = Bounds(0.0, np.inf)
PROBABILITY = Bounds(0.0, 1.0)


@runtime_checkable
class Sampled(Protocol):
    """A posterior."""

    def thinned(self, most: int) -> np.ndarray:
        """Some of its draws of theta."""


def mixture_of(result: Result) -> Mixture:
    """The mixture of a fit or posterior, with a warning if it should not be relied on."""
    if not isinstance(result, Result):
        raise ModelError(f"Expected a Fit or a Posterior, not {type(result).__name__}.")
    if not result.converged:
        warn("These predictions come from a fit that did not converge.", stacklevel=3)
    return result.mixture


def parameter_draws(result: Result, chosen: Intervals) -> np.ndarray:
    """Values of theta, from a posterior or from a fit's normal approximation."""
    if not isinstance(result, Fit):
        assert isinstance(result, Sampled)
        return result.thinned(chosen.draws)
    root = result.covariance_root
    normal = np.random.default_rng(chosen.seed).normal(size=(chosen.draws, root.shape[1]))
    return result.theta + normal @ root.T


@np.errstate(invalid="ignore")  # between an infinite draw and a finite one
def limits_of_draws(values: np.ndarray, level: float) -> np.ndarray:
    """Quantiles over the first axis. A draw that could not be computed may lie in either tail."""
    failed = np.isnan(values)
    lower = np.quantile(np.where(failed, -np.inf, values), (1 - level) / 2, axis=0)
    upper = np.quantile(np.where(failed, np.inf, values), (1 + level) / 2, axis=0)
    limits = np.stack([lower, upper])
    return np.where(np.isinf(limits) & failed.any(0), np.nan, limits)


@np.errstate(all="ignore")  # all three scales are computed, and one is kept
def limits_within(
    value: np.ndarray, margin: np.ndarray, low: ArrayLike, high: ArrayLike
) -> np.ndarray:
    """Symmetric limits on the logit, log or plain scale, as the bounds require."""
    low, high = np.asarray(low), np.asarray(high)
    margins = np.stack([-margin, margin])
    above, below = value - low, high - value
    odds = above / below * np.exp(margins * (high - low) / (above * below))
    between = low + (high - low) / (1 + 1 / odds)
    from_low = low + above * np.exp(margins / above)
    from_high = high - below * np.exp(-margins / below)
    kinds = [np.isfinite(low) & np.isfinite(high), np.isfinite(low), np.isfinite(high)]
    limits = np.select(kinds, [between, from_low, from_high], value + margins)
    lower, upper = np.where((above == 0) | (below == 0), value + 0 * margins, limits)
    return np.stack([np.minimum(lower, value), np.maximum(upper, value)])  # despite rounding
