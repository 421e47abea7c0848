"""The result of maximum likelihood."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.errors import ModelError, first_few
from jmjax.log_likelihood import Likelihood
from jmjax.optimize.objective import Criteria
from jmjax.results.base import Result, normal_quantile
from jmjax.results.classes import Classification
from jmjax.results.uncertainty import (
    EDGE_QUANTILES,
    Uncertainty,
    flat_edges,
    steps_at,
    steps_off_zero,
)


class Rival(NamedTuple):
    """Another mode, nearly as high as the best."""

    theta: np.ndarray
    loglik: float


class Test(NamedTuple):
    """A chi-squared test."""

    statistic: float
    df: int
    p: float

    @classmethod
    def of(cls, statistic: float, df: int) -> "Test":
        """The test, with its p-value."""
        from scipy.special import chdtrc

        return cls(float(statistic), int(df), float(chdtrc(df, max(statistic, 0))))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Result):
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
    saved_edges: np.ndarray | None = None  # the `flat_edges` of a loaded fit, which has no data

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

    @functools.cached_property
    def _natural(self) -> tuple[np.ndarray, np.ndarray, dict]:
        return self.mixture.describe(self.theta)

    @property
    def _names(self) -> pd.Index:
        return pd.Index(self.mixture.naming.names, name="parameter")

    @property
    def params(self) -> pd.Series:
        values = pd.Series(self._natural[0], self._names, name="estimate", copy=True)
        values.update(pd.Series(self.fixed, dtype=float))
        return values

    @functools.cached_property
    def _uncertainty(self) -> Uncertainty:
        values, jacobian, _ = self._natural
        constraints = self.mixture.naming.constraints.values()
        return Uncertainty.of(
            values,
            jacobian,
            self.theta_covariance,
            self.flat_directions,
            is_free=~self._names.isin(list(self.fixed)),
            is_square=np.array([constraint == "nonnegative" for constraint in constraints]),
        )

    @property
    def unidentified(self) -> list[str]:
        """The parameters in which the likelihood is flat."""
        return self._names[self._uncertainty.unidentified].tolist()

    @functools.cached_property
    def flat_edges(self) -> np.ndarray:
        """How far theta can go in the flat directions; see `uncertainty.flat_edges`."""
        if self.saved_edges is not None:
            return self.saved_edges
        if not self.flat_directions.size:
            return np.zeros((len(EDGE_QUANTILES), 0, len(self.theta)))
        likelihood = Likelihood(self.mixture, self.training_cohort())

        def loglik(theta: np.ndarray) -> float:
            return float(likelihood.derivatives(theta).value)  # which the fit has compiled

        return flat_edges(loglik, self.theta, self.flat_directions)

    def unseen_by_curvature(self, level: float) -> np.ndarray:
        """Values of theta that the data allow, but that its covariance leaves out."""
        quantile = normal_quantile(level)
        off_zero = quantile * steps_off_zero(self.mixture, self.theta, self.theta_covariance)
        return self.theta + np.vstack([steps_at(self.flat_edges, quantile), off_zero])

    @property
    def _bounded(self) -> np.ndarray:
        return np.array([x != "real" for x in self.mixture.naming.constraints.values()])

    @property
    def vcov(self) -> pd.DataFrame:
        """The estimates' covariance by the delta method; NaN where a parameter has none."""
        return pd.DataFrame(self._uncertainty.covariance, self._names, self._names, copy=True)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The estimates, standard errors, intervals, and p-values for a value of 0.

        A positive parameter has its interval on the log scale, and no p-value.
        """
        estimate, z = self.params.to_numpy(), normal_quantile(level)
        se = np.sqrt(np.diag(self._uncertainty.covariance).clip(0))
        se[self._names.isin(list(self.fixed))] = np.nan
        with np.errstate(all="ignore"):
            factor = np.exp(z * se / estimate)
            lower = np.where(self._bounded, estimate / factor, estimate - z * se)
            upper = np.where(self._bounded, estimate * factor, estimate + z * se)
            p = [math.erfc(abs(x) / math.sqrt(2)) for x in estimate / se]
        columns = {"estimate": estimate, "se": se, "lower": lower, "upper": upper}
        return pd.DataFrame(columns | {"p": np.where(self._bounded, np.nan, p)}, self._names)

    def wald(
        self, *hypotheses: str | Sequence[str] | Mapping[str, float], value: float = 0.0
    ) -> Test:
        """Test jointly that parameters, or sums of them, equal `value`.

        Each hypothesis is a name, a list of names, or weights by name: ``{"a": 1, "b": -1}``
        tests that a equals b.
        """
        rows: list[Mapping[str, float]] = []
        for x in hypotheses:
            rows += (
                [x]
                if isinstance(x, Mapping)
                else [{y: 1} for y in ([x] if isinstance(x, str) else x)]
            )
        contrasts = pd.DataFrame(rows, dtype=float).fillna(0)
        used = list(contrasts.columns)
        self.mixture.naming.check(dict.fromkeys(used, 1.0))
        gaps = contrasts.to_numpy() @ self.params[used].to_numpy() - value
        spread = (contrasts @ self.vcov.loc[used, used] @ contrasts.T).to_numpy()
        sizes = np.sqrt(np.diag(spread))
        if not used or not (sizes > 0).all():
            raise ModelError(f"A Wald test needs standard errors, and there are none for {used}.")
        spread = spread / np.outer(sizes, sizes)
        statistic = gaps / sizes @ np.linalg.pinv(spread, 1e-10) @ (gaps / sizes)
        return Test.of(statistic, np.linalg.matrix_rank(spread, 1e-10))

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
        if (higher := self.starts["loglik"].max() - self.loglik) > 0.1:
            problems.append(
                f"A start climbed {higher:.1f} higher without converging, so the likelihood may "
                "have no maximum, as when a class or a variance collapses. See fit.starts."
            )
        return problems

    def _remarks(self) -> list[str]:
        if not self.converged or not len(self.starts):
            return []
        notes = [self._rival_note(rival) for rival in self.rivals]
        if (at_zero := self._uncertainty.at_zero).any():
            names = first_few(self._names[at_zero], 20)
            notes.append(
                f"On the boundary, at 0: {names}. Other standard errors take that as given."
            )
        covariance = self._natural[2].get("random", np.zeros((0, 0)))
        varying = ~at_zero[self._names.str.startswith("random.var")]
        kept = np.r_[np.ones(len(covariance) - len(varying), bool), varying]
        sizes = np.sqrt(np.diag(covariance))[kept]
        correlation = covariance[np.ix_(kept, kept)] / np.outer(sizes, sizes)
        if (rank := (np.linalg.eigvalsh(correlation) > 1e-6).sum()) < len(correlation):
            notes.append(
                f"On the boundary: the random effects' covariance has rank {rank}, not "
                f"{len(covariance)}. Standard errors take that as given; fewer effects may do."
            )
        if np.isnan(self.effective_parameters):
            notes.append("It was saved without the design effect of its weights. Refit it for AIC.")
        return notes

    def _rival_note(self, rival: Rival) -> str:
        theirs, ours = self.mixture.describe(rival.theta)[0], self.summary()
        gaps = (abs(theirs - ours["estimate"]) / ours["se"]).where(~self._bounded).nlargest(3)
        changes = [
            f"{name} {theirs[self._names.get_loc(name)]:.3g} (here {ours['estimate'][name]:.3g})"
            for name in gaps.index
        ]
        return (
            f"A rival mode lies {self.loglik - rival.loglik:.2f} lower, at {rival.loglik:.3f}, "
            f"with {', '.join(changes)}. The intervals above do not allow for it."
        )
