"""More draws from where a run's chains stopped."""

import importlib.util
import math
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pandas as pd

from jmjax.bayes.chains import Tick, advance
from jmjax.bayes.diagnostics import diagnostics
from jmjax.bayes.distributions import Priors
from jmjax.bayes.labels import Labels
from jmjax.bayes.named import natural_draws
from jmjax.bayes.peaks import Surface
from jmjax.bayes.positions import Positions
from jmjax.bayes.priors import Prior
from jmjax.bayes.sampled import Sampled
from jmjax.bayes.sandwich import stretched
from jmjax.bayes.target import Target, log_density_at
from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.results.saving.draws import has_marks
from jmjax.results.saving.natural import CurrentScale
from jmjax.tasks import progress_bar

Run = TypeVar("Run", bound=Sampled)

FOR_SPREAD = 200  # draws
QUADRATURE_CHECKS = 5  # in each chain
SAME_DENSITY = 1e-6  # the gap in log-density that rounding may leave
SAME_DENSITY_SHARE = 1e-9  # or this share of it, for a large cohort


def require_numpyro() -> None:
    """Say what to install, if the extra is missing."""
    if importlib.util.find_spec("numpyro") is None:
        raise ModelError('Sampling needs NumPyro. In a clone of jmjax: pip install ".[bayes]"')


@numerical
def extend(
    posterior: Run, draws: int, cohort: Cohort | None, priors: Priors | None, progress: bool | None
) -> Run:
    """See `Posterior.extend`."""
    require_numpyro()
    if not posterior.chains or draws < 1:
        raise ModelError("Only a run of jm.sample can be extended, and by 1 or more draws.")
    mixture = posterior.mixture
    marks = posterior.scale_marks
    if marks is not None and not has_marks(CurrentScale(mixture), marks):
        raise ModelError(
            "This run cannot be extended: it was saved by a version of jmjax with another internal "
            "scale, and so with other default priors. Its draws still hold. For more, start a new "
            "run with jm.sample."
        )
    priors = posterior.distributions if priors is None else priors
    cohort = posterior.own_cohort(cohort)
    likelihood = Likelihood(mixture, cohort)
    prior = Prior.of(mixture, priors, posterior.prior_scale)
    positions = Positions.of(mixture, prior.named, posterior.position_kinds, posterior.reference)

    described = posterior.priors["prior"]
    used = described[described != "default"]
    last = posterior.chains[0]
    density = log_density_at(likelihood, prior, positions, last.theta).value
    is_same = math.isclose(
        density, -last.potential, abs_tol=SAME_DENSITY, rel_tol=SAME_DENSITY_SHARE
    )
    if not is_same or set(used.index) != set(priors or {}):
        raise ModelError(f"Give the run's own covariates and priors: {used.to_dict()}.")

    resumed = replace(posterior, cohort=cohort, distributions=dict(priors or {}))
    labels = Labels.of(Surface(likelihood, prior))
    target = Target.of(likelihood, prior, positions)
    with progress_bar(len(posterior.chains) * draws, "draw", progress) as bar:
        return with_more_draws(resumed, labels, target, draws, bar.update)


def with_more_draws(posterior: Run, labels: Labels, target: Target, count: int, tick: Tick) -> Run:
    """The posterior, with `count` more draws in each chain. `tick` is told of the progress."""
    mixture = posterior.mixture
    surface = labels.surface
    advanced = advance(target, posterior.chains, count, tick)
    unaligned = target.positions.theta_draws(mixture, advanced.positions)
    new = labels.aligned(unaligned, posterior.reference)
    theta = np.concatenate([posterior.chain_draws, new], axis=1)
    error = _quadrature_error(surface.likelihood, posterior.training_cohort(), new)
    statistics = advanced.statistics
    if posterior.statistics:
        earlier = posterior.statistics
        statistics = {name: np.hstack([earlier[name], statistics[name]]) for name in statistics}
    by_column = diagnostics(natural_draws(mixture, theta))
    longer = replace(
        posterior,
        theta_draws=theta,
        statistics=statistics,
        diagnostics=pd.DataFrame(by_column, posterior.priors.index),
        quadrature_error=max(posterior.quadrature_error, error),
        n_switched=posterior.n_switched + labels.count_switched(new, posterior.reference),
        chains=tuple(advanced.chains),
    )
    if posterior.sample.weighting != "sampling":
        return longer
    assert posterior.peaks is not None
    # Classes are matched in units of the draws' spread, so the peaks are matched among draws.
    among_draws = np.vstack([posterior.peaks, longer.thinned(FOR_SPREAD)])
    peaks = labels.aligned(among_draws, posterior.reference)[: len(posterior.peaks)]
    return replace(longer, theta_draws=stretched(surface, theta, peaks), unstretched_draws=theta)


def _quadrature_error(likelihood: Likelihood, cohort: Cohort, draws: np.ndarray) -> float:
    """The most that a finer rule changes the log-likelihood, at some of the draws."""
    step = max(1, draws.shape[1] // QUADRATURE_CHECKS)
    spaced = draws[:, ::step].reshape(-1, draws.shape[2])
    errors = np.zeros(len(spaced))
    for fineness in likelihood.mixture.finer():
        finer = Likelihood(likelihood.mixture.at(fineness), cohort)
        by_subject = (finer.values(theta) - likelihood.values(theta) for theta in spaced)
        errors += [abs(changes @ finer.weights) for changes in by_subject]
    return float(max(0.0, *errors))
