"""The probability of some histories given others, which every risk, incidence and hazard is."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jmjax.errors import ModelError, suggestion
from jmjax.models import events, paths
from jmjax.models.mixture import Components, Mixture
from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import elementwise, exp, value_of
from jmjax.parameters import Arrays
from jmjax.predictions.intervals import Quantity
from jmjax.results.base import Result


class Histories:
    """Builds the sets of paths that predictions are made of."""

    def __init__(self, result: Result, longest: float) -> None:
        self.mixture, (low, high) = result.mixture, result.sample.time_range
        nodes = 16 if longest <= (high - low) / 2 else 48
        self._grid = self.mixture.grid(nodes * 2 ** max(round(self.mixture.refinement), 0))
        if not self.mixture.exits:
            raise ModelError("This model has no outcome, so it says nothing about events.")

    def code(self, cause: str) -> int:
        """The number of a way to leave the healthy state."""
        if cause not in self.mixture.exits:
            raise ModelError(
                f"The model has no cause {cause!r}. {suggestion(cause, self.mixture.exits)}"
            )
        return self.mixture.exits.index(cause) + 1

    def healthy(self, time: np.ndarray) -> Tree:
        """Still healthy at a time."""
        return self.mixture.path_arrays(paths.at(time))

    def healthy_during(self, low: np.ndarray, high: np.ndarray) -> Tree:
        """The integral of that over an interval."""
        return self.mixture.path_arrays(paths.between(self._grid, low, high, 0))

    def leaves_at(self, time: np.ndarray, cause: str) -> Tree:
        """The density of leaving by a cause."""
        return self.mixture.path_arrays(paths.at(time, self.code(cause)), [self.code(cause)])

    def leaves_between(self, low: np.ndarray, high: np.ndarray, cause: str) -> Tree:
        """The ``add`` and ``subtract`` sets for leaving by a cause in an interval."""
        code = self.code(cause)
        if len(self.mixture.exits) == 1:
            return {"add": [self.healthy(low)], "subtract": [self.healthy(high)]}
        return {
            "add": [self.mixture.path_arrays(paths.between(self._grid, low, high, code), [code])]
        }

    def ill(self, low: np.ndarray, high: np.ndarray, dies: bool = False) -> Tree:
        """Onset in an interval and alive at its end, or the density of dying then."""
        chosen = paths.between(self._grid, low, high, end=high, died=dies)
        return self.mixture.path_arrays(chosen, [1], high)

    def ill_since(self, onset: np.ndarray, time: np.ndarray) -> Tree:
        """The density of onset at one time, and alive at another."""
        chosen = paths.at(onset, 1)._replace(ill_for=(time - onset)[None])
        return self.mixture.path_arrays(chosen, [1], time)


def weighted_components(mixture: Mixture, c: Arrays, block: Tree) -> Components:
    """The components, given any scores in the block."""
    return (mixture.given_scores if "links" in block else mixture.components)(c, block)


def _ratio(mixture: Mixture, c: Arrays, block: Tree, by_class: bool) -> Any:
    """``(P(add) - P(subtract)) / P(given)``, each a list of path sets, given any scores."""
    log_weight, at = weighted_components(mixture, c, block)
    intensities = mixture.intensities(c, block, value_of(at))
    log_probability = functools.partial(events.log_probability, intensities)
    given = functools.reduce(
        lambda x, y: elementwise(jnp.logaddexp, x, y), map(log_probability, block["given"])
    )

    def share(chosen: Tree) -> Any:
        event = log_probability(chosen)
        return exp(event - given if by_class else events.conditional(log_weight, event, given))

    return sum(map(share, block["add"])) - sum(map(share, block.get("subtract", [])))


def _marginal(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    return _ratio(mixture, c, block, by_class=False)


def _each_class(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    return _ratio(mixture, c, block, by_class=True)


def _against_last_class(mixture: Mixture, c: Arrays, block: Tree) -> Any:
    each = _each_class(mixture, c, block)
    return each[:, :-1] / each[:, -1:]


MARGINAL = Quantity(_marginal, sparse=True)
EACH_CLASS = Quantity(_each_class)
AGAINST_LAST_CLASS = Quantity(_against_last_class)
