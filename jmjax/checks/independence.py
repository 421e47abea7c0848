"""A score test that scores and events are independent given the class or change point."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.log_likelihood import Likelihood
from jmjax.models.events import Intensity, log_probability
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Tree
from jmjax.numerics.compiling import numerical
from jmjax.numerics.taylor import COMPONENT
from jmjax.parameters import Arrays
from jmjax.predictions.expected import conditioned, shares
from jmjax.predictions.intervals import Quantity, evaluate
from jmjax.results.fit import Fit, Test


@numerical
def conditional_independence(fit: Fit, cohort: Cohort | None = None) -> pd.DataFrame:
    """Test against hazards that, from entry on, also depend on the random effects u.

    For each transition, a subject's score is ``sum_c posterior_c m_c E[u | Y, c]``, where m is
    the event's martingale residual since entry. Its variance allows for the estimation of all
    the other parameters. Returns ``statistic``, ``df`` and ``p``, for ``all`` transitions
    together and for each.
    """
    if not isinstance(fit, Fit) or not fit.converged:
        raise ModelError("A score test needs a maximum likelihood fit that converged.")
    mixture, cohort = fit.mixture, fit.own_cohort(cohort)
    if not (mixture.exits and mixture.model.links and mixture.random_effects):
        raise ModelError("This test needs a model with both random effects and an outcome.")
    rows, likelihood = mixture.rows(cohort), Likelihood(mixture, cohort)
    names = sorted(rows.subject["events"]["legs"])
    scores = evaluate(fit, Quantity(_scores), rows, {"intervals": None})[0]
    # Rows are scaled so that their cross-products are the variance of the weighted sum.
    spread = np.sqrt(cohort.variance_weights)
    scores, in_sum = scores * spread, likelihood.weights / spread
    others = likelihood.scores(fit.theta) @ fit.theta_covariance * spread[:, None]
    efficient = scores.T - others @ np.linalg.lstsq(others, scores.T, 1e-8)[0]

    def test(chosen: np.ndarray) -> Test:
        left, sizes, _ = np.linalg.svd(chosen / np.linalg.norm(chosen, axis=0).clip(1e-300), False)
        firm = sizes > 1e-4  # a covariance on its boundary leaves fewer directions to test
        return Test.of(((in_sum @ left[:, firm]) ** 2).sum(), firm.sum())

    each = dict(zip(names, np.split(efficient, len(names), axis=1), strict=True))
    tests = {name: test(chosen) for name, chosen in ({"all": efficient} | each).items()}
    return pd.DataFrame(list(tests.values()), pd.Index(tests, name="transition"))


def _scores(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    log_weight, at = mixture.given_data(c, block)
    intensities = mixture.intensities(c, block, at)
    effects = conditioned(mixture, c, block, at).effects

    def residual(name: str) -> Any:
        cumulative, log_rate = intensities[name]

        def since_entry(log_ratio: Any) -> Any:
            scaled = Intensity(
                lambda x: cumulative(x) * jnp.exp(log_ratio), lambda x: log_rate(x) + log_ratio
            )
            changed = intensities | {name: scaled}
            seen, entered = (log_probability(changed, block[x]) for x in ("events", "entry"))
            return seen - entered

        return jax.jvp(since_entry, (0.0,), (1.0,))[1]

    weighted = shares(log_weight) * effects
    return jnp.stack(
        [(weighted * residual(x)).sum(COMPONENT) for x in sorted(block["events"]["legs"])]
    )
