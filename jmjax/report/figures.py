"""The report's figures, for a typical subject."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from jmjax import plot, predictions
from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import ONSET
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture
from jmjax.results.base import Result

Figure = tuple[str, Callable[..., Any]]  # a caption, and a function that draws on `ax`
DRAWS: dict[str, Any] = {"draws": 200}


def typical_profile(mixture: Mixture, cohort: Cohort) -> dict[str, Any]:
    """Each covariate's commonest value or median; or its course, if it follows from time."""
    profile: dict[str, Any] = {}
    for name in sorted(mixture.formula_columns - {mixture.columns.time}):
        varies = name in mixture.time_varying
        values = (cohort.by_visit(name) if varies else cohort.by_subject(name)).dropna()
        if values.dtype.kind not in "iuf" or values.nunique() <= 10:
            profile[name] = values.mode().iloc[0]
            continue
        profile[name] = float(values.median())
        course = (
            values.astype(float).groupby(cohort.times[values.index]).agg(["min", "max"])
            if varies
            else None
        )
        if course is not None:
            travelled = course["min"].diff().abs().sum() + (course["max"] - course["min"]).sum()
            if travelled < 3 * (values.max() - values.min()):
                profile[name] = functools.partial(np.interp, xp=course.index, fp=course["min"])
    return profile


def score_figures(fit: Result, profile: dict[str, Any], times: np.ndarray) -> Iterator[Figure]:
    """Mean scores by class or by onset, and the links."""
    if not fit.model.links:
        return
    label = str(fit.mixture.columns.time)
    if isinstance(fit.model, ChangePointModel):
        onsets = [float(f"{x:.3g}") for x in np.quantile(times, [0.4, 0.65, 0.9])]
        table, given = (
            predictions.score_curve(fit, profile, times, onsets, **DRAWS),
            "given the time of onset",
        )
    else:
        table, given = (
            predictions.score_curve(fit, profile, times, by_class=True, **DRAWS),
            "by class",
        )
    for name in fit.model.links:
        own = table[table["marker"] == name] if "marker" in table else table
        yield f"Mean {name}, {given}", functools.partial(plot.curves, own, xlabel=label)
    if fit.mixture.measurement.rescaled:
        yield (
            "From scores to the latent process",
            functools.partial(plot.link, predictions.link(fit, **DRAWS)),
        )


def event_figures(fit: Result, profile: dict[str, Any], times: np.ndarray) -> Iterator[Figure]:
    """Each transition's hazard, and the incidence of the first cause."""
    outcome, label = fit.mixture.columns.outcome, str(fit.mixture.columns.time or "time")
    if outcome is None:
        return
    options: dict[str, Any] = {"by_class": fit.mixture.n_classes > 1, **DRAWS}

    def draw(table: pd.DataFrame, name: str, ax: Any) -> None:
        # One class's soaring hazard, long after it has died out, would flatten the others.
        top = table.groupby("time")[name].median().max() if name == "hazard" else 1.0
        plot.curves(table, ax, xlabel=label).set_ylim(
            0, min(3 * top, 1.05 * table["upper"].fillna(table[name]).max())
        )

    for name in outcome.transitions:
        table = predictions.hazard(fit, profile, times[1:], name, **options)
        yield f"Hazard of {name.replace('_', ' ')}", functools.partial(draw, table, "hazard")
    cause = ONSET if ONSET in outcome.exits else outcome.exits[0]
    table = predictions.incidence(fit, profile, times, times[0], cause, **options)
    competing = "with the other causes competing" if len(outcome.exits) > 1 else "ignoring death"
    yield (
        f"Incidence of {cause} from {times[0]:.3g}, {competing}",
        functools.partial(draw, table, "incidence"),
    )


def residual_figures(fit: Result, cohort: Cohort) -> Iterator[Figure]:
    """Residuals against fitted values and against time, on a sample if the cohort is large."""
    if not fit.model.links:
        return
    shown = cohort.subset(np.random.default_rng(0).permutation(len(cohort)) < 1000)
    table = predictions.residuals(fit, shown, intervals=None, draws=20)
    caption = "Residuals against fitted scores; shrinkage tilts them upwards"
    yield caption, functools.partial(plot.residuals, table)
    label = str(fit.mixture.columns.time)
    yield (
        "Residuals over time",
        functools.partial(plot.residuals, table, against="time", xlabel=label),
    )
