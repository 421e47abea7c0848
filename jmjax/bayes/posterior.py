"""The result of sampling."""

from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jmjax.bayes.chains import MOST_DEPTH
from jmjax.bayes.distributions import Priors
from jmjax.bayes.extending import extend
from jmjax.bayes.sampled import Sampled
from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, first_few
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.results.base import normal_quantile

if TYPE_CHECKING:
    from arviz import InferenceData
    from xarray import DataTree

GOOD_R_HAT = 1.01
BAD_R_HAT = 1.05
ENOUGH_DRAWS = 400
MANY_DIVERGENCES = 0.01
MANY_SWITCHES = 0.05
MANY_CUT_PATHS = 0.05
LARGE_QUADRATURE_ERROR = 0.1  # in log-likelihood


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Sampled, saved_as="Posterior"):
    """Draws from a posterior. Print it for the table and for anything that needs care.

    Attributes
    ----------
    theta_draws
        ``[chain, draw, parameter]`` on the internal scale; `draws` has the natural one.
    statistics
        The sampler's, each ``[chain, draw]``. There are none for draws from the prior.
    diagnostics
        By parameter: ``r_hat``, ``ess_bulk`` and ``ess_tail``.
    priors
        By parameter: its ``prior``, with that one's ``median`` and 95% ``lower`` and ``upper``.
    prior_scale
        As it was given to `jm.sample`.
    quadrature_error
        The most that a finer rule changed the log-likelihood, at the draws where it was tried.
    start_modes
        Which of the likelihood's modes each chain started at; 1 is the best.
    classes_in_fit
        The number that each class has in the maximum likelihood fit.
    n_switched
        The number of draws in which classes that the priors tell apart changed places.
    unstretched_draws
        With sampling weights, `theta_draws` as the chains made them.
    """

    @property
    def draws(self) -> pd.DataFrame:
        """The draws on the natural scale, by chain and draw."""
        numbers = [range(self._shape.chains), range(self._shape.draws)]
        rows = pd.MultiIndex.from_product(numbers, names=["chain", "draw"])
        values = self._natural.reshape(len(rows), -1)
        return pd.DataFrame(values, rows, self.priors.index, copy=True)

    @property
    def params(self) -> pd.Series:
        """The draw nearest the middle. Unlike the medians, it is sure to be a valid model."""
        draws = self.draws
        distances = ((draws.rank(pct=True) - 0.5) ** 2).sum(axis=1)
        return draws.iloc[distances.argmin()].rename("estimate")

    @property
    def n_divergences(self) -> int:
        """How many transitions diverged."""
        return int(np.sum(self.statistics.get("diverging", 0)))

    @property
    def _n_modes(self) -> int:
        return len(set(self.start_modes))

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, and under 1% of the transitions diverged."""
        if not self.statistics:
            return True
        few_diverged = self.n_divergences < MANY_DIVERGENCES * self._n_draws
        return bool(few_diverged and (self.diagnostics["r_hat"] <= BAD_R_HAT).all())

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The table of estimates.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            By parameter: the median as ``estimate``, the standard deviation as ``se``, the
            equal-tailed limits ``lower`` and ``upper``, and ``p``, twice the probability of the
            less likely sign. Then ``r_hat``, ``ess_bulk`` and ``ess_tail``, if chains were run.
        """
        normal_quantile(level)  # refuses a bad level
        draws = self.draws
        positive = (draws > 0).mean()
        is_signed = [kind == "real" for kind in self.mixture.naming.constraints.values()]
        table = {
            "estimate": draws.median(),
            "se": draws.std(),
            "lower": draws.quantile((1 - level) / 2),
            "upper": draws.quantile((1 + level) / 2),
            "p": (2 * np.minimum(positive, 1 - positive)).where(is_signed),
        }
        return pd.DataFrame(table).join(self.diagnostics)

    def headline(self) -> list[str]:
        """How the sampling went, and under which priors.

        Returns
        -------
        list of str
            The lines that are printed above the table.
        """
        shape = self._shape
        if not self.statistics:
            return [f"{shape.draws:,} draws from the prior", self._priors_in_words()]
        verdict = "NUTS" if self.converged else "DID NOT MIX"
        largest_r_hat = self.diagnostics["r_hat"].max(skipna=False)
        least_size = self.diagnostics["ess_bulk"].min()
        lines = [
            f"{verdict}: {shape.chains} chains of {shape.draws:,} draws; "
            f"largest R-hat {largest_r_hat:.3f}, least bulk ESS {least_size:.0f}, "
            f"{self.n_divergences} divergences"
        ]
        if self._is_stretched:
            lines.append("Draws of the pseudo-posterior, stretched to the sandwich covariance")
        return [*lines, self._priors_in_words()]

    def _priors_in_words(self) -> str:
        described = self.priors["prior"]
        named = [f"{name} ~ {prior}" for name, prior in described.items() if prior != "default"]
        rest = "otherwise the defaults" if named else "the defaults"
        return f"Priors: {'; '.join([*named, rest])} (see .priors)"

    @property
    def problems(self) -> list[str]:
        """Reasons not to take the draws at face value, each with its remedy."""
        if not self.statistics:
            return []
        problems = []
        r_hat = self.diagnostics["r_hat"].fillna(np.inf).sort_values(ascending=False)
        unmixed = first_few(r_hat.index[r_hat > GOOD_R_HAT])
        sizes = self.diagnostics["ess_bulk"][r_hat.index]
        scarce = first_few(sizes.index[sizes < ENOUGH_DRAWS])
        if unmixed and self._n_modes > 1:
            problems.append(
                f"Chains started at {self._n_modes} rival modes, and they disagree on "
                f"{unmixed}: they did not mix between the modes, whose weights here are "
                "arbitrary. Extend the run, look at the chains apart, or simplify the model."
            )
        elif unmixed:
            problems.append(
                f"The chains have not mixed: R-hat is over {GOOD_R_HAT} for {unmixed}. Extend the "
                "run, or try a longer warmup, tighter priors or a simpler model."
            )
        elif scarce:
            problems.append(f"Bulk ESS is under {ENOUGH_DRAWS} for {scarce}. Extend the run.")
        if self.n_divergences:
            problems.append(
                f"{self.n_divergences} of {self._n_draws:,} transitions diverged, "
                "so part of the posterior may be missed. Try target_accept=0.95, or tighter priors."
            )
        if self.quadrature_error > LARGE_QUADRATURE_ERROR:
            problems.append(
                f"The quadrature is off by up to {self.quadrature_error:.2g} at some draws. Give "
                "onset.sd and changepoint.sd priors that keep them away from extremes."
            )
        return problems

    def _remarks(self) -> list[str]:
        notes = []
        if list(self.classes_in_fit) != sorted(self.classes_in_fit):
            pairs = [f"class {g} is its class {h}" for g, h in enumerate(self.classes_in_fit, 1)]
            notes.append(
                "To suit the priors, the order of the classes differs from the maximum likelihood "
                f"fit's: {', '.join(pairs)}."
            )
        share = self.n_switched / self._n_draws
        if share > MANY_SWITCHES:
            notes.append(
                f"In {share:.0%} of the draws, classes have changed places. They are not "
                "relabelled, since the priors tell them apart, so each class's estimates blend "
                "several. Give the classes the same priors, or ones that keep them apart."
            )
        if self._n_modes > 1 and (self.diagnostics["r_hat"] <= GOOD_R_HAT).all():
            notes.append(f"Chains started at {self._n_modes} rival modes, and agree.")
        is_cut = np.asarray(self.statistics.get("n_steps", 0)) >= 2**MOST_DEPTH - 1
        if is_cut.mean() > MANY_CUT_PATHS:
            notes.append(
                "Many paths were cut at the longest allowed, which is valid but mixes slowly."
            )
        return notes

    def extend(
        self,
        draws: int = 1000,
        cohort: Cohort | None = None,
        priors: Priors | None = None,
        progress: bool | None = None,
    ) -> "Posterior":
        """Go on from where the chains stopped.

        Parameters
        ----------
        draws
            How many more, in each chain.
        cohort, priors
            After loading: the run's cohort, and any priors that it was given by name.
        progress
            As in `jm.fit`.

        Returns
        -------
        Posterior
            A new one, with the old draws first.
        """
        return extend(self, draws, cohort, priors, progress)

    @numerical
    def pointwise_loglik(self, cohort: Cohort | None = None) -> np.ndarray:
        """Each subject's log-likelihood at each draw, before any weight.

        Parameters
        ----------
        cohort
            After loading, the run's cohort.

        Returns
        -------
        numpy.ndarray
            ``[chain, draw, subject]``. With sampling weights, it is at the draws before they were
            stretched.
        """
        likelihood = Likelihood(self.mixture, self.own_cohort(cohort))
        return np.apply_along_axis(likelihood.values, 2, self.chain_draws)

    def to_arviz(self, cohort: Cohort | None = None) -> "DataTree | InferenceData":
        """The draws, the sampler's statistics and each subject's log-likelihood, for ArviZ.

        Parameters
        ----------
        cohort
            The run's cohort. A loaded posterior has the log-likelihood only if given it.

        Returns
        -------
        xarray.DataTree or arviz.InferenceData
            As the installed ArviZ has it. Parameters that differ by class have a ``class``
            dimension, and a / in a name becomes ÷.
        """
        arviz = require_arviz()
        variables = self._variables()
        dims = {name: ["class"] for name, values in variables.items() if values.ndim > 2}
        dims["subject_loglik"] = ["subject"]
        coords = {"class": np.arange(1, self.mixture.n_classes + 1)}
        groups = {"posterior" if self.statistics else "prior": variables}
        if self.statistics:
            kinds = {"diverging": bool, "n_steps": int}
            groups["sample_stats"] = {
                name: values.astype(kinds.get(name, float))
                for name, values in self.statistics.items()
            }
            if cohort is not None or self.cohort is not None:
                groups["log_likelihood"] = {"subject_loglik": self.pointwise_loglik(cohort)}
                coords["subject"] = self.training_cohort(cohort).ids
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, coords=coords, dims=dims)
        return arviz.from_dict(groups, coords=coords, dims=dims)

    def _variables(self) -> dict[str, np.ndarray]:
        """Each parameter's ``[chain, draw]``, with a last axis for those that every class has."""
        names = self.priors.index.str.replace("/", "÷")  # a slash would be a path in netCDF
        each = dict(zip(names, np.moveaxis(self._natural, 2, 0), strict=True))
        variables = {}
        for name, values in each.items():
            stem = name.rpartition("[")[0]
            by_class = [f"{stem}[{g + 1}]" for g in range(self.mixture.n_classes)]
            if name in by_class and set(by_class) <= each.keys():
                variables[stem] = np.stack([each[own] for own in by_class], axis=2)
            else:
                variables[name] = values
        return variables


def require_arviz() -> ModuleType:
    """ArviZ, or an error that says what to install."""
    try:
        import arviz
    except ImportError:
        raise ModelError('This needs ArviZ. In a clone of jmjax: pip install ".[bayes]"') from None
    return arviz
