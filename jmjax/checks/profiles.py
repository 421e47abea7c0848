"""Profile likelihood intervals."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.search import Search
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.results.base import normal_quantile
from jmjax.results.fit import Fit

FURTHEST = 60  # standard errors from the estimate, past which a limit counts as unbounded


@numerical
def profile_intervals(
    fit: Fit,
    names: str | Sequence[str] | None = None,
    cohort: Cohort | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The values of each parameter that a likelihood-ratio test would not reject.

    The profile is followed outwards from the estimate, so it describes this mode. A limit that
    it never reaches is infinite, or 0 for a positive parameter. One where it cannot be followed,
    or where the parameter has no standard error, is missing.
    """
    if not isinstance(fit, Fit) or not fit.converged or fit.errors == "sandwich":
        raise ModelError("Profiles need a fit that converged, without sandwich standard errors.")
    summary, cohort = fit.summary(level), fit.own_cohort(cohort)
    names = summary.index if names is None else names
    chosen = [names] if isinstance(names, str) else list(names)
    fit.mixture.naming.check(dict.fromkeys(chosen, 1.0))
    likelihood, z = Likelihood(fit.mixture, cohort), normal_quantile(level)
    table = summary.loc[chosen, ["estimate", "lower", "upper"]]
    for name in chosen:
        if summary["se"][name] > 0:
            limits = [_limit(fit, cohort, likelihood, name, side * z) for side in (-1, 1)]
            table.loc[name, ["lower", "upper"]] = limits
    return table


def _limit(fit: Fit, cohort: Cohort, likelihood: Likelihood, name: str, target: float) -> float:
    estimate, se = fit.summary().loc[name, ["estimate", "se"]]
    positive, height = fit.mixture.naming.constraints[name] != "real", abs(target)

    def value(distance: float) -> float:
        step = np.sign(target) * se * distance
        return estimate * np.exp(step / estimate) if positive else estimate + step

    # Distances are in standard errors, along which the root of the deviance is nearly straight.
    near, near_root, far, far_root = 0.0, 0.0, np.inf, np.inf
    theta, distance = fit.theta, height / 2
    for _ in range(40):
        constraints = constraints_for(fit.mixture, fit.fixed | {name: value(distance)})
        run = Search(fit.mixture, cohort, constraints=constraints).climber(likelihood)(theta)
        if run.value > fit.loglik + 0.02:
            warn(f"The profile of {name} found a higher optimum. Use more starts.", stacklevel=4)
        root = np.inf if run.failure else np.sqrt(2 * max(fit.loglik - run.value, 0))
        if abs(root - height) < 2e-3:
            return value(distance)
        if root < height:
            near, near_root, theta = distance, root, run.theta
        else:
            far, far_root = distance, root
        if near > FURTHEST or (positive and value(near) < 1e-6 * estimate):
            return value(np.inf)
        if far - near < 1e-3:
            return value(far) if far_root < np.inf else np.nan
        if far == np.inf:
            distance = near * min(2.0, 1.02 * height / max(near_root, 1e-9))
        else:
            share = (height - near_root) / (far_root - near_root) if far_root < np.inf else 0.5
            distance = near + (far - near) * np.clip(share, 0.1, 0.9)
    return np.nan
