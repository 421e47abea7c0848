"""The keywords that every prediction accepts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, TypedDict

import numpy as np

from jmjax.errors import ModelError, suggestion
from jmjax.results.base import normal_quantile


class Options(TypedDict, total=False):
    """`Intervals`, as keywords."""

    intervals: Literal["delta", "draws"] | None
    level: float
    draws: int
    seed: int


@dataclass(frozen=True)
class Intervals:
    """The keywords that every prediction accepts.

    Parameters
    ----------
    intervals
        For a fit: ``"delta"``, the delta method on a scale that keeps the interval in range, or
        ``"draws"``, quantiles over parameters drawn from their normal approximation. A posterior
        always uses its own draws, and its estimate is their mean. None leaves the limits missing.
    level
        The intervals' coverage.
    draws
        How many draws to use, at most.
    seed
        For those draws.
    """

    intervals: Literal["delta", "draws"] | None = "delta"
    level: float = 0.95
    draws: int = 500
    seed: int = 0

    @classmethod
    def of(cls, options: Mapping[str, object]) -> "Intervals":
        """Check a prediction's keywords.

        :meta private:
        """
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            raise ModelError(f"There is no option {name!r}. {suggestion(name, known)}")
        chosen = cls(**options)  # type: ignore[arg-type]
        has_draws = isinstance(chosen.draws, int | np.integer) and chosen.draws >= 2
        if chosen.intervals not in ("delta", "draws", None) or not has_draws:
            raise ModelError("intervals must be 'delta', 'draws' or None, with at least 2 draws.")
        normal_quantile(chosen.level)
        return chosen
