"""Likelihood-ratio tests whose null distribution is not chi-squared, by parametric bootstrap."""

import functools
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.fitting.estimate import estimate
from jmjax.fitting.resampling import collect
from jmjax.models.binding import bind
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.results.fit import Fit
from jmjax.simulation import simulate

MAX_ITERATIONS = 60  # under the null, the larger model has no maximum to converge to


@dataclass(frozen=True)
class BootstrapTest:
    """Twice the gain in log-likelihood, and the share of null replicates that gain as much."""

    statistic: float
    p: float
    replicates: np.ndarray = field(repr=False)
    failures: dict[int, str] = field(repr=False)
    null: Fit = field(repr=False)


@dataclass(frozen=True)
class _Hypotheses:
    null: Mixture
    alternative: Mixture
    fixed: dict[str, float]
    starts: Any

    def fit(self, cohort: Cohort, seed: int) -> tuple[float, Fit]:
        """The same search on every cohort, which is what makes the test valid."""
        starts = self.starts if self.null.n_classes > 1 else 1
        null = estimate(self.null, cohort, starts=starts, fixed=self.fixed, seed=seed)
        if not null.converged:
            raise ModelError(f"The null model did not converge: {null.failure}.")
        larger = estimate(
            self.alternative, cohort, starts=self.starts, seed=seed, max_iterations=MAX_ITERATIONS
        )
        return 2 * max(larger.loglik - null.loglik, 0.0), null

    def replicate(self, null: Fit, design: dict[str, Any], seed: int, number: int) -> float:
        return self.fit(simulate(null, **design, seed=[seed, number]), seed)[0]


def number_of_classes(
    model: LatentClassModel,
    cohort: Cohort,
    replicates: int = 199,
    *,
    starts: Any = 8,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Any,
) -> BootstrapTest:
    """Test a model's number of classes against one fewer.

    Cohorts like this one are simulated from the smaller model, and both are fitted to each with
    `starts` starts. Other keywords, such as ``schedule`` or ``derive``, go to `jm.simulate`.
    """
    if not isinstance(model, LatentClassModel) or model.classes < 2:
        raise ModelError("This test needs a LatentClassModel with 2 or more classes.")
    fewer = bind(replace(model, classes=model.classes - 1), cohort)
    hypotheses = _Hypotheses(fewer, bind(model, cohort), {}, starts)
    return _test(hypotheses, cohort, replicates, seed, executor, progress, design)


def changepoint(
    model: ChangePointModel,
    cohort: Cohort,
    replicates: int = 199,
    *,
    starts: Any = 2,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Any,
) -> BootstrapTest:
    """Test whether there is a change point.

    The null is a linear mixed model with an independent log-normal onset: no terms after the
    change point, and nothing that depends on it. The arguments are those of `number_of_classes`.
    """
    if not isinstance(model, ChangePointModel):
        raise ModelError("This test needs a ChangePointModel.")
    hazards = {name: replace(x, changepoint=False) for name, x in (model.hazards or {}).items()}
    straight = replace(model, random=[k for k in model.random or () if k < 2], hazards=hazards)
    # With nothing to integrate, the coarsest rule is exact.
    null = bind(straight, cohort).changed(refinement=-1)
    crude = null.unpack(np.zeros(null.space.size))
    after = tuple(f"trajectory{k}." for k in range(2, 2 + len(model.powers)))
    fixed = {
        name: 0.0 for name in crude if name.startswith(after) or name == "onset.log_changepoint"
    }
    fixed |= {name: x for name, x in crude.items() if name.startswith("changepoint.")}
    hypotheses = _Hypotheses(null, bind(model, cohort), fixed, starts)
    return _test(hypotheses, cohort, replicates, seed, executor, progress, design)


@numerical
def _test(
    hypotheses: _Hypotheses,
    cohort: Cohort,
    replicates: int,
    seed: int,
    executor: Executor | None,
    progress: bool | None,
    design: dict[str, Any],
) -> BootstrapTest:
    if cohort.has_sampling_weights:
        raise ModelError("A parametric bootstrap cannot imitate a cohort with sampling weights.")
    statistic, null = hypotheses.fit(cohort.expanded(), seed)
    task = functools.partial(hypotheses.replicate, null, design, seed)
    found, failures = collect(task, replicates, executor, progress)
    drawn = np.array(list(found.values()))
    return BootstrapTest(
        statistic, float(1 + (drawn >= statistic).sum()) / (1 + len(drawn)), drawn, failures, null
    )
