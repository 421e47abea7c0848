"""A few ordered levels, with a free threshold between each two."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import NormalDist
from typing import Self

import numpy as np
from jax import Array

from jmjax.errors import ModelError
from jmjax.limits import check_limit
from jmjax.links import levels as on_levels
from jmjax.links.base import Ends, Link, LinkFacts, LinkValues
from jmjax.numerics.arrays import Numbers
from jmjax.parameters import Constraint


@dataclass(frozen=True)
class Ordinal(Link):
    """A cumulative probit: the score is level k while the latent value is between two thresholds.

    A binary score has two levels. A level that no score has gets no threshold, and a new score
    there counts as the nearest level that had some.

    Parameters
    ----------
    levels
        From the lowest. By default they are an ordered categorical's, or else the numbers that
        occur. Levels that are not increasing numbers count as 0, 1, 2 and so on in any mean.
    """

    levels: Sequence[float | str] | None = None

    has_density = False
    has_edges = True

    def __post_init__(self) -> None:
        if self.levels is not None:
            object.__setattr__(self, "levels", on_levels.checked(self.levels))

    @property
    def named_levels(self) -> Sequence[float | str] | None:
        return None if self.levels is None or on_levels.are_amounts(self.levels) else self.levels

    @property
    def extends(self) -> bool:  # type: ignore[override]
        return self.levels is None

    def stated_levels(self) -> np.ndarray | None:
        if self.levels is None:
            return None
        return np.array(range(len(self.levels)) if self.named_levels else self.levels, float)

    def stated_bounds(self) -> tuple[float, float]:
        stated = self.stated_levels()
        return super().stated_bounds() if stated is None else (stated[0], stated[-1])

    def learn(self, scores: np.ndarray) -> LinkFacts:
        levels, counts = np.unique(scores, return_counts=True)
        check_limit("levels of an ordinal score", len(levels), "Use jm.links.Rounded.")
        facts = super().learn(scores)
        facts["levels"] = levels
        shares_below = counts.cumsum()[:-1] / len(scores)
        facts["quantiles"] = np.array([NormalDist().inv_cdf(share) for share in shares_below])
        facts["at_centre"] = 1.0 * (np.arange(len(levels) - 2) < abs(facts["quantiles"]).argmin())
        return facts

    def bounds(self, facts: LinkFacts) -> tuple[float, float]:
        return facts["levels"][0], facts["levels"][-1]

    def possible_levels(self, facts: LinkFacts) -> np.ndarray:
        return facts["levels"]

    def ends(self, facts: LinkFacts, scores: np.ndarray) -> Ends:
        return on_levels.ends(facts["levels"], scores)

    def features(self, facts: LinkFacts, scores: np.ndarray) -> np.ndarray:
        """Psi is a staircase. Each basis is a step, from one threshold up to the next."""
        return (scores >= facts["levels"][1:-1, None]) - facts["at_centre"][:, None]

    def structure(self) -> Self:
        return replace(self, levels=None)

    def transform(self, values: LinkValues, score: Array) -> Numbers:
        return values.located(values.weights @ score)

    def log_slope(self, values: LinkValues, score: Array) -> float:
        return 0.0

    def inverse(self, facts: LinkFacts, values: LinkValues, latent: Numbers) -> np.ndarray:
        return facts["levels"][np.searchsorted(self._thresholds(facts, values), latent)]

    def unit_weights(self, facts: LinkFacts) -> np.ndarray:
        return np.diff(facts["quantiles"]) * facts["spread"]

    def labels(self, facts: LinkFacts) -> dict[str, Constraint]:
        return {f"threshold{k}": "real" for k in range(1, len(facts["levels"]))}

    def shown_labels(self, facts: LinkFacts) -> list[str]:
        """Threshold k is above the kth level stated, whether or not all those occur."""
        stated = self.stated_levels()
        places = on_levels.nearest(facts["levels"] if stated is None else stated, facts["levels"])
        return [f"threshold{place + 1}" for place in places[:-1]]

    def natural(self, facts: LinkFacts, values: LinkValues) -> dict[str, Numbers]:
        return dict(zip(self.labels(facts), self._thresholds(facts, values), strict=True))

    def working(self, facts: LinkFacts, natural: dict[str, np.ndarray]) -> LinkValues:
        thresholds = np.array([natural[label] for label in self.labels(facts)])
        if any(low >= high for low, high in pairwise(thresholds)):
            raise ModelError(f"An ordinal link's thresholds must increase: {thresholds.tolist()}.")
        weights = np.diff(thresholds)
        return LinkValues({}, weights, location=thresholds[0] + weights @ facts["at_centre"])

    def _thresholds(self, facts: LinkFacts, values: LinkValues) -> Numbers:
        steps = np.tri(len(facts["levels"]) - 1, len(values.weights), k=-1)
        return values.located((steps - facts["at_centre"]) @ values.weights)
