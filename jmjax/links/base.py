"""What a link must provide. To write one, see `Parametric`, which supplies most of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, NotRequired, Self, TypedDict

import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.numerics.roots import FARTHEST
from jmjax.parameters import Constraint, Parameter
from jmjax.parts import Part


class LinkFacts(TypedDict):
    """What a link learnt from the training scores: their mean and standard deviation, and more."""

    centre: np.ndarray
    spread: np.ndarray
    knots: NotRequired[np.ndarray]
    at_centre: NotRequired[np.ndarray]
    open_bounds: NotRequired[np.ndarray]  # those of the two at which the link is not finite
    levels: NotRequired[np.ndarray]  # every possible score
    quantiles: NotRequired[np.ndarray]  # the normal deviate of the share below each threshold


def is_same_score(scores: ArrayLike, stated: ArrayLike) -> np.ndarray:
    """Whether scores are the values that the user stated, but for single precision's rounding."""
    return np.isclose(scores, stated, rtol=5e-7, atol=0)


class Ends(NamedTuple):
    """The stretch of exact values that each score stands for. An exact score is both its ends."""

    low: np.ndarray
    high: np.ndarray


class LinkValues(NamedTuple):
    """``psi(y) = location + sum_m weights[m] * basis_m(y; shapes)``. No location is one of 0."""

    shapes: dict[str, Numbers]
    weights: Numbers
    location: Numbers | None = None

    def located(self, centred: Numbers) -> Numbers:
        """``psi(y)``, from its sum of weighted bases."""
        return centred if self.location is None else centred + self.location

    def centred(self, latent: Numbers) -> Numbers:
        """The inverse of `located`."""
        return latent if self.location is None else latent - self.location


@dataclass(frozen=True)
class Link(Part, ABC):
    """A link. Every basis is 0 at the mean score, which keeps the location apart from the weights.

    `transform` and `log_slope` are plain `jax.numpy` functions of one score.
    """

    weight_constraint: ClassVar[Constraint] = "positive"
    is_straight: ClassVar[bool] = False
    extends: ClassVar[bool] = False  # whether it takes new scores beyond its bounds
    has_density: ClassVar[bool] = True  # whether some scores are exact
    has_edges: ClassVar[bool] = False  # whether some are known only by their `ends`

    @property
    def continuous(self) -> "Link":
        """The link without any rounding or censoring."""
        return self

    @property
    def named_levels(self) -> Sequence[float | str] | None:
        """Levels that are not amounts. The scores are then their places, from 0."""
        return None

    # From the data, in NumPy

    def learn(self, scores: np.ndarray) -> LinkFacts:
        """The facts that it needs of the training scores."""
        return {"centre": np.asarray(scores.mean()), "spread": np.asarray(scores.std())}

    def stated_bounds(self) -> tuple[float, float]:
        """The lowest and the highest score allowed, as far as is known before any data."""
        return -np.inf, np.inf

    def bounds(self, facts: LinkFacts) -> tuple[float, float]:
        """The lowest and the highest score allowed."""
        return self.stated_bounds()

    def stated_levels(self) -> np.ndarray | None:
        """The only scores allowed, if the user listed them."""
        return None

    def is_impossible(self, scores: np.ndarray) -> np.ndarray:
        """Which scores it cannot give, though they may be within its bounds."""
        levels = self.stated_levels()
        if levels is None:
            return np.zeros(len(scores), bool)
        above = np.searchsorted(levels, scores).clip(1, len(levels) - 1)
        return ~(is_same_score(scores, levels[above - 1]) | is_same_score(scores, levels[above]))

    def possible_levels(self, facts: LinkFacts) -> np.ndarray:
        """The scores that have a probability, and not just a density."""
        return np.zeros(0)

    def ends(self, facts: LinkFacts, scores: np.ndarray) -> Ends:
        """What each score stands for."""
        return Ends(scores, scores)

    def is_beyond_reach(self, facts: LinkFacts, scores: Numbers) -> Numbers:
        """Whether `inverse` gave up, as it does for latent values past the curve's asymptote."""
        return abs(scores - facts["centre"]) > FARTHEST * facts["spread"]

    @abstractmethod
    def features(self, facts: LinkFacts, scores: np.ndarray) -> PyTree:
        """What `transform` needs of the scores, ``[..., score]``. Zeros must be harmless."""

    def structure(self) -> Self:
        """The link without whatever only `learn` uses, so that more models share compiled code."""
        return self

    # Its equations

    @abstractmethod
    def transform(self, values: LinkValues, score: PyTree) -> Numbers:
        """``psi(y)``."""

    @abstractmethod
    def log_slope(self, values: LinkValues, score: PyTree) -> Array | float:
        """``log psi'(y)``."""

    @abstractmethod
    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> Numbers:
        """The scores at an array of latent values, kept inside the bounds.

        JAX must be able to differentiate it, unless both bounds are finite.
        """

    # Its parameters

    def shapes(self, facts: LinkFacts) -> list[Parameter]:
        """The parameters of the bases."""
        return []

    @abstractmethod
    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        """The weights that give a slope of about 1."""

    @abstractmethod
    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        """The natural parameters' names and ranges."""

    def shown_labels(self, facts: LinkFacts) -> list[str]:
        """The `labels`, as the summary has them."""
        return list(self.labels(facts))

    @abstractmethod
    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        """The natural parameters, from values that have a location."""

    @abstractmethod
    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        """The inverse of `natural`."""
