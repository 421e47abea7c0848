"""From the modes that a search found to a `Fit`: its covariance, criteria and rivals."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.errors import first_few
from jmjax.fitting.findings import Findings, Mode
from jmjax.fitting.search import RIVAL, Search
from jmjax.models.mixture import Mixture
from jmjax.optimize.objective import FLAT, Run
from jmjax.results.classes import Classification
from jmjax.results.fit import Fit, Rival
from jmjax.results.sample import Sample

SILENT = 1e-3  # the design effect under which a direction has no score at all
# Sorting the classes must keep any fixed values, and the log-likelihood, to within these.
SAME_THETA = 1e-6
SAME_HEIGHT = 1e-4
MOST_UNSETTLED = 3  # parameters that a failure names


@dataclass(frozen=True)
class _Spread:
    """Theta's covariance, the directions that it leaves out, and the parameters that AIC counts."""

    covariance: np.ndarray
    flat_directions: np.ndarray
    effective_parameters: float


class _StartRow(NamedTuple):
    """A row of `Fit.starts`."""

    loglik: float
    converged: bool
    iterations: int
    mode: int
    failure: str


def conclude(search: Search, findings: Findings, *, fixed: dict[str, float], errors: str) -> Fit:
    """Build the fit at the best mode.

    Parameters
    ----------
    search, findings
        The search, and what it found.
    fixed
        The values that it held, by name.
    errors
        ``"model"`` or ``"sandwich"``.

    Returns
    -------
    Fit
        Its covariance is NaN if it did not converge, and 0 if every parameter was fixed.
    """
    was_estimated = len(findings.runs) > 0
    best = findings.modes[0]
    if was_estimated:
        best = _in_order(search, best)
    run = best.run
    likelihood = best.likelihood

    if was_estimated and not run.failure:
        spread = _spread(search, best, errors, n_fixed=len(fixed))
    else:
        spread = _no_spread(run, n_fixed=len(fixed))

    probabilities = None
    classification = None
    if search.mixture.n_classes > 1:
        probabilities = likelihood.posterior_weights(run.theta)
        classification = Classification.of(probabilities, likelihood.weights)

    rivals = tuple(
        Rival(theta=search.mixture.in_standard_order(mode.run.theta), loglik=mode.run.value)
        for mode in findings.modes[1:]
        if mode.is_confirmed and mode.run.value >= run.value - RIVAL
    )
    failure = run.failure
    if failure:
        failure += _least_settled(likelihood.mixture, run)

    return Fit(
        mixture=likelihood.mixture,
        sample=Sample.of(search.mixture, search.cohort, probabilities),
        cohort=search.cohort,
        theta=run.theta,
        theta_covariance=spread.covariance,
        flat_directions=spread.flat_directions,
        loglik=run.value,
        failure=failure,
        iterations=run.iterations,
        criteria=run.criteria,
        quadrature_error=float(best.quadrature_error),
        errors=errors,
        fixed={name: float(value) for name, value in fixed.items()},
        starts=_table_of_starts(findings),
        rivals=rivals,
        classification=classification,
        effective_parameters=float(spread.effective_parameters),
    )


def _in_order(search: Search, mode: Mode) -> Mode:
    """The mode with its classes sorted, unless that would move a fixed value."""
    theta = search.mixture.in_standard_order(mode.run.theta)
    if theta is mode.run.theta:
        return mode
    problem = search.problem(mode.likelihood)
    if search.constraints and not np.allclose(problem.project(theta), theta, atol=SAME_THETA):
        return mode
    derivatives = problem.derivatives(theta, 2)
    is_as_high = derivatives.finite and abs(derivatives.value - mode.run.value) < SAME_HEIGHT
    if not is_as_high:
        return mode
    return replace(mode, run=replace(mode.run, theta=theta, at=derivatives))


def _spread(search: Search, mode: Mode, errors: str, n_fixed: int) -> _Spread:
    """``H^-1``, or the sandwich ``H^-1 J H^-1``, in the directions where H is not flat."""
    theta = mode.run.theta
    curvatures, directions = mode.run.at.spectrum
    if search.constraints:
        directions = search.constraints.tangent(theta) @ directions

    is_firm = curvatures > FLAT
    flat_directions = directions[:, ~is_firm]
    root = directions[:, is_firm] / np.sqrt(curvatures[is_firm])  # root root' = H^-1
    n_counted = float(len(theta) - n_fixed)
    if errors != "sandwich":
        return _Spread(root @ root.T, flat_directions, n_counted)

    root_weights = np.sqrt(search.cohort.variance_weights)
    gradients = mode.likelihood.scores(theta) @ root * root_weights[:, None]
    design_effects = gradients.T @ gradients
    # A parameter at 0 has no score. It keeps the variance that its curvature gives it.
    eigenvalues, eigenvectors = np.linalg.eigh(design_effects)
    design_effects += eigenvectors * (eigenvalues <= SILENT) @ eigenvectors.T
    if search.cohort.has_sampling_weights:
        n_counted += (eigenvalues[eigenvalues > SILENT] - 1).sum()  # to tr(H^-1 J)
    return _Spread(root @ design_effects @ root.T, flat_directions, n_counted)


def _no_spread(run: Run, n_fixed: int) -> _Spread:
    """The spread is unknown after a failure, and 0 when nothing was estimated."""
    size = len(run.theta)
    return _Spread(
        covariance=np.full((size, size), np.nan if run.failure else 0.0),
        flat_directions=np.zeros((size, 0)),
        effective_parameters=size - n_fixed,
    )


@np.errstate(all="ignore")  # a parameter that ran away may overflow
def _least_settled(mixture: Mixture, run: Run) -> str:
    """The parameters that the next step would move most, as the end of a sentence."""
    if not run.at.finite or run.criteria.distance < FLAT:
        return ""
    curvatures, directions = run.at.spectrum
    slopes = run.at.gradient @ directions
    step = directions @ (slopes / np.abs(curvatures).clip(FLAT))

    values, jacobian, _ = mixture.describe(run.theta)
    moves = np.nan_to_num(np.abs(jacobian @ step) / np.linalg.norm(jacobian, axis=1))
    furthest = np.argsort(-moves)[:MOST_UNSETTLED]
    unsettled = furthest[moves[furthest] > moves.max() / 2]
    named = first_few(f"{mixture.naming.names[row]} (at {values[row]:.3g})" for row in unsettled)
    return f"; least settled: {named}" if named else ""


def _table_of_starts(findings: Findings) -> pd.DataFrame:
    rows = {}
    for number, mode in enumerate(findings.modes, start=1):
        for start in mode.starts:
            rows[start] = _StartRow(
                loglik=mode.run.value,
                converged=mode.run.failure is None,
                iterations=findings.runs[start].iterations,
                mode=number,
                failure=mode.run.failure or "",
            )
    n_starts = len(findings.runs)
    return pd.DataFrame(
        [rows[start] for start in range(n_starts)],
        index=pd.RangeIndex(1, n_starts + 1, name="start"),
        columns=list(_StartRow._fields),
    )
