"""Comparing fits of the same data."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import pandas as pd

from jmjax.errors import ModelError
from jmjax.results.base import Result
from jmjax.results.fit import Fit
from jmjax.results.wald import Test

Name = TypeVar("Name", bound=Hashable)
CLEARLY_LOWER = 0.02  # in log-likelihood


def check_comparable(results: Mapping[Name, Result]) -> None:
    """Refuse anything but named results of one kind, on the same data."""
    if not isinstance(results, Mapping) or not results:
        raise ModelError(
            "Give results by name, as in jm.compare({'cubic': fit1, 'quadratic': fit2})."
        )
    kinds = {type(result) for result in results.values()}
    if len(kinds) > 1 or not issubclass(kinds.pop(), Result):
        raise ModelError("Compare fits with fits, or posteriors with posteriors.")
    _check_same_data(results)


def compare_fits(fits: Mapping[Name, Fit]) -> pd.DataFrame:
    """`jm.compare`, for fits."""
    check_comparable(fits)
    columns = ["loglik", "n_parameters", "aic", "bic", "converged"]
    if any(fit.sample.weighting == "sampling" for fit in fits.values()):
        columns.insert(2, "effective_parameters")
    rows = [[getattr(fit, column) for column in columns] for fit in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="model"), columns)
    for name in ("aic", "bic"):
        table[name] = table[name].where(table["converged"])
        table.insert(table.shape[1] - 1, f"delta_{name}", table[name] - table[name].min())
    return table


def likelihood_ratio_test(null: Fit, alternative: Fit) -> Test:
    """Test a model against a larger one in which it is nested.

    The chi-squared reference does not hold for the number of classes: see `jm.checks`. For a
    variance of 0 it is conservative.

    Parameters
    ----------
    null, alternative
        Converged fits of the same data, the smaller model first.

    Returns
    -------
    Test
        The chi-squared ``statistic``, its ``df`` and ``p``.
    """
    _check_same_data({"null": null, "alternative": alternative})
    if not (null.converged and alternative.converged):
        raise ModelError("A likelihood-ratio test needs two fits that converged.")
    if type(null.model) is not type(alternative.model):
        raise ModelError("Models of different families are not nested. Use jm.compare.")
    if null.mixture.n_classes != alternative.mixture.n_classes:
        raise ModelError("To test the number of classes, use jm.checks.number_of_classes.")
    if "sandwich" in (null.errors, alternative.errors):
        raise ModelError(
            "With sandwich standard errors the ratio is not chi-squared. Use fit.wald."
        )
    gain = alternative.loglik - null.loglik
    df = alternative.n_parameters - null.n_parameters
    if df <= 0:
        raise ModelError(
            "The null must have fewer parameters than the alternative, and come first."
        )
    if gain < -CLEARLY_LOWER:
        raise ModelError(
            f"The larger model is {-gain:.2f} lower, so it is not at its maximum or does not hold "
            "the null. Refit it with init=null."
        )
    return Test.of(2 * max(gain, 0), df)


def _check_same_data(results: Mapping[Name, Result]) -> None:
    if len({result.sample.digest for result in results.values()}) > 1:
        seen = "; ".join(f"{name}: {x.sample.describe()[0]}" for name, x in results.items())
        weighted = any(result.sample.weighting != "none" for result in results.values())
        data = "scores and events, with the same weights" if weighted else "scores and events"
        raise ModelError(f"These are not models of the same {data} ({seen}).")
