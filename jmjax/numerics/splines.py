"""M-splines, each of which integrates to 1, and their integrals (I-splines)."""

from typing import Any

import numpy as np

from jmjax.errors import ModelError


def widths(knots: np.ndarray, degree: int) -> np.ndarray:
    """The weights under which the M-splines sum to 1 everywhere."""
    padded = np.pad(knots, degree, mode="edge")
    return (padded[degree + 1 :] - padded[: -degree - 1]) / (degree + 1)


def m_splines(knots: np.ndarray, degree: int) -> Any:
    """The basis as one SciPy spline, whose values have the basis on their last axis."""
    from scipy.interpolate import BSpline

    return BSpline(np.pad(knots, degree, mode="edge"), np.diag(1 / widths(knots, degree)), degree)


def basis(knots: np.ndarray, degree: int, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """M(x) and I(x), each ``[basis, *x.shape]``. Past the end knots M stays constant."""
    splines, inside = m_splines(knots, degree), np.clip(x, knots[0], knots[-1])
    heights = splines(inside)
    areas = splines.antiderivative()(inside) + heights * (x - inside)[..., None]
    return np.moveaxis(heights, -1, 0), np.moveaxis(areas, -1, 0)


def checked_knots(knots: Any) -> int | tuple[float, ...]:
    """A count of at least 2, or at least two increasing positions."""
    if isinstance(knots, int | np.integer) and 2 <= knots <= 100:
        return int(knots)
    positions = np.atleast_1d(knots)
    numeric = positions.dtype.kind in "iuf" and positions.ndim == 1 and len(positions) > 1
    if not (numeric and np.isfinite(positions).all() and (np.diff(positions) > 0).all()):
        raise ModelError(
            "knots must be a count from 2 to 100, or increasing positions that include both "
            f"ends; got {knots!r}."
        )
    return tuple(positions.astype(float).tolist())


def place_knots(knots: Any, sample: np.ndarray, low: float, high: float) -> np.ndarray:
    """The given positions, or `low`, `high` and the sample's quantiles between them."""
    if not isinstance(knots, int):
        return np.array(knots)
    placed = np.array([low, *np.quantile(sample, np.linspace(0, 1, knots)[1:-1]), high])
    if (np.diff(placed) <= 0).any():
        raise ModelError(
            f"{knots} knots at quantiles fall on tied values: {placed.tolist()}. Ask for fewer, "
            "or give their positions."
        )
    return placed
