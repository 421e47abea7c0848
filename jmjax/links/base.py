"""What a link must provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from jmjax.numerics.blocks import Tree
from jmjax.numerics.taylor import Quantity, linear, log
from jmjax.parameters import Arrays, Constraint


class LinkValues(NamedTuple):
    """``psi(y) = location + sum_m weights[m] * basis_m(y; shapes)``."""

    shapes: Quantity
    weights: Quantity
    location: Quantity


@dataclass(frozen=True)
class Link(ABC):
    """A link. Its `constants` are what it learnt from the training scores.

    They always hold ``centre`` and ``spread``, the scores' mean and standard deviation. Every
    basis is 0 at the centre, which keeps the location apart from the weights.
    """

    n_shapes: ClassVar[int] = 0
    extends: ClassVar[bool] = False  # whether it takes new scores beyond its bounds
    weight_constraint: ClassVar[Constraint] = "positive"

    def learn(self, scores: np.ndarray) -> Arrays:
        """The constants."""
        return {"centre": np.asarray(scores.mean()), "spread": np.asarray(scores.std())}

    def bounds(self, constants: Arrays) -> tuple[float, float]:
        """The lowest and the highest score allowed."""
        return -np.inf, np.inf

    @abstractmethod
    def unit_weights(self, constants: Arrays) -> np.ndarray:
        """The weights that give ``psi(y) = y - centre`` when all shapes are 1."""

    @abstractmethod
    def design(self, constants: Arrays, scores: np.ndarray) -> Tree:
        """What `transform` needs of the scores, ``[..., score]``. Zeros must be harmless."""

    def transform(self, shapes: Quantity, weights: Quantity, design: Tree) -> tuple[Quantity, ...]:
        """``psi(y) - location`` and ``log psi'(y)``."""
        return linear(weights, design["basis"]), log(linear(weights, design["slope"]))

    @abstractmethod
    def inverse(self, constants: Arrays, values: LinkValues, latent: np.ndarray) -> np.ndarray:
        """The scores at these latent values, kept inside the bounds."""

    @abstractmethod
    def labels(self, constants: Arrays) -> dict[str, Constraint]:
        """The natural parameters' names."""

    @abstractmethod
    def natural(self, constants: Arrays, values: LinkValues) -> list[Quantity]:
        """The natural parameters."""

    @abstractmethod
    def working(self, constants: Arrays, natural: np.ndarray) -> LinkValues:
        """The inverse of `natural`."""
