"""M-splines, each of which integrates to 1, and their integrals (I-splines)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jmjax.errors import ModelError

if TYPE_CHECKING:
    from scipy.interpolate import BSpline

MOST_KNOTS = 100


class Basis(NamedTuple):
    """M-splines and I-splines at some points, each ``[spline, *points.shape]``."""

    heights: np.ndarray
    areas: np.ndarray


def widths(knots: np.ndarray, degree: int) -> np.ndarray:
    """The weights under which the M-splines sum to 1 everywhere.

    Parameters
    ----------
    knots, degree
        The knots include both ends.

    Returns
    -------
    numpy.ndarray
        One for each spline.
    """
    order = degree + 1
    padded = np.pad(knots, degree, mode="edge")
    return (padded[order:] - padded[:-order]) / order


def m_splines(knots: np.ndarray, degree: int) -> BSpline:
    """The M-splines, as one function.

    Parameters
    ----------
    knots, degree
        The knots include both ends.

    Returns
    -------
    scipy.interpolate.BSpline
        Its values have the splines on their last axis.
    """
    from scipy.interpolate import BSpline

    padded = np.pad(knots, degree, mode="edge")
    return BSpline(padded, np.diag(1 / widths(knots, degree)), degree)


def basis(knots: np.ndarray, degree: int, points: np.ndarray) -> Basis:
    """Evaluate the M-splines and their integrals.

    Parameters
    ----------
    knots, degree
        The knots include both ends.
    points
        Of any shape. Past the end knots, the M-splines stay constant.

    Returns
    -------
    Basis
    """
    splines = m_splines(knots, degree)
    inside = np.clip(points, knots[0], knots[-1])
    heights = splines(inside)
    areas_outside = heights * (points - inside)[..., None]
    areas = splines.antiderivative()(inside) + areas_outside
    return Basis(np.moveaxis(heights, -1, 0), np.moveaxis(areas, -1, 0))


def checked_knots(knots: int | Sequence[float]) -> int | tuple[float, ...]:
    """Check a user's knots.

    Parameters
    ----------
    knots
        A count of at least 2, or at least two increasing positions.

    Returns
    -------
    int or tuple of float
        The same, in a form that can be hashed.
    """
    if isinstance(knots, int | np.integer) and 2 <= knots <= MOST_KNOTS:
        return int(knots)
    positions = np.atleast_1d(knots)
    are_numbers = positions.dtype.kind in "iuf" and positions.ndim == 1 and len(positions) > 1
    if not (are_numbers and np.isfinite(positions).all() and (np.diff(positions) > 0).all()):
        raise ModelError(
            f"knots must be a count from 2 to {MOST_KNOTS}, or increasing positions that include "
            f"both ends; got {knots!r}."
        )
    return tuple(positions.astype(float).tolist())


def place_knots(
    knots: int | Sequence[float], sample: np.ndarray, low: float, high: float
) -> np.ndarray:
    """Turn a count of knots into positions.

    Parameters
    ----------
    knots
        From `checked_knots`. Positions are kept as they are.
    sample
        The inner knots go at its quantiles.
    low, high
        The end knots.

    Returns
    -------
    numpy.ndarray
        Increasing positions, with both ends.
    """
    if not isinstance(knots, int):
        return np.array(knots)
    shares = np.linspace(0, 1, knots)[1:-1]
    placed = np.array([low, *np.quantile(sample, shares), high])
    if (np.diff(placed) <= 0).any():
        raise ModelError(
            f"{knots} knots at quantiles fall on tied values: {placed.tolist()}. Ask for fewer, "
            "or give their positions."
        )
    return placed
