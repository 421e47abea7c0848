"""Sets of histories. Every risk, incidence and hazard is the probability of some given others."""

import numpy as np
from jax import Array

from jmjax.data.outcomes import ONSET
from jmjax.engine.events import PathSet
from jmjax.engine.integration import Engine, Ratio
from jmjax.engine.quantities import Quantity
from jmjax.errors import ModelError, suggestion
from jmjax.models import paths
from jmjax.models.rows import onset_rule, path_set
from jmjax.results.base import Result

SHORT_NODES, LONG_NODES = 16, 48  # over up to half of the data's span of time, and over more


class Histories:
    """Builds the sets of paths that predictions are made of, over times up to `longest`."""

    def __init__(self, result: Result, longest: float = 0) -> None:
        self.mixture = result.mixture
        if not self.mixture.exits:
            raise ModelError("This model has no outcome, so it says nothing about events.")
        low, high = result.sample.time_range
        is_short = longest <= (high - low) / 2
        self._rule = onset_rule(self.mixture, SHORT_NODES if is_short else LONG_NODES)

    def code(self, cause: str) -> int:
        """The number of a way to leave the healthy state."""
        exits = self.mixture.exits
        if cause not in exits:
            raise ModelError(f"The model has no cause {cause!r}. {suggestion(cause, exits)}")
        return exits.index(cause) + 1

    def healthy(self, time: np.ndarray) -> PathSet:
        """Still healthy at a time."""
        return path_set(self.mixture, paths.at(time))

    def healthy_during(self, low: np.ndarray, high: np.ndarray) -> PathSet:
        """The integral of that over an interval."""
        return path_set(self.mixture, paths.between(self._rule, low, high, cause=0))

    def leaves_at(self, time: np.ndarray, cause: str) -> PathSet:
        """The density of leaving by a cause."""
        return path_set(self.mixture, paths.at(time, self.code(cause)), [cause])

    def leaving(self, low: np.ndarray, high: np.ndarray, cause: str) -> Ratio:
        """Leaving by a cause in an interval, given health at its start."""
        code, at_start = self.code(cause), self.healthy(low)
        if len(self.mixture.exits) == 1:
            return Ratio(given=(at_start,), added=(at_start,), subtracted=(self.healthy(high),))
        leaves = path_set(self.mixture, paths.between(self._rule, low, high, code), [cause])
        return Ratio(given=(at_start,), added=(leaves,))

    def ill(self, low: np.ndarray, high: np.ndarray, dies: bool = False) -> PathSet:
        """Onset in an interval and alive at its end, or the density of dying then."""
        chosen = paths.between(self._rule, low, high, end=high, died=dies)
        return path_set(self.mixture, chosen, [ONSET], high)

    def ill_since(self, onset: np.ndarray, time: np.ndarray) -> PathSet:
        """The density of onset at one time, and alive at another."""
        chosen = paths.at(onset, self.code(ONSET))._replace(ill_for=(time - onset)[None])
        return path_set(self.mixture, chosen, [ONSET], time)


def _marginal(engine: Engine) -> Array:
    return engine.probability(engine.block.asked)


def _each_class(engine: Engine) -> Array:
    return engine.probability(engine.block.asked, by_class=True)


def _against_last_class(engine: Engine) -> Array:
    each = _each_class(engine)
    return each[:, :-1] / each[:, -1:]


# Each takes a `Ratio` as what is asked.
MARGINAL = Quantity(_marginal, is_probability=True)
EACH_CLASS = Quantity(_each_class)
AGAINST_LAST_CLASS = Quantity(_against_last_class)
