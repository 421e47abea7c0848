"""The parameters of the links and the errors, on each scale.

A link takes up the latent process's location and scale. Inside, they are set by the `anchor`
marker, whose link has location 0 and whose error has variance 1 (unless its link is the
identity). The natural scale may use another `Convention`. A marker that falls as the process rises
has ``-psi(y)`` in place of ``psi(y)``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jmjax.engine.contract import Convention
from jmjax.links import Identity, Link
from jmjax.links.base import LinkFacts, LinkValues
from jmjax.models import serial_correlation
from jmjax.numerics.arrays import Numbers


def has_own_scale(link: Link) -> bool:
    """Whether a link takes up the process's location and scale, as all but the identity do."""
    return not isinstance(link.continuous, Identity)


def anchor_of(links: Sequence[Link]) -> int:
    """The first marker with the identity link, or else the first."""
    return next((k for k, link in enumerate(links) if not has_own_scale(link)), 0)


class Inside(NamedTuple):
    """Arrays on the internal scale, and the change of latent scale that took them there."""

    arrays: dict[str, Numbers]
    convention: Convention


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MeasurementMap:
    """The markers' parameters on each scale. Markers are known by their place, and not by name."""

    facts: tuple[LinkFacts, ...]
    links: tuple[Link, ...] = field(metadata={"static": True})
    directions: tuple[int, ...] = field(metadata={"static": True})

    @property
    def anchor(self) -> int:
        """The marker that sets the process's location, scale and direction."""
        return anchor_of(self.links)

    @property
    def rescaled(self) -> bool:
        """Whether the latent process has no location and scale of its own."""
        return has_own_scale(self.links[self.anchor])

    def has_location(self, marker: int) -> bool:
        """Whether a link's location is free inside."""
        return marker != self.anchor and has_own_scale(self.links[marker])

    def values(self, arrays: Mapping[str, Numbers], marker: int) -> LinkValues:
        """One link's parameters."""
        prefix = f"marker{marker}/shape/"
        shapes = {x.removeprefix(prefix): arrays[x] for x in arrays if x.startswith(prefix)}
        location = None
        if self.has_location(marker):
            location = self.directions[marker] * arrays[f"marker{marker}/location"][0]
        return LinkValues(shapes, arrays[f"marker{marker}/weights"], location)

    def for_engine(self, arrays: Mapping[str, Array]) -> tuple[LinkValues, ...]:
        """Each link's parameters, which all components share."""
        each = tuple(self.values(arrays, marker) for marker in range(len(self.links)))
        return jax.tree.map(lambda leaf: leaf[..., None], each)

    def natural(self, arrays: Mapping[str, Array], convention: Convention) -> dict[str, Numbers]:
        """The errors' standard deviations and the links' parameters."""
        shift, unit = convention
        natural: dict[str, Numbers] = {"noise": arrays["noise"] / unit}
        natural |= serial_correlation.rescaled(arrays, unit)
        for marker, (link, facts) in enumerate(zip(self.links, self.facts, strict=True)):
            inside = self.values(arrays, marker)
            location = inside.located(np.zeros(()) - self.directions[marker] * shift) / unit
            own = link.natural(facts, LinkValues(inside.shapes, inside.weights / unit, location))
            natural |= {f"marker{marker}/link/{label}": value for label, value in own.items()}
        return natural

    def working(self, natural: Mapping[str, np.ndarray]) -> Inside:
        """The inverse of `natural`."""
        each = []
        for marker, (link, facts) in enumerate(zip(self.links, self.facts, strict=True)):
            own = {label: natural[f"marker{marker}/link/{label}"] for label in link.labels(facts)}
            each.append(link.working(facts, own))
        shift = each[self.anchor].located(np.zeros(()))
        unit = natural["noise"][self.anchor] if self.rescaled else 1.0
        arrays: dict[str, Numbers] = {"noise": natural["noise"] / unit}
        arrays |= serial_correlation.rescaled(natural, unit)
        for marker, values in enumerate(each):
            arrays |= {f"marker{marker}/shape/{name}": x for name, x in values.shapes.items()}
            arrays[f"marker{marker}/weights"] = values.weights / unit
            on_process = self.directions[marker] * values.located(np.zeros(()))
            arrays[f"marker{marker}/location"] = (on_process - shift) / unit
        return Inside(arrays, Convention(shift, unit))
