"""`jm.fit`: its options, and the result that it builds."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any, Literal

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, suggestion, warn
from jmjax.fitting.conclusion import conclude
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.search import METHODS, MOST_REFINEMENT, Mode, Search
from jmjax.models.binding import Model, bind
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.optimize.objective import Criteria, Derivatives, Run
from jmjax.results.fit import Fit


@numerical
def fit(
    model: Model,
    cohort: Cohort,
    method: Literal["auto", "marquardt", "bfgs"] = "auto",
    starts: int | Literal["auto"] = "auto",
    init: Fit | Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    errors: Literal["auto", "model", "sandwich"] = "auto",
    max_iterations: int = 300,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Fit:
    """Fit a model by maximum likelihood.

    Parameters
    ----------
    model, cohort
        What to fit, and to whom.
    method
        ``"marquardt"`` takes damped Newton steps on the exact Hessian. ``"bfgs"`` climbs on
        gradients. ``"auto"`` searches by Marquardt on a coarser quadrature, or on a sample of a
        very large cohort. All end on the exact likelihood and the same three criteria.
    starts
        How many starting points. ``"auto"`` goes on until a new mode is unlikely, or uses
        `init` alone if that gives every parameter.
    init
        An earlier fit, or values by name, to start from. A fit may be of another model.
    fixed
        Values by name at which to hold parameters. With all of them, nothing is estimated, and
        the result serves to predict or simulate at those values.
    seed
        For the random starts.
    errors
        Standard errors from the Hessian (``"model"``) or robust ones (``"sandwich"``).
        ``"auto"`` takes the sandwich if the cohort has sampling weights. ``"model"`` holds only
        for counts of identical subjects, so it takes any weights to be those.
    max_iterations
        For each start.
    executor
        A `concurrent.futures.Executor` to run the starts on. The result is the same.
    progress
        Show a progress bar. By default, only on a terminal or notebook after a few seconds.
    """
    for name, value, choices in (("method", method, METHODS), ("errors", errors, _ERRORS)):
        if value not in choices:
            raise ModelError(f"{name}={value!r}? {suggestion(value, choices)}")
    if starts != "auto" and not (isinstance(starts, int | np.integer) and starts >= 1):
        raise ModelError(f"starts must be 'auto' or a whole number, 1 or more; got {starts!r}.")
    if not isinstance(max_iterations, int | np.integer) or max_iterations < 1:
        raise ModelError(f"max_iterations must be a whole number, 1 or more: {max_iterations!r}.")
    mixture = bind(model, cohort)
    result = estimate(
        mixture,
        cohort,
        method,
        starts,
        init,
        fixed,
        seed,
        errors,
        max_iterations,
        executor,
        progress,
    )
    for problem in result.problems:
        warn(problem, stacklevel=3)
    return result


_ERRORS = ("auto", "model", "sandwich")


@numerical
def estimate(
    mixture: Mixture,
    cohort: Cohort,
    method: str = "auto",
    starts: Any = "auto",
    init: Any = None,
    fixed: Mapping[str, float] | None = None,
    seed: int = 0,
    errors: str = "auto",
    max_iterations: int = 300,
    executor: Executor | None = None,
    progress: bool | None = False,
) -> Fit:
    """`fit` for a model whose formulas and knots are already frozen. It never warns."""
    fixed, names = _by_name(fixed, "fixed"), mixture.naming.names
    mixture.naming.check(fixed)
    if errors == "model":
        cohort = cohort.as_counts()
    if len(fixed) == len(names):
        search = Search(mixture, cohort)
        return conclude(search, [_evaluate(search, mixture.pack(fixed))], [], fixed, "model")

    if isinstance(init, Fit):
        known = {name: value for name, value in init.params.items() if name in names}
    else:
        mixture.naming.check(known := _by_name(init, "init"))
    given = []
    if known:
        crude = mixture.unpack(np.zeros(len(names)))
        given = [_start(mixture, crude, known, fixed, strict=not isinstance(init, Fit))]
    if starts == "auto":
        starts = 1 if len(known | fixed) == len(names) and known else None
    search = Search(mixture, cohort, method, constraints_for(mixture, fixed), max_iterations)
    found, runs = search.explore(given, starts, seed, executor, progress)
    if not found[0].run.at.finite:
        hint = " Check that the fixed values can hold together." if fixed else ""
        raise ModelError(f"No start could be evaluated: {found[0].run.failure}.{hint}")
    if errors == "auto":
        errors = "sandwich" if cohort.has_sampling_weights else "model"
    return conclude(search, found, runs, fixed, errors)


def _by_name(values: Any, label: str) -> dict[str, float]:
    if not isinstance(values, Mapping | pd.Series | None):
        raise ModelError(f"{label} must give values by name, as fit.params does, not {values!r}.")
    return {} if values is None else dict(values)


def _start(mixture: Mixture, crude: dict, known: dict, fixed: dict, strict: bool) -> np.ndarray:
    """The known values, with crude ones for the rest."""
    try:
        return mixture.pack(crude | known | fixed)
    except ModelError:  # part of a covariance matrix need not fit with the crude rest of it
        if strict and len(known) == len(crude):
            raise
        values = crude | known
        return mixture.pack(
            {k: 0.0 if k.startswith("random.cov") else v for k, v in values.items()}
        )


def _evaluate(search: Search, theta: np.ndarray) -> Mode:
    """The likelihood at one point, under a quadrature that is accurate there."""

    refinement, error = 0, 0.0
    while search.mixture.refinable:
        error, accurate = search.check(refinement, theta)
        if accurate or np.isnan(error) or refinement == MOST_REFINEMENT:
            break
        refinement += 1
    likelihood = search.likelihood(refinement)
    value = likelihood.values(theta) @ likelihood.weights
    if not np.isfinite(value):
        raise ModelError("The log-likelihood is not finite at the fixed values.")
    run = Run(theta, Derivatives(value, 0 * theta), 0, Criteria(0.0, 0.0, 0.0))
    return Mode(run, likelihood, [], error)
