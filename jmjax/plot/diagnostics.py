"""Plots of how well a model fits."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import pandas as pd

from jmjax import checks, predictions
from jmjax.plot.marks import draw_estimates
from jmjax.plot.style import GUIDE_COLOUR, THIN, labelled_axes, split, with_legend
from jmjax.results.base import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_POINTS = 5000  # for each marker: more would only blacken the plot
NOT_SERIES = ("time", "n", "observed", "expected", "lower", "upper")


def residuals(
    fit: Result | pd.DataFrame,
    ax: Axes | None = None,
    *,
    against: str = "fitted",
    xlabel: str | None = None,
) -> Axes:
    """Each score's residual, and their mean in each tenth.

    Parameters
    ----------
    fit
        A fit or posterior, or a table from `predictions.residuals`.
    ax
        Where to draw. By default, on a new figure.
    against
        ``"fitted"`` or ``"time"``.
    xlabel
        The horizontal axis's label. By default, its column's name.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    table = predictions.residuals(fit, intervals=None) if isinstance(fit, Result) else fit
    ax = labelled_axes(
        ax, xlabel=xlabel or against.capitalize(), ylabel="Residual, in standard deviations"
    )
    ax.axhline(0, color=GUIDE_COLOUR, linewidth=THIN)
    for series in split(table, ["marker"]):
        rows = series.rows
        shown = rows.sample(min(len(rows), MOST_POINTS), random_state=0)
        ax.scatter(
            shown[against],
            shown["residual"],
            s=5,
            color=series.colour,
            marker=series.marker,
            alpha=0.15,
            linewidths=0,
        )

        tenth = pd.qcut(rows[against].rank(), 10, duplicates="drop")
        means = rows.groupby(tenth, observed=True)[[against, "residual"]].mean()
        ax.plot(
            means[against],
            means["residual"],
            color=series.colour,
            linestyle=series.dashes,
            marker=series.marker,
            markerfacecolor="white",
            label=series.label or None,
        )
    return with_legend(ax)


def observed_and_expected(fit: Result | pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Cases' observed mean scores with their intervals, and crosses at the model's.

    Parameters
    ----------
    fit
        A fit or posterior, or a table from `checks.observed_and_expected`.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    table = checks.observed_and_expected(fit) if isinstance(fit, Result) else fit
    ax = labelled_axes(ax, xlabel="Time since entry", ylabel="Mean score of those with onset")
    by = [name for name in table if name not in NOT_SERIES]
    for series in split(table, by):
        observed = replace(series, label=series.label_with("observed"))
        draw_estimates(ax, observed, x="time", y="observed")
        rows = series.rows
        ax.plot(rows["time"], rows["expected"], "x", color=series.colour, markersize=8, zorder=5)
    ax.plot([], [], "x", color="black", markersize=8, label="expected")
    return with_legend(ax)
