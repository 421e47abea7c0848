"""Curves over time, with their bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from jmjax import predictions
from jmjax.errors import DataError
from jmjax.links import Ordinal
from jmjax.plot.marks import draw_band, draw_curve, draw_thresholds, mark_levels
from jmjax.plot.style import (
    COLOURS,
    DASHES,
    GUIDE_COLOUR,
    THIN,
    Series,
    describe,
    labelled_axes,
    split,
    with_legend,
)
from jmjax.results.base import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The first of these columns that a table has goes along the horizontal axis.
X_LABELS = {"time": "Time", "score": "Score", "landmark": "Landmark", "changepoint": "Change point"}
Y_LABELS = {
    "mean": "Mean score",
    "hazard": "Hazard",
    "survival": "Probability of being alive and well",
    "incidence": "Cumulative incidence",
    "probability": "Probability",
    "hazard_ratio": "Hazard ratio",
    "years": "Time alive and well",
    "latent": "Latent process",
    "risk": "Risk",
    "median": "Median time of onset",
}
NOT_SERIES = {"lower", "upper", "extrapolated", "penalty", "n_scores", "death_competes", "start"}


def curves(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    by: Sequence[str] | None = None,
    band: bool = True,
    xlabel: str | None = None,
) -> Axes:
    """Draw any table of `predictions` over time: scores, hazards, incidences, states or risks.

    Lines fade where they are extrapolated. The legend names any line that is extrapolated
    throughout, has no estimates, or lacks the band that others have. Of more than 7 levels'
    probabilities, all but the 6 likeliest are thin and grey.

    Parameters
    ----------
    table
        From `predictions`, with a column ``time``, ``score``, ``landmark`` or ``changepoint``.
    ax
        Where to draw. By default, on a new figure.
    by
        There is a line for each combination of these columns. By default, of all those that
        describe the rows.
    band
        Whether to shade between ``lower`` and ``upper``.
    xlabel
        The horizontal axis's label. By default, its column's name.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    y = _estimate_column(table)
    x = next(name for name in X_LABELS if name in table)
    ax = labelled_axes(ax, xlabel=xlabel or X_LABELS[x], ylabel=_y_label(table, y))
    if by is None:
        by = _describing_columns(table, x, y)

    if y == "probability" and "level" in by and table["level"].nunique() > len(COLOURS):
        table = _greying_rare_levels(ax, table, by, x)

    has_bands = band and table["lower"].notna().any()
    for series in split(table, by):
        series = replace(series, rows=series.rows.sort_values(x))
        if has_bands:
            series = _noting_missing_limits(series, y)
        draw_curve(ax, series, x=x, y=y)
        if band:
            draw_band(ax, series, x=x)
    return with_legend(ax)


def hazards(
    model: pd.DataFrame, smooth: pd.DataFrame, ax: Axes | None = None, *, xlabel: str = "Time"
) -> Axes:
    """A model's hazards as thick lines, against smoothed ones with their bands.

    Parameters
    ----------
    model
        A table from `predictions.hazard`. Its lines fade where they are extrapolated.
    smooth
        One from `checks.penalised_hazard`, with the same groups in the same order.
    ax
        Where to draw. By default, on a new figure.
    xlabel
        The horizontal axis's label.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    ax = labelled_axes(ax, xlabel=xlabel, ylabel="Hazard")
    all_modelled = split(model, _describing_columns(model, "time", "hazard"))
    all_smoothed = split(smooth, _describing_columns(smooth, "time", "hazard"))
    for modelled, smoothed in zip(all_modelled, all_smoothed, strict=True):
        thick = replace(modelled, label=modelled.label_with("model"))
        draw_curve(ax, thick, x="time", y="hazard", width=2.4)
        ax.plot(
            smoothed.rows["time"],
            smoothed.rows["hazard"],
            color=smoothed.colour,
            linestyle=smoothed.dashes,
            linewidth=0.9,
            marker=smoothed.marker,
            markevery=0.08,
            markersize=4,
            markerfacecolor="white",
            label=modelled.label_with("penalised splines"),
        )
        draw_band(ax, smoothed, x="time")
    return with_legend(ax)


def link(fit: Result | pd.DataFrame, marker: str | None = None, ax: Axes | None = None) -> Axes:
    """The estimated links, from each score to the latent process.

    An ordinal link is a staircase: each level is the stretch between two thresholds, which have
    error bars. The link of a marker that falls as the process rises goes down.

    Parameters
    ----------
    fit
        A fit or posterior. Or a table from `predictions.link`, whose rows are joined by lines.
    marker
        Which of a fit's markers to draw. By default, all.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    if not isinstance(fit, Result):
        return curves(fit, ax)
    return links_of(fit, predictions.link(fit, marker), ax)


def links_of(fit: Result, table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """`link`, for a table that has been made already.

    Parameters
    ----------
    fit
        A fit or posterior.
    table
        From `predictions.link` on that fit, with its default scores.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    measurement = fit.mixture.measurement
    names = table["marker"].unique()
    xlabel = names[0] if len(names) == 1 else X_LABELS["score"]
    ax = labelled_axes(ax, xlabel=xlabel, ylabel=Y_LABELS["latent"])
    has_bands = table["lower"].notna().any()
    for name, series in zip(names, split(table, ["marker"]), strict=True):
        if has_bands:
            series = _noting_missing_limits(series, "latent")
        if isinstance(measurement.links[name], Ordinal):
            draw_thresholds(ax, series, measurement.facts[name]["levels"])
        else:
            draw_curve(ax, series, x="score", y="latent")
            draw_band(ax, series, x="score")
    if len(names) == 1:
        mark_levels(ax.xaxis, measurement.links[names[0]], measurement.facts[names[0]])
    return with_legend(ax)


def _y_label(table: pd.DataFrame, y: str) -> str:
    """A lone level, such as a ceiling, has no legend to name it."""
    if y == "probability" and "level" in table and table["level"].nunique() == 1:
        return f"Probability of {describe('level', table['level'].iloc[0])}"
    return Y_LABELS[y]


def _greying_rare_levels(ax: Axes, table: pd.DataFrame, by: Sequence[str], x: str) -> pd.DataFrame:
    """Draw the levels that there are no styles for, and return the rows of the others."""
    peaks = table.groupby("level", sort=False)["probability"].max()
    is_likely = table["level"].isin(peaks.nlargest(len(DASHES)).index)
    for number, series in enumerate(split(table[~is_likely], by)):
        rows = series.rows.sort_values(x)
        label = None if number else "other levels"
        ax.plot(rows[x], rows["probability"], color=GUIDE_COLOUR, linewidth=THIN / 2, label=label)
    return table[is_likely]


def _estimate_column(table: pd.DataFrame) -> str:
    """A prediction's estimate is the column before its limits."""
    names = list(table) if isinstance(table, pd.DataFrame) else []
    if "lower" in names and any(name in names for name in X_LABELS):
        before_limits = names[names.index("lower") - 1]
        if before_limits in Y_LABELS:
            return before_limits
    raise DataError("Expected a table from jmjax.predictions, with a time and limits.")


def _describing_columns(table: pd.DataFrame, x: str, y: str) -> list[str]:
    return [name for name in table if name not in {x, y, *NOT_SERIES}]


def _noting_missing_limits(series: Series, y: str) -> Series:
    """Beside lines with bands, one without would otherwise look like the most certain of all."""
    estimated = series.rows.dropna(subset=y)
    is_missing = estimated[["lower", "upper"]].isna().any(axis="columns")
    if not is_missing.any():
        return series
    remark = "no interval" if is_missing.all() else "interval missing in part"
    return replace(series, label=series.label_with(remark))
