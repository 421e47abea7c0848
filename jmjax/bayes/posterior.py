"""The result of sampling."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jmjax.bayes.chains import MOST_DEPTH, Chain
from jmjax.bayes.named import natural_draws
from jmjax.bayes.positions import Kind
from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError, first_few
from jmjax.log_likelihood import Likelihood
from jmjax.numerics.compiling import numerical
from jmjax.results.base import Result, normal_quantile

GOOD_R_HAT, BAD_R_HAT, ENOUGH_DRAWS = 1.01, 1.05, 400
MANY_DIVERGENCES = 0.01
MANY_SWITCHES = 0.05


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Result):
    """Draws from a posterior. Print it for the table and for anything that needs care.

    Attributes
    ----------
    theta_draws
        ``[chain, draw, parameter]`` on the internal scale; `draws` has the natural one.
    statistics
        The sampler's, each ``[chain, draw]``. There are none for draws from the prior.
    priors
        Each parameter's prior, with its median and 95% range.
    start_modes
        Which of the likelihood's modes each chain started at; 1 is the best.
    classes_in_fit
        The number that each class has in the maximum likelihood fit.
    unstretched_draws
        With sampling weights, `theta_draws` as the chains made them.
    """

    theta_draws: np.ndarray
    statistics: dict[str, np.ndarray]
    diagnostics: pd.DataFrame
    priors: pd.DataFrame
    prior_scale: float
    start_modes: tuple[int, ...]
    reference: np.ndarray  # the theta whose class labels the draws follow
    quadrature_error: float
    chains: tuple[Chain, ...]
    peaks: np.ndarray | None = None  # ``[mode, theta]``, around which the chains started
    classes_in_fit: tuple[int, ...] = ()
    n_switched: int = 0  # the draws in which classes that the priors tell apart changed places
    position_kinds: dict[str, Kind] = field(default_factory=dict)  # see `positions`
    unstretched_draws: np.ndarray | None = None
    distributions: dict[str, Any] | None = field(default=None)  # the user's priors, never saved

    @functools.cached_property
    @numerical
    def _natural(self) -> np.ndarray:
        return natural_draws(self.mixture, self.theta_draws)

    @property
    def chain_draws(self) -> np.ndarray:
        """The draws of theta that the chains made, before any stretching."""
        return self.theta_draws if self.unstretched_draws is None else self.unstretched_draws

    @property
    def draws(self) -> pd.DataFrame:
        """The draws on the natural scale, by chain and draw."""
        rows = pd.MultiIndex.from_product(
            map(range, self._natural.shape[:2]), names=["chain", "draw"]
        )
        return pd.DataFrame(
            self._natural.reshape(len(rows), -1), rows, self.priors.index, copy=True
        )

    @property
    def params(self) -> pd.Series:
        """The draw nearest the middle. Unlike the medians, it is sure to be a valid model."""
        draws = self.draws
        return draws.iloc[((draws.rank(pct=True) - 0.5) ** 2).sum(axis=1).argmin()].rename(
            "estimate"
        )

    @property
    def n_divergences(self) -> int:
        """How many transitions diverged."""
        return int(np.sum(self.statistics.get("diverging", 0)))

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.05, and under 1% of the transitions diverged."""
        few = self.n_divergences < MANY_DIVERGENCES * self.theta_draws[..., 0].size
        return not self.statistics or bool((self.diagnostics["r_hat"] <= BAD_R_HAT).all() and few)

    def thinned(self, most: int) -> np.ndarray:
        """Evenly spaced draws of theta from all the chains."""
        flat = self.theta_draws.reshape(-1, self.theta_draws.shape[-1])
        return flat[np.linspace(0, len(flat) - 1, min(most, len(flat))).astype(int)]

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """Medians, standard deviations, equal-tailed intervals, R-hat and effective sample sizes.

        ``p`` is twice the probability of the less likely sign.
        """
        normal_quantile(level)
        draws, positive = self.draws, (self.draws > 0).mean()
        signed = [x == "real" for x in self.mixture.naming.constraints.values()]
        table = {
            "estimate": draws.median(),
            "se": draws.std(),
            "lower": draws.quantile((1 - level) / 2),
            "upper": draws.quantile((1 + level) / 2),
            "p": (2 * np.minimum(positive, 1 - positive)).where(signed),
        }
        return pd.DataFrame(table).join(self.diagnostics)

    def headline(self) -> list[str]:
        chains, draws, _ = self.theta_draws.shape
        replaced = self.priors["prior"][self.priors["prior"] != "default"]
        named = "".join(f"{name} ~ {prior}; " for name, prior in replaced.items())
        priors = f"Priors: {named}{'otherwise ' * bool(named)}the defaults (see .priors)"
        if not self.statistics:
            return [f"{draws:,} draws from the prior", priors]
        worst = self.diagnostics["r_hat"].max(skipna=False)
        stretched = "Draws of the pseudo-posterior, stretched to the sandwich covariance"
        return [
            f"{'NUTS' if self.converged else 'DID NOT MIX'}: {chains} chains of {draws:,} draws; "
            f"largest R-hat {worst:.3f}, least bulk ESS {self.diagnostics['ess_bulk'].min():.0f}, "
            f"{self.n_divergences} divergences",
            *([] if self.unstretched_draws is None else [stretched]),
            priors,
        ]

    @property
    def problems(self) -> list[str]:
        if not self.statistics:
            return []
        problems, r_hat = [], self.diagnostics["r_hat"].fillna(np.inf).sort_values(ascending=False)
        unmixed = first_few(r_hat.index[r_hat > GOOD_R_HAT])
        if unmixed and len(set(self.start_modes)) > 1:
            problems.append(
                f"Chains started at {len(set(self.start_modes))} rival modes, and they disagree on "
                f"{unmixed}: they did not mix between the modes, whose weights here are "
                "arbitrary. Extend the run, look at the chains apart, or simplify the model."
            )
        elif unmixed:
            problems.append(
                f"The chains have not mixed: R-hat is over {GOOD_R_HAT} for {unmixed}. Extend the "
                "run, or try a longer warmup, tighter priors or a simpler model."
            )
        elif scarce := first_few(
            r_hat.index[self.diagnostics["ess_bulk"][r_hat.index] < ENOUGH_DRAWS]
        ):
            problems.append(f"Bulk ESS is under {ENOUGH_DRAWS} for {scarce}. Extend the run.")
        if self.n_divergences:
            problems.append(
                f"{self.n_divergences} of {self.theta_draws[..., 0].size:,} transitions diverged, "
                "so part of the posterior may be missed. Try target_accept=0.95, or tighter priors."
            )
        if self.quadrature_error > 0.1:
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
        if (share := self.n_switched / self.theta_draws[..., 0].size) > MANY_SWITCHES:
            notes.append(
                f"In {share:.0%} of the draws, classes have changed places. They are not "
                "relabelled, since the priors tell them apart, so each class's estimates blend "
                "several. Give the classes the same priors, or ones that keep them apart."
            )
        if len(set(self.start_modes)) > 1 and (self.diagnostics["r_hat"] <= GOOD_R_HAT).all():
            notes.append(f"Chains started at {len(set(self.start_modes))} rival modes, and agree.")
        if (np.asarray(self.statistics.get("n_steps", 0)) >= 2**MOST_DEPTH - 1).mean() > 0.05:
            notes.append(
                "Many paths were cut at the longest allowed, which is valid but mixes slowly."
            )
        return notes

    def extend(
        self,
        draws: int = 1000,
        cohort: Cohort | None = None,
        priors: dict[str, Any] | None = None,
        progress: bool | None = None,
    ) -> "Posterior":
        """This run with more draws. After loading, give the cohort and any priors again."""
        from jmjax.bayes.sampling import extend

        return extend(self, draws, cohort, priors, progress)

    @numerical
    def pointwise_loglik(self, cohort: Cohort | None = None) -> np.ndarray:
        """Each subject's log-likelihood, ``[chain, draw, subject]``, before any weight.

        With sampling weights it is that of the draws before they were stretched.
        """
        return np.apply_along_axis(
            Likelihood(self.mixture, self.own_cohort(cohort)).values, 2, self.chain_draws
        )

    def to_arviz(self, cohort: Cohort | None = None) -> Any:
        """The draws, the sampler's statistics and each subject's log-likelihood, for ArviZ.

        Parameters that differ by class have a ``class`` dimension, and a / in a name becomes ÷.
        A loaded posterior has the log-likelihood only if given its `cohort`.
        """
        arviz = require_arviz()
        count, variables = self.mixture.n_classes, {}
        dims: dict[str, list[str]] = {"subject_loglik": ["subject"]}
        names = self.priors.index.str.replace("/", "÷")  # a slash would be a path in netCDF
        each = dict(zip(names, np.moveaxis(self._natural, 2, 0), strict=True))
        for name, values in each.items():
            stem = name.rpartition("[")[0]
            by_class = [f"{stem}[{g + 1}]" for g in range(count)]
            if name in by_class and set(by_class) <= each.keys():
                variables[stem], dims[stem] = np.stack([each[x] for x in by_class], 2), ["class"]
            else:
                variables[name] = values
        groups: dict[str, Any] = {"posterior" if self.statistics else "prior": variables}
        coords: dict[str, Any] = {"class": np.arange(1, count + 1)}
        if self.statistics:
            kinds = {"diverging": bool, "n_steps": int}
            groups["sample_stats"] = {
                k: x.astype(kinds.get(k, float)) for k, x in self.statistics.items()
            }
            if cohort is not None or self.cohort is not None:
                groups["log_likelihood"] = {"subject_loglik": self.pointwise_loglik(cohort)}
                coords["subject"] = self.training_cohort(cohort).ids
        if arviz.__version__.startswith("0."):
            return arviz.from_dict(**groups, coords=coords, dims=dims)
        return arviz.from_dict(groups, coords=coords, dims=dims)


def require_arviz() -> Any:
    """ArviZ, or an error that says what to install."""
    try:
        import arviz
    except ImportError:
        raise ModelError('This needs ArviZ. In a clone of jmjax: pip install ".[bayes]"') from None
    return arviz
