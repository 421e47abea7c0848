"""Profile likelihood intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, warn
from jmjax.fitting.fixed import constraints_for
from jmjax.fitting.search import Search
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.optimize.multistart import SAME_MODE
from jmjax.optimize.objective import Run
from jmjax.results.base import normal_quantile
from jmjax.results.fit import Fit

# A limit is where the root of the deviance reaches the normal quantile. It is sought by distance
# from the estimate, in standard errors, along which that root is nearly straight.
ROOT_TOLERANCE = 2e-3  # a limit is then right to about as many standard errors
NARROWEST_BRACKET = 1e-3  # a root that still misses has a jump there
FURTHEST = 60  # past this distance, a limit counts as unbounded
NEARLY_ZERO = 1e-6  # under this share of its estimate, a positive parameter has reached 0
MOST_REFITS = 40  # for each limit

OVERSHOOT = 1.02  # aim just past the limit, so as to bracket it
MOST_GROWTH = 2.0  # each refit starts from the last, so it must not be far off
LEAST_ROOT = 1e-9  # spares a division by 0 on a flat profile
INNER_SHARES = (0.1, 0.9)  # of a bracket: a trial within them shortens it by a tenth at least


@numerical
def profile_intervals(
    fit: Fit,
    names: str | Sequence[str] | None = None,
    cohort: Cohort | None = None,
    level: float = 0.95,
) -> pd.DataFrame:
    """The values of each parameter that a likelihood-ratio test would not reject.

    The profile is followed outwards from the estimate, so it describes this mode.

    Parameters
    ----------
    fit
        A fit that converged, without sandwich standard errors.
    names
        One parameter or several. By default, all.
    cohort
        The one that was fitted. It is needed only after loading.
    level
        The intervals' coverage.

    Returns
    -------
    pandas.DataFrame
        By parameter: ``estimate``, ``lower`` and ``upper``. A limit that the profile never
        reaches is infinite, or 0 for a positive parameter. One where it cannot be followed, or
        where the parameter has no standard error, is missing.
    """
    if not isinstance(fit, Fit) or not fit.converged or fit.errors == "sandwich":
        raise ModelError("Profiles need a fit that converged, without sandwich standard errors.")
    summary = fit.summary(level)
    cohort = fit.own_cohort(cohort)
    if names is None:
        names = summary.index
    chosen = [names] if isinstance(names, str) else list(names)
    fit.mixture.naming.check(dict.fromkeys(chosen, 1.0))

    likelihood = Likelihood(fit.mixture, cohort)
    critical = normal_quantile(level)
    table = summary.loc[chosen, ["estimate", "lower", "upper"]]
    for name in chosen:
        se = summary.loc[name, "se"]
        if not se > 0:
            continue
        for column, sign in (("lower", -1), ("upper", 1)):
            side = _Side(
                fit=fit,
                cohort=cohort,
                likelihood=likelihood,
                name=name,
                estimate=summary.loc[name, "estimate"],
                signed_se=sign * se,
            )
            table.loc[name, column] = _limit(side, critical)
    return table


@dataclass(frozen=True)
class _Side:
    """One parameter's profile, below its estimate or above it."""

    fit: Fit
    cohort: Cohort
    likelihood: Likelihood
    name: str
    estimate: float
    signed_se: float

    @property
    def is_positive(self) -> bool:
        return self.fit.mixture.naming.constraints[self.name] != "real"

    def value(self, distance: float) -> float:
        """The parameter so many standard errors out; on the log scale, if it is positive."""
        step = self.signed_se * distance
        if self.is_positive:
            return self.estimate * np.exp(step / self.estimate)
        return self.estimate + step

    def refit(self, distance: float, start: np.ndarray) -> Run:
        """Maximise over the other parameters, with this one held so far out."""
        mixture = self.fit.mixture
        held = self.fit.fixed | {self.name: self.value(distance)}
        search = Search(mixture, self.cohort, constraints=constraints_for(mixture, held))
        return search.climber(self.likelihood)(start)


@dataclass(frozen=True)
class _Point:
    """A distance, and the root of the deviance there: infinite if the refit failed."""

    distance: float
    root: float


def _limit(side: _Side, critical: float) -> float:
    """The parameter's value where the root of the deviance is `critical`."""
    loglik = side.fit.loglik
    inside = _Point(distance=0.0, root=0.0)
    outside = _Point(distance=np.inf, root=np.inf)
    start = side.fit.theta
    distance = critical / 2

    for _ in range(MOST_REFITS):
        run = side.refit(distance, start)
        if run.value > loglik + SAME_MODE:
            message = f"The profile of {side.name} found a higher optimum. Use more starts."
            warn(message, stacklevel=4)
        deviance = 2 * max(loglik - run.value, 0)
        root = np.inf if run.failure else np.sqrt(deviance)
        if abs(root - critical) < ROOT_TOLERANCE:
            return side.value(distance)

        if root < critical:
            inside = _Point(distance, root)
            start = run.theta
        else:
            outside = _Point(distance, root)

        if inside.distance > FURTHEST:
            return side.value(np.inf)
        if side.is_positive and side.value(inside.distance) < NEARLY_ZERO * side.estimate:
            return side.value(np.inf)
        if outside.distance - inside.distance < NARROWEST_BRACKET:
            return side.value(outside.distance) if outside.root < np.inf else np.nan
        distance = _next_distance(inside, outside, critical)
    return np.nan


def _next_distance(inside: _Point, outside: _Point, critical: float) -> float:
    """Extrapolate until the limit is bracketed, and then interpolate."""
    if outside.distance == np.inf:
        growth = OVERSHOOT * critical / max(inside.root, LEAST_ROOT)
        return inside.distance * min(MOST_GROWTH, growth)

    share = 0.5
    if outside.root < np.inf:
        share = (critical - inside.root) / (outside.root - inside.root)
    width = outside.distance - inside.distance
    return inside.distance + width * np.clip(share, *INNER_SHARES)
