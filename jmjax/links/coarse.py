"""A continuous link whose scores are recorded coarsely: rounded, or cut off at an end."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.links import levels as on_levels
from jmjax.links.base import Ends, Link, LinkFacts, LinkValues, is_same_score
from jmjax.links.identity import Identity
from jmjax.numerics.arrays import Numbers, PyTree
from jmjax.parameters import Constraint, Parameter


class Coarse(Link):
    """Its curve and its parameters are those of `link`."""

    link: Link
    has_edges = True

    def check_link(self) -> None:
        """Refuse anything but a continuous link."""
        if not isinstance(self.link, Link) or self.link.has_edges:
            raise ModelError(
                f"{type(self).__name__} takes a continuous link, such as jm.links.Beta(0, 30); "
                f"got {self.link!r}."
            )

    @property
    def continuous(self) -> Link:
        return self.link

    @property
    def extends(self) -> bool:  # type: ignore[override]
        return self.link.extends or bool(np.isinf(self.link.stated_bounds()).all())

    def features(self, facts: LinkFacts, scores: np.ndarray) -> PyTree:
        return self.link.features(facts, scores)

    def transform(self, values: LinkValues, score: PyTree) -> Numbers:
        return self.link.transform(values, score)

    def log_slope(self, values: LinkValues, score: PyTree) -> Array | float:
        return self.link.log_slope(values, score)

    def shapes(self, facts: LinkFacts) -> list[Parameter]:
        return self.link.shapes(facts)

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return self.link.unit_weights(facts)

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        return self.link.labels(facts)

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        return self.link.natural(facts, values)

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        return self.link.working(facts, natural)


@dataclass(frozen=True)
class Rounded(Coarse):
    """Whole-number scores: y stands for all from ``y - 1/2`` to ``y + 1/2`` under a link.

    The lowest and the highest score take the tails. They are the link's bounds, or the extremes
    of the training scores if it has none.

    Parameters
    ----------
    link
        Any continuous link.
    levels
        Every possible score, if those are not the whole numbers, as with half points or a
        normalised MMSE. Each stands for all that are nearer it than its neighbours.
    """

    link: Link = field(default_factory=Identity)
    levels: Sequence[float] | None = None

    has_density = False

    def __post_init__(self) -> None:
        self.check_link()
        if self.levels is None:
            return
        levels = on_levels.checked(self.levels)
        check_limit("levels of a rounded score", len(levels), "Use the link alone.")
        low, high = self.link.stated_bounds()
        if not (
            on_levels.are_amounts(levels) and low <= float(levels[0]) < float(levels[-1]) <= high
        ):
            raise ModelError(f"Rounded needs increasing levels within the range of {self.link}.")
        object.__setattr__(self, "levels", levels)

    def stated_levels(self) -> np.ndarray | None:
        return None if self.levels is None else np.array(self.levels, float)

    def stated_bounds(self) -> tuple[float, float]:
        return (
            self.link.stated_bounds() if self.levels is None else (self.levels[0], self.levels[-1])
        )

    def learn(self, scores: np.ndarray) -> LinkFacts:
        return self.with_levels(self.link.learn(scores), scores)

    def with_levels(self, facts: LinkFacts, scores: np.ndarray) -> LinkFacts:
        """What the continuous link learnt, and the possible scores."""
        levels = self.stated_levels()
        if levels is None:
            bounds = self.link.bounds(facts)
            low, high = np.where(np.isfinite(bounds), bounds, [scores.min(), scores.max()])
            check_limit("levels of a rounded score", high - low + 1, "Use the link alone.")
            levels = np.arange(np.ceil(low), np.floor(high) + 1)
        own = facts.copy()
        own["levels"] = levels
        own.pop("open_bounds", None)  # no edge is at a bound
        return own

    def bounds(self, facts: LinkFacts) -> tuple[float, float]:
        return facts["levels"][0], facts["levels"][-1]

    def possible_levels(self, facts: LinkFacts) -> np.ndarray:
        return facts["levels"]

    def is_impossible(self, scores: np.ndarray) -> np.ndarray:
        if self.levels is None:
            return ~np.isclose(scores, scores.round(), rtol=0, atol=1e-6)
        return super().is_impossible(scores)

    def ends(self, facts: LinkFacts, scores: np.ndarray) -> Ends:
        return on_levels.ends(facts["levels"], scores)

    def structure(self) -> Self:
        return replace(self, link=self.link.structure(), levels=None)

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> np.ndarray:
        exact = np.asarray(self.link.inverse(facts, values, latent))
        return facts["levels"][on_levels.nearest(facts["levels"], exact)]


@dataclass(frozen=True)
class Censored(Coarse):
    """Scores with a floor or a ceiling: one at an end stands for all at or beyond it.

    Parameters
    ----------
    low, high
        The floor and the ceiling. Give either or both.
    link
        Any continuous link.
    step
        Between neighbouring scores, if they are rounded: 1 for whole numbers. A score of 30 then
        stands for all from 29.5, and taking it for 30 or more would inflate the variances.
    """

    low: float | None = None
    high: float | None = None
    link: Link = field(default_factory=Identity)
    step: float = 0.0

    def __post_init__(self) -> None:
        self.check_link()
        given = [np.asarray(end).tolist() for end in (self.low, self.high) if end is not None]
        lowest, highest = self.link.stated_bounds()
        if not given or not on_levels.are_amounts(given):
            raise ModelError(f"Censored needs a low, a high, or both with low < high; got {self}.")
        if not all(lowest <= end <= highest for end in given):
            raise ModelError(f"The ends of {self} must be within its link's range.")
        low, high = self.stated_bounds()
        if not (isinstance(self.step, int | float | np.number) and 0 <= self.step < high - low):
            raise ModelError(f"step must be 0 or more, and less than the range; got {self}.")

    def stated_bounds(self) -> tuple[float, float]:
        return self._within(*self.link.stated_bounds())

    def learn(self, scores: np.ndarray) -> LinkFacts:
        return self.link.learn(scores)

    def bounds(self, facts: LinkFacts) -> tuple[float, float]:
        return self._within(*self.link.bounds(facts))

    def is_beyond_reach(self, facts: LinkFacts, scores: Numbers) -> Numbers:
        return scores != scores if self.link.is_straight else super().is_beyond_reach(facts, scores)

    def possible_levels(self, facts: LinkFacts) -> np.ndarray:
        return np.array([end for end in (self.low, self.high) if end is not None], float)

    def ends(self, facts: LinkFacts, scores: np.ndarray) -> Ends:
        low, high = self._cuts
        lowest, highest = self._within(-np.inf, np.inf)
        is_low = (scores <= low) | is_same_score(scores, lowest)
        is_high = (scores >= high) | is_same_score(scores, highest)
        inside = np.select([is_low, is_high], [low, high], scores)
        return Ends(np.where(is_low, -np.inf, inside), np.where(is_high, np.inf, inside))

    def is_end(self, score: float) -> bool:
        """Whether a score is the floor or the ceiling."""
        return bool(is_same_score(score, self._within(-np.inf, np.inf)).any())

    def structure(self) -> Self:
        return replace(self, link=self.link.structure())

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> Numbers:
        scores = self.link.inverse(facts, values, latent)
        where = np.where if isinstance(scores, np.ndarray) else jnp.where
        low, high = self._cuts
        lowest, highest = self._within(-np.inf, np.inf)
        return where(scores <= low, lowest, where(scores >= high, highest, scores))

    @property
    def _cuts(self) -> tuple[float, float]:
        """Where the tails begin."""
        low, high = self._within(-np.inf, np.inf)
        return low + self.step / 2, high - self.step / 2

    def _within(self, low: float, high: float) -> tuple[float, float]:
        return low if self.low is None else self.low, high if self.high is None else self.high
