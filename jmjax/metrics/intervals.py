"""Standard errors, confidence limits and simultaneous bands from influence values."""

import numpy as np

from jmjax.predictions.intervals import PROBABILITY, limits_within
from jmjax.results.base import normal_quantile

BAND_DRAWS = 20_000  # leaves a Monte Carlo error of about 0.01 on a 95% critical value


def standard_error(influence: np.ndarray) -> float:
    """The standard deviation of the influence values over the root of their number."""
    n = len(influence)
    return float(influence.std(ddof=1) / np.sqrt(n)) if n > 1 else np.nan


def simultaneous_critical_value(influence: np.ndarray, level: float, seed: int) -> float:
    """The quantile of ``max |Z|``, with Z normal and correlated as the rows of `influence` are.

    That is the law which Gaussian multipliers on the subjects give (Blanche et al., 2015),
    without a draw for every subject. Rows that are NaN or all zero have no part in it.
    """
    pointwise = normal_quantile(level)
    varying = influence[np.linalg.norm(influence, axis=1) > 0]
    if len(varying) < 2:
        return pointwise
    # The symmetric root exists for a singular matrix too, and is unique, so a seed gives the
    # same band whatever signs the eigenvectors come with.
    values, vectors = np.linalg.eigh(np.corrcoef(varying))
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    draws = root @ np.random.default_rng(seed).standard_normal((len(varying), BAND_DRAWS))
    return max(pointwise, float(np.quantile(np.abs(draws).max(axis=0), level)))


def probability_limits(estimate: float, se: float, critical: float) -> tuple[float, float]:
    """Limits that are symmetric on the logit scale, and so stay between 0 and 1."""
    lower, upper = limits_within(np.asarray(estimate), np.asarray(critical * se), *PROBABILITY)
    return float(lower), float(upper)


def difference_limits(estimate: float, se: float, critical: float) -> tuple[float, float]:
    """Symmetric limits for a difference of two probabilities, cut at -1 and 1."""
    lower, upper = np.clip([estimate - critical * se, estimate + critical * se], -1, 1)
    return float(lower), float(upper)
