"""The latent class model on a cohort: its parts put together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NotRequired

import numpy as np

from jmjax.data.cohort import Cohort
from jmjax.data.formulas import (
    Design,
    Source,
    check_independent,
    columns_of,
    has_intercept,
    with_intercept,
)
from jmjax.engine.intervals import SeenEffects
from jmjax.errors import ModelError
from jmjax.models.description import match_transitions
from jmjax.models.latent_class import labels, starts
from jmjax.models.latent_class.description import LatentClassModel
from jmjax.models.latent_class.equations import LatentClassEquations, Subject, Visit
from jmjax.models.latent_class.parameter_map import LatentClassMap
from jmjax.models.latent_class.trajectories import Trajectories, TrajectoryFacts, random_terms
from jmjax.models.markers import MarkerFacts, guess_directions, learn_markers, model_scores
from jmjax.models.mixture import Climb, Effort, Mixture
from jmjax.models.transitions import Transition, TransitionFacts
from jmjax.parameters import Group, Segment, class_labels, per_class, whitening

STARTS_FOR_EACH_CLASS = 30  # beyond the first


class LatentClassFacts(MarkerFacts):
    """`membership` is a whitening, and `closed` what the search takes off each class's log odds."""

    membership: np.ndarray
    closed: np.ndarray
    hazards: dict[str, TransitionFacts]
    trajectories: NotRequired[TrajectoryFacts]


class LatentClass(Mixture):
    """See `Mixture`."""

    slots = 4096
    traced_slots = 1024
    model: LatentClassModel
    constants: LatentClassFacts

    @classmethod
    def learn(cls, model: LatentClassModel, cohort: Cohort) -> "LatentClass":
        """From a cohort, choose any links, freeze the formulas and scale the parameters."""
        if model.transitions:
            outcome = cohort.columns.outcome
            match_transitions(list(model.transitions), outcome.transitions if outcome else ())
        if model.classes > len(cohort):
            raise ModelError(f"{model.classes} classes are more than the {len(cohort)} subjects.")
        model, of_markers = learn_markers(model, cohort)
        formula = with_intercept(model.membership) if model.classes > 1 else "1"
        membership, matrix = Design.learn(formula, cohort.subject_source)
        designs = {"membership": membership}
        facts: LatentClassFacts = {
            "membership": whitening(
                check_independent(matrix, membership.names, "class membership")
            ),
            "closed": np.zeros(model.classes),
            **of_markers,
            "hazards": {},
        }
        if model.links:
            scores = model_scores(model, cohort)
            if model.falling is None and len(model.links) > 1:
                falling, facts["doubtful"], facts["contrary"] = guess_directions(
                    model.links, scores
                )
                model = replace(model, falling=falling)
            facts["trajectories"], own_designs = Trajectories.learn(model, cohort, scores)
            designs |= own_designs
        for name, hazard in model.proportional_hazards.items():
            facts["hazards"][name], own_designs = Transition.learn(name, hazard, cohort)
            designs |= own_designs
        mixture = cls.from_cohort(model, cohort, designs, facts)
        if model.classes > 1 and not labels.own_coordinates(mixture).any():
            raise ModelError("Nothing differs between the classes: see by_class and the hazards.")
        return mixture

    @property
    def n_classes(self) -> int:
        return self.model.classes

    @property
    def trajectories(self) -> Trajectories:
        """The marker half of the model."""
        facts = self.constants["trajectories"]
        return Trajectories(self.model, self.measurement, facts, self.designs)

    # Equations and data

    @property
    def equations(self) -> LatentClassEquations:
        baselines = tuple(transition.map.kind for transition in self.transitions.values())
        return LatentClassEquations(baselines, self.model.knot)

    def subject_designs(self, source: Source) -> Subject:
        hazards = tuple(transition.covariates(source) for transition in self.transitions.values())
        return Subject(self.designs["membership"].matrix(source), hazards)

    def visit_designs(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Visit:
        return self.trajectories.visit_designs(source, time, marker)

    # Parameters

    @property
    def random_effects(self) -> list[str]:
        own = [f"intercept({name})" for name in self.model.own_intercepts]
        return [*random_terms(self.model, self.designs), *own]

    @property
    def seen_effects(self) -> SeenEffects:
        return self.trajectories.seen_effects or super().seen_effects

    def segments(self) -> list[Segment]:
        all_but_last = np.eye(self.n_classes)[:, :-1]
        segments = [Segment("membership", per_class(self.constants["membership"], all_but_last))]
        for part in self._parts:
            segments += part.segments()
        return segments

    def groups(self) -> list[Group]:
        stems = [f"membership.{term}" for term in self.designs["membership"].names]
        log_odds = [[*class_labels(stem, self.n_classes)[:-1], None] for stem in stems]
        groups = [Group("membership", log_odds, by_class=True)]
        for part in self._parts:
            groups += part.groups()
        return groups

    def new_parameter_map(self) -> LatentClassMap:
        has_markers = bool(self.model.links)
        return LatentClassMap(
            space=self.space,
            index=self.naming.index,
            measurement=self.measurement.map,
            transitions=tuple(transition.map for transition in self.transitions.values()),
            closed=self.constants["closed"],
            whiten_random=self.trajectories.facts["random"] if has_markers else None,
            is_diagonal=has_markers and self.trajectories.is_diagonal,
            has_class_variance=self.model.class_variance,
            unit_is_random=has_markers and self.trajectories.unit_is_random,
        )

    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        model = self.model
        if model.classes == 1:
            return "only classes link the two, and there is one"
        exits = [model.proportional_hazards[name] for name in self.exits]
        if all(x.classes == "common" and not columns_of(x.by_class) for x in exits):
            return "every class has the same hazards"
        has_own_means = has_intercept(model.by_class) or columns_of(model.by_class)
        if not (has_own_means or model.class_variance or model.knot):
            return "every class has the same trajectory"
        return None

    # The search, and the order of the classes

    @property
    def effort(self) -> Effort:
        if self.n_classes == 1:
            return Effort(most=5, unseen=1.0)
        return Effort(most=STARTS_FOR_EACH_CLASS * (self.n_classes - 1), unseen=0.01)

    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        return starts.starts(self, random, climb)

    def in_standard_order(self, theta: np.ndarray) -> np.ndarray:
        arrays = self.space.values(theta)
        levels = self.trajectories.levels(arrays) if self.model.links else np.zeros(self.n_classes)
        return self.relabelled(theta, labels.standard_order(self, theta, levels))

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The same distribution, with class ``order[g]`` as class g."""
        return labels.relabelled(self, theta, order)

    def aligned(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return labels.aligned(self, draws, reference)

    @property
    def _parts(self) -> list[Trajectories | Transition]:
        markers = [self.trajectories] if self.model.links else []
        return [*markers, *self.transitions.values()]
