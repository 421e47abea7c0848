"""Curves over time, with their bands."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from jmjax import predictions
from jmjax.errors import DataError
from jmjax.plot.style import axes, legend, series, shade
from jmjax.results.base import Result

LABELS = {
    "mean": "Mean score",
    "hazard": "Hazard",
    "survival": "Probability of being alive and well",
    "incidence": "Cumulative incidence",
    "probability": "Probability",
    "hazard_ratio": "Hazard ratio",
    "years": "Time alive and well",
    "latent": "Latent process",
    "risk": "Risk",
}
NOT_SERIES = {"lower", "upper", "extrapolated", "penalty", "n_scores", "death_competes", "start"}


def curves(
    table: pd.DataFrame,
    ax: Any = None,
    *,
    by: Sequence[str] | None = None,
    band: bool = True,
    xlabel: str | None = None,
) -> Any:
    """Draw any table of `predictions` over time: scores, hazards, incidences, states or risks.

    There is a line for each combination of the columns in `by`; by default, of all those that
    describe the rows. Lines fade where they are extrapolated.
    """
    x, y = _columns(table)
    ax = axes(ax, xlabel or x.capitalize(), LABELS[y])
    for label, style, rows in series(table, _others(table, x, y) if by is None else by):
        rows, line = rows.sort_values(x), {"color": style["color"], "linestyle": style["linestyle"]}
        beyond = rows["extrapolated"] if "extrapolated" in rows else pd.Series(False, rows.index)
        ax.plot(
            rows[x],
            rows[y].mask(beyond),
            label=label or None,
            marker=style["marker"] if len(rows) == 1 else None,
            **line,
        )
        if beyond.any():
            ax.plot(rows[x], rows[y], alpha=0.35, **line)
        if band:
            shade(ax, rows[x], rows["lower"], rows["upper"], style["color"])
    return legend(ax)


def hazards(
    model: pd.DataFrame, smooth: pd.DataFrame, ax: Any = None, *, xlabel: str = "Time"
) -> Any:
    """A model's `predictions.hazard` as thick lines, against `checks.penalised_hazard` with bands.

    The two tables must list the same groups in the same order.
    """
    ax = axes(ax, xlabel, "Hazard")
    groups = (series(table, _others(table, "time", "hazard")) for table in (model, smooth))
    for (label, style, own), (_, _, other) in zip(*groups, strict=True):
        line, stem = (
            {"color": style["color"], "linestyle": style["linestyle"]},
            f"{label}, " if label else "",
        )
        ax.plot(own["time"], own["hazard"], linewidth=2.4, label=f"{stem}model", **line)
        marks = {
            "marker": style["marker"],
            "markevery": 0.08,
            "markersize": 4,
            "markerfacecolor": "white",
        }
        ax.plot(
            other["time"],
            other["hazard"],
            linewidth=0.9,
            label=f"{stem}penalised splines",
            **line,
            **marks,
        )
        shade(ax, other["time"], other["lower"], other["upper"], style["color"])
    return legend(ax)


def link(fit: Result | pd.DataFrame, marker: str | None = None, ax: Any = None) -> Any:
    """The estimated links of a fit or posterior, or a table from `predictions.link`."""
    return curves(predictions.link(fit, marker) if isinstance(fit, Result) else fit, ax)


def _columns(table: pd.DataFrame) -> tuple[str, str]:
    names = list(table) if isinstance(table, pd.DataFrame) else []
    x = [name for name in ("time", "score", "landmark") if name in names]
    if not x or "lower" not in names or names[names.index("lower") - 1] not in LABELS:
        raise DataError("Expected a table from jmjax.predictions, with a time and limits.")
    return x[0], names[names.index("lower") - 1]


def _others(table: pd.DataFrame, x: str, y: str) -> list[str]:
    return [name for name in table if name not in {x, y, *NOT_SERIES}]
