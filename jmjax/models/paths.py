"""The histories that agree with what was seen of a subject, as a weighted list.

On each path the subject stays healthy until some time, and then either leaves by one cause or
is last seen. After onset the path goes on to an end, alive or dead. Interval censoring is a sum
over paths, one for each quadrature node. Arrays are ``[path, subject]``.
"""

from typing import NamedTuple

import numpy as np

from jmjax.data.outcomes import Events
from jmjax.numerics.quadrature import split_at_breaks
from jmjax.numerics.special import IMPOSSIBLE

CROWDING = 4.0  # nodes go as this power towards a time at which a hazard may be infinite


class Paths(NamedTuple):
    """Weighted histories."""

    weight: np.ndarray
    leaves: np.ndarray  # when the healthy state is left, or last seen
    cause: np.ndarray  # how: counted from 1, and 0 for not at all
    ill_for: np.ndarray  # the time from onset to the end
    dies_ill: np.ndarray  # whether that end is a death

    @property
    def log_weight(self) -> np.ndarray:
        """The logarithm of the weights, some of which are 0."""
        return np.where(self.weight > 0, np.log(np.maximum(self.weight, 1e-300)), IMPOSSIBLE)

    def plus(self, other: "Paths") -> "Paths":
        """Either set of histories."""
        return Paths(*(np.vstack(pair) for pair in zip(self, other, strict=True)))


class OnsetRule(NamedTuple):
    """How to integrate over the time of leaving."""

    nodes: int
    breaks: np.ndarray  # times at which a baseline is not smooth
    sojourn_breaks: np.ndarray | None  # the same in time since onset, if death is semi-Markov


def at(time: np.ndarray, cause: np.ndarray | int = 0, weight: np.ndarray | float = 1.0) -> Paths:
    """The one path that leaves, or is last seen healthy, at a known time."""
    return Paths(*np.broadcast_arrays(weight, time[None], cause, 0.0, False))


def between(
    rule: OnsetRule,
    low: np.ndarray,
    high: np.ndarray,
    cause: int = 1,
    end: np.ndarray | None = None,
    died: np.ndarray | bool = False,
) -> Paths:
    """Paths that leave between two times and, given an `end`, are then ill until it."""
    width = high - low
    breaks = rule.breaks[:, None] + np.zeros_like(low)
    is_steep_at_end = False
    if end is not None and rule.sojourn_breaks is not None:
        breaks = np.vstack([breaks, end - rule.sojourn_breaks[:, None]])
        is_steep_at_end = True
    fractions = ((breaks - low) / np.where(width > 0, width, np.inf)).clip(0, 1)

    # A Weibull hazard can be infinite at its time 0. Powers crowd the nodes there and smooth it.
    lower = np.where((low == 0) & (width > 0), CROWDING, 1.0)
    upper = CROWDING if is_steep_at_end else 1.0
    is_crowded = is_steep_at_end or (lower > 1).any()
    if is_crowded:
        fractions = (1 - (1 - fractions) ** (1 / upper)) ** (1 / lower)
    nodes, weights = split_at_breaks(fractions, rule.nodes * (3 if is_crowded else 1))
    remaining = 1 - nodes**lower
    weights = weights * lower * nodes ** (lower - 1) * upper * remaining ** (upper - 1)
    elapsed = -np.expm1(upper * np.log1p(-(nodes**lower)))
    ill_for = 0.0 if end is None else end - high + width * remaining**upper
    return Paths(*np.broadcast_arrays(weights * width, low + width * elapsed, cause, ill_for, died))


def observed(events: Events, rule: OnsetRule | None) -> Paths:
    """The paths behind each subject's outcome; `rule` is None if that is right-censored.

    With L the last healthy visit, R the diagnosis and T the end, an illness-death outcome is
    onset in (L, R); onset at R, if L = R; or, with no diagnosis, health until T or onset unseen
    in (L, T).
    """
    if rule is None:
        return at(events.end, events.cause)
    ill = events.cause == 1
    onsets = between(rule, events.last_healthy, events.left, end=events.end, died=events.died)
    exact = ill & (events.last_healthy == events.left)
    onsets = onsets._replace(weight=np.where(exact, 1 / len(onsets.weight), onsets.weight))
    return onsets.plus(at(events.end, 2 * events.died, ~ill))
