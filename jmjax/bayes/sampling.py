"""`jm.sample`: where the chains start, how they warm up, and what is kept."""

import importlib.util
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd

from jmjax.bayes.chains import Chain, Target, advance
from jmjax.bayes.diagnostics import diagnostics
from jmjax.bayes.posterior import Posterior
from jmjax.bayes.priors import Prior, natural_draws
from jmjax.data.cohort import Cohort
from jmjax.errors import FitWarning, ModelError
from jmjax.fitting.estimate import estimate
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import Model, bind
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import compiled, numerical
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.objective import Derivatives, Problem
from jmjax.results.fit import Fit
from jmjax.results.sample import Sample
from jmjax.tasks import progress_bar

WARMUP_SHARES = (0.15, 0.25, 0.4, 0.2)  # the metric is updated between these stages


@numerical
def sample(
    model: Model,
    cohort: Cohort,
    init: Fit | None = None,
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    *,
    warmup: int = 300,
    target_accept: float = 0.85,
    prior_scale: float = 1.0,
    progress: bool | None = None,
) -> Posterior:
    """Draw from the posterior by NUTS, with classes and change points integrated out.

    Chains start around the posterior mode, and around any rival, with the exact Hessian there as
    their first metric. They run side by side on all cores.

    Parameters
    ----------
    model, cohort
        As in `jm.fit`.
    init
        A maximum likelihood fit of them. Without it, one is made.
    priors
        NumPyro distributions by parameter name, on the scale of ``fit.summary()``.
    draws, chains, warmup
        Each chain keeps `draws` after `warmup`.
    seed
        The same seed gives the same draws.
    target_accept
        Raise it for smaller steps and fewer divergences.
    prior_scale
        Widens or narrows all the default priors.
    progress
        As in `jm.fit`.
    """
    require_numpyro()
    if not isinstance(init, Fit | None):
        raise ModelError(f"init must be a Fit, not {type(init).__name__}.")
    if min(draws, warmup) < 20 or chains < 1 or not 0 < target_accept < 1:
        raise ModelError(
            "Give 20 or more draws and warmup, 1 or more chains, and a target_accept in (0, 1)."
        )
    mixture = bind(model, cohort)
    mixture.naming.check(dict.fromkeys(priors or {}, 1.0))
    same = (
        init is not None
        and init.model == model
        and init.sample.digest == Sample.of(mixture, cohort).digest
    )
    if init is None or not same or init.fixed:
        init = estimate(mixture, cohort, init=init, seed=seed, errors="model", progress=progress)
    # A fit may refine its quadrature for digits that no posterior shows, at twice the cost.
    plain = (
        Likelihood(init.mixture.changed(refinement=0), cohort) if init.mixture.refinement else None
    )
    close = plain and abs(plain.values(init.theta) @ plain.weights - init.loglik) < 0.01
    modes = [init.theta, *(rival.theta for rival in init.rivals)]
    posterior = run(
        plain.mixture if plain and close else init.mixture,
        cohort,
        modes,
        priors,
        draws,
        chains,
        seed,
        warmup,
        target_accept,
        prior_scale,
        progress,
    )
    for problem in posterior.problems:
        warnings.warn(problem, FitWarning, stacklevel=3)
    return posterior


@numerical
def sample_prior(
    model: Model,
    cohort: Cohort,
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    seed: int = 0,
    *,
    prior_scale: float = 1.0,
) -> Posterior:
    """Draw from the prior alone, to pass to `predictions` or `checks.predictive`.

    The cohort gives only the scales of the scores, times and covariates.
    """
    require_numpyro()
    mixture = bind(model, cohort)
    prior = Prior.of(mixture, priors, prior_scale)
    empty = _no_draws(mixture, cohort, prior, priors, prior_scale, np.zeros(mixture.space.size), ())
    return replace(empty, theta_draws=prior.draw(mixture, draws, seed)[None])


@numerical
def run(
    mixture: Mixture,
    cohort: Cohort,
    modes: list[np.ndarray],
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    warmup: int = 300,
    target_accept: float = 0.85,
    prior_scale: float = 1.0,
    progress: bool | None = False,
) -> Posterior:
    """`sample` for a frozen model, from the likelihood's modes, best first. It never warns."""
    likelihood, prior = Likelihood(mixture, cohort), Prior.of(mixture, priors, prior_scale)
    target, random = Target.of(likelihood, prior), np.random.default_rng(seed)

    def log_posterior(theta: np.ndarray, order: int = 2) -> Derivatives:
        at, own = (
            likelihood.derivatives(theta),
            jax.device_get(_prior_derivatives(prior, mixture, theta)),
        )
        return Derivatives(at.value + own[0], at.gradient + own[1], at.hessian + own[2])

    peaks = []
    for theta in modes[:chains]:
        if not log_posterior(theta).finite and prior.distributions:  # outside a prior's range
            middle = np.median(prior.sample_replaced(101, random), 0)
            theta = prior.moved_to(mixture, theta[None], middle[None])[0]
        peaks.append(marquardt(Problem(log_posterior), theta, 100))
    if not peaks[0].at.finite:
        raise ModelError("The posterior density is 0 at the start. Check the priors' ranges.")
    peaks = [peak for peak in peaks if peak.at.finite]
    origin, state = np.arange(chains) % len(peaks), []
    for peak in (peaks[k] for k in origin):
        curvatures, directions = peak.at.spectrum
        root = directions / np.sqrt(np.abs(curvatures) + 0.1)
        offset = root @ random.normal(size=len(root))
        # Near a boundary the normal approximation reaches too far.
        while (
            not (at := log_posterior(peak.theta + offset)).finite
            or at.value < peak.value - len(root) - 5
        ):
            offset /= 2
        key = random.integers(2**32, size=2, dtype=np.uint32)
        state.append(
            Chain(peak.theta + offset, -at.value, -at.gradient, np.float64(0.2), root @ root.T, key)
        )

    stages = [round(share * warmup) for share in WARMUP_SHARES]
    with progress_bar(chains * (sum(stages) + draws), "draw", progress) as bar:
        for number, count in enumerate(stages, 1):
            state, seen, _ = advance(target, state, count, target_accept, bar.update)
            if number < len(stages):
                state = _with_new_metrics(state, seen, origin)
        empty = _no_draws(
            mixture,
            cohort,
            prior,
            priors,
            prior_scale,
            peaks[0].theta,
            tuple((origin + 1).tolist()),
        )
        return _with_more_draws(
            replace(empty, chains=tuple(state)), likelihood, target, draws, bar.update
        )


@numerical
def extend(
    posterior: Posterior,
    draws: int,
    cohort: Cohort | None,
    priors: Mapping[str, Any] | None,
    progress: bool | None,
) -> Posterior:
    """See `Posterior.extend`."""
    require_numpyro()
    if not posterior.chains or draws < 1:
        raise ModelError("Only a run of jm.sample can be extended, and by 1 or more draws.")
    mixture, cohort = posterior.mixture, posterior.own_cohort(cohort)
    priors = posterior.distributions if priors is None else priors
    prior = Prior.of(mixture, priors, posterior.prior_scale)
    likelihood, last = Likelihood(mixture, cohort), posterior.chains[0]
    density = (
        likelihood.values(last.theta) @ likelihood.weights
        + _prior_derivatives(prior, mixture, last.theta)[0]
    )
    if not abs(density + last.potential) < 1e-6 * max(1, abs(last.potential) * 1e-3):
        used = posterior.priors["prior"]
        raise ModelError(
            f"Give the run's own covariates and priors: {dict(used[used != 'default'])}."
        )
    resumed = replace(posterior, cohort=cohort, distributions=dict(priors or {}))
    with progress_bar(len(posterior.chains) * draws, "draw", progress) as bar:
        return _with_more_draws(
            resumed, likelihood, Target.of(likelihood, prior), draws, bar.update
        )


def require_numpyro() -> None:
    """Say what to install, if the extra is missing."""
    if importlib.util.find_spec("numpyro") is None:
        raise ModelError('Sampling needs NumPyro. In a clone of jmjax: pip install ".[bayes]"')


def _with_new_metrics(chains: list[Chain], seen: np.ndarray, origin: np.ndarray) -> list[Chain]:
    """Blend each metric with the covariance within the chains that started at the same mode."""
    centred, updated = seen - seen.mean(1, keepdims=True), []
    for chain, mode in zip(chains, origin, strict=True):
        pooled, weight = centred[origin == mode].reshape(-1, seen.shape[2]), 2 * seen.shape[2]
        updated.append(
            chain._replace(
                metric=(pooled.T @ pooled + weight * chain.metric) / (len(pooled) + weight)
            )
        )
    return updated


def _no_draws(
    mixture: Mixture,
    cohort: Cohort,
    prior: Prior,
    priors: Mapping[str, Any] | None,
    prior_scale: float,
    reference: np.ndarray,
    start_modes: tuple[int, ...],
) -> Posterior:
    table = prior.table(mixture, priors)
    return Posterior(
        mixture=mixture,
        sample=Sample.of(mixture, cohort),
        cohort=cohort,
        theta_draws=np.zeros((len(start_modes), 0, len(reference))),
        statistics={},
        diagnostics=pd.DataFrame(index=table.index),
        priors=table,
        prior_scale=prior_scale,
        start_modes=start_modes,
        reference=mixture.in_standard_order(reference),
        quadrature_error=0.0,
        chains=(),
        distributions=dict(priors or {}),
    )


def _with_more_draws(
    posterior: Posterior, likelihood: Likelihood, target: Target, count: int, tick: Any
) -> Posterior:
    mixture, error = posterior.mixture, posterior.quadrature_error
    chains, new, statistics = advance(target, list(posterior.chains), count, None, tick)
    if mixture.refinable:
        finer = Likelihood(
            mixture.changed(refinement=mixture.refinement + 1), posterior.training_cohort()
        )
        spaced = new[:, :: max(1, count // 5)].reshape(-1, new.shape[2])
        error = max(
            error, *(abs((finer.values(x) - likelihood.values(x)) @ finer.weights) for x in spaced)
        )
    theta = np.concatenate(
        [posterior.theta_draws, mixture.aligned(new, posterior.reference)], axis=1
    )
    return replace(
        posterior,
        theta_draws=theta,
        statistics={
            k: np.hstack([posterior.statistics.get(k, x[:, :0]), x]) for k, x in statistics.items()
        },
        diagnostics=pd.DataFrame(
            diagnostics(natural_draws(mixture, theta)), posterior.priors.index
        ),
        quadrature_error=float(error),
        chains=tuple(chains),
    )


@compiled
def _prior_derivatives(prior: Prior, mixture: Mixture, theta: jax.Array) -> tuple[jax.Array, ...]:
    def density(at: jax.Array) -> jax.Array:
        return prior.log_density(mixture, at)

    return density(theta), jax.grad(density)(theta), jax.hessian(density)(theta)
