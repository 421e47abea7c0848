"""A score test that scores and events are independent given the class or change point."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jmjax.data.cohort import Cohort
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.errors import ModelError
from jmjax.log_likelihood import Likelihood
from jmjax.models.rows import cohort_rows
from jmjax.numerics.compiling import numerical
from jmjax.predictions.evaluation import evaluate
from jmjax.results.fit import Fit, Test

LEAST_SINGULAR_VALUE = 1e-4  # a covariance on its boundary leaves fewer directions to test


@numerical
def conditional_independence(fit: Fit, cohort: Cohort | None = None) -> pd.DataFrame:
    """Test against hazards that, from entry on, also depend on the random effects u.

    For each transition, a subject's score is ``sum_c posterior_c m_c E[u | Y, c]``, where m is
    the event's martingale residual since entry. Its variance allows for the estimation of all
    the other parameters.

    Parameters
    ----------
    fit
        A fit that converged, with random effects and an outcome.
    cohort
        The cohort that it was fitted to, if it was loaded from a file.

    Returns
    -------
    pandas.DataFrame
        ``statistic``, ``df`` and ``p``, for ``all`` transitions together and for each.
    """
    if not isinstance(fit, Fit) or not fit.converged:
        raise ModelError("A score test needs a maximum likelihood fit that converged.")
    mixture = fit.mixture
    cohort = fit.own_cohort(cohort)
    if not (mixture.exits and mixture.model.links and mixture.random_effects):
        raise ModelError("This test needs a model with both random effects and an outcome.")
    likelihood = Likelihood(mixture, cohort)
    rows = cohort_rows(mixture, cohort)

    # Rows are scaled so that their cross-products are the variance of the weighted sum.
    spread = np.sqrt(cohort.variance_weights)
    share_of_sum = likelihood.weights / spread
    scores = (evaluate(fit, Quantity(_scores), rows, {"intervals": None}).value * spread).T
    others = likelihood.scores(fit.theta) @ fit.theta_covariance * spread[:, None]
    efficient = scores - others @ np.linalg.lstsq(others, scores, 1e-8)[0]

    def test(chosen: np.ndarray) -> Test:
        standardised = chosen / np.linalg.norm(chosen, axis=0).clip(1e-300)
        left, sizes, _ = np.linalg.svd(standardised, full_matrices=False)
        is_firm = sizes > LEAST_SINGULAR_VALUE
        return Test.of(((share_of_sum @ left[:, is_firm]) ** 2).sum(), is_firm.sum())

    names = list(mixture.clocks())
    each = dict(zip(names, np.split(efficient, len(names), axis=1), strict=True))
    tests = {"all": test(efficient)} | {name: test(each[name]) for name in sorted(names)}
    return pd.DataFrame(list(tests.values()), pd.Index(tests, name="transition"))


def _scores(engine: Engine) -> Array:
    """``[transition, effect, subject]``."""
    components = engine.given_data()
    effects = engine.random_effects(components.position).mean
    n_transitions = len(engine.block.events.legs)
    residuals = [engine.martingale_residual(components.position, k) for k in range(n_transitions)]
    return jnp.stack([components.mean(effects * residual)[:, 0] for residual in residuals])
