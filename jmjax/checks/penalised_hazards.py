"""Hazards estimated without a parametric shape, by penalised likelihood (Joly and others, 1998)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jmjax import predictions
from jmjax.data.cohort import Cohort
from jmjax.engine.compiling import compiled
from jmjax.errors import ModelError
from jmjax.fitting.estimate import estimate
from jmjax.hazards import Splines
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import bind, check_cohort
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.parameter_map import ModelMap
from jmjax.models.transitions import events_of
from jmjax.numerics import quadrature, splines
from jmjax.numerics.compiling import numerical
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.objective import FLAT, Derivatives, Problem, Run
from jmjax.predictions.evaluation import stacked
from jmjax.predictions.options import Options
from jmjax.predictions.profiles import Profiles

MOST_ITERATIONS = 300
STRENGTHS = 10.0 ** np.arange(3, -4.1, -0.5)  # tried, relative to each transition's own scale


@numerical
def penalised_hazard(
    cohort: Cohort,
    times: ArrayLike,
    profiles: Profiles = None,
    *,
    covariates: str = "1",
    knots: int | Sequence[float] = 9,
    penalties: Mapping[str, float] | None = None,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Each transition's hazard as cubic M-splines, to set beside a model's own.

    It maximises ``loglik - sum kappa integral alpha0''(t)^2 dt``, allowing for delayed entry and
    for interval censoring. The bands are pointwise, from the penalised Hessian.

    Parameters
    ----------
    cohort, times, profiles
        The data, and where to evaluate.
    covariates
        A formula for proportional effects on every transition.
    knots
        Positions, or a number to space evenly.
    penalties
        kappa by transition. By default each maximises approximate leave-one-out
        cross-validation, ``loglik - sum_i s_i' H_penalised^-1 s_i`` over the subjects' scores.
    **options
        Those of any prediction, such as ``level``.

    Returns
    -------
    pandas.DataFrame
        ``transition``, ``time``, ``hazard``, ``lower``, ``upper`` and the ``penalty`` used.
    """
    check_cohort(cohort)
    span = events_of(cohort).span
    names = cohort.columns.outcome.transitions if cohort.columns.outcome else ()
    if penalties is not None and not (
        set(penalties) == set(names) and all(0 <= x < np.inf for x in penalties.values())
    ):
        raise ModelError(f"penalties must give a value of 0 or more for each of {names}.")
    if isinstance(knots, int | np.integer):
        knots = np.linspace(*span, knots).tolist()
    hazard = Splines(covariates, knots)
    mixture = bind(LatentClassModel(hazards=dict.fromkeys(names, hazard)), cohort)
    penalised = _Penalised(
        Likelihood(mixture, cohort), _roughness(np.array(hazard.knots)), cohort.variance_weights
    )
    if penalties is None:
        _, run, kappa = penalised.choose()
    else:
        _, run, kappa = penalised.climb(dict(penalties), np.zeros(mixture.space.size))
    if run.failure:
        raise ModelError(f"The penalised fit did not converge: {run.failure}. Try fewer knots.")

    values = mixture.unpack(run.theta)
    fit = estimate(mixture, cohort, fixed=values)
    covariance = _covariance(run)
    if cohort.has_sampling_weights:
        # In the sandwich the data's information gives way to their variance. The penalty's stays.
        scores = penalised.centred_scores(run.theta)
        information = -penalised.likelihood.derivatives(run.theta).hessian
        variances, axes = np.linalg.eigh(scores.T @ scores - information - run.at.hessian)
        covariance = covariance @ (axes * variances.clip(0) @ axes.T) @ covariance
    fit = replace(fit, theta=run.theta, theta_covariance=covariance)
    tables = {
        x: predictions.hazard(fit, profiles, times, x, **options).assign(penalty=kappa[x])
        for x in names
    }
    return stacked(tables, "transition")


class _Smoothed(NamedTuple):
    cross_validated: float
    run: Run
    kappa: dict[str, float]


class _Penalised(NamedTuple):
    likelihood: Likelihood
    roughness: np.ndarray
    variance_weights: np.ndarray

    def centred_scores(self, theta: np.ndarray) -> np.ndarray:
        """The subjects' scores, scaled so that their cross-products are the total's variance."""
        scores = self.likelihood.scores(theta)
        mean = np.average(scores, axis=0, weights=self.likelihood.weights)
        return (scores - mean) * np.sqrt(self.variance_weights)[:, None]

    def climb(self, kappa: dict[str, float], start: np.ndarray) -> _Smoothed:
        """The maximum at these penalties."""
        likelihood = self.likelihood
        transitions = likelihood.mixture.transitions
        matrices = {transitions[name].key: own * self.roughness for name, own in kappa.items()}

        def derivatives(theta: np.ndarray, order: int) -> Derivatives:
            at = likelihood.derivatives(theta)
            penalty = _penalty(likelihood.mixture.parameter_map, theta, matrices)
            value, gradient, hessian = jax.device_get(penalty)
            return Derivatives(at.value - value, at.gradient - gradient, at.hessian - hessian)

        run = marquardt(Problem(derivatives), start, MOST_ITERATIONS)
        if run.failure:
            return _Smoothed(-np.inf, run, kappa)
        centred = self.centred_scores(run.theta)
        optimism = (centred @ _covariance(run) * centred).sum()
        return _Smoothed(likelihood.values(run.theta) @ likelihood.weights - optimism, run, kappa)

    def choose(self) -> _Smoothed:
        """The penalties that cross-validate best, found for one transition at a time."""
        mixture = self.likelihood.mixture
        least = np.diag(self.roughness).min()
        # At this kappa, a bump the size of the rough baseline costs about 1 in log-likelihood.
        scales = {
            name: 1 / (x.facts["baseline"]["rough"].mean() ** 2 * least)
            for name, x in mixture.transitions.items()
        }
        best = self.climb(scales, np.zeros(mixture.space.size))
        for name, scale in scales.items():
            start = 0.9 * best.run.theta  # a weight that has reached 0 could not leave it
            tried = [self.climb(best.kappa | {name: scale * x}, start) for x in STRENGTHS]
            best = max(best, *tried, key=lambda found: found.cross_validated)
        return best


def _roughness(knots: np.ndarray) -> np.ndarray:
    """``integral M_i''(t) M_j''(t) dt``, exactly."""
    nodes, weights = quadrature.legendre(2)
    widths = np.diff(knots)[:, None]
    bends = splines.m_splines(knots, 3)((knots[:-1, None] + widths * nodes).ravel(), 2)
    return bends.T * (widths * weights).ravel() @ bends


def _covariance(run: Run) -> np.ndarray:
    curvatures, directions = run.at.spectrum
    return directions / curvatures.clip(FLAT) @ directions.T


@compiled
def _penalty(
    parameter_map: ModelMap, theta: np.ndarray, matrices: dict[str, np.ndarray]
) -> tuple[Array, Array, Array]:
    """The sum of the baselines' roughnesses, with its gradient and Hessian."""

    def total(at: Array) -> Array:
        natural = parameter_map.natural(parameter_map.space.values(at))
        weights = {key: natural[f"{key}/baseline"][:, 0] for key in matrices}
        return jnp.array([weights[key] @ own @ weights[key] for key, own in matrices.items()]).sum()

    point = jnp.asarray(theta)
    return total(point), jax.grad(total)(point), jax.hessian(total)(point)
