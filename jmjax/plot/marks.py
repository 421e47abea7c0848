"""Drawing one series, so that nothing missing or extrapolated passes unseen."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jmjax.links import Link, Ordinal
from jmjax.links.base import LinkFacts
from jmjax.plot.style import (
    BAND_OPACITY,
    EXTRAPOLATED,
    FADED_OPACITY,
    NO_ESTIMATE,
    THIN,
    Series,
    literal,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

FOOT = 0.025  # where a missing estimate is marked, as a share of the axes' height
MOST_TICKS = 12


def draw_curve(ax: Axes, series: Series, *, x: str, y: str, width: float | None = None) -> None:
    """Draw a line that fades where it is extrapolated.

    A line that is extrapolated throughout would only be harder to read if it faded. It stays
    solid and its label says so, as it does if there is nothing to draw.

    Parameters
    ----------
    ax
        Where to draw.
    series
        Its rows are in order of `x`, and may have a column ``extrapolated``.
    x, y
        The columns to draw.
    width
        In points. By default, matplotlib's own.
    """
    rows = series.rows
    is_known = rows[y].notna().to_numpy()
    is_faded = np.zeros(len(rows), bool)
    if "extrapolated" in rows:
        is_faded = is_known & rows["extrapolated"].to_numpy(bool, na_value=False)

    label = series.label
    if not is_known.any():
        label = series.label_with(NO_ESTIMATE)
    elif is_faded[is_known].all():
        label = series.label_with(EXTRAPOLATED)
        is_faded = np.zeros(len(rows), bool)

    def draw(is_shown: np.ndarray, label: str, opacity: float | None, gid: str | None) -> None:
        is_alone = _stands_alone(is_shown)
        ax.plot(
            rows[x],
            rows[y].where(is_shown),
            color=series.colour,
            linestyle=series.dashes,
            linewidth=width,
            marker=series.marker if is_alone.any() else None,
            markevery=is_alone.tolist(),
            alpha=opacity,
            label=label or None,
            gid=gid,
        )

    draw(is_known & ~is_faded, label, opacity=None, gid=None)
    if is_faded.any():
        draw(is_known, label="", opacity=FADED_OPACITY, gid=EXTRAPOLATED)


def draw_band(
    ax: Axes, series: Series, *, x: str, lower: str = "lower", upper: str = "upper"
) -> None:
    """Shade between limits. A row with no neighbour to join gets a bar.

    Parameters
    ----------
    ax
        Where to draw.
    series
        Its rows are in order of `x`.
    x, lower, upper
        The columns to draw.
    """
    rows = series.rows
    ax.fill_between(
        rows[x], rows[lower], rows[upper], color=series.colour, alpha=BAND_OPACITY, linewidth=0
    )
    has_limits = rows[[lower, upper]].notna().all(axis="columns").to_numpy()
    alone = rows[_stands_alone(has_limits)]
    if len(alone):
        ax.vlines(
            alone[x],
            alone[lower],
            alone[upper],
            color=series.colour,
            alpha=2 * BAND_OPACITY,
            linewidth=6,
        )


def draw_estimates(ax: Axes, series: Series, *, x: str, y: str) -> None:
    """Draw points with error bars, and a cross at the foot of the axes for each that is missing.

    Parameters
    ----------
    ax
        Where to draw.
    series
        Its rows have the columns ``lower`` and ``upper``.
    x, y
        The columns to draw.
    """
    rows = series.rows
    below = (rows[y] - rows["lower"]).clip(lower=0)
    above = (rows["upper"] - rows[y]).clip(lower=0)
    ax.errorbar(
        rows[x],
        rows[y],
        yerr=[below, above],
        color=series.colour,
        linestyle=series.dashes,
        marker=series.marker,
        markersize=4,
        elinewidth=THIN,
        capsize=2,  # the legend keeps clear of caps, but does not see bare bars
        label=series.label or None,
    )

    missing = rows.loc[rows[y].isna(), x]
    if len(missing):
        ax.plot(
            missing,
            np.full(len(missing), FOOT),
            transform=ax.get_xaxis_transform(),
            color=series.colour,
            marker="x",
            linestyle="none",
            gid=NO_ESTIMATE,
        )


def draw_thresholds(ax: Axes, series: Series, levels: np.ndarray) -> None:
    """Draw an ordinal link as a staircase, with each threshold's interval between its levels.

    Parameters
    ----------
    ax
        Where to draw.
    series
        A row for each threshold, with the columns ``latent``, ``lower`` and ``upper``.
    levels
        One more than the thresholds.
    """
    rows = series.rows.assign(between=(levels[:-1] + levels[1:]) / 2)
    ax.plot(
        levels.repeat(2)[1:-1],
        rows["latent"].repeat(2),
        color=series.colour,
        linestyle=series.dashes,
    )
    draw_estimates(ax, replace(series, rows=rows, dashes="none"), x="between", y="latent")


def mark_levels(axis: Axis, link: Link, facts: LinkFacts) -> None:
    """Put an ordinal score's ticks at its levels, with any names that they have.

    Parameters
    ----------
    axis
        The one that the scores are on.
    link, facts
        The marker's link, and what it learnt. Any but an ordinal one leaves the axis as it is.
    """
    if not isinstance(link, Ordinal) or len(facts["levels"]) > MOST_TICKS:
        return
    named = link.named_levels
    labels = [literal(named[int(x)]) if named else f"{x:g}" for x in facts["levels"]]
    axis.set_ticks(facts["levels"], labels)


def _stands_alone(is_shown: np.ndarray) -> np.ndarray:
    """The rows that are shown while neither neighbour is, so that no line would reach them."""
    padded = np.pad(is_shown, 1)
    return is_shown & ~padded[:-2] & ~padded[2:]
