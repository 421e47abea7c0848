"""Plots of dynamic predictions and their accuracy."""

from typing import Any

import numpy as np
import pandas as pd

from jmjax import predictions
from jmjax.data.outcomes import ONSET
from jmjax.errors import DataError, ModelError, suggestion
from jmjax.metrics import Accuracy
from jmjax.plot.style import COLOURS, axes, legend, literal, points, series, shade
from jmjax.predictions.new_subjects import Subjects, as_cohort
from jmjax.results.base import Result

METRICS = {"auc": "AUC", "brier": "Brier score"}


def accuracy(result: Accuracy, metric: str = "auc", ax: Any = None) -> Any:
    """Each model's ``"auc"`` or ``"brier"`` over landmarks, with pointwise intervals."""
    ax, table = axes(ax, "Landmark", _name(metric)), result.table[result.table["metric"] == metric]
    groups, gap = list(series(table, ["model", "horizon"])), np.ptp(table["landmark"]) / 100
    for k, (label, style, rows) in enumerate(groups):
        landmarks = rows["landmark"] + gap * (k - (len(groups) - 1) / 2)
        points(ax, landmarks, rows, "estimate", label, style)
    return legend(ax)


def differences(result: Accuracy, metric: str = "auc", ax: Any = None) -> Any:
    """Paired differences over landmarks: bars are pointwise, and the shaded band simultaneous."""
    ax, table = axes(ax, "Landmark", f"Difference in {_name(metric)}"), result.differences
    if not len(table):
        raise DataError("Differences need the accuracy of two or more models.")
    table = table[table["metric"] == metric]
    table = table.assign(
        comparison=table["model"].astype(str) + " minus " + table["reference"].astype(str)
    )
    ax.axhline(0, color="0.5", linewidth=0.8)
    for label, style, rows in series(table, ["comparison", "horizon"]):
        name = label or literal(rows["comparison"].iloc[0])
        points(ax, rows["landmark"], rows, "estimate", name, style)
        shade(ax, rows["landmark"], rows["band_lower"], rows["band_upper"], style["color"])
    return legend(ax)


def calibration(table: pd.DataFrame, ax: Any = None) -> Any:
    """Observed against predicted risk, from `metrics.calibration`; a ``model`` column splits it."""
    ax = axes(ax, "Predicted risk", "Observed cumulative incidence")
    ax.axline((table["predicted"].mean(),) * 2, slope=1, color="0.5", linewidth=0.8)
    for label, style, rows in series(table, ["model"]):
        points(ax, rows["predicted"], rows, "observed", label, style)
    return legend(ax)


def subject(
    fit: Result,
    visits: Subjects,
    id: Any,
    landmark: float,
    horizon: float,
    ax: Any = None,
    cause: str = ONSET,
) -> Any:
    """One subject's scores up to a landmark and, on a second axis, their risk after it."""
    cohort = as_cohort(fit, visits)
    if id not in cohort.ids.tolist():
        raise DataError(f"There is no subject {id!r}. {suggestion(id, cohort.ids)}")
    own, markers = cohort.subset(cohort.ids == id), list(fit.model.links)
    risks = predictions.risk(fit, own, landmark, np.linspace(0, horizon, 21), cause)
    if not risks["risk"].notna().any():
        raise DataError(f"Subject {id} is not at risk at {landmark:g}.")
    scores = own.scores(markers)
    table = pd.DataFrame(
        {"time": scores.time, "score": scores.value, "marker": np.array(markers)[scores.marker]}
    )
    ax = axes(ax, str(cohort.columns.time).capitalize(), ", ".join(markers))
    for label, style, rows in series(table[table["time"] <= landmark], ["marker"]):
        ax.plot(rows["time"], rows["score"], label=label or None, linewidth=0.8, **style)
    ax.axvline(landmark, color="0.5", linewidth=0.8)
    ax.set_title(literal(f"Subject {id}"), fontsize="medium")
    bounds = [
        link.bounds(fit.mixture.measurement.constants[x]) for x, link in fit.model.links.items()
    ]
    if bounds and np.isfinite(bounds).all():
        ax.set_ylim(np.min(bounds), np.max(bounds))
    right, times = ax.twinx(), landmark + risks["horizon"]
    right.plot(times, risks["risk"], color=COLOURS[2], linewidth=2)
    shade(right, times, risks["lower"], risks["upper"], COLOURS[2])
    right.set(ylim=(0, 1), ylabel=literal(f"Risk of {cause}"))
    right.spines["top"].set_visible(False)
    return legend(ax)


def _name(metric: str) -> str:
    if metric not in METRICS:
        raise ModelError(f"metric={metric!r}? {suggestion(metric, METRICS)}")
    return METRICS[metric]
