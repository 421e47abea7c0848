"""From theta to the parameters that the equations take, and to those that a paper prints."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jmjax.engine.compiling import compiled
from jmjax.engine.contract import Convention, Parameters
from jmjax.models.measurement_map import MeasurementMap
from jmjax.models.transitions import TransitionMap
from jmjax.numerics.arrays import Numbers
from jmjax.parameters import Space


class Described(NamedTuple):
    """The natural parameters in the order of their names, their Jacobian, and their arrays."""

    values: np.ndarray
    jacobian: np.ndarray
    arrays: dict[str, np.ndarray]


@dataclass(frozen=True)
class ModelMap(ABC):
    """A pytree that holds no name, so that compiled code can be shared.

    ``arrays`` are those of the segments of `space`, on the internal scale. The natural ones have
    the keys of the model's groups, and `index` picks the named entries from them.
    """

    space: Space
    index: np.ndarray
    measurement: MeasurementMap
    transitions: tuple[TransitionMap, ...]

    @abstractmethod
    def parameters(self, arrays: Mapping[str, Array]) -> Parameters:
        """What the engine takes."""

    @abstractmethod
    def convention(self, arrays: Mapping[str, Array]) -> Convention:
        """The natural scale of the latent process."""

    @abstractmethod
    def natural(self, arrays: Mapping[str, Array]) -> dict[str, Numbers]:
        """The natural arrays."""

    @abstractmethod
    def working(self, natural: Mapping[str, np.ndarray]) -> dict[str, Numbers]:
        """The inverse of `natural`, in NumPy."""

    def for_engine(self, theta: Array) -> Parameters:
        """The engine's parameters at theta."""
        return self.parameters(self.space.values(theta))

    def convention_at(self, theta: Array) -> Convention:
        """The natural scale of the latent process at theta."""
        return self.convention(self.space.values(theta))

    def named(self, theta: Array) -> Array:
        """The natural parameters at theta, in the order of their names."""
        natural = self.natural(self.space.values(theta))
        return jnp.concatenate([jnp.ravel(natural[key]) for key in sorted(natural)])[self.index]


@functools.partial(compiled, is_light=True)
def describe(parameter_map: ModelMap, theta: Numbers) -> Described:
    """The natural parameters at theta."""
    point = jnp.asarray(theta)
    return Described(
        values=parameter_map.named(point),  # type: ignore[arg-type]
        jacobian=jax.jacfwd(parameter_map.named)(point),
        arrays=parameter_map.natural(parameter_map.space.values(point)),  # type: ignore[arg-type]
    )
