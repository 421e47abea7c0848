"""Many refits on one compiled likelihood: the bootstrap, and simulation studies."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TypeVar, Unpack

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.estimate import EstimationOptions, estimate
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.search import Search
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import Model, bind
from jmjax.numerics.compiling import numerical
from jmjax.results.base import formatted, normal_quantile
from jmjax.results.fit import Fit
from jmjax.tasks import Failure, progress_bar, run_tasks

Value = TypeVar("Value")


@dataclass(frozen=True, repr=False)
class Replicates:
    """The refits of a bootstrap or of a simulation study.

    Attributes
    ----------
    estimates : pandas.DataFrame
        A row for each refit that converged, and a column for each parameter.
    failures : dict
        Why each of the others failed, by its number.
    table : pandas.DataFrame
        A row for each parameter; `bootstrap` and `simulation_study` list the columns.
    """

    estimates: pd.DataFrame
    failures: dict[int, str]
    table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """The results by parameter.

        Returns
        -------
        pandas.DataFrame
            A copy of `table`.
        """
        return self.table.copy()

    def _headline(self) -> str:
        return f"{len(self.estimates)} refits converged, and {len(self.failures)} failed"

    def __repr__(self) -> str:
        return f"{self._headline()}\n{formatted(self.table).to_string()}"

    def _repr_html_(self) -> str:
        return f"<p>{self._headline()}</p>{formatted(self.table).to_html()}"


@numerical
def bootstrap(
    fit: Fit,
    replicates: int = 500,
    cohort: Cohort | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Replicates:
    """Resample subjects and refit, for standard errors and percentile intervals.

    Each refit starts at the estimates and keeps the fit's formulas, knots, quadrature and class
    labels, so the intervals describe this mode.

    Parameters
    ----------
    fit
        A maximum likelihood fit that converged.
    replicates
        How many resamples.
    cohort
        The one that was fitted. It is needed only after loading.
    level
        The intervals' coverage.
    seed
        For the resamples.
    executor, progress
        As in `fit`.

    Returns
    -------
    Replicates
        Its table has each parameter's ``estimate`` in the fit; ``se``, the refits' standard
        deviation; and their percentiles ``lower`` and ``upper``.
    """
    normal_quantile(level)  # refuses a bad level before the fits
    if not isinstance(fit, Fit) or not fit.converged or not fit.n_parameters:
        raise ModelError("The bootstrap needs a maximum likelihood fit that converged.")
    cohort = fit.own_cohort(cohort)
    refit = functools.partial(
        _refit_resample,
        search=Search(fit.mixture, cohort, constraints=constraints_for(fit.mixture, fit.fixed)),
        likelihood=Likelihood(fit.mixture, cohort),
        start=fit.theta,
        seed=seed,
    )
    rows, failures = collect(refit, replicates, executor, progress)

    estimates = pd.DataFrame.from_dict(rows, orient="index", columns=fit.params.index)
    table = pd.DataFrame(
        {
            "estimate": fit.params,
            "se": estimates.std(),
            "lower": estimates.quantile((1 - level) / 2),
            "upper": estimates.quantile((1 + level) / 2),
        }
    )
    return Replicates(estimates, failures, table)


@numerical
def simulation_study(
    model: Model,
    draw: Callable[[int], Cohort],
    truth: Mapping[str, float],
    replicates: int = 200,
    *,
    level: float = 0.95,
    executor: Executor | None = None,
    progress: bool | None = None,
    **options: Unpack[EstimationOptions],
) -> Replicates:
    """Fit a model to many simulated cohorts, and compare the estimates with the truth.

    Parameters
    ----------
    model
        What to fit.
    draw
        Takes a replicate's number, to use as a seed, and returns a cohort.
    truth
        The true values, by name.
    replicates
        How many cohorts.
    level
        The intervals' nominal coverage.
    executor, progress
        As in `fit`.
    **options
        Passed to `fit`.

    Returns
    -------
    Replicates
        Its table has each parameter's ``truth``, ``bias``, the estimates' ``sd``, the
        ``median_se``, and the intervals' ``coverage``. An estimate with no interval counts as a
        miss.
    """
    normal_quantile(level)  # refuses a bad level before the fits
    task = functools.partial(_fit_simulated, model=model, draw=draw, level=level, options=options)
    summaries, failures = collect(task, replicates, executor, progress)

    names = next(iter(summaries.values())).index
    stacked = pd.concat(summaries, names=["replicate"])

    def by_replicate(column: str) -> pd.DataFrame:
        return stacked[column].unstack()[names]

    estimates = by_replicate("estimate")
    true_values = pd.Series(truth, dtype=float).reindex(names)
    is_covered = by_replicate("lower").le(true_values) & by_replicate("upper").ge(true_values)
    table = pd.DataFrame(
        {
            "truth": true_values,
            "bias": estimates.mean() - true_values,
            "sd": estimates.std(),
            "median_se": by_replicate("se").median(),
            "coverage": is_covered.mean().where(true_values.notna()),
        }
    )
    return Replicates(estimates, failures, table)


def collect(
    task: Callable[[int], Value], count: int, executor: Executor | None, progress: bool | None
) -> tuple[dict[int, Value], dict[int, str]]:
    """Run numbered replicates. It warns if some fail, and raises if all do.

    Parameters
    ----------
    task
        Takes a replicate's number, from 0.
    count
        How many replicates.
    executor, progress
        As in `fit`.

    Returns
    -------
    results : dict
        What each replicate gave, by its number.
    failures : dict
        Why each of the others failed.
    """
    if not isinstance(count, int | np.integer) or count < 1:
        raise ModelError(f"replicates must be a whole number, 1 or more; got {count!r}.")

    results = {}
    failures = {}
    running = run_tasks(task, range(count), executor)
    for number, result in enumerate(progress_bar(count, "fit", progress, running)):
        if isinstance(result, Failure):
            failures[number] = result.reason
        else:
            results[number] = result

    if not results:
        raise ModelError(f"Every replicate failed. The first: {failures[0]}")
    if failures:
        first_reason = failures[min(failures)]
        warn(f"{len(failures)} of {count} replicates failed: {first_reason}", stacklevel=4)
    return results, failures


def _refit_resample(
    number: int, *, search: Search, likelihood: Likelihood, start: np.ndarray, seed: int
) -> np.ndarray:
    """One resample's estimates, on the natural scale."""
    random = np.random.default_rng([seed, number])
    weights = _resampled_weights(search.cohort, random)
    run = search.climber(likelihood.with_weights(weights))(start)
    if run.failure:
        raise ModelError(f"The refit did not converge: {run.failure}.")
    estimates, _, _ = likelihood.mixture.describe(run.theta)
    return estimates


def _resampled_weights(cohort: Cohort, random: np.random.Generator) -> np.ndarray:
    """The subjects' weights in one resample. A count's subjects are drawn one by one."""
    weights = cohort.likelihood_weights
    if cohort.weights_are_counts:
        total = weights.sum()
        return random.multinomial(round(total), weights / total).astype(float)
    n_subjects = len(cohort)
    drawn = random.integers(n_subjects, size=n_subjects)
    return weights * np.bincount(drawn, minlength=n_subjects)


def _fit_simulated(
    number: int,
    *,
    model: Model,
    draw: Callable[[int], Cohort],
    level: float,
    options: EstimationOptions,
) -> pd.DataFrame:
    """One simulated cohort's table of estimates."""
    cohort = draw(number)
    fit = estimate(bind(model, cohort), cohort, **options)
    if not fit.converged:
        raise ModelError(f"The fit did not converge: {fit.failure}.")
    return fit.summary(level)
