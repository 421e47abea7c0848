"""Checking a likelihood's quadratures against finer ones."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jmjax.log_likelihood import Likelihood
from jmjax.models.mixture import Fineness

# How far the next finer rule may move the log-likelihood. The true errors are under twice these.
TOTAL_ERROR = 0.005
SUBJECT_ERROR = 0.001
SEARCH_ERROR = 0.002  # the mean over subjects, with which modes can still be told apart
MOST_REFINEMENT = 3  # doublings of the nodes over times

LikelihoodAt = Callable[[Fineness], Likelihood]


@dataclass(frozen=True)
class QuadratureCheck:
    """The quadratures, each against the next finer one.

    Attributes
    ----------
    error
        How far the log-likelihood moves.
    refined
        The same quadratures if it, and each subject's part of it, barely move. Otherwise those at
        fault are finer, as far as they go.
    """

    error: float
    refined: Fineness


def check_quadratures(at: LikelihoodAt, fineness: Fineness, theta: np.ndarray) -> QuadratureCheck:
    """Compare each quadrature with the next finer one, at one point."""
    own = at(fineness)
    each_finer = own.mixture.finer()
    values = own.values(theta) if each_finer else None
    error = 0.0
    refined = fineness
    for finer in each_finer:
        gaps = at(finer).values(theta) - values
        total = abs(gaps @ own.weights)
        error += total
        total_holds = total <= TOTAL_ERROR * own.weights.mean() / len(each_finer)
        subjects_hold = abs(gaps).max() <= SUBJECT_ERROR
        can_be_checked = finer.effect_level < max(*own.mixture.effect_levels, 1)
        is_allowed = can_be_checked and finer.refinement <= MOST_REFINEMENT
        if is_allowed and not (total_holds and subjects_hold):
            refined = Fineness._make(map(max, refined, finer))
    return QuadratureCheck(error, refined)


def accurate_at(at: LikelihoodAt, theta: np.ndarray) -> tuple[Likelihood, float]:
    """The likelihood under quadratures that hold at one point, and its error there."""
    fineness = Fineness(refinement=0, effect_level=0)
    while True:
        check = check_quadratures(at, fineness, theta)
        if check.refined == fineness or np.isnan(check.error):
            return at(fineness), check.error
        fineness = check.refined


def fit_to_search(scout: Likelihood, theta: np.ndarray) -> Likelihood:
    """The scout, with as many nodes over the random effects as a search near theta needs.

    It stops at the level after the usual one, past which a search would take too long.
    """
    values = scout.values(theta)
    while scout.mixture.effect_level < 1:
        level = scout.mixture.effect_level + 1
        finer = scout.with_constants(scout.mixture.changed(effect_level=level))
        finer_values = finer.values(theta)
        if not abs(finer_values - values).mean() > SEARCH_ERROR:
            break
        scout, values = finer, finer_values
    return scout
