"""What links and baselines share, and users' own need: fixed settings, and a trial run."""

import functools
import inspect
from abc import ABCMeta
from collections.abc import Callable, Hashable, Mapping
from dataclasses import FrozenInstanceError
from typing import TypeVar

import jax
import numpy as np

from jmjax.errors import ModelError
from jmjax.numerics.compiling import numerical

P = TypeVar("P", bound="Part")
R = TypeVar("R")


class _Sealing(ABCMeta):
    """Once a part is made, it takes its own copy of its class's settings, and is closed."""

    def __call__(cls, *arguments: object, **keywords: object) -> object:
        part = super().__call__(*arguments, **keywords)
        for ancestor in filter(_is_a_users, cls.__mro__):
            for name, value in vars(ancestor).items():
                if not (name.startswith(("__", "_abc_")) or hasattr(value, "__get__")):
                    vars(part).setdefault(name, value)
        vars(part)["_is_sealed"] = True
        return part

    @property
    def __signature__(cls) -> inspect.Signature:
        """That of ``__init__``, which `__call__` would hide from `help` and analysis files."""
        signature = inspect.signature(inspect.getattr_static(cls, "__init__"))
        return signature.replace(parameters=list(signature.parameters.values())[1:])


class Part(metaclass=_Sealing):
    """Equal parts share compiled code, so every attribute counts, and none may change."""

    def __init_subclass__(cls) -> None:
        # `dataclass` leaves these alone only if they are in the class's own namespace.
        for name in ("__eq__", "__hash__"):
            setattr(cls, name, getattr(Part, name))
        if _is_a_users(cls) and "__repr__" not in vars(cls):
            setattr(cls, "__repr__", Part.__repr__)  # noqa: B010

    def __setattr__(self, name: str, value: object) -> None:
        if vars(self).get("_is_sealed"):
            kind = type(self).__name__
            raise FrozenInstanceError(
                f"Fits may hold this {kind}. For another {name}, make another."
            )
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _hashable(vars(other)) == _hashable(vars(self))

    def __hash__(self) -> int:
        return hash((type(self), _hashable(vars(self))))

    def __repr__(self) -> str:
        settings = (f"{name}={x!r}" for name, x in vars(self).items() if not name.startswith("_"))
        return f"{type(self).__name__}({', '.join(settings)})"


@functools.lru_cache(maxsize=256)
def canonical(part: P) -> P:
    """The first part seen that equals this one. JAX compares parts at every call, and finds one
    equal to itself at once."""
    return part


def _is_a_users(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in ("jmjax", "abc", "builtins")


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
