"""Confidence limits and simultaneous bands from influence values."""

from typing import NamedTuple

import numpy as np

from jmjax.predictions.intervals import PROBABILITY, limits_within
from jmjax.results.base import normal_quantile

BAND_DRAWS = 20_000  # leaves a Monte Carlo error of about 0.01 on a 95% critical value
NOISE = 1e-11  # influence values under this share of the estimate are floating-point noise


class Limits(NamedTuple):
    """The ends of an interval.

    Attributes
    ----------
    lower, upper
        Both are NaN if there is no estimate.
    """

    lower: float
    upper: float

    def widened_to(self, other: "Limits") -> "Limits":
        """The shortest interval that holds both."""
        return Limits(min(other.lower, self.lower), max(other.upper, self.upper))


def without_rounding(influence: np.ndarray, estimate: float) -> np.ndarray:
    """Read-only influence values, which are exactly 0 if only rounding sets them apart.

    Parameters
    ----------
    influence
        One value for each subject.
    estimate
        What they are the influence on.

    Returns
    -------
    numpy.ndarray
        The same values, or zeros.
    """
    if np.abs(influence).max(initial=0) <= NOISE * estimate:
        influence = np.zeros_like(influence)
    influence.flags.writeable = False
    return influence


def simultaneous_critical_value(
    influence: np.ndarray, level: float, seed: int, n_independent: int = 0
) -> float:
    """The quantile of ``max |Z|``, with Z normal and correlated as the rows of `influence` are.

    That is the law which Gaussian multipliers on the subjects give (Blanche et al., 2015),
    without a draw for every subject.

    Parameters
    ----------
    influence
        ``[estimate, subject]``. Rows that are NaN or all zero have no part in Z.
    level, seed
        The band's coverage, and the seed for the draws of Z.
    n_independent
        How many more elements Z has, for estimates whose correlation the sample cannot show.

    Returns
    -------
    float
        The critical value, which is never under the pointwise one.
    """
    pointwise = normal_quantile(level)
    lengths = np.linalg.norm(influence, axis=1)
    varying = influence[lengths > 0] / lengths[lengths > 0, None]
    correlation = np.eye(len(varying) + n_independent)
    correlation[: len(varying), : len(varying)] = varying @ varying.T
    if len(correlation) < 2:
        return pointwise

    # The symmetric root exists for a singular matrix too, and is unique, so a seed gives the
    # same band whatever signs the eigenvectors come with.
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    root = eigenvectors * np.sqrt(eigenvalues.clip(0)) @ eigenvectors.T
    draws = root @ np.random.default_rng(seed).standard_normal((len(root), BAND_DRAWS))
    largest = np.abs(draws).max(axis=0)
    return max(pointwise, float(np.quantile(largest, level)))


def probability_limits(estimate: float, se: float, critical: float) -> Limits:
    """Limits that are symmetric on the logit scale, and so stay between 0 and 1.

    Parameters
    ----------
    estimate, se
        The estimate and its standard error.
    critical
        How many standard errors to go out.

    Returns
    -------
    Limits
        The interval.
    """
    lower, upper = limits_within(np.asarray(estimate), np.asarray(critical * se), *PROBABILITY)
    return Limits(float(lower), float(upper))


def difference_limits(estimate: float, se: float, critical: float) -> Limits:
    """Symmetric limits for a difference of two probabilities, cut at -1 and 1.

    Parameters
    ----------
    estimate, se
        The estimate and its standard error.
    critical
        How many standard errors to go out.

    Returns
    -------
    Limits
        The interval.
    """
    lower, upper = np.clip([estimate - critical * se, estimate + critical * se], -1, 1)
    return Limits(float(lower), float(upper))
