"""The contract that both models meet, on which fitting and prediction are written once.

A subject has a log-weight for each component (a change point, or a class), and given the
component the scores and the events are independent.
"""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.data.cohort import Cohort, Columns, Scores
from jmjax.data.formulas import Design, Source, columns_of
from jmjax.data.outcomes import DEATH_AFTER_ONSET, ONSET, IllnessDeath
from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.models import paths
from jmjax.models.events import Clock, Intensity, log_probability, path_arrays
from jmjax.models.measurement import Measurement
from jmjax.models.transitions import Transition, events_of
from jmjax.numerics.blocks import Rows, Tree
from jmjax.numerics.compiling import compiled, numerical
from jmjax.numerics.taylor import Quantity, through, value_of
from jmjax.parameters import Arrays, Block, Group, Naming, Space

ONSET_NODES = 10
MIXING_DESIGNS = ("membership", "changepoint", "cure")
Climb = Callable[["Mixture", np.ndarray], tuple[np.ndarray, float]]  # to a maximum, and its height


class Components(NamedTuple):
    """Each component's log-weight, and what the scores and the events depend on."""

    log_weight: Quantity
    at: Quantity  # the log of the change point, a class's knot, or None


class Effort(NamedTuple):
    """How hard to search for the best of several modes."""

    most: int  # starts
    unseen: float  # stop once modes not yet found are expected to draw under this share of starts
    refinement: float | None = None  # a coarser quadrature that is good enough to search with


class Mixture(ABC):
    """A model together with all that it learnt from the training data, but no subject's data.

    Under `jax.jit` the model and `refinement` are fixed, the constants are traced and the
    formulas are absent, so that other cohorts reuse the compiled code.

    ``params`` are the arrays of the `blocks`; ``c`` are the `coefficients` made from them, plain
    or marked for `jmjax.numerics.taylor`; a ``block`` holds some subjects' arrays.
    """

    slots: int  # visit places in a block of subjects, chosen so that its arrays stay in cache

    def __init__(
        self,
        model: Any,
        columns: Columns,
        designs: dict[str, Design],
        constants: Arrays,
        time_varying: Sequence[str],
        refinement: float = 0,
    ) -> None:
        self.model, self.columns, self.designs = model, columns, designs
        self.constants, self.refinement = constants, refinement
        self.time_varying = tuple(time_varying)  # the formulas' columns that did, time aside
        check_limit(
            "parameters", sum(len(x.names) for x in designs.values()), "Simplify the model."
        )
        self.space = Space.of(self.blocks())
        check_limit("parameters", self.space.size, "Simplify the model.")

    @classmethod
    def from_cohort(
        cls, model: Any, cohort: Cohort, designs: dict[str, Design], constants: Arrays
    ) -> Self:
        """Finish learning from a cohort."""
        columns = cohort.columns if model.has_outcome else replace(cohort.columns, outcome=None)
        mixture = cls(model, columns, designs, constants, ())
        varying = filter(cohort.varies, mixture.covariates)
        return mixture.changed(time_varying=tuple(sorted(varying)))

    def __init_subclass__(cls) -> None:
        def rebuild(fixed: tuple[Any, int], traced: tuple[Any, Any]) -> "Mixture":
            mixture = object.__new__(cls)
            (mixture.model, mixture.refinement), (mixture.constants, mixture.space) = fixed, traced
            return mixture

        jax.tree_util.register_pytree_node(
            cls, lambda x: ((x.constants, x.space), (x.model, x.refinement)), rebuild
        )

    def changed(self, **attributes: Any) -> Self:
        """A copy with other constants or another quadrature."""
        other = copy.copy(self)
        vars(other).update(attributes)
        return other

    def bare(self) -> Self:
        """A copy for the equations alone, which need no constants and so are called faster."""
        return self.changed(constants=jax.tree.map(lambda _: None, self.constants), space=None)

    # Parts

    @property
    def measurement(self) -> Measurement:
        """The markers."""
        return Measurement(self.model.links, self.constants["links"])

    @property
    @abstractmethod
    def transitions(self) -> dict[str, Transition]:
        """The proportional hazards."""

    @property
    def n_classes(self) -> int:
        """The number of classes, which is 1 for a model that has none."""
        return getattr(self.model, "classes", 1)

    @property
    def formula_columns(self) -> set[str]:
        """The columns that the formulas read."""
        return {name for design in self.designs.values() for name in columns_of(design.formula)}

    @property
    def covariates(self) -> set[str]:
        """Those columns, but for time."""
        return self.formula_columns - {self.columns.time}

    def covariates_of(
        self, *, mixing: bool = False, scores: bool = False, transitions: Collection[str] = ()
    ) -> set[str]:
        """Those of the mixing distribution, of the scores, and of some transitions' hazards."""

        def is_chosen(key: str) -> bool:
            if key in MIXING_DESIGNS:
                return mixing
            if key == ONSET or "/" in key:
                return (key.rpartition("/")[0] or key) in transitions
            return scores

        chosen = (columns_of(x.formula) for key, x in self.designs.items() if is_chosen(key))
        return self.covariates & set().union(*chosen)

    @property
    def numeric_covariates(self) -> set[str]:
        """The covariates that some formula takes as amounts, and not as categories."""
        amounts = (set(columns_of(x.formula)) - set(x.levels) for x in self.designs.values())
        return self.covariates & set().union(*amounts)

    @property
    def exits(self) -> tuple[str, ...]:
        """The ways to leave the healthy state, in the order of their codes."""
        return self.columns.outcome.exits if self.columns.outcome else ()

    @property
    def illness_death(self) -> bool:
        """Whether onset is interval-censored, and death is followed after it."""
        return DEATH_AFTER_ONSET in self.model.hazards

    @property
    def semi_markov(self) -> bool:
        """Whether death after onset depends on the time since onset."""
        return self.illness_death and self.model.hazards[DEATH_AFTER_ONSET].semi_markov

    @property
    def on_log_scale(self) -> bool:
        """Whether some hazard takes the log of time, which must then not be negative."""
        return any("log" in clock(np.ones((1, 1, 1))) for clock in self.clocks().values())

    @property
    def refinable(self) -> bool:
        """Whether the likelihood holds an integral that `refinement` makes more exact."""
        return self.illness_death

    # Parameters

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The parameters."""

    @abstractmethod
    def groups(self) -> list[Group]:
        """The parameters' names."""

    @abstractmethod
    def coefficients(self, params: Arrays) -> Arrays:
        """What the likelihood needs of the parameters, each ``[row, component]``."""

    @abstractmethod
    def natural(self, params: Arrays) -> Arrays:
        """The arrays of the `groups`."""

    @abstractmethod
    def working(self, natural: Arrays) -> Arrays:
        """The inverse of `natural`."""

    @abstractmethod
    def starts(self, random: np.random.Generator, climb: Climb) -> Iterator[np.ndarray]:
        """Starting points without end, the most promising first."""

    @property
    @abstractmethod
    def effort(self) -> Effort:
        """How hard to search."""

    @abstractmethod
    def convention(self, params: Arrays) -> tuple[Any, Any]:
        """The shift and unit that take the latent process from inside to the natural scale."""

    @property
    @abstractmethod
    def random_effects(self) -> list[str]:
        """The names of the random effects, in the order of their design."""

    @abstractmethod
    def why_scores_cannot_count(self, fixed: Mapping[str, float]) -> str | None:
        """Why scores and events are independent, if they are with these parameters held."""

    def in_standard_order(self, theta: np.ndarray) -> np.ndarray:
        """The same distribution, with any interchangeable components sorted."""
        return theta

    def aligned(self, draws: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Draws of theta, with any interchangeable components matched to the reference's."""
        return draws

    @functools.cached_property
    def naming(self) -> Naming:
        """The parameters' names and ranges."""
        return Naming(self.groups())

    def named(self, theta: Any, index: Any) -> jax.Array:
        """The natural parameters in the order of their names; `index` is ``naming.index``."""
        natural = self.natural(self.space.values(theta))
        return jnp.concatenate([jnp.ravel(natural[key]) for key in sorted(natural)])[index]

    @numerical
    def describe(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """The natural parameters, their Jacobian, and the arrays that they come from."""
        return jax.device_get(_describe(self, theta, self.naming.index))

    def unpack(self, theta: np.ndarray) -> dict[str, float]:
        """The natural parameters, by name."""
        return dict(zip(self.naming.names, self.describe(theta)[0], strict=True))

    def pack(self, values: Mapping[str, float]) -> np.ndarray:
        """The theta of a value for every name."""
        return self.space.coordinates(self.working(self.naming.arrays(dict(values))))

    # Data

    @abstractmethod
    def subject_arrays(self, source: Source) -> Tree:
        """The subject-level designs, ``[term, 1, 1, subject]``."""

    @abstractmethod
    def visit_arrays(self, source: Source, time: np.ndarray, marker: np.ndarray) -> Tree:
        """The designs of the mean and of the random effects, ``[term, visit]``."""

    def clocks(self) -> dict[str, Clock]:
        """Each hazard's design, as a function of time."""
        return {name: transition.clock for name, transition in self.transitions.items()}

    def grid(self, nodes: int) -> paths.Grid:
        """A rule over onset times that is split wherever a baseline is not smooth."""
        breaks = {
            x.name: x.hazard.breaks(x.constants["baseline"]) for x in self.transitions.values()
        }
        sojourn = breaks.pop(DEATH_AFTER_ONSET) if self.semi_markov else None
        return paths.Grid(nodes, np.unique(np.concatenate([[], *breaks.values()])), sojourn)

    def path_arrays(
        self, chosen: paths.Paths, causes: Sequence[int] = (), end: np.ndarray | None = None
    ) -> Tree:
        """The designs of some paths; see `events.path_arrays`."""
        return path_arrays(chosen, self.clocks(), self.exits, self.semi_markov, causes, end)

    def history_rows(self, cohort: Cohort, scores: Scores | None = None) -> Rows:
        """The subjects' covariates and scores."""
        cohort.check_distinct([*self.model.links, *self.covariates])
        scores = cohort.scores(list(self.model.links)) if scores is None else scores
        count = np.bincount(scores.subject, minlength=len(cohort))
        visit = {}
        if self.model.links:
            self.measurement.check(scores, cohort.ids, are_new=True)
            visit = self.visit_arrays(cohort.visit_source(scores.visit), scores.time, scores.marker)
            visit |= self.measurement.visit_arrays(scores.marker, scores.value)
        return Rows(
            count.cumsum() - count, count, self.subject_arrays(cohort.subject_source), visit
        )

    def rows(self, cohort: Cohort) -> Rows:
        """All that `log_likelihood` needs of a cohort."""
        rows = self.history_rows(cohort)
        if self.exits:
            events, outcome = events_of(cohort), cohort.columns.outcome
            assert outcome is not None
            if outcome.transitions != getattr(self.columns.outcome, "transitions", None):
                raise ModelError(f"The cohort's outcome must be like {self.columns.outcome}.")
            interval = isinstance(outcome, IllnessDeath)
            grid = (
                self.grid(ONSET_NODES * 2 ** max(round(self.refinement), 0)) if interval else None
            )
            causes = range(1, len(self.exits) + 1)
            seen = paths.observed(events, grid)
            rows.subject["events"] = self.path_arrays(
                seen, causes, events.end if interval else None
            )
            rows.subject["entry"] = self.path_arrays(paths.at(self.entry_times(events.entry)))
        return rows

    def entry_times(self, entry: np.ndarray) -> np.ndarray:
        """Entry, which without delayed entry is when the baselines begin."""
        exits = [x for x in self.transitions.values() if x.name != DEATH_AFTER_ONSET]
        begins = [x.hazard.support(x.constants["baseline"])[0] for x in exits]
        return entry.clip(max(begins, default=-np.inf))

    # The model's equations

    @abstractmethod
    def components(self, c: Arrays, block: Tree) -> Components:
        """The mixing distribution."""

    def draw(self, c: Arrays, block: Tree, normal: jax.Array) -> Components:
        """The same for simulation, where any continuous part is set by a standard normal draw."""
        return self.components(c, block)

    @abstractmethod
    def trajectory(self, c: Arrays, block: Tree, at: Any) -> tuple[Quantity, Any]:
        """The mean of the transformed scores, and the design of their random effects."""

    @abstractmethod
    def intensities(self, c: Arrays, block: Tree, at: Any) -> dict[str, Intensity]:
        """Each transition's hazard."""

    @abstractmethod
    def log_likelihood(self, c: Arrays, block: Tree) -> Quantity:
        """Each subject's contribution, ``[1, 1, subject]``."""

    def score_density(self, c: Arrays, block: Tree, at: Quantity) -> Quantity:
        """``log f(Y | component)``."""
        if not self.model.links:
            return 0.0
        return through(
            at, lambda x: self.measurement.log_density(c, block, *self.trajectory(c, block, x))
        )

    def given_scores(self, c: Arrays, block: Tree) -> Components:
        """The components, weighted by the density of the scores."""
        log_weight, at = self.components(c, block)
        return Components(log_weight + self.score_density(c, block, at), value_of(at))

    def given_data(self, c: Arrays, block: Tree) -> Components:
        """The components, weighted by that and by the probability of any events in the block."""
        log_weight, at = self.given_scores(c, block)
        if "events" in block:
            log_weight += log_probability(self.intensities(c, block, at), block["events"])
        return Components(log_weight, at)


@functools.partial(compiled, light=True)
def _describe(mixture: Mixture, theta: jax.Array, index: jax.Array) -> tuple[Any, ...]:
    jacobian = jax.jacfwd(mixture.named)(theta, index)
    return mixture.named(theta, index), jacobian, mixture.natural(mixture.space.values(theta))
