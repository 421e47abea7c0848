"""`jm.fit`: its options, and the result that it builds."""

import functools
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from typing import Literal, TypeAlias, TypedDict, Unpack

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, suggestion, warn
from jmjax.fitting.conclusion import conclude
from jmjax.fitting.findings import Findings, Mode
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.quadratures import accurate_at
from jmjax.fitting.search import METHODS, RIVAL, Search
from jmjax.models.binding import Model, bind
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.optimize.multistart import SAME_MODE
from jmjax.optimize.objective import Criteria, Derivatives, Run
from jmjax.results.fit import Fit

Method: TypeAlias = Literal["auto", "marquardt", "bfgs"]
Starts: TypeAlias = int | Literal["auto"]
Errors: TypeAlias = Literal["auto", "model", "sandwich"]
ERRORS = ("auto", "model", "sandwich")


class EstimationOptions(TypedDict, total=False):
    """The keywords of `fit` that bear on its result."""

    method: Method
    starts: Starts
    init: Fit | Mapping[str, float] | None
    fixed: Mapping[str, float] | None
    seed: int
    errors: Errors
    max_iterations: int


class FitOptions(EstimationOptions, total=False):
    """All the keywords of `fit`."""

    executor: Executor | None
    progress: bool | None


@numerical
def fit(
    model: Model,
    cohort: Cohort,
    method: Method = "auto",
    starts: Starts = "auto",
    init: Fit | Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    errors: Errors = "auto",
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

    Returns
    -------
    Fit
        The estimates at the best mode found. Each of its `problems`, such as not converging, is
        also raised as a `FitWarning`.
    """
    _check_choice("method", method, tuple(METHODS))
    _check_choice("errors", errors, ERRORS)
    if starts != "auto" and not _is_count(starts):
        raise ModelError(f"starts must be 'auto' or a whole number, 1 or more; got {starts!r}.")
    if not _is_count(max_iterations):
        raise ModelError(f"max_iterations must be a whole number, 1 or more: {max_iterations!r}.")

    result = estimate(
        bind(model, cohort),
        cohort,
        method=method,
        starts=starts,
        init=init,
        fixed=fixed,
        seed=seed,
        errors=errors,
        max_iterations=max_iterations,
        executor=executor,
        progress=progress,
    )
    for problem in result.problems:
        warn(problem, stacklevel=3)
    return result


@numerical
def estimate(mixture: Mixture, cohort: Cohort, **options: Unpack[FitOptions]) -> Fit:
    """`fit` for a model whose formulas and knots are already frozen. It never warns.

    Parameters
    ----------
    mixture
        The model, bound to this cohort or to another like it.
    cohort, **options
        As in `fit`.

    Returns
    -------
    Fit
        The estimates at the best mode found, converged or not.
    """
    fit_to = functools.partial(_as_directed, cohort=cohort, **options)
    return (
        _in_best_directions(mixture, fit_to)
        if mixture.constants.get("doubtful")
        else fit_to(mixture)
    )


def _as_directed(
    mixture: Mixture,
    cohort: Cohort,
    *,
    method: str = "auto",
    starts: Starts = "auto",
    init: Fit | Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    seed: int = 0,
    errors: str = "auto",
    max_iterations: int = 300,
    executor: Executor | None = None,
    progress: bool | None = False,
) -> Fit:
    n_parameters = len(mixture.naming.names)
    fixed = _by_name(fixed, "fixed")
    mixture.naming.check(fixed)
    if errors == "model":
        cohort = cohort.as_counts()
    if errors == "auto":
        errors = "sandwich" if cohort.has_sampling_weights else "model"

    if len(fixed) == n_parameters:
        search = Search(mixture, cohort)
        only_mode = _evaluate(search, mixture.pack(fixed))
        return conclude(search, Findings(modes=[only_mode], runs=[]), fixed=fixed, errors="model")

    known = _initial_values(mixture, init)
    given = []
    if known:
        given.append(_start(mixture, known, fixed, is_from_fit=isinstance(init, Fit)))
    if starts == "auto":
        is_complete = len(known | fixed) == n_parameters
        n_starts = 1 if is_complete else None
    else:
        n_starts = starts

    search = Search(
        mixture,
        cohort,
        method=method,
        constraints=constraints_for(mixture, fixed),
        max_iterations=max_iterations,
    )
    findings = search.explore(
        given, n_starts=n_starts, seed=seed, executor=executor, progress=progress
    )
    best = findings.modes[0].run
    if not best.at.finite:
        hint = " Check that the fixed values can hold together." if fixed else ""
        raise ModelError(f"No start could be evaluated: {best.failure}.{hint}")
    return conclude(search, findings, fixed=fixed, errors=errors)


def _in_best_directions(mixture: Mixture, fit_to: Callable[[Mixture], Fit]) -> Fit:
    """Turn each marker whose direction is in doubt, and keep it so if the likelihood rises."""
    best = fit_to(mixture.changed(constants=mixture.constants | {"doubtful": ()}))
    undecided = []
    for name in mixture.constants["doubtful"]:
        model = replace(best.model, falling=list(set(best.model.falling) ^ {name}))
        turned = fit_to(mixture.changed(model=model, constants=best.mixture.constants))
        if abs(turned.loglik - best.loglik) < RIVAL:
            undecided.append(name)
        is_as_sound = turned.converged or not best.converged
        if turned.loglik > best.loglik + (SAME_MODE if is_as_sound else RIVAL):
            best = turned
    constants = best.mixture.constants | {"undecided": tuple(undecided)}
    return replace(best, mixture=best.mixture.changed(constants=constants))


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ModelError(f"{name}={value!r}? {suggestion(value, choices)}")


def _is_count(value: object) -> bool:
    return isinstance(value, int | np.integer) and bool(value >= 1)


def _by_name(values: Mapping[str, float] | None, label: str) -> dict[str, float]:
    if values is None:
        return {}
    if not isinstance(values, Mapping | pd.Series):
        raise ModelError(f"{label} must give values by name, as fit.params does, not {values!r}.")
    return dict(values)


def _initial_values(mixture: Mixture, init: Fit | Mapping[str, float] | None) -> dict[str, float]:
    """What `init` says of this model's parameters."""
    if isinstance(init, Fit):
        names = mixture.naming.names
        return {name: value for name, value in init.params.items() if name in names}
    values = _by_name(init, "init")
    mixture.naming.check(values)
    return values


def _start(
    mixture: Mixture, known: dict[str, float], fixed: dict[str, float], is_from_fit: bool
) -> np.ndarray:
    """The known values, with crude ones for the rest."""
    crude = mixture.unpack(np.zeros(len(mixture.naming.names)))
    values = crude | known
    try:
        return mixture.pack(values | fixed)
    except ModelError:
        if len(known) == len(crude) and not is_from_fit:
            raise  # the user gave every value, and they cannot hold together

    # Part of a covariance matrix need not fit with the crude rest of it.
    uncorrelated = {name: 0.0 for name in values if name.startswith("random.cov")}
    return mixture.pack(values | uncorrelated)


def _evaluate(search: Search, theta: np.ndarray) -> Mode:
    """The likelihood at one point, under a quadrature that is accurate there."""
    likelihood, error = accurate_at(search.likelihood, theta)
    loglik = likelihood.values(theta) @ likelihood.weights
    if not np.isfinite(loglik):
        raise ModelError("The log-likelihood is not finite at the fixed values.")
    run = Run(
        theta,
        Derivatives(value=loglik, gradient=0 * theta),
        iterations=0,
        criteria=Criteria(parameters=0.0, loglik=0.0, distance=0.0),
    )
    return Mode(run, likelihood, quadrature_error=error)
