"""From the internal scale to natural parameters for a file, and back to whatever scale is in use.

A point is saved as its natural values, and a direction as the rate at which those change along it.
That is not enough everywhere. At a variance of 0 no natural value has a slope, and one that has run
away may be beyond a float. Such a point is also saved as a step from a regular point near it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jmjax.errors import FileError
from jmjax.models.mixture import Mixture

EXTREME = 1e100  # beyond this size, or below its inverse, a value may have been cut off
SHARES = (0.0, 1e-3, 1e-2, 0.1, 0.3, 0.6, 0.9, 1.0)  # of the way back to the crude start
COST_OF_DISTANCE = 1e-6  # the loss of precision that is as bad as going all the way back
MAGNIFIED = 1e3  # so that the effect of rounding is not itself lost in rounding
LEAST_SLOPE = 1e-6  # along a direction with less, relative to the steepest, values say nothing
SOLVED = 1e-10  # gaps, in units of theta
ACCEPTABLE = 1e-6
MOST_STEPS = 50


class Scale(Protocol):
    """An internal scale, on which 0 is a crude start."""

    @property
    def is_bounded(self) -> np.ndarray:
        """Which natural parameters cannot be negative."""

    def describe(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The natural values, and their Jacobian."""


class CurrentScale:
    """A mixture's internal scale, with the natural parameters in the order of a file's `names`.

    Values in that order are put in the mixture's own by ``values[own_order]``.
    """

    def __init__(self, mixture: Mixture, names: Sequence[str] | None = None) -> None:
        naming = mixture.naming
        self.mixture = mixture
        self.names = naming.names if names is None else names
        self.rows = np.array([naming.names.index(name) for name in self.names])
        self.own_order = np.argsort(self.rows)
        self.is_bounded = np.array([naming.constraints[name] != "real" for name in self.names])

    def describe(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """See `Scale.describe`."""
        values, jacobian, _ = self.mixture.describe(theta)
        return values[self.rows], jacobian[self.rows]

    def pack(self, values: np.ndarray) -> np.ndarray:
        """The theta of natural values."""
        return self.mixture.pack(dict(zip(self.names, values, strict=True)))


@dataclass(frozen=True)
class Anchor:
    """A regular point, with ``[direction, parameter]`` rates of change there."""

    values: np.ndarray
    directions: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, scale: Scale, theta: np.ndarray, directions: np.ndarray) -> "Anchor":
        """A theta and ``[direction, theta]`` directions, on the natural scale."""
        values, jacobian = scale.describe(theta)
        return cls(values, directions @ jacobian.T)

    def restored(self, scale: CurrentScale) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its theta, its directions, and how steep each natural value is there."""
        theta = scale.pack(self.values)
        _, jacobian = scale.describe(theta)
        slopes = np.linalg.norm(jacobian, axis=1)
        directions = np.linalg.solve(jacobian / slopes[:, None], (self.directions / slopes).T).T
        return theta, directions, slopes


@dataclass(frozen=True)
class Place:
    """A point, with ``[direction, parameter]`` rates of change there.

    Where those do not say enough, `nearby` has the step to this point and then the same directions.
    """

    values: np.ndarray
    directions: np.ndarray
    nearby: Anchor | None

    @classmethod
    def of(cls, scale: Scale, theta: np.ndarray, directions: np.ndarray) -> "Place":
        """A theta and ``[direction, theta]`` directions, on the natural scale."""
        here = Anchor.of(scale, theta, directions)
        regular = _regular_near(scale, theta)
        if np.array_equal(regular, theta):
            return cls(here.values, here.directions, None)
        nearby = Anchor.of(scale, regular, np.vstack([theta - regular, directions]))
        return cls(here.values, here.directions, nearby)

    def restored(self, scale: CurrentScale) -> tuple[np.ndarray, np.ndarray]:
        """Its theta and its directions."""
        if self.nearby is None:
            theta, directions, _ = Anchor(self.values, self.directions).restored(scale)
            return theta, directions
        regular, directions, slopes = self.nearby.restored(scale)
        theta = _corrected(scale, regular + directions[0], self.values, slopes)
        directions = directions[1:]

        linear = _Linearised.at(scale, theta, self.values, slopes)
        gaps = linear.in_units(self.directions) - directions @ linear.jacobian.T
        return theta, directions + linear.steps_that_close(gaps)


@dataclass(frozen=True)
class Points:
    """``[point, parameter]`` values. `nearby` has a step to each point with an extreme value."""

    values: np.ndarray
    nearby: Anchor | None

    @classmethod
    def of(cls, scale: Scale, thetas: np.ndarray, values: np.ndarray) -> "Points":
        """``[point, theta]`` points, whose natural `values` are known."""
        extremes = thetas[_is_extreme(scale, values).any(axis=1)]
        if not len(extremes):
            return cls(values, None)
        regular = _regular_near(scale, np.median(extremes, axis=0))
        return cls(values, Anchor.of(scale, regular, extremes - regular))

    def restored(self, scale: CurrentScale, chosen: np.ndarray) -> np.ndarray:
        """The theta of each of the points whose places are `chosen`."""
        is_extreme = np.asarray(_is_extreme(scale, self.values).any(axis=1))
        thetas = np.empty((len(chosen), self.values.shape[1]))
        for row in np.flatnonzero(~is_extreme[chosen]):
            thetas[row] = scale.pack(self.values[chosen[row]])
        if self.nearby is None:
            return thetas

        regular, steps, slopes = self.nearby.restored(scale)
        own_step = is_extreme.cumsum() - 1
        for row in np.flatnonzero(is_extreme[chosen]):
            guess = regular + steps[own_step[chosen[row]]]
            thetas[row] = _corrected(scale, guess, self.values[chosen[row]], slopes)
        return thetas


def _is_extreme(scale: Scale, values: np.ndarray) -> np.ndarray:
    return ~(np.abs(values) < EXTREME) | (scale.is_bounded & (values < 1 / EXTREME))


def _regular_near(scale: Scale, theta: np.ndarray) -> np.ndarray:
    """A point between theta and the crude start that natural values give back precisely."""
    best = theta
    least_cost = np.inf
    for share in SHARES:
        cost_of_distance = COST_OF_DISTANCE * share**2
        if cost_of_distance >= least_cost or least_cost < SOLVED:
            break
        candidate = (1 - share) * theta
        cost = _loss_of_precision(scale, candidate) + cost_of_distance
        if cost < least_cost:
            best = candidate
            least_cost = cost
    return best


@np.errstate(all="ignore")
def _loss_of_precision(scale: Scale, theta: np.ndarray) -> float:
    """The error that rounding the natural values leaves in theta, or in a direction there."""
    values, jacobian = scale.describe(theta)
    if _is_extreme(scale, values).any():
        return np.inf
    slopes = np.linalg.norm(jacobian, axis=1)
    try:
        inverse = np.linalg.inv(jacobian / slopes[:, None]) / slopes
    except np.linalg.LinAlgError:
        return np.inf
    errors = np.finfo(float).eps * (np.abs(inverse) @ np.abs(values) + np.abs(theta) + 1)
    _, shaken = scale.describe(theta + MAGNIFIED * errors)
    return float(errors.max() + np.abs(inverse @ (shaken - jacobian)).max() / MAGNIFIED)


@dataclass(frozen=True)
class _Linearised:
    """The natural values that can be relied on, each in units in which its slope is 1 at most."""

    rows: np.ndarray
    units: np.ndarray
    gaps: np.ndarray
    jacobian: np.ndarray

    @classmethod
    @np.errstate(all="ignore")
    def at(
        cls, scale: Scale, theta: np.ndarray, wanted: np.ndarray, usual_slopes: np.ndarray
    ) -> "_Linearised":
        values, jacobian = scale.describe(theta)
        slopes = np.linalg.norm(jacobian, axis=1)
        rows = np.flatnonzero(~_is_extreme(scale, wanted) & np.isfinite(slopes))
        units = np.maximum(slopes, usual_slopes)[rows]
        return cls(rows, units, (wanted - values)[rows] / units, jacobian[rows] / units[:, None])

    def in_units(self, changes: np.ndarray) -> np.ndarray:
        return changes[..., self.rows] / self.units

    def steps_that_close(self, gaps: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(self.jacobian, gaps.T, rcond=LEAST_SLOPE)[0].T


def _corrected(
    scale: Scale, guess: np.ndarray, wanted: np.ndarray, usual_slopes: np.ndarray
) -> np.ndarray:
    """Newton's method. A step from an anchor is exact only if the two scales differ linearly."""
    theta = guess
    for _ in range(MOST_STEPS):
        linear = _Linearised.at(scale, theta, wanted, usual_slopes)
        step = linear.steps_that_close(linear.gaps)
        length = np.abs(step).max()
        if length < SOLVED:
            break
        theta = theta + step / max(1.0, length)
    if not (np.abs(linear.gaps) < ACCEPTABLE).all():
        raise FileError(
            "The saved parameters have run off to values that this version of jmjax cannot take. "
            "Fit the model again."
        )
    return theta
