"""What links and baselines share, and users' own need: equality by settings, and a trial run."""

from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

import jax
import numpy as np

from jmjax.errors import ModelError
from jmjax.numerics.compiling import numerical

R = TypeVar("R")


class Part:
    """Equal parts share compiled code, so every attribute counts, dataclass field or not."""

    def __init_subclass__(cls) -> None:
        # `dataclass` leaves these alone only if they are in the class's own namespace.
        for name in ("__eq__", "__hash__"):
            setattr(cls, name, getattr(Part, name))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _hashable(vars(other)) == _hashable(vars(self))

    def __hash__(self) -> int:
        return hash((type(self), _hashable(vars(self))))


@numerical
def tried(part: Part, function: Callable[[], R]) -> R:
    """The result of some of a part's methods, traced as the engine will trace them."""
    try:
        return jax.device_get(jax.jit(lambda: function())())
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ModelError(
            f"{type(part).__name__} must be written in jax.numpy, with jnp.where for any `if`. "
            f"{str(error).splitlines()[0]}"
        ) from error


def _hashable(value: object) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _hashable(own)) for key, own in value.items())
    if isinstance(value, np.ndarray | jax.Array):
        return _hashable(value.tolist())
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return value
