"""Likelihood-ratio tests whose null distribution is not chi-squared, by parametric bootstrap."""

import functools
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError
from jmjax.fitting.estimate import Starts, estimate
from jmjax.fitting.resampling import collect
from jmjax.models.binding import bind
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.latent_class import LatentClassModel
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.results.fit import Fit
from jmjax.simulation import simulate
from jmjax.simulation.recording import Derive

MAX_ITERATIONS = 60  # under the null, the larger model has no maximum to converge to
LINE_COEFFICIENTS = 2  # a trajectory's level and slope; the others follow the change point


class StudyDesign(TypedDict, total=False):
    """The keywords of `jm.simulate` that say how a simulated cohort is followed."""

    schedule: Sequence[float] | None
    dropout: float | Sequence[float]
    follow_up: float | None
    missing: float
    exact_onset: bool
    select: bool
    derive: Derive | None


@dataclass(frozen=True)
class BootstrapTest:
    """The result of a parametric bootstrap test.

    Attributes
    ----------
    statistic
        Twice the gain in log-likelihood.
    p
        The share of the replicates that gain as much, with the real cohort counted among them.
    replicates
        The statistic of each cohort that was simulated under the null.
    failures
        By number, the replicates that could not be fitted, and why.
    null
        The fit that they were simulated from.
    """

    statistic: float
    p: float
    replicates: np.ndarray = field(repr=False)
    failures: dict[int, str] = field(repr=False)
    null: Fit = field(repr=False)


class _Comparison(NamedTuple):
    statistic: float
    null: Fit


@dataclass(frozen=True)
class _Hypotheses:
    null: Mixture
    alternative: Mixture
    starts: Starts
    fixed: dict[str, float] = field(default_factory=dict)  # under the null

    def compare(self, cohort: Cohort, seed: int) -> _Comparison:
        """The same search on every cohort, which is what makes the test valid."""
        starts = self.starts if self.null.n_classes > 1 else 1
        null = estimate(self.null, cohort, starts=starts, fixed=self.fixed, seed=seed)
        if not null.converged:
            raise ModelError(f"The null model did not converge: {null.failure}.")
        larger = estimate(
            self.alternative, cohort, starts=self.starts, seed=seed, max_iterations=MAX_ITERATIONS
        )
        gain = max(larger.loglik - null.loglik, 0.0)
        return _Comparison(statistic=2 * gain, null=null)

    def replicate(self, null: Fit, design: StudyDesign, seed: int, number: int) -> float:
        """The statistic of one cohort drawn under the null."""
        cohort = simulate(null, **design, seed=[seed, number])
        return self.compare(cohort, seed).statistic


def number_of_classes(
    model: LatentClassModel,
    cohort: Cohort,
    replicates: int = 199,
    *,
    starts: Starts = 8,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Unpack[StudyDesign],
) -> BootstrapTest:
    """Test a model's number of classes against one fewer.

    Cohorts like this one are simulated from the smaller model, and both models are fitted to each.

    Parameters
    ----------
    model
        The larger model, with 2 or more classes.
    cohort
        The data, with no sampling weights.
    replicates
        How many cohorts to simulate. The smallest p-value is ``1 / (replicates + 1)``.
    starts
        For each fit with several classes.
    seed
        For the cohorts and the starts.
    executor, progress
        As in `jm.fit`.
    **design
        For `jm.simulate`, such as ``schedule`` or ``derive``.

    Returns
    -------
    BootstrapTest
    """
    if not isinstance(model, LatentClassModel) or model.classes < 2:
        raise ModelError("This test needs a LatentClassModel with 2 or more classes.")
    fewer = replace(model, classes=model.classes - 1)
    hypotheses = _Hypotheses(
        null=bind(fewer, cohort), alternative=bind(model, cohort), starts=starts
    )
    return _test(
        hypotheses, cohort, replicates, design, seed=seed, executor=executor, progress=progress
    )


def changepoint(
    model: ChangePointModel,
    cohort: Cohort,
    replicates: int = 199,
    *,
    starts: Starts = 2,
    seed: int = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
    **design: Unpack[StudyDesign],
) -> BootstrapTest:
    """Test whether there is a change point.

    The null is a linear mixed model with an independent log-normal onset: no terms after the
    change point, and nothing that depends on it.

    Parameters
    ----------
    model
        The model with its change point.
    cohort
        The data, with no sampling weights.
    replicates
        How many cohorts to simulate. The smallest p-value is ``1 / (replicates + 1)``.
    starts
        For each fit with a change point.
    seed
        For the cohorts and the starts.
    executor, progress
        As in `jm.fit`.
    **design
        For `jm.simulate`, such as ``schedule`` or ``derive``.

    Returns
    -------
    BootstrapTest
    """
    if not isinstance(model, ChangePointModel):
        raise ModelError("This test needs a ChangePointModel.")
    null = _straight(model, cohort)
    hypotheses = _Hypotheses(
        null=null, alternative=bind(model, cohort), starts=starts, fixed=_without_a_bend(null)
    )
    return _test(
        hypotheses, cohort, replicates, design, seed=seed, executor=executor, progress=progress
    )


def _straight(model: ChangePointModel, cohort: Cohort) -> Mixture:
    """The model with no random effect after the change point, and no hazard that depends on it."""
    hazards = {
        name: hazard.changed(changepoint=False)
        for name, hazard in model.proportional_hazards.items()
    }
    random = [number for number in model.random or () if number < LINE_COEFFICIENTS]
    straight = replace(model, random=random, hazards=hazards)
    # With nothing to integrate, the coarsest rule is exact.
    return bind(straight, cohort).changed(refinement=-1)


def _without_a_bend(mixture: Mixture) -> dict[str, float]:
    """The values at which the change point has no effect. Its own parameters may have any."""
    rough = mixture.unpack(np.zeros(mixture.space.size))
    bends = range(LINE_COEFFICIENTS, LINE_COEFFICIENTS + len(mixture.model.powers))
    prefixes = tuple(f"trajectory{number}." for number in bends)
    fixed = {name: 0.0 for name in rough if name.startswith(prefixes)}
    fixed["onset.log_changepoint"] = 0.0
    fixed |= {name: value for name, value in rough.items() if name.startswith("changepoint.")}
    return fixed


@numerical
def _test(
    hypotheses: _Hypotheses,
    cohort: Cohort,
    replicates: int,
    design: StudyDesign,
    *,
    seed: int,
    executor: Executor | None,
    progress: bool | None,
) -> BootstrapTest:
    if cohort.has_sampling_weights:
        raise ModelError("A parametric bootstrap cannot imitate a cohort with sampling weights.")
    observed = hypotheses.compare(cohort.expanded(), seed)
    task = functools.partial(hypotheses.replicate, observed.null, design, seed)
    found, failures = collect(task, replicates, executor, progress)

    statistics = np.array(list(found.values()))
    n_as_large = int((statistics >= observed.statistic).sum())
    return BootstrapTest(
        statistic=observed.statistic,
        p=(1 + n_as_large) / (1 + len(statistics)),
        replicates=statistics,
        failures=failures,
        null=observed.null,
    )
