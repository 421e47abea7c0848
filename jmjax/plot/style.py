"""What all the plots share: axes, the styles of series, and the legend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Dashes: TypeAlias = str | tuple[int, tuple[int, ...]]

# Okabe and Ito's colours, which colour-blind readers can tell apart, darkest first.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES: tuple[Dashes, ...] = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))
MARKERS = ("o", "s", "^", "D", "v", "P")
FIGURE_INCHES = (6.4, 4.2)

GUIDE_COLOUR = "0.5"  # of lines that only guide the eye, as at 0
THIN = 0.8  # the width of those lines, and of error bars
BAND_OPACITY = 0.13  # several bands can overlap and leave their lines legible
FADED_OPACITY = 0.4

# A mark with one of these as its `gid` gets a key in the legend.
EXTRAPOLATED = "extrapolated"
NO_ESTIMATE = "no estimate"

# Columns whose values need no name before them, and those whose values are our own identifiers.
SELF_EXPLAINING = ("model", "marker", "state", "transition", "comparison")
IDENTIFIERS = ("state", "transition")


@dataclass(frozen=True)
class Series:
    """Rows of a table that are drawn together.

    Attributes
    ----------
    rows
        Those rows.
    label
        What sets them apart from the others; empty if there are no others.
    colour, dashes, marker
        How to draw them.
    """

    rows: pd.DataFrame
    label: str = ""
    colour: str = COLOURS[0]
    dashes: Dashes = DASHES[0]
    marker: str = MARKERS[0]

    def label_with(self, detail: str) -> str:
        """The label, followed by more words."""
        return f"{self.label}, {detail}" if self.label else detail


def split(table: pd.DataFrame, by: Sequence[str]) -> list[Series]:
    """Split a table into series, each with its own style.

    Parameters
    ----------
    table
        What to draw.
    by
        The columns to split on. Those that are absent or constant are ignored.

    Returns
    -------
    list of Series
        In the order in which they first appear.
    """
    varying = [name for name in by if name in table and table[name].nunique() > 1]
    if not varying:
        return [Series(table)]

    all_series = []
    groups = table.groupby(varying, sort=False, observed=True)
    for number, (values, rows) in enumerate(groups):
        label = ", ".join(map(describe, varying, values))
        series = Series(
            rows,
            label=literal(label),
            colour=COLOURS[number % len(COLOURS)],
            dashes=DASHES[number % len(DASHES)],
            marker=MARKERS[number % len(MARKERS)],
        )
        all_series.append(series)
    return all_series


def describe(column: str, value: object) -> str:
    """A value in words.

    Parameters
    ----------
    column, value
        One cell of a table.

    Returns
    -------
    str
        The value, after its column's name if it needs that.
    """
    text = f"{value:g}" if isinstance(value, float) else str(value)
    if column in IDENTIFIERS:
        text = text.replace("_", " ")
    is_named_level = column == "level" and text[:1].isalpha()
    return text if column in SELF_EXPLAINING or is_named_level else f"{column} {text}"


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics.

    Parameters
    ----------
    text
        A label, which may come from the data.

    Returns
    -------
    str
        The same, with its dollar signs escaped.
    """
    return str(text).replace("$", r"\$")


def labelled_axes(ax: Axes | None, *, xlabel: str, ylabel: str) -> Axes:
    """Label some axes.

    Parameters
    ----------
    ax
        The axes, or None for those of a new figure.
    xlabel, ylabel
        Plain text.

    Returns
    -------
    matplotlib.axes.Axes
        The axes to draw on.
    """
    if ax is None:
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=FIGURE_INCHES, layout="constrained")
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def with_legend(ax: Axes) -> Axes:
    """Add a legend of whatever is labelled, with a key to any fading or missing estimates.

    Parameters
    ----------
    ax
        The axes, with everything drawn.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    from matplotlib.lines import Line2D

    handles, labels = ax.get_legend_handles_labels()
    drawn = {line.get_gid() for line in ax.lines}
    if EXTRAPOLATED in drawn:
        handles.append(Line2D([], [], color="black", alpha=FADED_OPACITY))
        labels.append("faded: extrapolated")
    if NO_ESTIMATE in drawn:
        handles.append(Line2D([], [], color=GUIDE_COLOUR, marker="x", linestyle="none"))
        labels.append(NO_ESTIMATE)
    if handles:
        ax.legend(
            handles, labels, edgecolor="none", framealpha=0.85, handlelength=3.2, fontsize="small"
        )
    return ax
