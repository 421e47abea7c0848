"""The search for the best mode: cheap climbs from many starts, then exact ones from the best."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.fitting.findings import Findings, Mode, merged
from jmjax.fitting.quadratures import TOTAL_ERROR, check_quadratures, fit_to_search
from jmjax.log_likelihood import Likelihood
from jmjax.models.mixture import Fineness, Mixture
from jmjax.optimize.bfgs import bfgs
from jmjax.optimize.constraints import Constraints
from jmjax.optimize.marquardt import marquardt
from jmjax.optimize.multistart import SAME_MODE, modes, multistart
from jmjax.optimize.objective import Criteria, Problem, Run
from jmjax.tasks import progress_bar

METHODS = {"auto": marquardt, "marquardt": marquardt, "bfgs": bfgs}
RIVAL = 2.0  # modes this close to the best are reported

TRIAL_ITERATIONS = 15  # on nodes over the random effects, before those are checked

# The scout is a cheaper likelihood, on which the starts need only tell the modes apart.
SCOUT_SUBJECTS = 10_000  # drawn from a cohort that is over twice as large
SCOUT_ITERATIONS = 60  # a start that needs more goes on only if it might be the best
SCOUT_THRESHOLDS = Criteria(parameters=np.inf, loglik=np.inf, distance=SAME_MODE / 10)
COARSE_NOISE = 0.3  # the `Problem.noise` of a quadrature that is coarser than the usual one
# How far the scout may understate a mode's height: with fewer nodes, and with fewer subjects.
COARSE_ALLOWANCE = 1
SUBSET_ALLOWANCE = 10


@dataclass
class Search:
    """One model on one cohort, at whichever quadratures the search comes to need.

    Attributes
    ----------
    mixture, cohort
        What to fit, and to whom.
    method, max_iterations
        As in `jm.fit`.
    constraints
        What holds any fixed parameters.
    """

    mixture: Mixture
    cohort: Cohort
    method: str = "auto"
    constraints: Constraints | None = None
    max_iterations: int = 300
    _likelihoods: dict[Fineness, Likelihood] = field(default_factory=dict)

    def likelihood(self, fineness: Fineness) -> Likelihood:
        """The likelihood under one quadrature.

        Parameters
        ----------
        fineness
            Of the quadratures. It is negative for fewer nodes than usual.

        Returns
        -------
        Likelihood
            Built on first use, and then kept.
        """
        if fineness in self._likelihoods:
            return self._likelihoods[fineness]

        mixture = self.mixture.at(fineness)
        # Only the nodes over onset times are part of the subjects' arrays.
        alike = (
            earlier
            for own, earlier in self._likelihoods.items()
            if own.refinement == fineness.refinement or not mixture.illness_death
        )
        if earlier := next(alike, None):
            self._likelihoods[fineness] = earlier.with_constants(mixture)
        else:
            self._likelihoods[fineness] = Likelihood(mixture, self.cohort)
        return self._likelihoods[fineness]

    def problem(self, likelihood: Likelihood, scouting: bool = False) -> Problem:
        """What to maximise, with any parameters held.

        Parameters
        ----------
        likelihood
            Of this model, perhaps with other nodes, subjects or weights.
        scouting
            Whether to stop as soon as the modes can be told apart.

        Returns
        -------
        Problem
            For any of the `METHODS`.
        """
        problem = Problem(likelihood.derivatives)
        if scouting:
            problem = replace(problem, thresholds=SCOUT_THRESHOLDS)
        if scouting and min(likelihood.mixture.fineness) < 0:
            problem = replace(problem, noise=COARSE_NOISE)
        return self.constraints.restrict(problem) if self.constraints else problem

    def climber(
        self, likelihood: Likelihood, scouting: bool = False
    ) -> Callable[[np.ndarray], Run]:
        """The search's method, set to work on a likelihood.

        Parameters
        ----------
        likelihood
            Of this model, perhaps with other nodes, subjects or weights.
        scouting
            Whether to stop as soon as the modes can be told apart.

        Returns
        -------
        callable
            Takes a start, and gives the `Run`. It can be sent to another process.
        """
        max_iterations = self.max_iterations
        if scouting:
            max_iterations = min(max_iterations, SCOUT_ITERATIONS)
        problem = self.problem(likelihood, scouting)
        return functools.partial(METHODS[self.method], problem, max_iterations=max_iterations)

    def explore(
        self,
        given: list[np.ndarray],
        *,
        n_starts: int | None,
        seed: int,
        executor: Executor | None = None,
        progress: bool | None = False,
    ) -> Findings:
        """Climb from many starts, and confirm the modes that matter.

        Parameters
        ----------
        given
            Values of theta to try before the model's own starts.
        n_starts
            How many in all. None goes on until a new mode is unlikely.
        seed, executor, progress
            As in `jm.fit`.

        Returns
        -------
        Findings
            The modes, and each start's first climb.
        """
        random = np.random.default_rng(seed)
        effort = self.mixture.effort
        most = effort.most if n_starts is None else n_starts
        unseen = effort.unseen if n_starts is None else 0.0
        scouting = self.method == "auto" and most > len(given)

        def climb_all(scout: Likelihood) -> list[Run]:
            def climb_variant(variant: Mixture, start: np.ndarray) -> tuple[np.ndarray, float]:
                likelihood = scout.with_constants(variant.at(scout.mixture.fineness))
                noise = self.problem(scout, scouting).noise
                problem = Problem(likelihood.derivatives, SCOUT_THRESHOLDS, noise)
                run = marquardt(problem, start, SCOUT_ITERATIONS)
                return run.theta, run.value

            starts = itertools.chain(given, self.mixture.starts(random, climb_variant))
            climb = self.climber(scout, scouting)
            climbs = multistart(climb, starts, most=most, unseen=unseen, executor=executor)
            return list(progress_bar(most, "start", progress, climbs))

        scout = self._scout(random) if scouting else self.likelihood(self.mixture.fineness)
        runs = climb_all(scout)
        if scouting and self.mixture.needs_nodes and self.mixture.n_classes > 1:
            finer = fit_to_search(scout, max(runs, key=lambda run: run.value).theta)
            if finer is not scout:
                scout, runs = finer, climb_all(finer)
        found = self._finish(runs, scout, are_exact=not scouting)
        return Findings(modes=merged(found), runs=runs)

    def _scout(self, random: np.random.Generator) -> Likelihood:
        """The cheapest likelihood that has the same modes."""
        coarse = self.mixture.effort.refinement
        fineness = Fineness(
            refinement=self.mixture.refinement if coarse is None else coarse,
            effect_level=self.mixture.effect_levels[0],
        )
        if len(self.cohort) <= 2 * SCOUT_SUBJECTS:
            return self.likelihood(fineness)
        is_drawn = random.permutation(len(self.cohort)) < SCOUT_SUBJECTS
        return Likelihood(self.mixture.at(fineness), self.cohort.subset(is_drawn))

    def _finish(self, runs: list[Run], scout: Likelihood, are_exact: bool) -> list[Mode]:
        """Climb exactly from each mode that could be the best or its rival, and confirm it."""
        on_subset = len(scout.ids) < len(self.cohort)
        reach = RIVAL + (SUBSET_ALLOWANCE if on_subset else COARSE_ALLOWANCE)

        found = []
        top = -np.inf
        for starts in modes(runs):
            converged = [start for start in starts if runs[start].failure is None]
            run = runs[converged[0] if converged else starts[0]]
            if run.value < top - reach or not run.at.finite:
                found.append(Mode(run, scout, starts, finished=False))
                continue
            mode = replace(self.confirm(run, are_exact), starts=starts)
            found.append(mode)
            if mode.is_confirmed:
                # A subset's heights can be compared only with each other, and few nodes are biased.
                is_alike = not (on_subset or self.mixture.needs_nodes)
                top = max(top, mode.run.value if is_alike else run.value)

        if on_subset:
            return [mode if mode.finished else self._on_everyone(mode) for mode in found]
        return found

    def _on_everyone(self, mode: Mode) -> Mode:
        """A mode of the subset, with the height that it has on the whole cohort."""
        everyone = self.likelihood(self.mixture.fineness)
        height = everyone.values(mode.run.theta) @ everyone.weights
        run = replace(mode.run, at=replace(mode.run.at, value=height))
        return replace(mode, run=run)

    def confirm(self, run: Run, is_exact: bool = False) -> Mode:
        """Climb on the whole cohort, refining the quadrature until a finer one agrees.

        Parameters
        ----------
        run
            The climb to carry on.
        is_exact
            Whether it already ended on the whole cohort, under the usual quadrature.

        Returns
        -------
        Mode
            Its iterations include those of `run`.
        """
        fineness = self.mixture.fineness
        if not is_exact and self.mixture.needs_nodes and fineness.effect_level == 0:
            fineness = fineness._replace(effect_level=-1)  # often enough, as the check then shows
        # Too few nodes over the effects can stop a climb, so one is tried briefly until they hold.
        is_trial = self.mixture.needs_nodes
        iterations = run.iterations
        error = 0.0
        while True:
            likelihood = self.likelihood(fineness)
            if not is_exact:
                most = (
                    min(self.max_iterations, TRIAL_ITERATIONS) if is_trial else self.max_iterations
                )
                run = METHODS[self.method](self.problem(likelihood), run.theta, max_iterations=most)
                iterations += run.iterations
            if not run.at.finite:
                break

            check = check_quadratures(self.likelihood, fineness, run.theta)
            error = check.error
            may_be_the_nodes = is_trial or check.refined.effect_level > fineness.effect_level
            if run.failure and not may_be_the_nodes:
                break
            if check.refined != fineness:
                fineness, is_trial = check.refined, self.mixture.needs_nodes
            elif error > TOTAL_ERROR * max(likelihood.weights.mean(), 1):
                run = replace(run, failure=f"the finest quadrature is still off by {error:.2g}")
                break
            elif run.failure and not is_exact:
                is_trial = False
            else:
                break
            is_exact = False
        return Mode(replace(run, iterations=iterations), likelihood, quadrature_error=error)
