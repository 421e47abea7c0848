"""The result of maximum likelihood."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from jmjax.errors import first_few
from jmjax.log_likelihood import Likelihood
from jmjax.optimize.objective import Criteria
from jmjax.results.base import Result, normal_quantile
from jmjax.results.classes import Classification
from jmjax.results.remarks import boundary_remarks, rival_remark
from jmjax.results.saving.encoding import Fields
from jmjax.results.saving.fits import Optimum, SavedOptimum
from jmjax.results.saving.natural import CurrentScale
from jmjax.results.uncertainty import (
    EDGE_QUANTILES,
    Estimates,
    flat_edges,
    root_of,
    steps_at,
    steps_off_zero,
)
from jmjax.results.wald import Hypothesis, Test, contrasts_of, wald_test

CLEARLY_HIGHER = 0.1  # in log-likelihood
SAVED_AS_THEY_ARE = (
    *("sample", "loglik", "failure", "iterations", "criteria", "quadrature_error", "errors"),
    *("fixed", "starts", "classification", "effective_parameters"),
)


class Rival(NamedTuple):
    """Another mode, nearly as high as the best."""

    theta: np.ndarray
    loglik: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result, saved_as="Fit"):
    """Maximum likelihood estimates. Print it for the table and for anything that needs care.

    Attributes
    ----------
    loglik
        The log-likelihood, with event times' densities on the time scale itself.
    effective_parameters
        What AIC and BIC count: `n_parameters` or, with sampling weights, ``tr(H^-1 J)``.
    starts
        For each start, the log-likelihood that it led to, and which mode that is (1 is the best).
    rivals
        Other modes within 2 of the best log-likelihood.
    criteria
        At the end: the last step's sum of squares, its change in log-likelihood, and g'H^-1 g.
    failure
        Why it did not converge, or None.
    classification
        With several classes, their sizes and how well they are told apart.
    theta, theta_covariance
        The estimates on the internal scale of `jm.likelihood`, and their covariance.
    flat_directions
        ``[theta, direction]``: those in which the likelihood is flat, and that it leaves out.
    """

    theta: np.ndarray
    theta_covariance: np.ndarray
    flat_directions: np.ndarray
    loglik: float
    failure: str | None
    iterations: int
    criteria: Criteria
    quadrature_error: float
    errors: str
    fixed: dict[str, float]
    starts: pd.DataFrame
    rivals: tuple[Rival, ...]
    classification: Classification | None
    effective_parameters: float

    @property
    def converged(self) -> bool:
        """Whether the three criteria held, at a point where the quadrature is accurate."""
        return self.failure is None

    @property
    def n_parameters(self) -> int:
        """The number of parameters estimated."""
        return len(self.theta) - len(self.fixed)

    @property
    def aic(self) -> float:
        """Akaike's criterion."""
        return -2 * self.loglik + 2 * self.effective_parameters

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of subjects as the sample size."""
        return -2 * self.loglik + math.log(self.sample.total_weight) * self.effective_parameters

    @property
    def _names(self) -> pd.Index:
        return pd.Index(self.mixture.naming.names, name="parameter")

    @property
    def _is_bounded(self) -> np.ndarray:
        return np.array([kind != "real" for kind in self.mixture.naming.constraints.values()])

    @functools.cached_property
    def _estimates(self) -> Estimates:
        values, jacobian, _ = self.mixture.describe(self.theta)
        return Estimates.of(
            values,
            jacobian,
            self.theta_covariance,
            self.flat_directions,
            constraints=self.mixture.naming.constraints,
            fixed=self.fixed,
        )

    @property
    def params(self) -> pd.Series:
        return pd.Series(self._estimates.values, self._names, name="estimate", copy=True)

    @property
    def vcov(self) -> pd.DataFrame:
        """The estimates' covariance by the delta method; NaN where a parameter has none."""
        return pd.DataFrame(self._estimates.covariance, self._names, self._names, copy=True)

    @property
    def unidentified(self) -> list[str]:
        """The parameters in which the likelihood is flat."""
        return self._names[self._estimates.unidentified].tolist()

    @functools.cached_property
    def covariance_root(self) -> np.ndarray:
        """A root R of `theta_covariance`. Draws ``theta + R z`` are the same after loading."""
        return root_of(self.theta_covariance)

    @functools.cached_property
    def flat_edges(self) -> np.ndarray:
        """How far theta can go in the flat directions; see `uncertainty.flat_edges`."""
        if not self.flat_directions.size:
            return np.zeros((len(EDGE_QUANTILES), 0, len(self.theta)))
        likelihood = Likelihood(self.mixture, self.training_cohort())

        def loglik(theta: np.ndarray) -> float:
            return float(likelihood.derivatives(theta).value)  # which the fit has compiled

        return flat_edges(loglik, self.theta, self.flat_directions)

    def unseen_by_curvature(self, level: float) -> np.ndarray:
        """Values of theta that the data allow, but that its covariance leaves out.

        Parameters
        ----------
        level
            The coverage of the intervals that should reach them.

        Returns
        -------
        numpy.ndarray
            ``[point, theta]``, with no points for most fits.
        """
        quantile = normal_quantile(level)
        off_zero = quantile * steps_off_zero(self.mixture, self.theta, self.theta_covariance)
        return self.theta + np.vstack([steps_at(self.flat_edges, quantile), off_zero])

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The table of estimates.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            By parameter: the ``estimate``, its ``se``, the limits ``lower`` and ``upper``, and
            ``p`` for a value of 0. A positive parameter has its interval on the log scale, and
            no p-value.
        """
        estimate = self._estimates.values
        is_bounded = self._is_bounded
        se = np.sqrt(np.diag(self._estimates.covariance).clip(0))
        se[self._names.isin(list(self.fixed))] = np.nan
        margin = normal_quantile(level) * se
        with np.errstate(all="ignore"):
            factor = np.exp(margin / estimate)
            p = [math.erfc(abs(z) / math.sqrt(2)) for z in estimate / se]
            columns = {
                "estimate": estimate,
                "se": se,
                "lower": np.where(is_bounded, estimate / factor, estimate - margin),
                "upper": np.where(is_bounded, estimate * factor, estimate + margin),
                "p": np.where(is_bounded, np.nan, p),
            }
        return pd.DataFrame(columns, self._names)

    def wald(self, *hypotheses: Hypothesis, value: float = 0.0) -> Test:
        """Test jointly that parameters, or sums of them, equal `value`.

        Parameters
        ----------
        *hypotheses
            Each is a name, a list of names, or weights by name: ``{"a": 1, "b": -1}`` tests that
            a equals b.
        value
            What each is under the null hypothesis.

        Returns
        -------
        Test
            The chi-squared ``statistic``, its ``df`` and ``p``.
        """
        contrasts = contrasts_of(hypotheses)
        self.mixture.naming.check(dict.fromkeys(contrasts.columns, 1.0))
        return wald_test(contrasts, value, self.params, self.vcov)

    def headline(self) -> list[str]:
        criteria = f"Log-likelihood {self.loglik:.3f}, AIC {self.aic:.2f}, BIC {self.bic:.2f}"
        if not self.converged:
            status = f"DID NOT CONVERGE: {self.failure}"
        elif not len(self.starts):
            status = "Every parameter is fixed"
        else:
            best = (self.starts["mode"] == 1).sum()
            status = f"Converged; {best} of {len(self.starts)} starts reached this optimum"
        robust = "; sandwich standard errors" if self.errors == "sandwich" else ""
        count = f"{self.n_parameters} parameters"
        if self.sample.weighting == "sampling" and self.effective_parameters > 0:
            count += f" that count as {self.effective_parameters:.1f}"
        return [f"{criteria}, {count}", status + robust]

    @property
    def problems(self) -> list[str]:
        if not self.converged:
            return [
                f"The fit did not converge: {self.failure}. These are not maximum likelihood "
                "estimates, and have no standard errors. Try more starts or max_iterations, init= "
                "from a simpler fit, or fewer random effects, classes or knots."
            ]
        problems = self.classification.problems if self.classification else []
        if self.flat_directions.size:
            loose = first_few(self.unidentified, 8) or "some mix of the parameters"
            problems.append(
                f"The likelihood is flat in {loose}: the data do not identify this, or it has run "
                "off to a boundary. Simplify that part of the model, or fix its value."
            )
        higher = self.starts["loglik"].max() - self.loglik
        if higher > CLEARLY_HIGHER:
            problems.append(
                f"A start climbed {higher:.1f} higher without converging, so the likelihood may "
                "have no maximum, as when a class or a variance collapses. See fit.starts."
            )
        return problems

    def _remarks(self) -> list[str]:
        if not self.converged or not len(self.starts):
            return []
        remarks = []
        for rival in self.rivals:
            theirs = pd.Series(self.mixture.unpack(rival.theta))
            unbounded = self.summary()[~self._is_bounded]
            remarks.append(rival_remark(unbounded, self.loglik, theirs, rival.loglik))
        random_covariance = self.mixture.describe(self.theta)[2].get("random", np.zeros((0, 0)))
        is_at_zero = pd.Series(self._estimates.at_zero, self._names)
        remarks += boundary_remarks(is_at_zero, random_covariance)
        if np.isnan(self.effective_parameters):
            remarks.append(
                "It was saved without the design effect of its weights. Refit it for AIC."
            )
        return remarks

    def _saved(self, scale: CurrentScale) -> Mapping[str, object]:
        optimum = Optimum(
            theta=self.theta,
            covariance_root=self.covariance_root,
            flat_directions=self.flat_directions,
            flat_edges=self.flat_edges,
            rival_thetas=[rival.theta for rival in self.rivals],
        )
        return {name: getattr(self, name) for name in SAVED_AS_THEY_ARE} | {
            "optimum": SavedOptimum.of(scale, optimum, self._estimates),
            "rival_logliks": [rival.loglik for rival in self.rivals],
        }

    @classmethod
    def _restored(cls, scale: CurrentScale, content: Fields) -> Self:
        saved: SavedOptimum = content["optimum"]
        optimum = saved.restored(scale)
        covariance = optimum.covariance_root @ optimum.covariance_root.T
        fit = cls(
            mixture=scale.mixture,
            cohort=None,
            theta=optimum.theta,
            theta_covariance=covariance * np.nan if content["failure"] else covariance,
            flat_directions=optimum.flat_directions,
            rivals=tuple(map(Rival, optimum.rival_thetas, content["rival_logliks"])),
            **{name: content[name] for name in SAVED_AS_THEY_ARE},
        )
        # The file knows these cached properties better: to the last digit, and without the data.
        vars(fit).update(
            _estimates=saved.estimates.reordered(scale.own_order),
            covariance_root=optimum.covariance_root,
            flat_edges=optimum.flat_edges,
        )
        return fit
