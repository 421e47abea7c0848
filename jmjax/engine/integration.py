"""A model on one block of subjects. Everything that it gives is a sum over the latent state."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import events, latent
from jmjax.engine.blocks import Data, Visits
from jmjax.engine.contract import Classes, Convention, LogNormalTime, Parameters, State, Structure
from jmjax.engine.events import PathSet
from jmjax.engine.latent import Components
from jmjax.engine.lifting import as_operands, lift
from jmjax.engine.scores import Effects, Process, ProcessAt, ScoreModel
from jmjax.engine.small import joined
from jmjax.engine.taylor import (
    COMPONENT,
    Taylor,
    elementwise,
    log_sum_exp,
    through,
    value_of,
)
from jmjax.hazards.laws import Law, Scaled
from jmjax.numerics.arrays import Numbers, PyTree


class Ratio(NamedTuple):
    """``(P(added) - P(subtracted)) / P(given)``, each the sum over some sets of paths."""

    given: tuple[PathSet, ...]
    added: tuple[PathSet, ...]
    subtracted: tuple[PathSet, ...] = ()


class Engine:
    """One model's equations at some parameters, on one block.

    Arrays are ``[..., inner, component, subject]``. With `Unknown` parameters, `log_likelihood`
    and `probability` return a `Taylor`; the other methods need plain ones.
    """

    def __init__(
        self,
        structure: Structure,
        parameters: Parameters,
        block: Data,
        convention: Convention = Convention(),  # noqa: B008
    ) -> None:
        self.structure = structure
        self.parameters = parameters
        self.block = block
        self.convention = convention
        self._equations = structure.equations
        self._own = as_operands(parameters.own)

    # The latent state

    @functools.cached_property
    def latent(self) -> Classes | LogNormalTime:
        """How each subject's state is distributed."""
        return lift(self._equations.latent)(self._own, self.block.covariates)

    @property
    def latent_time(self) -> LogNormalTime:
        """The same, in a model that has a change point."""
        assert isinstance(self.latent, LogNormalTime)
        return self.latent

    def prior(self) -> Components:
        """The state, given the covariates alone."""
        if isinstance(self.latent, Classes):
            return latent.classes(self.latent)
        visits = self.block.visits
        times = self.block.focus if visits is None else visits.designs.time
        assert times is not None
        return latent.nodes(self.latent, self.structure.rule, times, self.block.jump)

    def drawn(self, standard: Numbers) -> Components:
        """The same for simulation, with any latent time set by a standard normal draw."""
        if isinstance(self.latent, Classes):
            return self.prior()
        return latent.at_quantiles(self.latent, standard, jnp.zeros_like(standard))

    def at_changepoint(self, log_time: Numbers) -> Components:
        """The state of those whose change point is known."""
        return latent.at_time(self.latent_time, log_time)

    def susceptible_only(self, components: Components) -> Components:
        """The state, given that there is a change point."""
        return latent.susceptible_only(self.latent_time, components)

    def given_scores(self) -> Components:
        """The state, given any scores in the block."""
        prior = self.prior()
        log_weight = prior.log_weight + self.log_score_density(prior.position)
        return Components(
            log_weight, prior.position if prior.position is None else value_of(prior.position)
        )

    def given_data(self) -> Components:
        """The state, given any scores and events in the block."""
        return self.given_events(self.given_scores())

    def given_events(self, components: Components) -> Components:
        """Some components, weighted by the probability of any events in the block."""
        if self.block.events is None:
            return components
        laws = self.hazards(components.position)
        return components.weighted(events.log_probability(laws, self.block.events))

    # Given the state

    def state(self, position: Array | None) -> State:
        """The state of each component."""
        return latent.state_at(self.latent, position)

    def hazards(self, position: Array | None) -> tuple[Law, ...]:
        """Each transition's law."""
        state = self.state(None if isinstance(self.latent, Classes) else position)  # not a knot
        return lift(self._equations.hazards)(self._own, self.block.covariates, state)

    def cumulative_hazard(self, position: Array | None, transition: int, times: PyTree) -> Array:
        """One transition's integrated hazard, at times given as its baseline's features."""
        law = self.hazards(position)[transition]
        return lift(lambda law, time: law.at(time).cumulative)(law, times)

    def log_probability(self, position: Array | None, paths: PathSet) -> Array:
        """``log P(paths | state)``."""
        return events.log_probability(self.hazards(position), paths)

    def martingale_residual(self, position: Array | None, transition: int) -> Array:
        """The slope of ``log P(events | healthy at entry, state)`` in one log hazard ratio."""
        laws = list(self.hazards(position))

        def since_entry(log_ratio: Array) -> Array:
            scaled = [
                *laws[:transition],
                Scaled(laws[transition], log_ratio),
                *laws[transition + 1 :],
            ]
            seen = events.log_probability(scaled, self.block.events)
            return seen - events.log_probability(scaled, self.block.entry)

        return jax.jvp(since_entry, (jnp.zeros((1, 1, 1)),), (jnp.ones((1, 1, 1)),))[1]

    def process(self, position: Array | None, visits: Visits) -> Process:
        """The latent process at some visits."""
        trajectory = lift(self._equations.trajectory)(
            self._own, visits.designs, self.state(position)
        )
        pieces = [
            piece.reshape(-1, *piece.shape[-3:]) for piece in trajectory.random_design if piece.size
        ]
        # One effect whose design is 0 spares the density a special case.
        pieces = pieces or [0 * jnp.asarray(visits.markers[:1])]
        shape = np.broadcast_shapes(
            *(piece.shape[1:] for piece in pieces), visits.markers.shape[1:]
        )
        rows = [jnp.broadcast_to(piece, (len(piece), *shape)) for piece in pieces]
        return Process(trajectory.mean, joined(rows))

    @functools.cached_property
    def scores(self) -> ScoreModel:
        """How scores follow from the latent process, and those of the block."""
        return ScoreModel(self.structure, self.parameters, self.block)

    def log_score_density(self, position: Array | None) -> Array | float:
        """``log f(Y | state)``."""
        if self.block.visits is None:
            return 0.0
        of_links = self.scores.log_jacobian()  # outside the derivatives that `through` takes
        return through(position, lambda at: self.scores.log_density(self.process_of(at))) + of_links

    def random_effects(self, position: Array | None) -> Effects:
        """The random effects, given any scores and the state."""
        return self.scores.random_effects(self.process_of(position))

    def process_of(self, position: Array | None) -> ProcessAt:
        """The latent process, as a function of any visits."""
        return functools.partial(self.process, position)

    # Sums over the state

    def log_likelihood(self) -> Array:
        """``log E[f(Y | state) P(events | state)] - log E[S(entry | state)]``, by subject."""
        is_papers_rule = self.structure.rule.is_gauss_hermite
        prior = latent.gauss_hermite(self.latent_time) if is_papers_rule else self.prior()
        log_scores = self.log_score_density(prior.position)
        if self.block.events is None:
            return log_sum_exp(prior.log_weight + log_scores, COMPONENT)

        marginal = lift(self._equations.marginal_hazard)(self._own, self.block.covariates)
        if marginal is not None:
            (log_events,) = self._log_probabilities(prior.position, self.block.events)
            joint = log_sum_exp(prior.log_weight + (log_scores + log_events), COMPONENT)
            return joint - events.log_probability([marginal], self.block.entry)
        sets = (self.block.events, self.block.entry)
        log_events, log_entry = self._log_probabilities(prior.position, *sets)
        return events.conditional(prior.log_weight, log_scores + log_events, log_entry)

    def probability(self, ratio: Ratio, by_class: bool = False) -> Array:
        """The probability of some paths given others and any scores; or that in each class."""
        components = self.given_scores()
        laws = self.hazards(components.position)
        each_given = [events.log_probability(laws, paths) for paths in ratio.given]
        given = functools.reduce(functools.partial(elementwise, jnp.logaddexp), each_given)

        def share(paths: PathSet) -> Array:
            event = events.log_probability(laws, paths)
            if by_class:
                return elementwise(jnp.exp, event - given)
            return elementwise(jnp.exp, events.conditional(components.log_weight, event, given))

        total = share(ratio.added[0])
        for paths in ratio.added[1:]:
            total = total + share(paths)
        for paths in ratio.subtracted:
            total = total - share(paths)
        return total

    def _log_probabilities(self, position: Array | None, *sets: PathSet) -> list[Array]:
        """`log_probability` of several sets, at positions that may move with the parameters."""
        if isinstance(position, Taylor) and isinstance(self.latent, LogNormalTime):
            return [
                through(position, functools.partial(self.log_probability, paths=x)) for x in sets
            ]
        laws = self.hazards(position)
        return [events.log_probability(laws, paths) for paths in sets]
