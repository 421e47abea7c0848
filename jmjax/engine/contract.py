"""What a model tells the engine, and the records that pass between them.

A subject has a latent state: a class or a change point. Given the state, the scores come from a
linear mixed model, seen exactly or only between two edges, and are independent of the events.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import jax
import numpy as np
from jax import Array

from jmjax.engine.gaussian import Variances
from jmjax.engine.intervals import SeenEffects
from jmjax.engine.node_sums import FixedLevel, Level
from jmjax.engine.serial import Serial
from jmjax.hazards.laws import Law
from jmjax.links.base import Link, LinkValues
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.parameters import Layout

OwnParameters = TypeVar("OwnParameters")
Covariates = TypeVar("Covariates")
Visit = TypeVar("Visit")


class Classes(NamedTuple):
    """A latent class, with its log odds and the time at which its trajectory bends, if it does."""

    log_odds: Array
    bend: Array | None = None


class LogNormalTime(NamedTuple):
    """A latent time whose log is normal. With `log_odds_never`, it may never come."""

    mean_log: Array
    log_sd: Array
    log_odds_never: Array | None = None


class State(NamedTuple):
    """One value of the latent state. A class is told by its own parameters.

    Attributes
    ----------
    bend
        The change point, which is far off for those who never have one; or a class's knot.
    log_bend
        The log of the change point.
    is_susceptible
        1 for those who have a change point, and 0 for the others. None if everyone has.
    """

    bend: Array | None = None
    log_bend: Array | None = None
    is_susceptible: Array | None = None


class Trajectory(NamedTuple):
    """The latent process at a visit: ``mean + design @ random effects``.

    The design is given in pieces, each a number or a vector.
    """

    mean: Array
    random_design: tuple[Array, ...]


class Equations(ABC, Generic[OwnParameters, Covariates, Visit]):
    """A model, for one subject in one state, in plain `jax.numpy`.

    It is a frozen dataclass that holds no name and no data, so that compiled code can be shared
    by all models of one structure. Parameters are numbers or vectors, and a vector of them is used
    only as in ``coefficients @ design`` or ``coefficients[0]``.
    """

    @abstractmethod
    def latent(self, parameters: OwnParameters, subject: Covariates) -> Classes | LogNormalTime:
        """How the state is distributed."""

    @abstractmethod
    def trajectory(self, parameters: OwnParameters, visit: Visit, state: State) -> Trajectory:
        """How the scores depend on it."""

    @abstractmethod
    def hazards(
        self, parameters: OwnParameters, subject: Covariates, state: State
    ) -> tuple[Law, ...]:
        """How each transition depends on it."""

    def marginal_hazard(self, parameters: OwnParameters, subject: Covariates) -> Law | None:
        """The law of the only transition, averaged over the state, where that is in closed form."""
        return None


@dataclass(frozen=True)
class Rule:
    """How to integrate over a latent time.

    Attributes
    ----------
    refinement
        Each unit doubles the nodes.
    has_kinks
        Whether the integrand has a kink where the time passes each visit.
    is_gauss_hermite
        Whether to use the 2006 paper's 50 nodes instead.
    """

    refinement: float = 0
    has_kinks: bool = False
    is_gauss_hermite: bool = False


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Structure:
    """All that compiled code depends on, but for the shapes of the blocks.

    Attributes
    ----------
    directions
        For each link: 1, or -1 if its marker falls as the latent process rises.
    seen, level
        The random effects that need nodes, and how fine the rule over them is. None if none do.
    """

    equations: Equations = field(metadata={"static": True})
    links: tuple[Link, ...] = field(metadata={"static": True})
    directions: tuple[int, ...] = field(metadata={"static": True})
    rule: Rule = field(metadata={"static": True})
    layout: Layout = field(metadata={"static": True})
    seen: SeenEffects | None = field(metadata={"static": True})
    level: Level | None

    def for_any_level(self) -> "Structure":
        """The same for code that JAX never differentiates in reverse, which all levels share."""
        if not isinstance(self.level, FixedLevel):
            return self
        return replace(self, level=np.asarray(self.level.level))


class Parameters(NamedTuple):
    """What the engine takes of theta. Each array has a last axis of 1, or of the classes."""

    own: PyTree
    links: tuple[LinkValues, ...] = ()
    variances: Variances | None = None
    serial: Serial | None = None


class Convention(NamedTuple):
    """The latent process on the natural scale is ``(inside - shift) / unit``."""

    shift: Numbers | float = 0.0
    unit: Numbers | float = 1.0


class ParameterMap(Protocol):
    """A pytree that takes theta to what the equations need."""

    def for_engine(self, theta: Array) -> Parameters:
        """The parameters at theta."""

    def convention_at(self, theta: Array) -> Convention:
        """The natural scale of the latent process at theta."""
