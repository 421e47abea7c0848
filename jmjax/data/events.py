"""What happened to each subject, in the one form that all models read."""

from typing import NamedTuple

import numpy as np


class Events(NamedTuple):
    """Either kind of outcome in one form, with an entry for each subject.

    A subject leaves the healthy state between `last_healthy` and `left`, by `cause` (counted
    from 1), or has cause 0. `died` is a death at `end` in an illness-death outcome.
    """

    entry: np.ndarray
    last_healthy: np.ndarray
    left: np.ndarray
    cause: np.ndarray
    end: np.ndarray
    died: np.ndarray

    @property
    def span(self) -> tuple[float, float]:
        """The first entry and the last end."""
        return self.entry.min(), self.end.max()

    def take(self, chosen: np.ndarray) -> "Events":
        """Choose some subjects.

        Parameters
        ----------
        chosen
            Their positions, or True for each.

        Returns
        -------
        Events
            Theirs.
        """
        return Events(*(column[chosen] for column in self))


class Episodes(NamedTuple):
    """Rough times at risk of one transition, for knots and starting values."""

    start: np.ndarray
    stop: np.ndarray
    happened: np.ndarray
    span: tuple[float, float]  # the earliest and latest time at which the hazard is needed
