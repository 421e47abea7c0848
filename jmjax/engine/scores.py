"""From the latent process to the scores of a block, given the state.

``psi(Y) = mean + Z u + w + e``, where w is any serial correlation. Exact scores are integrated
over u in closed form. Those known only by their edges then need nodes.
"""

from collections.abc import Callable
from typing import NamedTuple, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine import conditioning, gaussian, serial
from jmjax.engine.blocks import Data, Edge, Visits
from jmjax.engine.contract import Parameters, Structure
from jmjax.engine.intervals import Integral, IntervalScores, Nodes
from jmjax.engine.lifting import as_operands, lift
from jmjax.engine.node_sums import FixedLevel
from jmjax.engine.small import matmul, transpose
from jmjax.engine.taylor import sum_inner
from jmjax.numerics.arrays import PyTree
from jmjax.numerics.normal import UNBOUNDED


class Process(NamedTuple):
    """The latent process at some visits: its mean, and ``[effect, ...]`` its random design."""

    mean: Array
    random_design: Array


ProcessAt = Callable[[Visits], Process]


class Effects(NamedTuple):
    """The random effects' mean and covariance; and their `nodes`, if they are not normal."""

    mean: Array  # [effect, component, subject]
    covariance: Array
    nodes: Nodes | None = None


class ScoreModel:
    """The links and the errors at some parameters, on one block."""

    def __init__(self, structure: Structure, parameters: Parameters, block: Data) -> None:
        assert parameters.variances is not None
        self.variances = parameters.variances
        self.serial = parameters.serial
        self._structure = structure
        self._link_values = as_operands(parameters.links)
        self._block = block
        self.has_exact_scores = any(link.has_density for link in structure.links)

        visits, intervals = block.visits, block.intervals
        if visits is not None and visits.scores is not None:
            self.exact_markers = jnp.asarray(visits.markers)
            if visits.lower is not None:
                self.exact_markers = self.exact_markers * (1 - visits.is_interval)
            self._exact = self._transformed(visits.scores, self.exact_markers)
        self._edges = None if intervals is None else self.edges_of(intervals)

    def transform(self, marker: int, features: PyTree) -> Array:
        """One marker's ``psi(y)``, with its sign turned if the marker falls."""
        link = self._structure.links[marker]
        psi = cast(Array, lift(link.transform)(self._link_values[marker], features))
        return psi if self._structure.directions[marker] > 0 else -psi

    def log_jacobian(self) -> Array | float:
        """The sum of ``log psi'(y)`` over the exact scores."""
        assert self.visits.scores is not None
        links = zip(self._structure.links, self._link_values, self.visits.scores, strict=True)
        each = [
            lift(link.log_slope)(values, own) * is_own
            for (link, values, own), is_own in zip(links, self.exact_markers, strict=True)
            if link.has_density
        ]
        return sum_inner(sum(each[1:], each[0])) if each else 0.0

    def log_density(self, process_at: ProcessAt) -> Array:
        """The density of the exact scores' psi, times the probability of the others given them."""
        if self.serial is not None:
            return serial.log_density(self.serial, self.exact(process_at))
        parts = []
        if self.has_exact_scores or self._edges is None:
            parts.append(gaussian.log_density(*self.exact(process_at)[:4]))
        if self._edges is not None:
            assert self._structure.level is not None
            parts.append(self._integral(process_at).log_probability(self._structure.level))
        return sum(parts[1:], parts[0])

    def random_effects(self, process_at: ProcessAt) -> Effects:
        """Given any scores in the block."""
        if self._block.visits is None:
            factor = gaussian.factor_matrix(self.variances)
            return Effects(0 * factor[0], matmul(factor, transpose(factor)))
        if self._edges is not None:
            nodes = self._integral(process_at).nodes(cast(FixedLevel, self._structure.level))
            return Effects(*nodes.moments(), nodes)
        scores = self.exact(process_at)
        if self.serial is None:
            fit = gaussian.condition(*scores[:4])
        else:
            fit = serial.condition(self.serial, scores)
        return Effects(fit.effects, fit.spread)

    def exact(self, process_at: ProcessAt) -> serial.Scores:
        """The exact scores, as a linear mixed model."""
        mean, random_design = process_at(self.visits)
        times = cast(Array, self.visits.times)
        return serial.Scores(
            self._exact - mean, random_design, self.exact_markers, self.variances, times
        )

    def in_own_group(self, by_group: Array, visits: Visits) -> Array:
        """From a value for each of `Nodes`' groups, that of each visit's marker.

        The first group also serves the markers that have none.
        """
        if len(by_group) == 1:
            return by_group[0]
        has_edges = np.array([link.has_edges for link in self._structure.links])
        return by_group[0] + (visits.markers[has_edges] * (by_group - by_group[0])).sum(0)

    def _integral(self, process_at: ProcessAt) -> Integral:
        visits, edges = self._block.intervals, self._edges
        assert visits is not None and edges is not None and self._structure.seen is not None
        mean, random_design = process_at(visits)
        markers = jnp.asarray(visits.markers)
        # Padding has no edges, and they must stay far off.
        scale = gaussian.noise_power(self.variances, markers, -0.5) + (1 - markers.sum(0))
        design = random_design * markers.sum(0)
        scores = IntervalScores(edges[0] - mean, edges[1] - mean, scale, design)
        if self.has_exact_scores:
            effects = conditioning.conditioned(*self.exact(process_at)[:4])
        else:
            effects = conditioning.unconditioned(self.variances)
        return Integral(scores, effects, self._structure.seen)

    @property
    def visits(self) -> Visits:
        """Those of the block's scores."""
        assert self._block.visits is not None
        return self._block.visits

    def _transformed(self, features: tuple[PyTree, ...], markers: Array) -> Array:
        """Psi on the rows of each marker that has features."""
        each = [
            self.transform(marker, own) * markers[marker]
            for marker, own in enumerate(features)
            if own is not None
        ]
        return sum(each[1:], each[0]) if each else 0 * markers[0]

    def edges_of(self, visits: Visits) -> tuple[Array, Array]:
        """The lower and the upper one of each score, which are `UNBOUNDED` if it has none."""

        def at(edge: Edge | None, missing: float) -> Array:
            assert edge is not None
            markers = jnp.asarray(visits.markers * edge.exists)
            return self._transformed(edge.features, markers) + missing * (1 - edge.exists)

        return at(visits.lower, -UNBOUNDED), at(visits.upper, UNBOUNDED)
