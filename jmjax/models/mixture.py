"""A model bound to a cohort: its names, formulas and parameters, around its equations.

Either model is a mixture over a latent state. `Mixture` is the side of it that stays in Python.
Compiled code gets only its `structure` and its `parameter_map`, which hold no names.
"""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from jmjax.data.cohort import Cohort, Columns
from jmjax.data.formulas import Design, Source, columns_of
from jmjax.data.outcomes import DEATH_AFTER_ONSET, ONSET
from jmjax.engine.contract import Equations, Rule, Structure
from jmjax.engine.intervals import SeenEffects
from jmjax.engine.latent import NODES
from jmjax.engine.node_sums import FixedLevel
from jmjax.limits import check_limit
from jmjax.models.measurement import Measurement
from jmjax.models.parameter_map import Described, ModelMap, describe
from jmjax.models.transitions import Transition
from jmjax.numerics import cubature
from jmjax.numerics.arrays import PyTree
from jmjax.numerics.compiling import numerical
from jmjax.parameters import Group, Naming, Segment, Space

MIXING_DESIGNS = ("membership", "changepoint", "cure")
NODES_HELD = 2**19  # over all the places in a block
Climb = Callable[["Mixture", np.ndarray], tuple[np.ndarray, float]]  # to a maximum, and its height
Clock = Callable[[np.ndarray], PyTree]  # from times to what a transition's law takes of them


class Effort(NamedTuple):
    """How hard to search for the best of several modes."""

    most: int  # starts
    unseen: float  # stop once modes not yet found are expected to draw under this share of starts
    refinement: float | None = None  # a coarser quadrature that is good enough to search with


class Fineness(NamedTuple):
    """Of the two quadratures. `Mixture` describes the fields."""

    refinement: float
    effect_level: int


class Mixture(ABC):
    """A model together with all that it learnt from the training data, but no subject's data.

    Attributes
    ----------
    model, columns
        The description, and the roles of the cohort's columns.
    designs
        Each formula, frozen.
    constants
        Facts about the data: knots, whitenings and rough estimates. They set the scale of theta.
    time_varying
        The covariates that changed from visit to visit.
    refinement
        Of the quadratures over times. Each unit doubles their nodes.
    effect_level
        Of the one over the random effects, among `effect_levels`.
    """

    slots: ClassVar[int]  # visit places in a block, chosen so that its arrays stay in cache
    traced_slots: ClassVar[int]  # the same under a user's own jit, which lacks our XLA options
    has_changepoint: ClassVar[bool] = False

    def __init__(
        self,
        model: Any,
        columns: Columns,
        designs: dict[str, Design],
        constants: Any,
        time_varying: Sequence[str],
        refinement: float = 0,
        effect_level: int = 0,
    ) -> None:
        self.model = model
        self.columns = columns
        self.designs = designs
        self.constants = constants
        self.time_varying = tuple(time_varying)
        self.refinement = refinement
        self.effect_level = effect_level
        n_terms = sum(len(design.names) for design in designs.values())
        check_limit("parameters", n_terms, "Simplify the model.")
        self.space = Space.of(self.segments())
        check_limit("parameters", self.space.size, "Simplify the model.")
        if self.needs_nodes:
            seen = self.seen_effects
            check_limit("random effects of discrete scores", seen.n_shared, "Use fewer.")
            check_limit(
                "discrete markers with intercepts", seen.n_own, "Use marker_intercepts=False."
            )

    @classmethod
    def from_cohort(
        cls, model: Any, cohort: Cohort, designs: dict[str, Design], constants: Mapping
    ) -> Self:
        """Finish learning from a cohort."""
        columns = cohort.columns if model.transitions else replace(cohort.columns, outcome=None)
        mixture = cls(model, columns, designs, constants, ())
        mixture.time_varying = tuple(sorted(filter(cohort.varies, mixture.covariates)))
        return mixture

    def changed(self, **attributes: object) -> Self:
        """A copy with other constants or another quadrature, on the same scale of theta."""
        other = copy.copy(self)
        vars(other).update(attributes)
        for derived in ("structure", "parameter_map"):
            vars(other).pop(derived, None)
        return other

    # What a new model supplies, besides `learn`

    @property
    @abstractmethod
    def equations(self) -> Equations:
        """Its equations for one subject."""

    @abstractmethod
    def subject_designs(self, source: Source) -> PyTree:
        """The equations' record of a subject, with ``[term, subject]`` arrays."""

    @abstractmethod
    def visit_designs(self, source: Source, time: np.ndarray, marker: np.ndarray) -> PyTree:
        """The equations' record of a visit, with ``[visit]`` and ``[term, visit]`` arrays."""

    @abstractmethod
    def segments(self) -> list[Segment]:
        """The parameters."""

    @abstractmethod
    def groups(self) -> list[Group]:
        """The parameters' names."""

    @abstractmethod
    def new_parameter_map(self) -> ModelMap:
        """The way from theta to those."""

    @property
    @abstractmethod
    def random_effects(self) -> list[str]:
        """The names of the random effects, in the order of their design."""

    @abstractmethod
    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        """Starting points without end, the most promising first."""

    @property
    @abstractmethod
    def effort(self) -> Effort:
        """How hard to search."""

    @abstractmethod
    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        """Why scores and events are independent, if they are with these parameters held."""

    # What it may supply

    @property
    def rule(self) -> Rule:
        """How the engine integrates over a latent time."""
        return Rule()

    @property
    def integrates_times(self) -> bool:
        """Whether the likelihood holds an integral that `refinement` makes more exact."""
        return self.illness_death

    @property
    def seen_effects(self) -> SeenEffects:
        """The sums of random effects on which the scores that have edges depend."""
        n_effects = max(len(self.random_effects), 1)
        return SeenEffects.of(range(n_effects), np.eye(n_effects))

    def state_terms(self, transition: str) -> tuple[str, ...]:
        """The names of a proportional hazard's covariates that depend on the latent state."""
        return ()

    def bend_designs(self, source: Source, since: np.ndarray) -> PyTree:
        """With a change point: a visit so long after one at time 0, with its terms alone."""
        raise NotImplementedError

    def clocks(self) -> dict[str, Clock]:
        """Each transition's clock, in the order of the equations' hazards."""
        return {name: transition.clock for name, transition in self.transitions.items()}

    def in_standard_order(self, theta: np.ndarray) -> np.ndarray:
        """The same distribution, with any interchangeable components sorted."""
        return theta

    def aligned(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Draws of theta, with any interchangeable components matched to the reference's."""
        return draws

    # Quadrature

    @property
    def needs_nodes(self) -> bool:
        """Whether the random effects cannot be integrated in closed form."""
        return self.measurement.has_edges

    @property
    def effect_levels(self) -> range:
        """Those that the rule over the random effects can take."""
        return cubature.levels(self.seen_effects.n_shared) if self.needs_nodes else range(1)

    @property
    def fineness(self) -> Fineness:
        """Of the quadratures in use."""
        return Fineness(self.refinement, self.effect_level)

    def at(self, fineness: Fineness) -> Self:
        """The mixture with other quadratures."""
        return self.changed(**fineness._asdict())

    def finer(self) -> list[Fineness]:
        """For each integral that the likelihood holds, the quadratures with that one refined."""
        each = []
        if self.integrates_times:
            each.append(Fineness(self.refinement + 1, self.effect_level))
        if self.needs_nodes:
            each.append(Fineness(self.refinement, self.effect_level + 1))
        return each

    def slots_for_all_nodes(self, slots: int) -> int:
        """So many places in a block, or fewer if JAX must hold each one's nodes at once."""
        if not self.needs_nodes:
            return slots
        rule = self.seen_effects.rule(self.effect_level)
        n_components = NODES * 2**self.refinement if self.has_changepoint else self.n_classes
        return int(np.clip(NODES_HELD / (len(rule.weights) * n_components), 1, slots))

    # For compiled code

    @functools.cached_property
    def structure(self) -> Structure:
        """What compiled code depends on."""
        markers = self.measurement.map
        return Structure(
            equations=self.equations,
            links=markers.links,
            directions=markers.directions,
            rule=self.rule,
            layout=self.space.layout,
            seen=self.seen_effects if self.needs_nodes else None,
            level=FixedLevel(self.effect_level) if self.needs_nodes else None,
        )

    @functools.cached_property
    def parameter_map(self) -> ModelMap:
        """The way from theta to the equations' parameters, and to the natural ones."""
        return self.new_parameter_map()

    # Parameters by name

    @functools.cached_property
    def naming(self) -> Naming:
        """The parameters' names and ranges."""
        return Naming(self.groups())

    @numerical
    def describe(self, theta: np.ndarray) -> Described:
        """The natural parameters, their Jacobian, and the arrays that they come from."""
        return jax.device_get(describe(self.parameter_map, theta))

    def unpack(self, theta: np.ndarray) -> dict[str, float]:
        """The natural parameters, by name."""
        return dict(zip(self.naming.names, self.describe(theta).values, strict=True))

    def pack(self, values: Mapping[str, float]) -> np.ndarray:
        """The theta of a value for every name."""
        return self.theta_of(self.naming.arrays(dict(values)))

    @numerical
    def theta_of(self, natural: Mapping[str, np.ndarray]) -> np.ndarray:
        """The theta of the natural arrays."""
        return self.space.coordinates(self.parameter_map.working(natural))

    # Parts

    @property
    def measurement(self) -> Measurement:
        """The markers."""
        return Measurement(
            links=self.model.links,
            facts=self.constants["links"],
            falling=self.model.falling or (),
            serial_kind=self.model.serial,
            serial_facts=self.constants.get("serial"),
        )

    @property
    def transitions(self) -> dict[str, Transition]:
        """The proportional hazards."""
        return {
            name: Transition(
                name=name,
                key=f"hazard{number}",
                hazard=hazard,
                n_classes=self.n_classes,
                facts=self.constants["hazards"][name],
                designs=self.designs,
                state_terms=self.state_terms(name),
            )
            for number, (name, hazard) in enumerate(self.model.proportional_hazards.items())
        }

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 1 for a model that has none."""
        return 1

    @property
    def exits(self) -> tuple[str, ...]:
        """The ways to leave the healthy state, in the order of their codes."""
        return self.columns.outcome.exits if self.columns.outcome else ()

    @property
    def illness_death(self) -> bool:
        """Whether onset is interval-censored, and death is followed after it."""
        return DEATH_AFTER_ONSET in self.model.transitions

    @property
    def semi_markov(self) -> bool:
        """Whether death after onset depends on the time since onset."""
        return self.illness_death and self.model.hazards[DEATH_AFTER_ONSET].semi_markov

    @property
    def on_log_scale(self) -> bool:
        """Whether some hazard starts at time 0, so that no time may be negative."""
        hazards = self.model.proportional_hazards.values()
        return self.has_changepoint or any(hazard.starts_at_zero for hazard in hazards)

    def entry_times(self, entry: np.ndarray) -> np.ndarray:
        """Entry, which without delayed entry is when the baselines begin."""
        exits = [x for name, x in self.transitions.items() if name != DEATH_AFTER_ONSET]
        beginnings = [x.hazard.support(x.facts["baseline"])[0] for x in exits]
        return entry.clip(max(beginnings, default=-np.inf))

    # Columns

    @property
    def formula_columns(self) -> set[str]:
        """The columns that the formulas read."""
        return {name for design in self.designs.values() for name in columns_of(design.formula)}

    @property
    def covariates(self) -> set[str]:
        """Those columns, but for time."""
        return self.formula_columns - {self.columns.time}

    @property
    def numeric_covariates(self) -> set[str]:
        """The covariates that some formula takes as amounts, and not as categories."""
        amounts = (set(columns_of(x.formula)) - set(x.levels) for x in self.designs.values())
        return self.covariates & set().union(*amounts)

    def covariates_of(
        self, *, mixing: bool = False, scores: bool = False, transitions: Collection[str] = ()
    ) -> set[str]:
        """Those of the latent state, of the scores, and of some transitions' hazards."""

        def is_chosen(key: str) -> bool:
            if key in MIXING_DESIGNS:
                return mixing
            if key == ONSET or "/" in key:
                return (key.rpartition("/")[0] or key) in transitions
            return scores

        chosen = (columns_of(x.formula) for key, x in self.designs.items() if is_chosen(key))
        return self.covariates & set().union(*chosen)
