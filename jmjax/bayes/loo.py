"""Ranking posteriors by how well they predict a subject left out."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from jmjax.bayes.posterior import Posterior, require_arviz
from jmjax.data.cohort import Cohort
from jmjax.data.tables import places_of_ids
from jmjax.errors import ModelError
from jmjax.log_likelihood import Likelihood
from jmjax.results.comparison import cohort_of

Name = TypeVar("Name", bound=Hashable)

UNRELIABLE_K = 0.7
FEWEST_DRAWS = 25  # a fifth of them make the tail, which needs five
SUBJECTS_AT_A_TIME = 1000
CONSTANT = 1e-10  # the range of log-ratios that differ by rounding alone


@dataclass(frozen=True)
class _LeftOut:
    """For each subject: the log predictive density without them and with them, and Pareto's k."""

    elpd: np.ndarray
    within_sample: np.ndarray
    pareto_k: np.ndarray


class _Smoothed(NamedTuple):
    """Normalised log-weights ``[subject, draw]``, and each subject's Pareto k."""

    log_weights: np.ndarray
    pareto_k: np.ndarray


def compare_posteriors(
    posteriors: Mapping[Name, Posterior],
    cohort: Cohort | None,
    judged_by: Mapping[Name, Likelihood | None],
) -> pd.DataFrame:
    """Pareto-smoothed importance sampling over subjects, best model first. See `jm.compare`.

    A posterior is judged by its own likelihood, unless `judged_by` has another for it.
    """
    if not all(posterior.statistics for posterior in posteriors.values()):
        raise ModelError("Leaving one subject out needs posteriors, not draws from the prior.")
    if any(len(posterior.draws) < FEWEST_DRAWS for posterior in posteriors.values()):
        raise ModelError(
            f"Leaving one subject out needs {FEWEST_DRAWS} or more draws. Extend them."
        )
    cohorts = {name: cohort_of(name, posteriors, cohort) for name in posteriors}
    first = next(iter(cohorts.values()))
    places = {name: places_of_ids(first.ids, own.ids) for name, own in cohorts.items()}
    if any((own < 0).any() for own in places.values()):
        raise ModelError("The cohorts must give the subjects the same ids, to pair them.")

    weights = first.likelihood_weights
    n_alike = weights if first.weights_are_counts else np.ones(len(first))
    elpd = {}
    rows = {}
    for name, posterior in posteriors.items():
        left_out = _leave_each_out(posterior, cohorts[name], judged_by[name])
        elpd[name] = left_out.elpd[places[name]]
        is_unreliable = left_out.pareto_k[places[name]] > UNRELIABLE_K
        rows[name] = {
            "elpd_loo": weights @ elpd[name],
            "se": _se_of_sum(elpd[name], first),
            "p_loo": weights @ (left_out.within_sample[places[name]] - elpd[name]),
            "unreliable": int(np.ceil(n_alike @ is_unreliable)),
            "converged": posterior.converged,
        }
    table = pd.DataFrame.from_dict(rows, "index").sort_values("elpd_loo", ascending=False)
    gaps = [elpd[table.index[0]] - elpd[name] for name in table.index]
    table.insert(2, "elpd_difference", [weights @ gap for gap in gaps])
    table.insert(3, "se_difference", [_se_of_sum(gap, first) for gap in gaps])
    return table.rename_axis("model")


def _leave_each_out(posterior: Posterior, cohort: Cohort, judge: Likelihood | None) -> _LeftOut:
    from scipy.special import logsumexp

    require_arviz()
    loglik = posterior.pointwise_loglik(cohort).reshape(-1, len(cohort)).T
    n_draws = loglik.shape[1]
    judged = loglik
    if judge is not None:
        judged = np.apply_along_axis(judge.values, 2, posterior.chain_draws).reshape(n_draws, -1).T
    efficiency = np.fmin(posterior.diagnostics["ess_bulk"].mean() / n_draws, 1.0)
    # A subject takes their whole sampling weight with them, but only one of a count.
    removed = cohort.likelihood_weights
    if cohort.weights_are_counts:
        removed = removed.clip(max=1)

    # A subject with no score and no event has the same likelihood at every draw, and no tail.
    result = _LeftOut(judged[:, 0].copy(), judged[:, 0].copy(), np.zeros(len(cohort)))
    varying = np.flatnonzero(removed * np.ptp(loglik, axis=1) > CONSTANT)
    for first in range(0, len(varying), SUBJECTS_AT_A_TIME):
        own = varying[first : first + SUBJECTS_AT_A_TIME]
        smoothed = _smoothed(-removed[own, None] * loglik[own], efficiency)
        result.elpd[own] = logsumexp(smoothed.log_weights + judged[own], axis=1)
        result.within_sample[own] = logsumexp(judged[own], axis=1) - np.log(n_draws)
        result.pareto_k[own] = smoothed.pareto_k
    return result


@np.errstate(all="ignore")  # the Pareto fit overflows harmlessly
def _smoothed(log_ratios: np.ndarray, efficiency: float) -> _Smoothed:
    arviz = require_arviz()
    if arviz.__version__.startswith("0."):
        return _Smoothed(*arviz.psislw(log_ratios, efficiency))
    from arviz_stats.base import array_stats

    return _Smoothed(*array_stats.psislw(-log_ratios, efficiency))  # which takes log-likelihoods


def _se_of_sum(terms: np.ndarray, cohort: Cohort) -> float:
    centred = terms - np.average(terms, weights=cohort.likelihood_weights)
    return float(np.sqrt(cohort.variance_weights @ centred**2))
