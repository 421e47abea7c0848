"""`jm.compare`, for fits and for posteriors."""

from collections.abc import Mapping

import pandas as pd

from jmjax.bayes.loo import compare_posteriors
from jmjax.bayes.posterior import Posterior
from jmjax.data.cohort import Cohort
from jmjax.results.base import Result
from jmjax.results.comparison import Name, check_comparable, compare_fits
from jmjax.results.fit import Fit


def compare(results: Mapping[Name, Result], cohort: Cohort | None = None) -> pd.DataFrame:
    """A table of criteria for models of the same scores and events, of either family.

    Parameters
    ----------
    results
        Fits by name, or posteriors by name.
    cohort
        The data of loaded posteriors, unless another of the results holds them.

    Returns
    -------
    pandas.DataFrame
        Fits get their log-likelihood, AIC and BIC, in the order given. With sampling weights the
        criteria count ``effective_parameters``. Posteriors are ranked by ``elpd_loo``, the
        expected log predictive density of a subject left out; ``unreliable`` counts the subjects
        whose Pareto k is over 0.7.
    """
    check_comparable(results)
    fits = {name: result for name, result in results.items() if isinstance(result, Fit)}
    posteriors = {name: result for name, result in results.items() if isinstance(result, Posterior)}
    return compare_fits(fits) if fits else compare_posteriors(posteriors, cohort)
