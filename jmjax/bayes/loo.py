"""Ranking posteriors by how well they predict a subject left out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jmjax.bayes.posterior import Posterior, require_arviz
from jmjax.data.cohort import Cohort
from jmjax.data.tables import places_of_ids
from jmjax.errors import DataError, InputError, ModelError
from jmjax.models.binding import check_cohort
from jmjax.results.base import Result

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


def compare_posteriors(posteriors: Mapping[Any, Any], cohort: Cohort | None) -> pd.DataFrame:
    """Pareto-smoothed importance sampling over subjects, best model first. See `jm.compare`."""
    if not all(posterior.statistics for posterior in posteriors.values()):
        raise ModelError("Leaving one subject out needs posteriors, not draws from the prior.")
    if any(posterior.theta_draws[..., 0].size < FEWEST_DRAWS for posterior in posteriors.values()):
        raise ModelError(
            f"Leaving one subject out needs {FEWEST_DRAWS} or more draws. Extend them."
        )
    cohorts = {name: _cohort_of(name, posteriors, cohort) for name in posteriors}
    first = next(iter(cohorts.values()))
    places = {name: places_of_ids(first.ids, own.ids) for name, own in cohorts.items()}
    if any((own < 0).any() for own in places.values()):
        raise ModelError("The cohorts must give the subjects the same ids, to pair them.")

    weights = first.likelihood_weights
    n_alike = weights if first.weights_are_counts else np.ones(len(first))
    elpd, rows = {}, {}
    for name, posterior in posteriors.items():
        left_out = _leave_each_out(posterior, cohorts[name])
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


def is_data_of(result: Result, cohort: Cohort) -> bool:
    """`was_fitted_to`, for a cohort that may not even have the model's columns."""
    check_cohort(cohort)
    try:
        return result.was_fitted_to(cohort)
    except InputError:
        return False


def _cohort_of(name: Any, posteriors: Mapping[Any, Posterior], given: Cohort | None) -> Cohort:
    """A posterior's data: its own or, once loaded, whichever cohort at hand it was fitted to."""
    posterior = posteriors[name]
    if posterior.cohort is not None:
        return posterior.training_cohort()
    for cohort in (given, *(other.cohort for other in posteriors.values())):
        if cohort is not None and is_data_of(posterior, cohort):
            return posterior.training_cohort(cohort)
    if given is not None:
        raise DataError(
            f"This is not the cohort that {name!r} was fitted to: its scores, events, covariates "
            "or weights differ. Pass one that has the columns of every model."
        )
    raise DataError(
        f"{name!r} was loaded, so it holds no subjects' data. Pass the cohort that it was fitted "
        "to: jm.compare(results, cohort)."
    )


def _leave_each_out(posterior: Posterior, cohort: Cohort) -> _LeftOut:
    from scipy.special import logsumexp

    require_arviz()
    loglik = posterior.pointwise_loglik(cohort).reshape(-1, len(cohort)).T
    n_draws = loglik.shape[1]
    efficiency = np.fmin(posterior.diagnostics["ess_bulk"].mean() / n_draws, 1.0)
    # A subject takes their whole sampling weight with them, but only one of a count.
    removed = cohort.likelihood_weights
    if cohort.weights_are_counts:
        removed = removed.clip(max=1)

    # A subject with no score and no event has the same likelihood at every draw, and no tail.
    result = _LeftOut(loglik[:, 0].copy(), loglik[:, 0].copy(), np.zeros(len(cohort)))
    varying = np.flatnonzero(removed * np.ptp(loglik, axis=1) > CONSTANT)
    for first in range(0, len(varying), SUBJECTS_AT_A_TIME):
        own = varying[first : first + SUBJECTS_AT_A_TIME]
        log_weights, pareto_k = _smoothed(-removed[own, None] * loglik[own], efficiency)
        result.elpd[own] = logsumexp(log_weights + loglik[own], axis=1)
        result.within_sample[own] = logsumexp(loglik[own], axis=1) - np.log(n_draws)
        result.pareto_k[own] = pareto_k
    return result


@np.errstate(all="ignore")  # the Pareto fit overflows harmlessly
def _smoothed(log_ratios: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    """Normalised log-weights ``[subject, draw]``, and each subject's Pareto k."""
    arviz = require_arviz()
    if arviz.__version__.startswith("0."):
        return arviz.psislw(log_ratios, efficiency)
    from arviz_stats.base import array_stats

    return array_stats.psislw(-log_ratios, efficiency)  # which takes log-likelihoods


def _se_of_sum(terms: np.ndarray, cohort: Cohort) -> float:
    centred = terms - np.average(terms, weights=cohort.likelihood_weights)
    return float(np.sqrt(cohort.variance_weights @ centred**2))
