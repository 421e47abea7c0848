"""Plots of dynamic predictions and their accuracy."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jmjax import predictions
from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import ONSET
from jmjax.errors import DataError, ModelError, suggestion
from jmjax.metrics import Accuracy
from jmjax.models.markers import model_scores
from jmjax.plot.marks import draw_band, draw_curve, draw_estimates, mark_levels
from jmjax.plot.style import (
    COLOURS,
    GUIDE_COLOUR,
    THIN,
    Series,
    labelled_axes,
    literal,
    split,
    with_legend,
)
from jmjax.predictions.new_subjects import Subjects, as_cohort
from jmjax.results.base import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {"auc": "AUC", "brier": "Brier score"}
SIDESTEP = 0.01  # of the landmarks' range, between series, so that their bars do not overlap
N_HORIZONS = 21  # points on a subject's curve of risk
RISK_COLOUR = COLOURS[2]


def accuracy(result: Accuracy, metric: str = "auc", ax: Axes | None = None) -> Axes:
    """Each model's accuracy over landmarks, with pointwise intervals.

    A cross at the foot marks a landmark with no estimate; the table gives the ``reason``.

    Parameters
    ----------
    result
        From `metrics.accuracy` or `metrics.landmark_accuracy`.
    metric
        ``"auc"`` or ``"brier"``.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    ax = labelled_axes(ax, xlabel="Landmark", ylabel=_name(metric))
    table = result.table[result.table["metric"] == metric]
    all_series = split(table, ["model", "horizon"])
    sidestep = SIDESTEP * np.ptp(table["landmark"])
    middle = (len(all_series) - 1) / 2
    for number, series in enumerate(all_series):
        position = series.rows["landmark"] + sidestep * (number - middle)
        moved = replace(series, rows=series.rows.assign(position=position))
        draw_estimates(ax, moved, x="position", y="estimate")
    return with_legend(ax)


def differences(result: Accuracy, metric: str = "auc", ax: Axes | None = None) -> Axes:
    """Paired differences over landmarks: bars are pointwise, and the shaded band simultaneous.

    Parameters
    ----------
    result
        The accuracy of two or more models.
    metric
        ``"auc"`` or ``"brier"``.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    ax = labelled_axes(ax, xlabel="Landmark", ylabel=f"Difference in {_name(metric)}")
    if not len(result.differences):
        raise DataError("Differences need the accuracy of two or more models.")
    table = result.differences[result.differences["metric"] == metric]
    comparison = table["model"].astype(str) + " minus " + table["reference"].astype(str)

    ax.axhline(0, color=GUIDE_COLOUR, linewidth=THIN)
    for series in split(table.assign(comparison=comparison), ["comparison", "horizon"]):
        if not series.label:  # even a lone difference must say which way round it is
            series = replace(series, label=literal(comparison.iloc[0]))
        draw_estimates(ax, series, x="landmark", y="estimate")
        draw_band(ax, series, x="landmark", lower="band_lower", upper="band_upper")
    return with_legend(ax)


def calibration(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Observed against predicted risk, with the line on which they agree.

    Parameters
    ----------
    table
        From `metrics.calibration`. To compare models, stack their tables with a column ``model``.
    ax
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.
    """
    ax = labelled_axes(ax, xlabel="Predicted risk", ylabel="Observed cumulative incidence")
    centre = table["predicted"].mean()
    ax.axline((centre, centre), slope=1, color=GUIDE_COLOUR, linewidth=THIN)
    for series in split(table, ["model"]):
        draw_estimates(ax, series, x="predicted", y="observed")
    return with_legend(ax)


def subject(
    fit: Result,
    visits: Subjects,
    id: Hashable,
    landmark: float,
    horizon: float,
    ax: Axes | None = None,
    cause: str = ONSET,
) -> Axes:
    """One subject's scores up to a landmark and, on a second axis, their risk after it.

    Parameters
    ----------
    fit
        A fit or posterior.
    visits
        A cohort or a table of visits, as in `predictions.risk`.
    id
        Which subject.
    landmark, horizon
        The time of the prediction, and how far ahead to draw the risk.
    ax
        Where to draw. By default, on a new figure.
    cause
        The event whose risk is drawn.

    Returns
    -------
    matplotlib.axes.Axes
        The scores' axes.
    """
    cohort = as_cohort(fit, visits)
    if id not in cohort.ids.tolist():
        raise DataError(f"There is no subject {id!r}. {suggestion(id, cohort.ids)}")
    own = cohort.subset(cohort.ids == id)
    risks = predictions.risk(fit, own, landmark, np.linspace(0, horizon, N_HORIZONS), cause)
    if risks["risk"].isna().all():
        raise DataError(f"Subject {id} is not at risk at {landmark:g}.")

    time_label = str(cohort.columns.time).capitalize()
    ax = labelled_axes(ax, xlabel=time_label, ylabel=", ".join(fit.model.links))
    ax.set_title(literal(f"Subject {id}"), fontsize="medium")
    _draw_scores(ax, fit, own, landmark)
    ax.axvline(landmark, color=GUIDE_COLOUR, linewidth=THIN)
    _draw_risk(ax.twinx(), risks.assign(time=landmark + risks["horizon"]), cause)
    return with_legend(ax)


def _draw_scores(ax: Axes, fit: Result, own: Cohort, landmark: float) -> None:
    """The scores known by the landmark, on the markers' whole range if they have one."""
    markers = list(fit.model.links)
    scores = model_scores(fit.model, own)
    table = pd.DataFrame(
        {"time": scores.time, "score": scores.value, "marker": np.array(markers)[scores.marker]}
    )
    for series in split(table[table["time"] <= landmark], ["marker"]):
        ax.plot(
            series.rows["time"],
            series.rows["score"],
            color=series.colour,
            linestyle=series.dashes,
            linewidth=THIN,
            marker=series.marker,
            clip_on=False,  # a score at the floor or ceiling is on the edge of the axes
            label=series.label or None,
        )

    measurement = fit.mixture.measurement
    if len(markers) == 1:
        mark_levels(ax.yaxis, measurement.links[markers[0]], measurement.facts[markers[0]])
    bounds = [measurement.bounds(marker) for marker in markers]
    if bounds and np.isfinite(bounds).all():
        ax.set_ylim(np.min(bounds), np.max(bounds))


def _draw_risk(ax: Axes, risks: pd.DataFrame, cause: str) -> None:
    series = Series(risks, colour=RISK_COLOUR)
    draw_curve(ax, series, x="time", y="risk", width=2)
    draw_band(ax, series, x="time")

    # The legend belongs to the scores, so the axis explains the risk.
    label = f"Risk of {cause}"
    if risks["extrapolated"].all():
        label += ", extrapolated"
    elif risks["extrapolated"].any():
        label += " (faded: extrapolated)"
    ax.set(ylim=(0, 1), ylabel=literal(label))
    ax.spines["top"].set_visible(False)


def _name(metric: str) -> str:
    if metric not in METRICS:
        raise ModelError(f"metric={metric!r}? {suggestion(metric, METRICS)}")
    return METRICS[metric]
