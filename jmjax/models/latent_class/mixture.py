"""The latent class model on a cohort: its parts put together, and the order of its classes."""

from collections.abc import Iterator, Mapping
from typing import Any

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
from jmjax.errors import ModelError
from jmjax.models.description import match_transitions
from jmjax.models.latent_class import search
from jmjax.models.latent_class.likelihood import Equations
from jmjax.models.latent_class.trajectories import Trajectories, random_terms
from jmjax.models.measurement import Measurement
from jmjax.models.mixture import Climb, Effort
from jmjax.models.transitions import Transition
from jmjax.numerics.blocks import Tree
from jmjax.parameters import Arrays, Block, Group, class_labels, per_class, whitening


class LatentClass(Equations):
    """See `Mixture`."""

    slots = 4096

    @classmethod
    def learn(cls, model: Any, cohort: Cohort) -> "LatentClass":
        """Freeze the formulas on a cohort, and take the parameters' scales from it."""
        if model.hazards:
            match_transitions(
                list(model.hazards), getattr(cohort.columns.outcome, "transitions", ())
            )
        if model.classes > len(cohort):
            raise ModelError(f"{model.classes} classes are more than the {len(cohort)} subjects.")
        formula = with_intercept(model.membership) if model.classes > 1 else "1"
        design, matrix = Design.learn(formula, cohort.subject_source)
        designs = {"membership": design}
        constants: Arrays = {
            "membership": whitening(check_independent(matrix, design.names, "class membership")),
            "closed": np.zeros(model.classes),
            "links": {},
            "hazards": {},
        }
        if model.links:
            scores = cohort.scores(list(model.links))
            constants["links"] = Measurement.learn(model.links, scores, cohort.ids)
            constants["trajectories"], own = Trajectories.learn(model, cohort, scores)
            designs |= own
        for name, hazard in model.hazards.items():
            constants["hazards"][name], own = Transition.learn(name, hazard, cohort)
            designs |= own
        mixture = cls.from_cohort(model, cohort, designs, constants)
        if model.classes > 1 and not search.own_coordinates(mixture).any():
            raise ModelError("Nothing differs between the classes: see by_class and the hazards.")
        return mixture

    @property
    def transitions(self) -> dict[str, Transition]:
        return {
            name: Transition(name, hazard, self.model.classes, self.constants["hazards"][name])
            for name, hazard in self.model.hazards.items()
        }

    @property
    def trajectories(self) -> Trajectories:
        """The marker half of the model."""
        return Trajectories(self.model, self.measurement, self.constants["trajectories"])

    @property
    def _parts(self) -> list[Trajectories | Transition]:
        return [*([self.trajectories] if self.model.links else []), *self.transitions.values()]

    def blocks(self) -> list[Block]:
        free = np.eye(self.model.classes)[:, :-1]
        membership = Block("membership", per_class(self.constants["membership"], free))
        return [membership, *(block for x in self._parts for block in x.blocks(self.designs))]

    def groups(self) -> list[Group]:
        count, terms = self.model.classes, self.designs["membership"].names
        labels = [[*class_labels(f"membership.{x}", count)[:-1], None] for x in terms]
        membership = Group("membership", labels, by_class=True)
        return [membership, *(group for x in self._parts for group in x.groups(self.designs))]

    def coefficients(self, params: Arrays) -> Arrays:
        intercept = np.eye(len(params["membership"]))[:, :1]
        c = {"membership": params["membership"] - intercept * self.constants["closed"]}
        return c | {key: y for x in self._parts for key, y in x.coefficients(params).items()}

    def convention(self, params: Arrays) -> tuple[Any, Any]:
        return self.trajectories.convention(params) if self.model.links else (0.0, 1.0)

    @property
    def random_effects(self) -> list[str]:
        own = [f"intercept({x})" for x in self.model.own_intercepts]
        return [*random_terms(self.model, self.designs), *own]

    def natural(self, params: Arrays) -> Arrays:
        natural = {key: y for x in self._parts for key, y in x.natural(params).items()}
        return natural | {"membership": params["membership"]}

    def working(self, natural: Arrays) -> Arrays:
        params = {key: y for x in self._parts for key, y in x.working(natural).items()}
        return params | {"membership": natural["membership"] - natural["membership"][:, -1:]}

    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        return search.starts(self, random, climb)

    @property
    def effort(self) -> Effort:
        extra = self.model.classes - 1
        return Effort(most=30 * extra, unseen=0.01) if extra else Effort(most=5, unseen=1.0)

    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        model = self.model
        if model.classes == 1:
            return "only classes link the two, and there is one"
        exits = [model.hazards[name] for name in self.exits]
        if all(x.classes == "common" and not columns_of(x.by_class) for x in exits):
            return "every class has the same hazards"
        own_means = has_intercept(model.by_class) or columns_of(model.by_class)
        if not (own_means or model.class_variance or model.knot):
            return "every class has the same trajectory"
        return None

    def class_order(self, theta: np.ndarray) -> np.ndarray:
        """The classes from the highest trajectory down, and then from the lowest hazard up."""
        params, keys = self.space.values(theta), []
        for transition in reversed(self.transitions.values()):
            keys.append(transition.typical_burden(params))
        if self.model.links:
            keys.append(-self.trajectories.levels(params).round(9))
        return np.lexsort(keys)

    def in_standard_order(self, theta: np.ndarray) -> np.ndarray:
        return self.relabelled(theta, self.class_order(theta))

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        """The same distribution, with class ``order[g]`` as class g."""
        if (np.diff(order) > 0).all():
            return theta
        natural = self.describe(theta)[2]
        moved = {x.key: natural[x.key][..., order] for x in self.naming.groups if x.by_class}
        return self.space.coordinates(self.working(natural | moved))

    def aligned(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        from scipy.optimize import linear_sum_assignment

        own = search.own_coordinates(self)
        for name, _, matrix, _ in self.space.parts():
            if name == "random/scale" or name.endswith("/class"):  # the last class has none
                own &= ~matrix.any(0)
        if not own.any():
            return np.apply_along_axis(self.in_standard_order, -1, draws)
        places = np.nonzero(own)[1].reshape(len(own), -1)

        def features(theta: np.ndarray) -> np.ndarray:
            return self.space.unsigned(theta)[..., places]

        # Match each draw's classes to the reference's, in units of the spread within a class.
        flat, anchor = draws.reshape(-1, draws.shape[-1]), features(reference)
        each = features(flat)
        sizes = np.sort(each, axis=1).std(0).mean(0) + 1e-12
        costs = (((anchor[:, None] - each[:, None]) / sizes) ** 2).sum(-1)
        orders = (linear_sum_assignment(cost)[1] for cost in costs)
        return np.reshape(list(map(self.relabelled, flat, orders)), draws.shape)

    def subject_arrays(self, source: Source) -> Tree:
        arrays = {"membership": self.designs["membership"].matrix(source)[:, None, None]}
        for transition in self.transitions.values():
            arrays |= transition.subject_arrays(self.designs, source)
        return arrays

    def visit_arrays(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Tree:
        arrays = self.trajectories.visit_arrays(self.designs, source, marker)
        return arrays | ({"time": time} if self.model.knot else {})
