"""`jm.compare`, for fits and for posteriors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from jmjax.bayes.loo import compare_posteriors
from jmjax.bayes.posterior import Posterior
from jmjax.data.cohort import Cohort
from jmjax.errors import InputError, warn
from jmjax.fitting.common_scale import markers_to_recast, recast
from jmjax.fitting.quadratures import accurate_at
from jmjax.fitting.search import Search
from jmjax.links import Link
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.results.base import Result
from jmjax.results.comparison import Name, check_comparable, cohort_of, compare_fits
from jmjax.results.fit import Fit


@numerical
def compare(results: Mapping[Name, Result], cohort: Cohort | None = None) -> pd.DataFrame:
    """A table of criteria for models of the same scores and events, of either family.

    Where the models give discrete scores different links, the criteria use the probability of the
    scores: a continuous link is taken as `Rounded`, at its own estimates. Where one model censors
    scores that are otherwise continuous, all do.

    Parameters
    ----------
    results
        Fits by name, or posteriors by name.
    cohort
        The data of loaded results, unless another of the results holds them. Fits need it only if
        their links differ.

    Returns
    -------
    pandas.DataFrame
        Fits get their log-likelihood, AIC and BIC, in the order given. If their links differ, the
        criteria are those of a further column, ``discrete_loglik``. With sampling weights they
        count ``effective_parameters``. Posteriors are ranked by ``elpd_loo``, the expected log
        predictive density of a subject left out; ``unreliable`` counts the subjects whose Pareto
        k is over 0.7.
    """
    check_comparable(results)
    fits = {name: result for name, result in results.items() if isinstance(result, Fit)}
    posteriors = {name: result for name, result in results.items() if isinstance(result, Posterior)}
    mixtures = [result.mixture for result in results.values()]
    to_recast = dict(zip(results, markers_to_recast(mixtures), strict=True))

    def judge(name: Name) -> Likelihood | None:
        return _on_common_scale(name, results, to_recast[name], cohort) if to_recast[name] else None

    if posteriors:
        return compare_posteriors(posteriors, cohort, {name: judge(name) for name in posteriors})

    logliks = {}
    for name, fit in fits.items():
        try:
            if likelihood := judge(name):
                logliks[name] = likelihood.values(fit.theta) @ likelihood.weights
        except InputError as error:
            warn(f"The criteria of {name!r} are blank. {error}", stacklevel=3)
            logliks[name] = np.nan
    if not logliks:
        return compare_fits(fits)
    return compare_fits(fits, {name: fit.loglik for name, fit in fits.items()} | logliks)


def _on_common_scale(
    name: Name,
    results: Mapping[Name, Result],
    markers: Mapping[str, list[Link]],
    given: Cohort | None,
) -> Likelihood | None:
    """The likelihood by which to judge a result, if its own will not do."""
    result = results[name]
    try:
        cohort = cohort_of(name, results, given)
        mixture = recast(result.mixture, markers, cohort)
    except InputError as error:
        reason = "Links that differ are compared on the scores' probabilities."
        raise type(error)(f"{reason} {error}") from None
    if mixture is result.mixture:
        return None
    theta = result.theta if isinstance(result, Fit) else mixture.pack(dict(result.params))
    return accurate_at(Search(mixture, cohort).likelihood, theta)[0]
