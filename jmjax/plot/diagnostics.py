"""Plots of how well a model fits."""

from typing import Any

import pandas as pd

from jmjax import checks, predictions
from jmjax.plot.style import axes, legend, points, series
from jmjax.results.base import Result

MOST_POINTS = 5000


def residuals(
    fit: Result | pd.DataFrame,
    ax: Any = None,
    *,
    against: str = "fitted",
    xlabel: str | None = None,
) -> Any:
    """Residuals against ``"fitted"`` or ``"time"``, with their mean in each tenth.

    It takes a fit or posterior, or a table from `predictions.residuals`.
    """
    table = predictions.residuals(fit, intervals=None) if isinstance(fit, Result) else fit
    ax = axes(ax, xlabel or against.capitalize(), "Residual, in error standard deviations")
    ax.axhline(0, color="0.5", linewidth=0.8)
    for label, style, rows in series(table, ["marker"]):
        shown = rows.sample(min(len(rows), MOST_POINTS), random_state=0)
        ax.scatter(
            shown[against],
            shown["residual"],
            5,
            style["color"],
            marker=style["marker"],
            alpha=0.15,
            linewidths=0,
        )
        tenths = rows.groupby(pd.qcut(rows[against].rank(), 10, duplicates="drop"), observed=True)
        means = tenths[[against, "residual"]].mean()
        ax.plot(
            means[against], means["residual"], markerfacecolor="white", label=label or None, **style
        )
    return legend(ax)


def observed_and_expected(fit: Result | pd.DataFrame, ax: Any = None) -> Any:
    """Cases' observed mean scores with their intervals, and crosses at the model's.

    It takes a fit or posterior, or a table from `checks.observed_and_expected`.
    """
    table = checks.observed_and_expected(fit) if isinstance(fit, Result) else fit
    ax = axes(ax, "Time since entry", "Mean score of those with onset")
    by = [x for x in table if x not in ("time", "n", "observed", "expected", "lower", "upper")]
    for label, style, rows in series(table, by):
        name = f"{label}, observed" if label else "observed"
        points(ax, rows["time"], rows, "observed", name, style)
        ax.plot(rows["time"], rows["expected"], "x", color=style["color"], markersize=8, zorder=5)
    ax.plot([], [], "kx", markersize=8, label="expected")
    return legend(ax)
