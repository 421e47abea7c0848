"""One transition's proportional hazard: a baseline, covariates, and how classes differ."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypedDict

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.cohort import Cohort
from jmjax.data.columns import refuse
from jmjax.data.formulas import Design, Source, check_independent, with_intercept
from jmjax.data.outcomes import DEATH_AFTER_ONSET, Episodes, Events
from jmjax.errors import DataError
from jmjax.hazards import Hazard
from jmjax.hazards.base import BaselineFacts
from jmjax.hazards.laws import HazardParameters
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.parameters import Group, Label, Segment, class_labels, per_class, regression, whitening
from jmjax.parts import canonical


class TransitionFacts(TypedDict):
    """What a transition learnt: its covariates' means and whitening, and its mean event time."""

    baseline: BaselineFacts
    means: np.ndarray
    whiten: np.ndarray
    typical_time: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TransitionMap:
    """One transition's parameters on each scale. It is known by its `key`, and not by name.

    Inside, a baseline is that of the average subject, which keeps it apart from the effects. The
    last `n_state_effects` effects are those of the latent state.
    """

    baseline: BaselineFacts
    means: np.ndarray
    kind: Hazard = field(metadata={"static": True})
    key: str = field(metadata={"static": True})
    n_state_effects: int = field(metadata={"static": True})

    def for_engine(self, arrays: Mapping[str, Array]) -> HazardParameters:
        """The parameters of the law; the first effect is an intercept."""
        effects = arrays[f"{self.key}/effects"]
        n_seen = len(effects) - self.n_state_effects
        return HazardParameters(
            baseline=self.kind.coefficients(self.baseline, arrays[f"{self.key}/baseline"]),
            effects=jnp.vstack([self._intercepts(arrays), effects[:n_seen]]),
            state_effects=effects[n_seen:],
        )

    def natural(self, arrays: Mapping[str, Array]) -> dict[str, Numbers]:
        """The baseline at covariates of 0, and the log hazard ratios."""
        intercepts = self._intercepts(arrays)
        log_factor = intercepts if self.kind.classes == "specific" else intercepts[-1]
        baseline = self.kind.natural(self.baseline, arrays[f"{self.key}/baseline"], log_factor)
        return self._keyed(baseline, intercepts - log_factor, arrays[f"{self.key}/effects"])

    def working(self, natural: Mapping[str, np.ndarray]) -> dict[str, Numbers]:
        """The inverse of `natural`, whichever class is the reference."""
        effects = natural[f"{self.key}/effects"]
        levels = natural[f"{self.key}/class"] - self._centring(effects)
        log_factor = levels if self.kind.classes == "specific" else levels[-1]
        baseline = self.kind.working(self.baseline, natural[f"{self.key}/baseline"], log_factor)
        return self._keyed(baseline, levels - log_factor, effects)

    def burdens(self, arrays: Mapping[str, Array], time: PyTree) -> Array:
        """Each class's cumulative hazard for the average subject, at one time's features."""
        own = self.for_engine(arrays)
        baseline = jax.vmap(self.kind.baseline, (-1, None))(own.baseline, time)
        return baseline.cumulative * jnp.exp(jnp.append(1.0, self.means) @ own.effects)

    def _keyed(self, baseline: Numbers, levels: Numbers, effects: Numbers) -> dict[str, Numbers]:
        arrays = {"baseline": baseline, "class": levels, "effects": effects}
        return {f"{self.key}/{part}": array for part, array in arrays.items()}

    def _intercepts(self, arrays: Mapping[str, Array]) -> Array:
        return arrays[f"{self.key}/class"] + self._centring(arrays[f"{self.key}/effects"])

    def _centring(self, effects: Numbers) -> Numbers:
        """Minus each class's log hazard ratio for the average subject."""
        shift = -(effects.T @ self.means)
        return 0 * shift + shift.mean() if self.kind.classes == "common" else shift


@dataclass(frozen=True)
class Transition:
    """A hazard in a model, by name. `state_terms` are its covariates that depend on the state."""

    name: str
    key: str
    hazard: Hazard
    n_classes: int
    facts: TransitionFacts
    designs: Mapping[str, Design]
    state_terms: tuple[str, ...] = ()

    @staticmethod
    def learn(
        name: str, hazard: Hazard, cohort: Cohort, typical_states: np.ndarray | None = None
    ) -> tuple[TransitionFacts, dict[str, Design]]:
        """The facts and designs; `typical_states` holds ``[term, case]`` values of state terms."""
        episodes = episodes_of(cohort, name, hazard.semi_markov)
        if hazard.starts_at_zero:
            check_log_scale(cohort, name, hazard.semi_markov)
        baseline = hazard.learn(episodes)
        _check_support(name, hazard.support(baseline), episodes, cohort, hazard.semi_markov)

        source = cohort.subject_source
        specific, specific_matrix = Design.learn(with_intercept(hazard.by_class), source)
        common, common_matrix = Design.learn(with_intercept(hazard.covariates), source)
        matrix = np.vstack([specific_matrix, common_matrix[1:]])
        check_independent(matrix, specific.names + common.names[1:], f"the hazard of {name}")

        seen = matrix[1:]
        states = np.zeros((0, 1)) if typical_states is None else typical_states
        covariance = np.zeros((len(seen) + len(states),) * 2)
        covariance[: len(seen), : len(seen)] = _covariance(seen)
        covariance[len(seen) :, len(seen) :] = _covariance(states)
        facts: TransitionFacts = {
            "baseline": baseline,
            "means": np.r_[seen.mean(1), states.mean(1)],
            "whiten": whitening(covariance),
            "typical_time": np.asarray(episodes.stop[episodes.happened].mean()),
        }
        return facts, {f"{name}/by_class": specific, f"{name}/common": common}

    @property
    def map(self) -> TransitionMap:
        """The same without names."""
        return TransitionMap(
            baseline=self.facts["baseline"],
            means=self.facts["means"],
            kind=canonical(self.hazard.structure()),
            key=self.key,
            n_state_effects=len(self.state_terms),
        )

    def segments(self) -> list[Segment]:
        """The parameters."""
        n_classes, one = self.n_classes, self.hazard.segment(self.facts["baseline"])
        copies = np.eye(n_classes) if self.hazard.classes == "specific" else np.ones((n_classes, 1))
        baseline = per_class(one.matrix, copies)
        n_levels = n_classes - 1 if self.hazard.classes == "proportional" else 0
        effects = regression(0.5 * self.facts["whiten"], len(self._specific_terms), n_classes)
        return [
            Segment(f"{self.key}/baseline", baseline, np.c_[one.offset], one.constraint),
            Segment(f"{self.key}/class", np.eye(n_classes)[:, :n_levels]),
            Segment(f"{self.key}/effects", effects),
        ]

    def groups(self) -> list[Group]:
        """The parameters' names."""
        constraints = self.hazard.labels(self.facts["baseline"])
        is_specific = self.hazard.classes == "specific"
        baseline = [self._labels(label, is_specific) for label in constraints]
        return [
            Group(f"{self.key}/baseline", baseline, tuple(constraints.values()), by_class=True),
            Group(f"{self.key}/class", self._level_labels(), by_class=True),
            Group(f"{self.key}/effects", self._effect_labels(), by_class=True),
        ]

    @property
    def log_ratios(self) -> list[str]:
        """The names of the parameters that are log hazard ratios."""
        labels = [*self._effect_labels().ravel(), *self._level_labels()]
        return [label for label in dict.fromkeys(labels) if label is not None]

    def covariates(self, source: Source) -> np.ndarray:
        """The design, ``[term, subject]``, with an intercept first."""
        specific = self.designs[f"{self.name}/by_class"].matrix(source)
        common = self.designs[f"{self.name}/common"].matrix(source)
        return np.vstack([specific, common[1:]])

    def clock(self, times: np.ndarray) -> PyTree:
        """The baseline's features at these times."""
        return self.hazard.features(self.facts["baseline"], times)

    @property
    def _specific_terms(self) -> tuple[str, ...]:
        return self.designs[f"{self.name}/by_class"].names[1:]

    def _labels(self, stem: str, is_specific: bool) -> list[Label]:
        return class_labels(f"{self.name}.{stem}", self.n_classes, is_specific)

    def _level_labels(self) -> list[Label]:
        if self.hazard.classes != "proportional":
            return [None] * self.n_classes
        return [*self._labels("class", is_specific=True)[:-1], None]

    def _effect_labels(self) -> np.ndarray:
        common = self.designs[f"{self.name}/common"].names[1:] + self.state_terms
        labels = [self._labels(term, is_specific=True) for term in self._specific_terms]
        labels += [self._labels(term, is_specific=False) for term in common]
        return np.array(labels, object).reshape(-1, self.n_classes)


def _covariance(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(1, keepdims=True)
    return centred @ centred.T / matrix.shape[1]


def events_of(cohort: Cohort) -> Events:
    """The events of a cohort that must have some."""
    if cohort.events is None:
        raise DataError("This needs the subjects' events. Give the Cohort an outcome.")
    return cohort.events


def episodes_of(cohort: Cohort, name: str, semi_markov: bool = False) -> Episodes:
    """Rough times at risk of a transition, which must have happened to someone."""
    events = events_of(cohort)
    assert cohort.columns.outcome is not None
    episodes = cohort.columns.outcome.episodes(events)[name]
    if not episodes.happened.any():
        raise DataError(f"The cause {name!r} has no events, so its hazard cannot be estimated.")
    if semi_markov:
        span = (0.0, (events.end - events.last_healthy).max())
        return Episodes(0 * episodes.start, episodes.stop - episodes.start, episodes.happened, span)
    return episodes


def check_log_scale(cohort: Cohort, name: str, semi_markov: bool = False) -> None:
    """Refuse times that a hazard on the log scale cannot take."""
    events = events_of(cohort)
    if semi_markov:
        refuse(
            events.died & (events.cause == 1) & (events.last_healthy == events.end),
            cohort.ids,
            f"The hazard of {name} takes the log of the time since onset, which is 0 at death",
            "Use a Piecewise or Splines baseline, or give an interval for their onset.",
        )
    else:
        refuse(
            (events.entry < 0) | (events.left <= 0),
            cohort.ids,
            f"The hazard of {name} is on a log scale, but there is a time of 0 or less",
            "Use a time scale that is positive, such as age.",
        )


def _check_support(
    name: str, support: tuple[float, float], episodes: Episodes, cohort: Cohort, semi_markov: bool
) -> None:
    events = events_of(cohort)
    low, high = support
    if semi_markov:
        outside = (low > 0) | (events.end - events.last_healthy > high)
    else:
        delayed = getattr(cohort.columns.outcome, "entry", None) not in (None, 0)
        first = events.entry if delayed and name != DEATH_AFTER_ONSET else events.last_healthy
        outside = (first < low) | (events.end > high)
    problem = f"The knots of {name} run from {low:g} to {high:g}, and some times are outside them"
    refuse(outside, cohort.ids, problem, "They must cover {:g} to {:g}.".format(*episodes.span))
