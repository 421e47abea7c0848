"""Comparing fits of the same data."""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import DataError, ModelError
from jmjax.links import Censored, Link
from jmjax.links.choice import MOST_ORDINAL_LEVELS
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


def cohort_of(name: Name, results: Mapping[Name, Result], given: Cohort | None) -> Cohort:
    """A result's data: its own or, once loaded, whichever cohort at hand it was fitted to."""
    result = results[name]
    if result.cohort is not None:
        return result.training_cohort()
    for cohort in (given, *(other.cohort for other in results.values())):
        if cohort is not None and result.was_fitted_to(cohort):
            return result.training_cohort(cohort)
    if given is not None:
        raise DataError(
            f"This is not the cohort that {name!r} was fitted to: its scores, events, covariates "
            "or weights differ. Pass one that has the columns of every model."
        )
    raise DataError(
        f"{name!r} was loaded, so it holds no subjects' data. Pass the cohort that it was fitted "
        "to: jm.compare(results, cohort)."
    )


def compare_fits(
    fits: Mapping[Name, Fit], discrete_logliks: Mapping[Name, float] | None = None
) -> pd.DataFrame:
    """`jm.compare`, for fits. The criteria use any log-likelihoods given, and else their own."""
    check_comparable(fits)
    columns = ["loglik", "n_parameters", "aic", "bic", "converged"]
    if any(fit.sample.weighting == "sampling" for fit in fits.values()):
        columns.insert(2, "effective_parameters")
    rows = [[getattr(fit, column) for column in columns] for fit in fits.values()]
    table = pd.DataFrame(rows, pd.Index(list(fits), name="model"), columns)
    if discrete_logliks is not None:
        table.insert(1, "discrete_loglik", list(discrete_logliks.values()))
        for name in ("aic", "bic"):
            table[name] += 2 * (table["loglik"] - table["discrete_loglik"])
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
    _check_same_scale(null, alternative)
    if set(null.model.falling or ()) != set(alternative.model.falling or ()):
        raise ModelError("The markers' directions differ, so the models are not nested.")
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


def _check_same_scale(null: Fit, alternative: Fit) -> None:
    """Refuse a ratio of a density to a probability, or of densities that can spike at ties."""
    for name, link in null.model.links.items():
        other = alternative.model.links.get(name, link)
        facts = null.mixture.constants.get("scores", {}).get(name)
        has_few = facts is not None and facts["n_distinct"] <= MOST_ORDINAL_LEVELS
        kinds = {(own.has_density, _censoring(own)) for own in (link, other)}
        if len(kinds) > 1 or (link != other and link.has_density and has_few):
            raise ModelError(
                f"The likelihoods of {name} under {link} and {other} are not on one scale. Use "
                "jm.compare, or put both links inside jm.links.Rounded."
            )


def _censoring(link: Link) -> tuple[float | None, ...]:
    return (link.low, link.high, link.step) if isinstance(link, Censored) else ()


def _check_same_data(results: Mapping[Name, Result]) -> None:
    if len({result.sample.digest for result in results.values()}) > 1:
        seen = "; ".join(f"{name}: {x.sample.describe()[0]}" for name, x in results.items())
        weighted = any(result.sample.weighting != "none" for result in results.values())
        data = "scores and events, with the same weights" if weighted else "scores and events"
        raise ModelError(f"These are not models of the same {data} ({seen}).")
