"""From a latent process to each marker's scores: links, errors and random effects.

A link takes up the latent process's location and scale. Inside, they are set by the `anchor`
marker, whose link has location 0 and whose error has variance 1 (unless its link is the
identity). The natural scale may use another convention: ``(inside - shift) / unit``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jmjax.data.cohort import Scores
from jmjax.data.columns import refuse
from jmjax.errors import DataError, ModelError, first_few
from jmjax.links import Identity, Link
from jmjax.links.base import LinkValues
from jmjax.numerics import gaussian
from jmjax.numerics.blocks import Tabulated, Tree
from jmjax.numerics.small import semidefinite_cholesky
from jmjax.numerics.taylor import Quantity, linear, sum_inner
from jmjax.parameters import Arrays, Block, Group, each_free

NOISE_SHARE = 0.6  # a first guess at the errors' share of the scores' standard deviation


@dataclass(frozen=True)
class Measurement:
    """The markers of a model, with the constants of each one's link."""

    links: Mapping[str, Link]
    constants: Mapping[str, Arrays]

    @staticmethod
    def learn(links: Mapping[str, Link], scores: Scores, ids: np.ndarray) -> dict[str, Arrays]:
        """Each link's constants."""
        constants = {}
        for k, (name, link) in enumerate(links.items()):
            values = scores.value[scores.marker == k]
            if len(np.unique(values)) < 2:
                raise DataError(f"The marker {name!r} has no scores, or they are all the same.")
            constants[name] = link.learn(values)
        Measurement(links, constants).check(scores, ids)
        return constants

    def check(self, scores: Scores, ids: np.ndarray, are_new: bool = False) -> None:
        """Refuse scores outside their link's range, unless they are new and it goes on past it."""
        for k, (name, link) in enumerate(self.links.items()):
            if are_new and link.extends:
                continue
            low, high = link.bounds(self.constants[name])
            outside = (scores.marker == k) & ((scores.value < low) | (scores.value > high))
            refuse(
                outside,
                ids[scores.subject],
                f"Column {name!r} has {first_few(scores.value[outside])}, outside its link's "
                f"range of {low:g} to {high:g}",
                "Make codes such as -99 missing, or widen the range.",
            )

    @property
    def anchor(self) -> str:
        """The first marker with the identity link, or else the first."""
        return min(self.links, key=lambda name: not isinstance(self.links[name], Identity))

    @property
    def rescaled(self) -> bool:
        """Whether the latent process has no location and scale of its own."""
        return not isinstance(self.links[self.anchor], Identity)

    @property
    def centre(self) -> float:
        """A first guess at the mean of the latent process."""
        return 0.0 if self.rescaled else float(self.constants[self.anchor]["centre"])

    @property
    def spread(self) -> float:
        """A first guess at the standard deviation of transformed scores."""
        return 1 / NOISE_SHARE if self.rescaled else float(self.constants[self.anchor]["spread"])

    def blocks(self) -> list[Block]:
        """The parameters."""
        free = np.array([name != self.anchor or not self.rescaled for name in self.links])
        blocks = [
            each_free("noise", np.full(len(free), NOISE_SHARE * self.spread), "positive", free)
        ]
        for name, link in self.links.items():
            constants = self.constants[name]
            weights = link.unit_weights(constants) * self.spread / constants["spread"]
            moves = name != self.anchor and not isinstance(link, Identity)
            blocks += [
                each_free(f"{name}/shapes", np.ones(link.n_shapes), "positive"),
                each_free(f"{name}/weights", weights, link.weight_constraint),
                Block(
                    f"{name}/location", np.full((1, int(moves)), self.spread), moves * self.centre
                ),
            ]
        return blocks

    def groups(self, noise_is_unit: bool) -> list[Group]:
        """The parameters' names; `noise_is_unit` if the anchor's error has variance 1."""
        suffix = {name: f"({name})" if len(self.links) > 1 else "" for name in self.links}
        noise = [
            None if noise_is_unit and name == self.anchor else f"residual.sd{suffix[name]}"
            for name in self.links
        ]
        return [Group("noise", noise, "positive", held=1.0)] + [
            Group(f"{name}/link/{label}", f"link.{label}{suffix[name]}", constraint)
            for name, link in self.links.items()
            for label, constraint in link.labels(self.constants[name]).items()
        ]

    def values(self, params: Arrays, name: str) -> LinkValues:
        """One link's parameters."""
        shapes, weights, location = (params[f"{name}/{part}"] for part in LinkValues._fields)
        return LinkValues(shapes, weights, location[0])

    def coefficients(self, params: Arrays) -> Arrays:
        """What `transform` needs of the parameters."""
        keys = [f"{name}/{part}" for name in self.links for part in LinkValues._fields]
        return {"noise": params["noise"][:, None] ** 2, **{x: params[x][:, None] for x in keys}}

    def natural(self, params: Arrays, shift: Any, unit: Any) -> Arrays:
        """The errors' standard deviations and the links' parameters."""
        natural = {"noise": params["noise"] / unit}
        for name, link in self.links.items():
            shapes, weights, location = self.values(params, name)
            moved = LinkValues(shapes, weights / unit, (location - shift) / unit)
            labels, numbers = (
                link.labels(self.constants[name]),
                link.natural(self.constants[name], moved),
            )
            natural |= {f"{name}/link/{x}": y for x, y in zip(labels, numbers, strict=True)}
        return natural

    def working(self, natural: Arrays) -> tuple[Arrays, float, float]:
        """The inverse of `natural`, with the shift and unit that take the latent process inside."""
        values = {}
        for name, link in self.links.items():
            numbers = [natural[f"{name}/link/{x}"] for x in link.labels(self.constants[name])]
            values[name] = link.working(self.constants[name], np.array(numbers))
        shift = values[self.anchor].location
        unit = natural["noise"][list(self.links).index(self.anchor)] if self.rescaled else 1.0
        params = {"noise": natural["noise"] / unit}
        for name, (shapes, weights, location) in values.items():
            params[f"{name}/shapes"], params[f"{name}/weights"] = shapes, weights / unit
            params[f"{name}/location"] = (location - shift) / unit
        return params, shift, unit

    def visit_arrays(self, marker: np.ndarray, value: np.ndarray | None) -> Tree:
        """Which marker each row is of and, given the scores, each link's design on its rows."""
        markers = marker == np.arange(len(self.links))[:, None]
        if value is None:
            return {"markers": markers}

        def spread_out(leaf: Any, own: np.ndarray) -> Any:
            if isinstance(leaf, Tabulated):
                return Tabulated(spread_out(leaf.values, own))
            full = np.zeros((*leaf.shape[:-1], len(own)))
            full[..., own] = leaf
            return full

        designs = {}
        for own, (name, link) in zip(markers, self.links.items(), strict=True):
            design = link.design(self.constants[name], value[own])
            designs[name] = jax.tree.map(spread_out, design, jax.tree.map(lambda _: own, design))  # noqa: B023
        return {"markers": markers, "links": designs}

    def psi(self, c: Arrays, name: str, design: Tree) -> tuple[Quantity, Quantity]:
        """One marker's ``psi(y)`` and ``log psi'(y)``."""
        link = self.links[name]
        psi, log_slope = link.transform(c[f"{name}/shapes"], c[f"{name}/weights"], design)
        moves = name != self.anchor and not isinstance(link, Identity)
        return psi + linear(c[f"{name}/location"]) if moves else psi, log_slope

    def transform(self, c: Arrays, block: Tree) -> tuple[Quantity, Quantity]:
        """``psi(y)`` at each visit, and the log of the Jacobian of all of a subject's scores."""
        transformed, log_jacobian = 0.0, 0.0
        for own, name in zip(block["markers"], self.links, strict=True):
            psi, log_slope = self.psi(c, name, block["links"][name])
            transformed, log_jacobian = transformed + psi * own, log_jacobian + log_slope * own
        return transformed, sum_inner(log_jacobian)

    def log_density(self, c: Arrays, block: Tree, mean: Quantity, random: Any) -> Quantity:
        """``log f(Y | component)``, where ``psi(Y) ~ N(mean, Z G Z' + noise)``."""
        transformed, log_jacobian = self.transform(c, block)
        density = gaussian.log_density(transformed - mean, random, block["markers"], variances(c))
        return density + log_jacobian


def variances(c: Arrays) -> gaussian.Variances:
    """The coefficients of the scores' covariance."""
    return gaussian.Variances(c["random/factor"], c["random/covariance"], c["noise"])


def random_coefficients(factor: Any) -> Arrays:
    """The random effects' coefficients, from their covariance's factor ``[q, q, component]``."""
    if not len(factor):  # one effect of variance 0 spares the density a special case
        factor = jnp.zeros((1, 1, factor.shape[-1]))
    covariance = (factor[:, None] * factor[None]).sum(2)
    return {
        "random/factor": factor.reshape(-1, factor.shape[-1]),
        "random/covariance": covariance[np.tril_indices(len(factor))],
    }


def random_block(whiten: np.ndarray, spread: float, diagonal: bool = False) -> Block:
    """A factor of the covariance of the effects on a design, given that design's whitening."""
    size = len(whiten)
    places = np.eye(size, dtype=bool) if diagonal else np.tri(size, dtype=bool)
    entries = np.eye(size * size)[:, places.ravel()].reshape(size, size, places.sum())
    start = whiten * np.where(np.arange(size) == 0, 0.6, 0.25)
    return Block("random", 0.5 * spread * np.tensordot(whiten, entries, 1), spread * start)


def random_group(terms: Sequence[Any], diagonal: bool = False, unit_first: bool = False) -> Group:
    """The names of a covariance matrix's entries."""
    labels = np.full((len(terms), len(terms)), None)
    for i, term in enumerate(terms):
        labels[i, i] = None if unit_first and i == 0 else f"random.var({term})"
        for j, other in enumerate(() if diagonal else terms[:i]):
            labels[i, j] = labels[j, i] = f"random.cov({other},{term})"
    return Group("random", labels, "covariance", held=1.0)


def random_factor(covariance: np.ndarray, whiten: np.ndarray, diagonal: bool = False) -> np.ndarray:
    """The factor of this covariance that `random_block` can give."""
    if diagonal:
        return np.sqrt(covariance)
    white = np.linalg.solve(whiten, np.linalg.solve(whiten, covariance).T)
    values = np.linalg.eigvalsh(white)
    if values.min(initial=0) < -1e-4 * values.max(initial=0):
        raise ModelError(
            "The random effects' covariance is not positive semi-definite: some correlation is "
            f"beyond 1 in {covariance.tolist()}."
        )
    return whiten @ semidefinite_cholesky(white)
