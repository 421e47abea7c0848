"""A run of the sampler: where the chains start, how they warm up, and what is kept."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jmjax.bayes.chains import Chain
from jmjax.bayes.distributions import Priors
from jmjax.bayes.extending import with_more_draws
from jmjax.bayes.labels import Labels
from jmjax.bayes.peaks import Peak, Surface
from jmjax.bayes.positions import Positions, kinds_for
from jmjax.bayes.posterior import Posterior
from jmjax.bayes.prior_draws import table_of_priors
from jmjax.bayes.priors import Prior
from jmjax.bayes.target import Target, log_density_at
from jmjax.bayes.warmup import stage_lengths, warmed_up
from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, first_few
from jmjax.log_likelihood import Likelihood
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.results.sample import Sample
from jmjax.tasks import progress_bar

FIRST_STEP = np.float64(0.2)  # typed as later steps are, or the sampler would compile twice
RULED_OUT = 10.0  # the priors rule out a mode that they leave this far below the best


@numerical
def run(
    mixture: Mixture,
    cohort: Cohort,
    modes: list[np.ndarray],
    priors: Priors | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    warmup: int = 300,
    target_accept: float = 0.85,
    prior_scale: float = 1.0,
    progress: bool | None = False,
) -> Posterior:
    """`sample` for a frozen model, from the likelihood's modes, best first. It never warns."""
    likelihood = Likelihood(mixture, cohort)
    prior = Prior.of(mixture, priors, prior_scale)
    surface = Surface(likelihood, prior)
    labels = Labels.of(surface)
    peaks = _peaks(labels, modes, most=chains)
    start_modes = np.resize(list(peaks), chains)
    reference = labels.in_order_of(peaks[start_modes[0]].theta, modes[0])

    kinds = kinds_for(surface, list(peaks.values()))
    positions = Positions.of(mixture, prior.named, kinds, reference)
    random = np.random.default_rng(seed)
    starts = [_new_chain(surface, positions, peaks[mode], random) for mode in start_modes]

    probabilities = likelihood.posterior_weights(reference) if mixture.n_classes > 1 else None
    empty = replace(
        without_draws(mixture, cohort, priors, prior_scale, probabilities),
        theta_draws=np.zeros((chains, 0, len(reference))),
        start_modes=tuple(start_modes.tolist()),
        reference=reference,
        peaks=np.array([peak.theta for peak in peaks.values()]),
        classes_in_fit=tuple((labels.counterparts(reference, modes[0]) + 1).tolist()),
        position_kinds=kinds,
    )
    target = Target.of(likelihood, prior, positions)
    n_draws = chains * (sum(stage_lengths(warmup)) + draws)
    with progress_bar(n_draws, "draw", progress) as bar:
        ready = warmed_up(
            target,
            starts,
            start_modes=start_modes,
            warmup=warmup,
            target_accept=target_accept,
            tick=bar.update,
        )
        warm = replace(empty, chains=tuple(ready))
        return with_more_draws(warm, labels, target, draws, bar.update)


def without_draws(
    mixture: Mixture,
    cohort: Cohort,
    priors: Priors | None,
    prior_scale: float,
    class_probabilities: np.ndarray | None = None,
) -> Posterior:
    """A posterior that has its data and its priors, and no chain."""
    table = table_of_priors(Prior.of(mixture, priors, prior_scale), mixture)
    return Posterior(
        mixture=mixture,
        sample=Sample.of(mixture, cohort, class_probabilities),
        cohort=cohort,
        theta_draws=np.zeros((0, 0, mixture.space.size)),
        statistics={},
        diagnostics=pd.DataFrame(index=table.index),
        priors=table,
        prior_scale=prior_scale,
        start_modes=(),
        reference=np.zeros(mixture.space.size),
        quadrature_error=0.0,
        chains=(),
        distributions=dict(priors or {}),
    )


def _peaks(labels: Labels, modes: list[np.ndarray], most: int) -> dict[int, Peak]:
    """The posterior's peaks, by the number of the mode that led to each."""
    peaks = {number: labels.peak_near(mode) for number, mode in enumerate(modes, 1)}
    best = max(peak.merit for peak in peaks.values())
    if not np.isfinite(best):
        surface = labels.surface
        names = first_few(surface.mixture.naming.names[row] for row in surface.prior.named.rows)
        advice = f" Check that the priors of {names} can hold together." if names else ""
        raise ModelError(f"The posterior density is 0 at the start.{advice}")
    kept = [number for number, peak in peaks.items() if peak.merit > best - RULED_OUT]
    return {number: peaks[number] for number in kept[:most]}


def _new_chain(
    surface: Surface, positions: Positions, peak: Peak, random: np.random.Generator
) -> Chain:
    position = positions.position_of(surface.mixture, surface.point_near(peak, random))
    at = log_density_at(surface.likelihood, surface.prior, positions, position)
    return Chain(
        theta=position,
        potential=-at.value,
        gradient=-at.gradient,
        step_size=FIRST_STEP,
        metric=positions.covariance_at(surface.mixture, peak),
        key=random.integers(2**32, size=2, dtype=np.uint32),
    )
