"""The change point model on a cohort: its designs, its parameters and where they start."""

from collections.abc import Iterator, Mapping

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.data.formulas import Source
from jmjax.data.outcomes import ONSET
from jmjax.engine.contract import Rule
from jmjax.hazards.weibull import log_time
from jmjax.models import random_effects
from jmjax.models.changepoint.description import ChangePointModel
from jmjax.models.changepoint.equations import ChangePointEquations, Subject, Visit
from jmjax.models.changepoint.learning import ChangePointFacts, learn
from jmjax.models.changepoint.parameter_map import ChangePointMap
from jmjax.models.mixture import Climb, Clock, Effort, Mixture
from jmjax.parameters import Group, Label, Segment, each_free

# Where the search starts.
ETA = 0.6  # the dependence of onset on the change point
FIRST_BEND = -0.25  # over the span of the visits, in standard deviations of the scores
SD_TAU, SD_ONSET = 1.2, 0.7  # as shares of the rough spread of log onset
LOG_ODDS_CURED = -1.5
SEARCH_REFINEMENT = -1.4  # 24 nodes find the same modes as 64


class ChangePoint(Mixture):
    """See `Mixture`."""

    slots = 512
    traced_slots = 32  # XLA hands larger sums to a library that is ten times slower on them
    has_changepoint = True
    model: ChangePointModel
    constants: ChangePointFacts

    @classmethod
    def learn(cls, model: ChangePointModel, cohort: Cohort) -> "ChangePoint":
        """From a cohort, choose any link, freeze the formulas and scale the parameters."""
        model, designs, facts = learn(model, cohort)
        return cls.from_cohort(model, cohort, designs, facts)

    # Equations and data

    @property
    def equations(self) -> ChangePointEquations:
        baselines = tuple(transition.map.kind for transition in self.transitions.values())
        return ChangePointEquations(self.model.powers, self._random, baselines)

    @property
    def rule(self) -> Rule:
        is_papers = self.model.quadrature == "gauss-hermite"
        return Rule(self.refinement, has_kinks=self.model.degree == 1, is_gauss_hermite=is_papers)

    @property
    def integrates_times(self) -> bool:
        return self.model.quadrature == "auto"

    def state_terms(self, transition: str) -> tuple[str, ...]:
        if not self.model.proportional_hazards[transition].changepoint:
            return ()
        return ("log_changepoint", "cured") if self.model.cure else ("log_changepoint",)

    def clocks(self) -> dict[str, Clock]:
        return {ONSET: log_time, **super().clocks()}

    def subject_designs(self, source: Source) -> Subject:
        return Subject(
            changepoint=self.designs["changepoint"].matrix(source),
            onset=self.designs["onset"].matrix(source),
            cure=self.designs["cure"].matrix(source) if self.model.cure else None,
            hazards=tuple(x.covariates(source) for x in self.transitions.values()),
        )

    def visit_designs(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Visit:
        by_formula: dict[str, np.ndarray] = {}  # the coefficients often share one
        for k, formula in self.model.coefficient_formulas.items():
            if formula not in by_formula:
                by_formula[formula] = self.designs[f"trajectory{k}"].matrix(source)
        level, slope, *after = (by_formula[x] for x in self.model.coefficient_formulas.values())
        b_1 = (time - self.model.origin) / self.model.unit
        return Visit(time, b_1, np.vstack([level, slope * b_1]), tuple(after))

    def bend_designs(self, source: Source, since: np.ndarray) -> Visit:
        n_line = len(self.constants["whiten"]["line"])
        after = tuple(self.designs[key].matrix(source) for key in self._after)
        return Visit(since, np.zeros(len(since)), np.zeros((n_line, len(since))), after)

    # Parameters

    @property
    def random_effects(self) -> list[str]:
        return [f"trajectory{k}" for k in self._random]

    def segments(self) -> list[Segment]:
        measurement = self.measurement
        median, sd = self.constants["log_onset"]
        typical_log_tau = median - sd
        segments = [self._regression("line", measurement.spread, measurement.centre)]
        for key, power in zip(self._after, self.model.powers, strict=True):
            size = measurement.spread / float(self.constants["span"]) ** power
            start = FIRST_BEND * size if key == self._after[0] else 0.0
            segments.append(self._regression(key, size, start))
        segments += [
            random_effects.factor_segment(self.constants["whiten"]["random"], measurement.spread),
            *measurement.segments(),
            self._regression("changepoint", sd, typical_log_tau),
            each_free("changepoint/sd", [SD_TAU * sd], "positive"),
            self._onset_segment(median, sd, typical_log_tau),
            each_free("onset/sd", [SD_ONSET * sd], "positive"),
        ]
        if self.model.cure:
            segments.append(self._regression("cure", 1.0, LOG_ODDS_CURED))
        for transition in self.transitions.values():
            segments += transition.segments()
        return segments

    def groups(self) -> list[Group]:
        rescaled = self.measurement.rescaled
        line = self._labels("trajectory0") + self._labels("trajectory1")
        groups = [
            Group("line", [None, *line[1:]] if rescaled else line),
            *(Group(key, self._labels(key)) for key in self._after),
            random_effects.covariance_group(self._random),
            *self.measurement.groups(noise_is_unit=rescaled),
            Group("changepoint", self._labels("changepoint")),
            Group("changepoint/sd", ["changepoint.sd"], "positive"),
            Group("onset", [*self._labels("onset"), "onset.log_changepoint"]),
            Group("onset/sd", ["onset.sd"], "positive"),
        ]
        if self.model.cure:
            groups.append(Group("cure", self._labels("cure")))
        for transition in self.transitions.values():
            groups += transition.groups()
        return groups

    def new_parameter_map(self) -> ChangePointMap:
        return ChangePointMap(
            space=self.space,
            index=self.naming.index,
            measurement=self.measurement.map,
            transitions=tuple(transition.map for transition in self.transitions.values()),
            whiten_random=self.constants["whiten"]["random"],
            after=self._after,
        )

    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        effects = [f"{name}.log_changepoint" for name in self.exits]
        linked = [name for name in effects if name in self.naming.names and fixed.get(name) != 0]
        if linked or self.model.cure:
            return None
        return "the change point's effect on them is fixed at 0"

    # The search

    @property
    def effort(self) -> Effort:
        coarse = SEARCH_REFINEMENT if self.integrates_times else None
        return Effort(most=16, unseen=0.05, refinement=coarse)

    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        """Modes differ mostly in who declines early and slowly, so the starts vary that."""
        yield np.zeros(self.space.size)
        _, sd = self.constants["log_onset"]
        whiten = self.constants["whiten"]["changepoint"]
        while True:
            arrays = self.space.values(0.1 * random.normal(size=self.space.size))
            shift = sd * whiten @ random.normal(size=len(whiten))
            arrays["changepoint"] += shift
            arrays["changepoint/sd"] *= np.exp(0.4 * random.normal())
            arrays["onset"][0] -= ETA * shift[0]  # so that onset stays where it was
            yield self.space.coordinates(arrays)

    @property
    def _random(self) -> tuple[int, ...]:
        return tuple(self.model.random or ())

    @property
    def _after(self) -> tuple[str, ...]:
        return tuple(f"trajectory{k}" for k in self.model.coefficient_formulas if k > 1)

    def _labels(self, key: str) -> list[Label]:
        return [f"{key}.{term}" for term in self.designs[key].names]

    def _regression(self, key: str, size: float, intercept: float) -> Segment:
        whiten = self.constants["whiten"][key]
        return Segment(key, size * whiten, intercept * np.eye(len(whiten))[0])

    def _onset_segment(self, median: float, sd: float, typical_log_tau: float) -> Segment:
        """Gamma and then eta, which turns about the typical change point."""
        gamma = self._regression("onset", sd, median - ETA * typical_log_tau)
        matrix = np.pad(gamma.matrix, (0, 1))
        matrix[0, -1] = -0.5 * typical_log_tau
        matrix[-1, -1] = 0.5
        return Segment("onset", matrix, np.r_[gamma.offset, ETA])
