"""Many refits on one compiled likelihood: the bootstrap, and simulation studies."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.estimate import estimate
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.search import Search
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import Model, bind
from jmjax.numerics.compiling import numerical
from jmjax.results.base import formatted, normal_quantile
from jmjax.results.fit import Fit
from jmjax.tasks import Failure, progress_bar, run_tasks


@dataclass(frozen=True, repr=False)
class Replicates:
    """`estimates` has a row for each refit that converged, and `failures` the others' reasons."""

    estimates: pd.DataFrame
    failures: dict[int, str]
    table: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """The table by parameter."""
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
    labels, so the intervals describe this mode. `cohort` is needed only after loading.
    """
    normal_quantile(level)
    if not isinstance(fit, Fit) or not fit.converged or not fit.n_parameters:
        raise ModelError("The bootstrap needs a maximum likelihood fit that converged.")
    cohort = fit.own_cohort(cohort)
    search = Search(fit.mixture, cohort, constraints=constraints_for(fit.mixture, fit.fixed))
    task = functools.partial(_resampled, search, Likelihood(fit.mixture, cohort), fit.theta, seed)
    rows, failures = collect(task, replicates, executor, progress)
    estimates = pd.DataFrame.from_dict(rows, "index", columns=fit.params.index)
    lower, upper = (estimates.quantile((1 + sign * level) / 2) for sign in (-1, 1))
    table = {"estimate": fit.params, "se": estimates.std(), "lower": lower, "upper": upper}
    return Replicates(estimates, failures, pd.DataFrame(table))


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
    **options: Any,
) -> Replicates:
    """Fit a model to many simulated cohorts, and compare the estimates with the truth.

    `draw` takes a replicate's number, to use as a seed, and returns a cohort. Other options go
    to `jm.fit`. The table has each parameter's ``truth``, ``bias``, the estimates' ``sd``, the
    ``median_se``, and the intervals' ``coverage``; an estimate with no interval counts as a miss.
    """
    normal_quantile(level)
    task = functools.partial(_simulated, model, draw, level, options)
    tables, failures = collect(task, replicates, executor, progress)
    every = pd.concat(tables, names=["replicate"])
    names, true = next(iter(tables.values())).index, pd.Series(truth, dtype=float)
    estimates, se, lower, upper = (
        every[x].unstack()[names] for x in ("estimate", "se", "lower", "upper")
    )
    true = true.reindex(names)
    table = {
        "truth": true,
        "bias": estimates.mean() - true,
        "sd": estimates.std(),
        "median_se": se.median(),
        "coverage": (lower.le(true) & upper.ge(true)).mean().where(true.notna()),
    }
    return Replicates(estimates, failures, pd.DataFrame(table))


def collect(
    task: Callable[[int], Any], count: int, executor: Executor | None, progress: bool | None
) -> tuple[dict[int, Any], dict[int, str]]:
    """The results and the failures of numbered replicates."""
    if not isinstance(count, int | np.integer) or count < 1:
        raise ModelError(f"replicates must be a whole number, 1 or more; got {count!r}.")
    done = progress_bar(count, "fit", progress, run_tasks(task, range(count), executor))
    results = dict(enumerate(done))
    failures = {k: x.reason for k, x in results.items() if isinstance(x, Failure)}
    if len(failures) == count:
        raise ModelError(f"Every replicate failed. The first: {failures[0]}")
    if failures:
        message = f"{len(failures)} of {count} replicates failed: {failures[min(failures)]}"
        warn(message, stacklevel=4)
    return {k: x for k, x in results.items() if k not in failures}, failures


def _resampled(
    search: Search, likelihood: Likelihood, theta: np.ndarray, seed: int, number: int
) -> np.ndarray:
    weights = _resampled_weights(search.cohort, np.random.default_rng([seed, number]))
    run = search.climber(likelihood.with_weights(weights))(theta)
    if run.failure:
        raise ModelError(f"The refit did not converge: {run.failure}.")
    return likelihood.mixture.describe(run.theta)[0]


def _resampled_weights(cohort: Cohort, random: np.random.Generator) -> np.ndarray:
    """The subjects' weights in one resample. A count's subjects are drawn one by one."""
    weights, n_subjects = cohort.likelihood_weights, len(cohort)
    if cohort.weights_are_counts:
        return 1.0 * random.multinomial(round(weights.sum()), weights / weights.sum())
    drawn = random.integers(n_subjects, size=n_subjects)
    return weights * np.bincount(drawn, minlength=n_subjects)


def _simulated(
    model: Model, draw: Callable[[int], Cohort], level: float, options: dict, number: int
) -> pd.DataFrame:
    cohort = draw(number)
    fit = estimate(bind(model, cohort), cohort, **options)
    if not fit.converged:
        raise ModelError(f"The fit did not converge: {fit.failure}.")
    return fit.summary(level)
