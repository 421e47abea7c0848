"""Loaded draws. A file has them on the natural scale, and most are never needed on another."""

from typing import Generic, TypeVar, cast

import numpy as np

from jmjax.numerics.compiling import numerical
from jmjax.results.saving.draws import SavedDraws
from jmjax.results.saving.natural import CurrentScale

Value = TypeVar("Value")


class LoadedDraws:
    """Saved draws, each of which is put on the internal scale when it is first asked for."""

    def __init__(self, saved: SavedDraws, scale: CurrentScale) -> None:
        self._points = saved.points
        self._scale = scale
        values = saved.points.values
        self.shape = (saved.n_chains, len(values) // saved.n_chains, len(scale.names))
        self.natural = values[:, scale.own_order].reshape(self.shape)
        self._thetas = np.empty_like(values)
        self._is_known = np.zeros(len(values), bool)

    @numerical
    def thetas(self, places: np.ndarray) -> np.ndarray:
        """``[draw, theta]``, for draws by their places, chain after chain."""
        new = places[~self._is_known[places]]
        if len(new):
            self._thetas[new] = self._points.restored(self._scale, new)
            self._is_known[new] = True
        return self._thetas[places]

    def every_theta(self) -> np.ndarray:
        """``[chain, draw, theta]``."""
        return self.thetas(np.arange(len(self._thetas))).reshape(self.shape)


class MayBeLoaded(Generic[Value]):
    """A dataclass field that can be given `LoadedDraws`, and then reads as their array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: object, value: Value | LoadedDraws) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: object, owner: type) -> Value:
        value = None if instance is None else vars(instance)[self._name]  # None is the default
        return cast(Value, value.every_theta() if isinstance(value, LoadedDraws) else value)
