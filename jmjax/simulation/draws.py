"""Latent states, event times and scores, drawn from any model through the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.data.formulas import Source
from jmjax.data.outcomes import DEATH_AFTER_ONSET
from jmjax.engine import gaussian
from jmjax.engine.blocks import Data, by_row
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import at_theta
from jmjax.errors import ModelError
from jmjax.models import paths, serial_correlation
from jmjax.models.mixture import Mixture
from jmjax.models.rows import path_set, target_visits
from jmjax.numerics.arrays import Numbers, PyTree, even_batches
from jmjax.numerics.roots import bisect

CHUNK = 1024  # subjects in one compiled call
MOST_REDRAWS = 3000


class Subjects(NamedTuple):
    """Subjects whose latent state is known, as ``[..., 1, 1, subject]`` arrays."""

    covariates: PyTree
    component: Numbers
    standard: Numbers  # a standard normal draw, which sets any latent time


class Entrants(NamedTuple):
    """Subjects as drawn, with the log of any change point, and whether they could enter."""

    subjects: Subjects
    position: np.ndarray
    is_healthy: np.ndarray


class _Asked(NamedTuple):
    """Each row's state, and the times or the visit at which something is wanted."""

    component: Numbers
    standard: Numbers
    at: PyTree = None


@dataclass(frozen=True)
class Drawer:
    """A model at its true parameters, and a source of random numbers."""

    mixture: Mixture
    theta: np.ndarray
    random: np.random.Generator

    def entrants(self, covariates: PyTree, entry: np.ndarray, redraw: bool) -> Entrants:
        """Draw each subject's state. With `redraw`, go on until everyone is healthy at entry."""
        mixture = self.mixture
        healthy = path_set(mixture, paths.at(mixture.entry_times(entry))) if mixture.exits else None
        everyone = Data(covariates, entry=healthy)
        component = np.zeros(len(entry), int)
        standard = np.zeros(len(entry))
        position = np.zeros(len(entry))
        is_healthy = np.zeros(len(entry), bool)

        waiting = np.arange(len(entry))
        for _ in range(MOST_REDRAWS):
            standard[waiting] = self.random.normal(size=len(waiting))
            block = take(everyone, waiting)._replace(asked=by_row(standard[waiting]))
            chances, positions = self._evaluate(_chances_of_entering, block)
            # The chances add up to under 1, and a draw beyond them is someone who is not healthy.
            n_passed = (chances.cumsum(0) < self.random.random(len(waiting))).sum(0)
            component[waiting] = n_passed.clip(max=len(chances) - 1)
            position[waiting] = positions[component[waiting], np.arange(len(waiting))]
            is_healthy[waiting] = n_passed < len(chances)
            waiting = waiting[~is_healthy[waiting]]
            if not len(waiting) or not redraw:
                subjects = Subjects(covariates, by_row(component), by_row(standard))
                return Entrants(subjects, position, is_healthy)
        raise ModelError(
            f"Under these parameters almost nobody is healthy at an entry of {entry[waiting[0]]:g}."
        )

    def times(
        self, subjects: Subjects, transition: str, start: np.ndarray, end: np.ndarray
    ) -> np.ndarray:
        """When a transition happens to those at risk from `start`; infinity if not by `end`."""
        clocks = self.mixture.clocks()
        hazard = _CumulativeHazard(list(clocks).index(transition))
        restarts = transition == DEATH_AFTER_ONSET and self.mixture.semi_markov
        origin = start if restarts else 0.0

        def cumulative(times: np.ndarray) -> np.ndarray:
            features = clocks[transition](by_row(times - origin))
            return self._evaluate(hazard, _asking(subjects, features))

        target = cumulative(start) + self.random.exponential(size=len(start))
        times = bisect(cumulative, target, start, end)
        after_start = np.maximum(times, np.nextafter(start, np.inf))
        return np.where(times < end, after_start, np.inf)

    def scores(
        self, subjects: Subjects, visits: Source, owner: np.ndarray, time: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Every marker's score at every visit. `owner` is each visit's subject."""
        measurement = self.mixture.measurement
        arrays = self.mixture.space.values(self.theta)
        by_visit = take(subjects, owner)
        effects = None
        wander = self._serial_process(owner, time) if measurement.serial else 0.0
        scores = {}
        for marker, (name, link) in enumerate(measurement.links.items()):
            targets = target_visits(self.mixture, visits, time, np.full(len(time), marker))
            mean, loadings = self._evaluate(_mean_and_loadings, _asking(by_visit, targets))
            if effects is None:  # all markers share them
                shape = (len(loadings), subjects.component.shape[-1])
                effects = self.random.normal(size=shape)[:, owner]
            errors = arrays["noise"][marker] * self.random.normal(size=len(time))
            latent = mean + (loadings * effects).sum(0) + wander + errors
            latent = latent * measurement.directions[marker]
            values = measurement.map.values(arrays, marker)
            facts = measurement.facts[name]
            scores[name] = np.asarray(link.inverse(facts, values, latent))
            if not link.continuous.is_straight and link.is_beyond_reach(facts, scores[name]).any():
                raise ModelError(
                    f"The link of {name} levels off, and no finite score has some of the latent "
                    "values that were drawn. Give the link both its `stated_bounds`."
                )
        return scores

    def _serial_process(self, owner: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Its value at each visit, drawn from its value at the one before."""
        serial = serial_correlation.for_engine(self.mixture.space.values(jnp.asarray(self.theta)))
        assert serial is not None
        order = np.lexsort((time, owner))
        rank = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
        since_origin = time[order] - self.mixture.constants["serial"]["origin"]
        # Padded to a power of 2, or each cohort's number of visits would be compiled afresh.
        padding = (0, 2 ** len(order).bit_length() - len(order))
        steps = serial.steps(np.pad(since_origin, padding), np.pad(rank == 0, padding))
        decay, innovation = (np.asarray(step)[: len(order)] for step in steps)
        values = np.sqrt(np.asarray(serial.unit[0]) * innovation) * self.random.normal(
            size=len(order)
        )
        by_rank = np.argsort(rank, kind="stable")
        for visits in np.split(by_rank, np.bincount(rank).cumsum())[1:]:
            values[visits] += decay[visits] * values[visits - 1]
        return values[np.argsort(order)]

    def _evaluate(self, function: Callable[[Engine], PyTree], rows: Data) -> PyTree:
        """A function of the engine on any number of rows, in blocks of one shape."""
        n_rows = jax.tree.leaves(rows)[0].shape[-1]
        places = even_batches(n_rows, CHUNK)
        model = (self.mixture.structure, self.mixture.parameter_map, self.theta)
        pieces = jax.device_get([at_theta(function, *model, take(rows, own)) for own in places])
        return jax.tree.map(lambda *parts: np.concatenate(parts, -1)[..., :n_rows], *pieces)


def take(arrays: PyTree, rows: np.ndarray) -> PyTree:
    """Some rows of every ``[..., row]`` array."""
    return jax.tree.map(lambda array: array[..., rows], arrays)


def _asking(subjects: Subjects, at: PyTree) -> Data:
    return Data(subjects.covariates, asked=_Asked(subjects.component, subjects.standard, at))


def _chances_of_entering(engine: Engine) -> tuple[Array, Array]:
    """``[component, subject]``: P(component and healthy at entry), and its position."""
    components = engine.drawn(engine.block.asked)
    if engine.block.entry is not None:
        log_healthy = engine.log_probability(components.position, engine.block.entry)
        components = components.weighted(log_healthy)
    chances = jnp.exp(components.log_weight)[0]
    position = jnp.nan if components.position is None else components.position[0]
    return chances, jnp.broadcast_to(position, chances.shape)


@dataclass(frozen=True)
class _CumulativeHazard:
    transition: int

    def __call__(self, engine: Engine) -> Array:
        asked = engine.block.asked
        position = engine.drawn(asked.standard).position
        return _in_own(engine.cumulative_hazard(position, self.transition, asked.at), asked)


def _mean_and_loadings(engine: Engine) -> tuple[Array, Array]:
    """The latent process is ``mean + loadings @ standard normal effects``."""
    asked = engine.block.asked
    mean, design = engine.process(engine.drawn(asked.standard).position, asked.at)
    factor = gaussian.factor_matrix(engine.scores.variances)
    loadings = (design[:, None] * factor[:, :, None]).sum(0)
    return _in_own(mean, asked), _in_own(loadings, asked)


def _in_own(values: Array, asked: _Asked) -> Array:
    """From ``[..., 1, component, subject]``, the value in each subject's own component."""
    n_components = values.shape[-2]
    is_own = jnp.arange(n_components)[:, None] == jnp.minimum(asked.component, n_components - 1)
    return jnp.where(is_own, values, 0).sum((-3, -2))
