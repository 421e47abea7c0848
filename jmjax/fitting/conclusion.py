"""From the modes that a search found to a `Fit`: its covariance, criteria and rivals."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jmjax.errors import first_few
from jmjax.fitting.search import RIVAL, Mode, Search
from jmjax.models.mixture import Mixture
from jmjax.optimize.objective import FLAT, Run
from jmjax.results.classes import Classification
from jmjax.results.fit import Fit, Rival
from jmjax.results.sample import Sample

SILENT = 1e-3  # the design effect under which a direction has no score at all


@dataclass(frozen=True)
class _Spread:
    """Theta's covariance, the directions that it leaves out, and the parameters that AIC counts."""

    covariance: np.ndarray
    flat_directions: np.ndarray
    effective_parameters: float


def conclude(
    search: Search, found: list[Mode], runs: list[Run], fixed: dict[str, float], errors: str
) -> Fit:
    """The fit at the first mode. With no `runs`, every parameter was fixed."""
    best = _in_order(search, found[0]) if runs else found[0]
    run, likelihood = best.run, best.likelihood
    size = len(run.theta)
    if runs and not run.failure:
        spread = _spread(search, best, errors, n_fixed=len(fixed))
    else:
        covariance = np.full((size, size), np.nan if run.failure else 0.0)
        spread = _Spread(covariance, np.zeros((size, 0)), size - len(fixed))

    probabilities = classification = None
    if search.mixture.n_classes > 1:
        probabilities = likelihood.posterior_weights(run.theta)
        classification = Classification.of(probabilities, likelihood.weights)
    rivals = tuple(
        Rival(search.mixture.in_standard_order(mode.run.theta), mode.run.value)
        for mode in found[1:]
        if mode.finished and not mode.run.failure and mode.run.value >= run.value - RIVAL
    )
    return Fit(
        mixture=likelihood.mixture,
        sample=Sample.of(search.mixture, search.cohort, probabilities),
        cohort=search.cohort,
        theta=run.theta,
        theta_covariance=spread.covariance,
        flat_directions=spread.flat_directions,
        loglik=run.value,
        failure=run.failure and run.failure + _least_settled(likelihood.mixture, run),
        iterations=run.iterations,
        criteria=run.criteria,
        quadrature_error=float(best.quadrature_error),
        errors=errors,
        fixed={name: float(value) for name, value in fixed.items()},
        starts=_table_of_starts(found, runs),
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
    if search.constraints and not np.allclose(problem.project(theta), theta, atol=1e-6):
        return mode
    at = problem.derivatives(theta, 2)
    same = at.finite and abs(at.value - mode.run.value) < 1e-4
    return mode._replace(run=replace(mode.run, theta=theta, at=at)) if same else mode


def _spread(search: Search, mode: Mode, errors: str, n_fixed: int) -> _Spread:
    """``H^-1``, or the sandwich ``H^-1 J H^-1``, in the directions where H is not flat."""
    theta, cohort = mode.run.theta, search.cohort
    curvatures, directions = mode.run.at.spectrum
    if search.constraints:
        directions = search.constraints.tangent(theta) @ directions
    firm = curvatures > FLAT
    root = directions[:, firm] / np.sqrt(curvatures[firm])
    n_counted = float(len(theta) - n_fixed)
    if errors != "sandwich":
        return _Spread(root @ root.T, directions[:, ~firm], n_counted)

    scores = mode.likelihood.scores(theta) @ root * np.sqrt(cohort.variance_weights)[:, None]
    design_effects = scores.T @ scores
    if cohort.has_sampling_weights:
        # tr(H^-1 J). A parameter that is flat or at 0 has no score, and still counts as one.
        each = np.linalg.eigvalsh(design_effects)
        n_counted += (each[each > SILENT] - 1).sum()
    return _Spread(root @ design_effects @ root.T, directions[:, ~firm], n_counted)


@np.errstate(all="ignore")  # a parameter that ran away may overflow
def _least_settled(mixture: Mixture, run: Run) -> str:
    """The parameters that the next step would move most, as the end of a sentence."""
    if not run.at.finite or run.criteria.distance < FLAT:
        return ""
    curvatures, directions = run.at.spectrum
    step = directions @ (run.at.gradient @ directions / np.abs(curvatures).clip(FLAT))
    values, jacobian, _ = mixture.describe(run.theta)
    moves = np.nan_to_num(np.abs(jacobian @ step) / np.linalg.norm(jacobian, axis=1))
    most = [k for k in np.argsort(-moves)[:3] if moves[k] > moves.max() / 2]
    named = first_few(f"{mixture.naming.names[k]} (at {values[k]:.3g})" for k in most)
    return f"; least settled: {named}" if named else ""


def _table_of_starts(found: list[Mode], runs: list[Run]) -> pd.DataFrame:
    rows = {}
    for number, mode in enumerate(found, 1):
        failure = mode.run.failure
        for start in mode.starts:
            iterations = runs[start].iterations
            rows[start] = (mode.run.value, failure is None, iterations, number, failure or "")
    return pd.DataFrame(
        [rows[start] for start in range(len(runs))],
        index=pd.RangeIndex(1, len(runs) + 1, name="start"),
        columns=["loglik", "converged", "iterations", "mode", "failure"],
    )
