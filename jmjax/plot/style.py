"""What all the plots share."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart, darkest first.
COLOURS = ("#000000", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
DASHES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1, 1, 1, 1, 1)), (0, (8, 3)))
MARKERS = ("o", "s", "^", "D", "v", "P")


def axes(ax: Any, xlabel: str, ylabel: str) -> Any:
    """The axes given, or new ones, labelled."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    ax.set(xlabel=literal(xlabel), ylabel=literal(ylabel))
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def series(
    table: pd.DataFrame, by: Sequence[str]
) -> Iterator[tuple[str, dict[str, Any], pd.DataFrame]]:
    """The label, the style and the rows of each group, by those of the columns that vary."""
    by = [name for name in by if name in table and table[name].nunique() > 1]
    groups = table.groupby(by, sort=False, observed=True) if by else [((), table)]
    for k, (values, rows) in enumerate(groups):
        parts = [
            f"{x:g}"
            if isinstance(x, float)
            else str(x).replace("_", " ")
            if name in ("state", "transition")
            else str(x)
            for name, x in zip(by, values, strict=True)
        ]
        bare = ("model", "marker", "state", "transition", "comparison")
        label = ", ".join(
            x if name in bare else f"{name} {x}" for name, x in zip(by, parts, strict=True)
        )
        yield (
            literal(label),
            {
                "color": COLOURS[k % len(COLOURS)],
                "linestyle": DASHES[k % len(DASHES)],
                "marker": MARKERS[k % len(MARKERS)],
            },
            rows,
        )


def legend(ax: Any) -> Any:
    """A legend, if anything is labelled."""
    if ax.get_legend_handles_labels()[1]:
        ax.legend(edgecolor="none", framealpha=0.85, handlelength=3.2, fontsize="small")
    return ax


def points(
    ax: Any, x: Any, rows: pd.DataFrame, name: str, label: str, style: dict[str, Any]
) -> None:
    """One column of the rows, with bars from ``lower`` to ``upper``."""
    lengths = [
        (rows[name] - rows["lower"]).clip(lower=0),
        (rows["upper"] - rows[name]).clip(lower=0),
    ]
    ax.errorbar(x, rows[name], lengths, elinewidth=0.8, markersize=4, label=label or None, **style)


def shade(ax: Any, x: Any, lower: Any, upper: Any, colour: str) -> None:
    """A band."""
    ax.fill_between(x, lower, upper, color=colour, alpha=0.13, linewidth=0)
