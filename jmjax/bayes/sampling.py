"""`jm.sample` and `jm.sample_prior`: their options, and the fit they need."""

from dataclasses import replace

from jmjax.bayes.distributions import Priors
from jmjax.bayes.extending import require_numpyro
from jmjax.bayes.posterior import Posterior
from jmjax.bayes.prior_draws import draw_prior
from jmjax.bayes.priors import Prior
from jmjax.bayes.runs import run, without_draws
from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.estimate import estimate
from jmjax.log_likelihood import Likelihood
from jmjax.models.binding import Model, bind
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.results.fit import Fit

FEWEST_DRAWS = 20
CLOSE_ENOUGH = 0.01  # a quadrature's error in the log-likelihood


@numerical
def sample(
    model: Model,
    cohort: Cohort,
    init: Fit | None = None,
    priors: Priors | None = None,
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
    their first metric. They run side by side on all cores. With sampling weights they run on the
    pseudo-likelihood, and their draws are then stretched to the sandwich covariance.

    Parameters
    ----------
    model, cohort
        As in `jm.fit`.
    init
        A maximum likelihood fit of them. Without it, one is made. If it took the cohort's weights
        as counts, so does the posterior.
    priors
        NumPyro distributions by parameter name, on the scale of ``fit.summary()``. Classes are in
        the fit's order, unless priors that name them clearly ask for another.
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

    Returns
    -------
    Posterior
        The draws and their diagnostics. Each of its `problems` is also raised as a `FitWarning`.
    """
    require_numpyro()
    if not isinstance(init, Fit | None):
        raise ModelError(f"init must be a Fit, not {type(init).__name__}.")
    if min(draws, warmup) < FEWEST_DRAWS or chains < 1 or not 0 < target_accept < 1:
        raise ModelError(
            f"Give {FEWEST_DRAWS} or more draws and warmup, 1 or more chains, and a target_accept "
            "in (0, 1)."
        )
    mixture = bind(model, cohort)
    Prior.of(mixture, priors, prior_scale)  # refuses bad priors before the wait
    has_same_data = init is not None and init.was_fitted_to(cohort)
    if init is not None and has_same_data:
        cohort = init.training_cohort(cohort)
    if init is None or init.model != mixture.model or init.fixed or not has_same_data:
        init = estimate(mixture, cohort, init=init, seed=seed, progress=progress)
    posterior = run(
        _with_cheapest_quadrature(init, cohort),
        cohort,
        modes=[init.theta, *(rival.theta for rival in init.rivals)],
        priors=priors,
        draws=draws,
        chains=chains,
        seed=seed,
        warmup=warmup,
        target_accept=target_accept,
        prior_scale=prior_scale,
        progress=progress,
    )
    for problem in posterior.problems:
        warn(problem, stacklevel=3)
    return posterior


@numerical
def sample_prior(
    model: Model,
    cohort: Cohort,
    priors: Priors | None = None,
    draws: int = 1000,
    seed: int = 0,
    *,
    prior_scale: float = 1.0,
) -> Posterior:
    """Draw from the prior alone, to pass to `predictions` or `checks.predictive`.

    Parameters
    ----------
    model
        As in `jm.fit`.
    cohort
        It gives only the scales of the scores, times and covariates.
    priors, prior_scale
        As in `jm.sample`, but no prior may be flat.
    draws
        How many.
    seed
        The same seed gives the same draws.

    Returns
    -------
    Posterior
        One chain of independent draws, with no diagnostics.
    """
    require_numpyro()
    if draws < 1:
        raise ModelError("Give 1 or more draws.")
    mixture = bind(model, cohort)
    prior = Prior.of(mixture, priors, prior_scale)
    theta = draw_prior(prior, mixture, draws, seed)
    empty = without_draws(mixture, cohort, priors, prior_scale)
    return replace(empty, theta_draws=theta[None])


def _with_cheapest_quadrature(fit: Fit, cohort: Cohort) -> Mixture:
    """A fit may refine its quadrature for digits that no posterior shows, at twice the cost."""
    if max(fit.mixture.fineness) <= 0:
        return fit.mixture
    plain = Likelihood(
        fit.mixture.changed(refinement=0, effect_level=min(fit.mixture.effect_level, 0)), cohort
    )
    error = plain.values(fit.theta) @ plain.weights - fit.loglik
    return plain.mixture if abs(error) < CLOSE_ENOUGH else fit.mixture
