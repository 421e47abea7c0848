"""From a latent process to each marker's scores: links, errors and serial correlation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from jmjax.data.cohort import Scores
from jmjax.data.columns import refuse
from jmjax.engine.blocks import Edge, Visits
from jmjax.errors import first_few
from jmjax.links import Link
from jmjax.links.base import LinkFacts, is_same_score
from jmjax.models import serial_correlation
from jmjax.models.measurement_map import MeasurementMap, has_own_scale
from jmjax.models.serial_correlation import SerialCorrelation, SerialFacts
from jmjax.numerics.arrays import PyTree, Shared, Tabulated
from jmjax.parameters import Group, Segment, declared, each_free
from jmjax.parts import canonical

NOISE_SHARE = 0.6  # a first guess at the errors' share of the scores' standard deviation


@dataclass(frozen=True)
class Measurement:
    """The markers of a model by name, with what each one's link learnt."""

    links: Mapping[str, Link]
    facts: Mapping[str, LinkFacts]
    falling: Sequence[str] = ()
    serial_kind: serial_correlation.Kind | None = None
    serial_facts: SerialFacts | None = None

    @staticmethod
    def learn(links: Mapping[str, Link], scores: Scores, ids: np.ndarray) -> dict[str, LinkFacts]:
        """Each link's facts."""
        facts = {}
        for marker, (name, link) in enumerate(links.items()):
            facts[name] = link.learn(scores.value[scores.marker == marker])
        Measurement(links, facts).check(scores, ids)
        return facts

    def check(self, scores: Scores, ids: np.ndarray, are_new: bool = False) -> None:
        """Refuse scores outside their link's range, unless they are new and it goes on past it."""
        for marker, (name, link) in enumerate(self.links.items()):
            is_impossible = (scores.marker == marker) & link.is_impossible(scores.value)
            refuse(
                is_impossible,
                ids[scores.subject],
                f"Column {name!r} has {first_few(scores.value[is_impossible])}, which is not among "
                f"the {'whole numbers' if link.stated_levels() is None else 'levels'} of its link",
                "Correct it, or list every possible score in the link's levels=.",
            )
            if (are_new and link.extends) or link.stated_levels() is not None:
                continue
            low, high = self.bounds(name)
            outside = (scores.marker == marker) & ((scores.value < low) | (scores.value > high))
            if link.has_edges:
                outside &= ~is_same_score(scores.value, [[low], [high]]).any(0)
            refuse(
                outside,
                ids[scores.subject],
                f"Column {name!r} has {first_few(scores.value[outside])}, outside its link's "
                f"range of {low:g} to {high:g}",
                "Make codes such as -99 missing, or widen the range.",
            )
            open_bounds = self.facts[name].get("open_bounds", np.zeros(0))
            on_bound = (scores.marker == marker) & np.isin(scores.value, open_bounds)
            refuse(
                on_bound,
                ids[scores.subject],
                f"Column {name!r} has {first_few(scores.value[on_bound])}, a bound of its link at "
                "which the curve or its slope is not finite",
                "Give the link a margin beyond the scores.",
            )

    def bounds(self, name: str) -> tuple[float, float]:
        """A marker's lowest and highest score."""
        return self.links[name].bounds(self.facts[name])

    @property
    def map(self) -> MeasurementMap:
        """The same without names."""
        facts = tuple(self.facts[name] for name in self.links)
        structures = tuple(canonical(link.structure()) for link in self.links.values())
        return MeasurementMap(facts, structures, self.directions)

    @property
    def directions(self) -> tuple[int, ...]:
        """For each marker: 1, or -1 if it falls as the process rises."""
        return tuple(-1 if name in self.falling else 1 for name in self.links)

    @property
    def has_edges(self) -> bool:
        """Whether some scores are known only by their edges."""
        return any(link.has_edges for link in self.links.values())

    @property
    def serial(self) -> SerialCorrelation | None:
        """Any serial correlation."""
        if self.serial_kind is None or self.serial_facts is None:
            return None
        return SerialCorrelation(self.serial_kind, self.serial_facts, self.spread)

    @property
    def rescaled(self) -> bool:
        """Whether the latent process has no location and scale of its own."""
        return all(map(has_own_scale, self.links.values()))

    @property
    def centre(self) -> float:
        """A first guess at the mean of the latent process."""
        return 0.0 if self.rescaled else float(self._anchor_facts["centre"])

    @property
    def spread(self) -> float:
        """A first guess at the standard deviation of transformed scores."""
        return 1 / NOISE_SHARE if self.rescaled else float(self._anchor_facts["spread"])

    @property
    def _anchor_facts(self) -> LinkFacts:
        own = self.map
        return own.facts[own.anchor]

    def segments(self) -> list[Segment]:
        """The parameters."""
        own, spread = self.map, self.spread
        is_free = (np.arange(len(self.links)) != own.anchor) | (not self.rescaled)
        noise = np.full(len(self.links), NOISE_SHARE * spread)
        segments = [each_free("noise", noise, "positive", is_free)]
        for marker, (name, link) in enumerate(self.links.items()):
            facts, key = self.facts[name], f"marker{marker}"
            weights = link.unit_weights(facts) * spread / facts["spread"]
            n_locations = int(own.has_location(marker))
            location = np.full((1, n_locations), spread)
            segments += [declared(f"{key}/shape/{x.name}", x) for x in link.shapes(facts)]
            segments.append(each_free(f"{key}/weights", weights, link.continuous.weight_constraint))
            segments.append(Segment(f"{key}/location", location, n_locations * self.centre))
        return segments + (self.serial.segments() if self.serial else [])

    def groups(self, noise_is_unit: bool) -> list[Group]:
        """The parameters' names; `noise_is_unit` if the anchor's error has variance 1."""
        suffixes = [f"({name})" if len(self.links) > 1 else "" for name in self.links]
        noise: list[str | None] = [f"residual.sd{suffix}" for suffix in suffixes]
        if noise_is_unit:
            noise[self.map.anchor] = None
        groups = [Group("noise", noise, "positive", held=1.0)]
        for marker, (name, link) in enumerate(self.links.items()):
            labels, all_shown = link.labels(self.facts[name]), link.shown_labels(self.facts[name])
            for (label, constraint), own in zip(labels.items(), all_shown, strict=True):
                shown = f"link.{own}{suffixes[marker]}"
                groups.append(Group(f"marker{marker}/link/{label}", shown, constraint))
        return groups + (self.serial.groups() if self.serial else [])

    def indicators(self, marker: np.ndarray) -> np.ndarray:
        """``[marker, visit]``: which marker each row is of."""
        return marker == np.arange(len(self.links))[:, None]

    def visits(self, designs: PyTree, marker: np.ndarray, time: np.ndarray) -> Visits:
        """Visits to predict."""
        times = time - self.serial.facts["origin"] if self.serial else None
        return Visits(designs, self.indicators(marker), times=times)

    def scored_visits(self, designs: PyTree, scores: Scores) -> Visits:
        """Visits with their scores: each exact one's features, and the others' edges."""
        visits = self.visits(designs, scores.marker, scores.time)
        ends = np.empty((2, len(scores.value)))
        for (name, link), is_own in zip(self.links.items(), visits.markers, strict=True):
            own = link.ends(self.facts[name], scores.value[is_own])
            ends[:, is_own] = own[::-1] if name in self.falling else own
        is_exact = ends[0] == ends[1]
        exact = self._features(scores.marker, scores.value, is_exact, lambda x: x.has_density)
        if not self.has_edges:
            return visits._replace(scores=exact)

        def edge(end: np.ndarray) -> Edge:
            exists = np.isfinite(end) & ~is_exact
            features = self._features(scores.marker, end, exists, lambda x: x.has_edges)
            return Edge(features, 1.0 * exists)

        return visits._replace(scores=exact, lower=edge(ends[0]), upper=edge(ends[1]))

    def _features(
        self,
        marker: np.ndarray,
        values: np.ndarray,
        is_chosen: np.ndarray,
        has_any: Callable[[Link], bool],
    ) -> tuple[PyTree, ...]:
        """Each link's features on its own chosen rows, and zeros on the others."""
        each = zip(self.links.items(), self.indicators(marker) & is_chosen, strict=True)
        return tuple(
            _spread_out(link.features(self.facts[name], values[is_own]), is_own)
            if has_any(link)
            else None
            for (name, link), is_own in each
        )


def _spread_out(features: PyTree, is_own: np.ndarray) -> PyTree:
    def spread(leaf: PyTree) -> PyTree:
        if isinstance(leaf, Shared):
            return leaf
        if isinstance(leaf, Tabulated):
            return Tabulated(spread(leaf.values))
        full = np.zeros((*leaf.shape[:-1], len(is_own)))
        full[..., is_own] = leaf
        return full

    return jax.tree.map(spread, features)
