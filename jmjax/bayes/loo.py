"""Ranking posteriors by how well they predict a subject left out."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jmjax.errors import ModelError


def compare_posteriors(posteriors: Mapping[Any, Any]) -> pd.DataFrame:
    """Pareto-smoothed importance sampling over subjects, best model first.

    ``unreliable`` counts the subjects whose Pareto k is over 0.7.
    """
    cohorts = [x.training_cohort() for x in posteriors.values()]
    if any(x.weights is not None for x in cohorts) or not all(
        x.statistics for x in posteriors.values()
    ):
        raise ModelError("Leaving one subject out needs posteriors, from cohorts with no weights.")
    if not all(np.array_equal(x.ids, cohorts[0].ids) for x in cohorts):
        raise ModelError("The cohorts must give the subjects the same ids, to pair them.")
    each, rows = {}, {}
    for name, posterior in posteriors.items():
        data = posterior.to_arviz()
        import arviz

        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Estimated shape parameter")  # counted below
            loo = arviz.loo(data, pointwise=True)
        old = arviz.__version__.startswith("0.")
        each[name] = np.asarray(loo.loo_i if old else loo.elpd_i)
        rows[name] = {
            "elpd_loo": each[name].sum(),
            "se": _se_of_sum(each[name]),
            "p_loo": float(loo.p_loo if old else loo.p),
            "unreliable": int((np.asarray(loo.pareto_k) > 0.7).sum()),
            "converged": posterior.converged,
        }
    table = pd.DataFrame.from_dict(rows, "index").sort_values("elpd_loo", ascending=False)
    gaps = [each[table.index[0]] - each[name] for name in table.index]
    table.insert(2, "elpd_difference", [gap.sum() for gap in gaps])
    table.insert(3, "se_difference", [_se_of_sum(gap) for gap in gaps])
    return table.rename_axis("model")


def _se_of_sum(terms: np.ndarray) -> float:
    return float(np.sqrt(len(terms) * terms.var()))
