"""Splines, polynomials and scalings, which learn from the training rows and are then frozen."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from jmjax.data.terms.values import State, Value, count, numeric, shape_of, vector

_CUBIC = 3
_NUDGE = 1 / 8  # of the way to the next knot, by which R moves a knot off the boundary


class Basis(dict[Hashable, np.ndarray]):
    """Columns by their labels. If they span the intercept, the first can be left out."""

    def __init__(
        self, columns: Iterable[tuple[Hashable, np.ndarray]], spans_intercept: bool = False
    ) -> None:
        super().__init__(columns)
        self.spans_intercept = spans_intercept


@dataclass(frozen=True)
class _Knots:
    lower: float
    inner: np.ndarray
    upper: float


def ns(
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    intercept: bool = False,
    boundary_knots: Value = None,
) -> Basis:
    """``ns()``: the cubic splines that are straight beyond the boundary knots."""
    from scipy.interpolate import BSpline

    values = vector(x)
    if not state:
        inner = 0 if df is None else count(df, "df") - 1 - bool(intercept)
        placed = _placed(values, inner, knots, boundary_knots)
        state["knots"] = [placed.lower, *placed.inner.tolist(), placed.upper]
    sequence = np.pad(np.array(state["knots"], float), _CUBIC, mode="edge")
    ends = sequence[[0, -1]]
    size = count(len(sequence) - _CUBIC - 1, "the number of knots")
    b_splines = np.eye(size)[:, 0 if intercept else 1 :]

    # The combinations with no curvature at either end are the complement of those two
    # constraints. Householder's QR picks the same basis of that complement as R does.
    curvature = BSpline(sequence, b_splines, _CUBIC)(ends, nu=2)
    rotation = np.linalg.qr(curvature.T, mode="complete").Q
    natural = BSpline(sequence, b_splines @ rotation[:, len(ends) :], _CUBIC)

    nearest = values.clip(*ends)
    columns = natural(nearest)
    beyond = np.flatnonzero(nearest != values)
    columns[beyond] += natural(nearest[beyond], nu=1) * (values - nearest)[beyond, None]
    return Basis(enumerate(columns.T, 1), bool(intercept))


def bs(
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    degree: int = _CUBIC,
    intercept: bool = False,
    lower_bound: Value = None,
    upper_bound: Value = None,
    extrapolation: str = "extend",
    *,
    include_intercept: bool = False,
    boundary_knots: Value = None,
) -> Basis:
    """``bs()``: B-splines, whose outer pieces go on past the training range."""
    from formulaic.transforms import basis_spline

    values = vector(x)
    degree = count(degree, "degree")
    intercept = bool(intercept or include_intercept)
    settings: State = {}
    if not state:
        among_all = False
        if shape_of(lower_bound):  # R's sixth argument
            boundary_knots = lower_bound
        elif lower_bound is not None or upper_bound is not None:
            lower = np.nanmin(values) if lower_bound is None else lower_bound
            upper = np.nanmax(values) if upper_bound is None else upper_bound
            boundary_knots = [lower, upper]
            # R takes quantiles of the values within its boundary, and formulaic of all of them.
            among_all = extrapolation == "extend"
        inner = 0 if df is None else count(df, "df") - degree - intercept
        placed = _placed(values, inner, knots, boundary_knots, among_all)
        settings = {"knots": placed.inner, "lower_bound": placed.lower, "upper_bound": placed.upper}
    columns = basis_spline(
        values,
        degree=degree,
        include_intercept=intercept,
        extrapolation=extrapolation,
        _state=state,
        **settings,
    )
    return Basis(columns.items(), intercept)


def _placed(
    values: np.ndarray, number: int, knots: Value, boundary: Value, among_all: bool = False
) -> _Knots:
    """The knots that were given, or else a `number` of them at quantiles of the values."""
    values = values[np.isfinite(values)]
    ends = [values.min(), values.max()] if boundary is None else np.sort(vector(boundary))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError("a spline needs two boundary knots that differ, and values that vary")
    lower = float(ends[0])
    upper = float(ends[1])
    if knots is not None:
        inner = np.sort(vector(knots))
        count(len(inner), "the number of knots")
    elif number < 0:
        raise ValueError(f"df is too small for this spline. Add at least {-number} to it")
    else:
        among = values if among_all else values[(values >= lower) & (values <= upper)]
        inner = np.quantile(among, np.linspace(0, 1, number + 2)[1:-1])
        inner = _off_the_boundary(inner, lower, upper)
    if not among_all and not ((inner > lower) & (inner < upper)).all():
        raise ValueError(
            f"the knots {inner.tolist()} must lie between the boundary knots, {lower:g} and "
            f"{upper:g}. Give other knots=, or Boundary.knots="
        )
    return _Knots(lower, inner, upper)


def _off_the_boundary(inner: np.ndarray, lower: float, upper: float) -> np.ndarray:
    """A quantile is at the boundary when many rows are, as with visits at time 0."""
    for end in (lower, upper):
        others = inner[inner != end]
        if len(others):
            nearest = others[np.abs(others - end).argmin()]
            inner = np.where(inner == end, end + _NUDGE * (nearest - end), inner)
    return inner


def cubic_spline(
    cyclic: bool,
    state: State,
    /,
    x: Value,
    df: Value = None,
    knots: Value = None,
    lower_bound: Value = None,
    upper_bound: Value = None,
    constraints: Value = "intercept",
    *,
    extrapolation: str = "extend",
) -> Basis:
    """``cr()`` and ``cc()``. Their columns add up to 1, so one makes way for an intercept."""
    from formulaic.transforms import natural_cubic_spline

    spans_intercept = isinstance(constraints, str) and constraints == "intercept"
    if spans_intercept and not cyclic and df is not None and count(df, "df") < _CUBIC:
        raise ValueError("cr() needs df=3 or more")
    columns = natural_cubic_spline(
        vector(x),
        df=None if df is None else count(df, "df"),
        knots=None if knots is None else vector(knots),
        lower_bound=lower_bound,
        upper_bound=upper_bound,
        constraints=None if spans_intercept else constraints,
        cyclic=cyclic,
        extrapolation=extrapolation,
        _state=state,
    )
    return Basis(columns.items(), spans_intercept)


class Powers(np.ndarray):
    """Polynomials as ``[row, degree]``, labelled from 1. Other matrices are labelled from 0."""


def poly(
    state: State, /, x: Value, degree: int = 1, raw: bool = False, *, simple: bool = False
) -> np.ndarray:
    """``poly()``: orthogonal polynomials, or plain powers."""
    from formulaic.transforms import poly as polynomials

    values = vector(x)
    degree = count(degree, "degree")
    if degree < 1:
        raise ValueError("poly() needs a degree of 1 or more")
    if not raw and not state and not _has_more_values(values, degree):
        raise ValueError(f"poly() of degree {degree} needs more than {degree} different values")
    columns = np.asarray(polynomials(values, degree, raw=bool(raw), _state=state))
    # Python's raw=True numbers its powers from 0, as formulaic does, and R's raw=TRUE from 1.
    return columns if raw is True else columns.view(Powers)


def _has_more_values(values: np.ndarray, than: int) -> bool:
    first_rows = values[: 100 * than]  # nearly always enough, and much quicker
    return len(np.unique(first_rows)) > than or len(np.unique(values)) > than


def scale(
    state: State, /, x: Value, center: Value = True, scale: Value = True, ddof: float = 1
) -> Value:
    """``scale()``: less the mean, over the standard deviation, or by the numbers given."""
    from formulaic.transforms import scale as rescaled

    center = bool(center) if isinstance(center, np.bool_) else center
    scale = bool(scale) if isinstance(scale, np.bool_) else scale
    values = dict(x) if isinstance(x, Basis) else numeric(x)
    return rescaled(values, center=center, scale=scale, ddof=ddof, _state=state)


def center(state: State, /, x: Value) -> Value:
    """``center()``: less the mean."""
    return scale(state, x, scale=False)


def standardize(
    state: State, /, x: Value, center: Value = True, rescale: Value = True, ddof: float = 0
) -> Value:
    """``standardize()``: `scale`, with the variance over n."""
    return scale(state, x, center, rescale, ddof)
