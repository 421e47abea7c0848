"""The search for the best mode: cheap climbs from many starts, then exact ones from the best."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.log_likelihood import Likelihood
from jmjax.models.mixture import Mixture
from jmjax.optimize.bfgs import bfgs
from jmjax.optimize.constraints import Constraints
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.multistart import modes, multistart
from jmjax.optimize.objective import Criteria, Problem, Run
from jmjax.tasks import progress_bar

METHODS = {"auto": marquardt, "marquardt": marquardt, "bfgs": bfgs}
RIVAL = 2.0  # modes this close to the best are reported
# Against twice the nodes, which leaves the true errors under twice these.
TOTAL_ERROR, SUBJECT_ERROR = 0.005, 0.001
MOST_REFINEMENT = 3
SAMPLE = 10_000  # subjects to search on, in a cohort over twice as large
ROUGH = Criteria(np.inf, np.inf, 2e-3)
SCOUT_ITERATIONS = 60  # a start that needs more goes on only if it might be the best


class Mode(NamedTuple):
    """Where some starts ended up, and the likelihood that is accurate there."""

    run: Run
    likelihood: Likelihood
    starts: list[int]
    quadrature_error: float = 0.0
    finished: bool = True  # or else it was too low to be worth an exact climb


@dataclass
class Search:
    """One model on one cohort, at whichever quadratures the search comes to need."""

    mixture: Mixture
    cohort: Cohort
    method: str = "auto"
    constraints: Constraints | None = None
    max_iterations: int = 300
    _likelihoods: dict[float, Likelihood] = field(default_factory=dict)

    def likelihood(self, refinement: float) -> Likelihood:
        """The likelihood under one quadrature."""
        if refinement not in self._likelihoods:
            mixture = self.mixture.changed(refinement=refinement)
            # Only the nodes over onset times are part of the subjects' arrays.
            built = None if mixture.illness_death else next(iter(self._likelihoods.values()), None)
            self._likelihoods[refinement] = (
                built.with_constants(mixture) if built else Likelihood(mixture, self.cohort)
            )
        return self._likelihoods[refinement]

    def problem(self, likelihood: Likelihood, rough: bool = False) -> Problem:
        """What to maximise, with any parameters held."""
        problem = Problem(likelihood.derivatives)
        if rough:
            coarse = likelihood.mixture.refinement < 0
            problem = replace(problem, thresholds=ROUGH, noise=0.3 if coarse else problem.noise)
        return self.constraints.restrict(problem) if self.constraints else problem

    def climber(self, likelihood: Likelihood, rough: bool = False) -> Callable[[np.ndarray], Run]:
        """The function from a start to where the method ends."""
        method, problem = METHODS[self.method], self.problem(likelihood, rough)
        most = min(self.max_iterations, SCOUT_ITERATIONS) if rough else self.max_iterations
        return functools.partial(method, problem, max_iterations=most)

    def explore(
        self,
        given: list[np.ndarray],
        starts: int | None,
        seed: int,
        executor: Executor | None = None,
        progress: bool | None = False,
    ) -> tuple[list[Mode], list[Run]]:
        """The modes, best first, and each start's first climb. `starts` None is the default."""
        random, effort = np.random.default_rng(seed), self.mixture.effort
        most, unseen = (effort.most, effort.unseen) if starts is None else (starts, 0.0)
        shortcuts = self.method == "auto" and most > len(given)
        scout = self._scout(random) if shortcuts else self.likelihood(self.mixture.refinement)

        def climb_variant(variant: Mixture, start: np.ndarray) -> tuple[np.ndarray, float]:
            run = marquardt(
                Problem(scout.with_constants(variant).derivatives, ROUGH), start, SCOUT_ITERATIONS
            )
            return run.theta, run.value

        def points() -> Iterator[np.ndarray]:
            yield from given
            yield from self.mixture.starts(random, climb_variant)

        climbs = multistart(self.climber(scout, shortcuts), points(), most, unseen, executor)
        runs = list(progress_bar(most, "start", progress, climbs))
        return self._finish(runs, scout, exact=not shortcuts), runs

    def _scout(self, random: np.random.Generator) -> Likelihood:
        """The cheapest likelihood that has the same modes."""
        coarse = self.mixture.effort.refinement
        refinement = self.mixture.refinement if coarse is None else coarse
        if len(self.cohort) <= 2 * SAMPLE:
            return self.likelihood(refinement)
        sample = self.cohort.subset(random.permutation(len(self.cohort)) < SAMPLE)
        return Likelihood(self.mixture.changed(refinement=refinement), sample)

    def _finish(self, runs: list[Run], scout: Likelihood, exact: bool) -> list[Mode]:
        """Climb exactly from each mode that could be the best or its rival, and confirm it."""
        found: list[Mode] = []
        sampled, top = len(scout.ids) < len(self.cohort), -np.inf
        for group in modes(runs):
            run = min((runs[i] for i in group), key=lambda x: x.failure is not None)
            if run.value < top - (RIVAL + (1 if not sampled else 10)) or not run.at.finite:
                found.append(Mode(run, scout, group, finished=False))
                continue
            mode = self.confirm(run, exact)._replace(starts=group)
            found.append(mode)
            if mode.run.failure is None:
                top = max(top, run.value if sampled else mode.run.value)
        if sampled:
            found = [x if x.finished else self._on_everyone(x) for x in found]

        finished = [x for x in found if x.finished and x.run.failure is None]
        merged = [
            finished[group[0]]._replace(starts=[i for j in group for i in finished[j].starts])
            for group in modes([x.run for x in finished])
        ]
        rest = [x for x in found if not x.finished or x.run.failure is not None]
        return merged + sorted(rest, key=lambda x: -x.run.value)

    def _on_everyone(self, mode: Mode) -> Mode:
        everyone = self.likelihood(self.mixture.refinement)
        at = replace(mode.run.at, value=everyone.values(mode.run.theta) @ everyone.weights)
        return mode._replace(run=replace(mode.run, at=at))

    def check(self, refinement: float, theta: np.ndarray) -> tuple[float, bool]:
        """How far twice the nodes move the total, and whether it and each subject barely move."""
        own, finer = self.likelihood(refinement), self.likelihood(refinement + 1)
        gaps = finer.values(theta) - own.values(theta)
        error = abs(gaps @ own.weights)
        return error, error <= TOTAL_ERROR * own.weights.mean() and abs(gaps).max() <= SUBJECT_ERROR

    def confirm(self, run: Run, exact: bool = False) -> Mode:
        """Climb on the whole cohort, refining the quadrature until a finer one agrees."""
        refinement, iterations, error = self.mixture.refinement, 0, 0.0
        while True:
            likelihood = self.likelihood(refinement)
            if not exact:
                iterations += run.iterations
                run = self.climber(likelihood)(run.theta)
            if not self.mixture.refinable or not run.at.finite:
                break
            error, accurate = self.check(refinement, run.theta)
            if accurate or run.failure:
                break
            if refinement >= MOST_REFINEMENT:
                failure = f"the finest quadrature is still off by {error:.2g}"
                run = replace(run, failure=failure) if error > TOTAL_ERROR else run
                break
            refinement, exact = refinement + 1, False
        return Mode(replace(run, iterations=iterations + run.iterations), likelihood, [], error)
