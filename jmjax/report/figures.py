"""The report's figures, for a typical subject."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
import pandas as pd

from jmjax import plot, predictions
from jmjax.data.cohort import Cohort
from jmjax.data.outcomes import ONSET
from jmjax.links import Censored, Identity, Link, Ordinal
from jmjax.models.measurement import Measurement
from jmjax.models.mixture import Mixture
from jmjax.plot.curves import links_of
from jmjax.plot.marks import mark_levels
from jmjax.results.base import Result
from jmjax.results.sample import Sample
from jmjax.results.seen import HEALTHY

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_DRAWS = 200  # of a posterior
RESIDUAL_DRAWS = 20
MOST_SUBJECTS = 1000  # in a plot of residuals
MOST_LEVELS = 10  # with so few values, a covariate's commonest is more typical than its median
MOST_TRAVEL = 3  # a function of time covers its range at most about this many times
ONSET_QUANTILES = (0.4, 0.65, 0.9)  # of the times shown, for the curves given onset
HAZARD_HEADROOM = 3  # the axis ends at this many times the peak of the middle class's hazard
MARGIN = 1.05


class Draw(Protocol):
    """A function that draws on the axes that it is given."""

    def __call__(self, *, ax: Axes) -> object: ...


class Figure(NamedTuple):
    """A figure that is yet to be drawn."""

    caption: str
    draw: Draw


def typical_profile(mixture: Mixture, cohort: Cohort) -> dict[str, object]:
    """The covariates of a typical subject.

    Parameters
    ----------
    mixture, cohort
        The model and its training data.

    Returns
    -------
    dict
        Each covariate's commonest value or median; or its course, if it follows from time.
    """
    return {
        name: _typical_value(cohort, name, varies=name in mixture.time_varying)
        for name in sorted(mixture.covariates)
    }


def _typical_value(cohort: Cohort, name: str, varies: bool) -> object:
    column = cohort.by_visit(name) if varies else cohort.by_subject(name)
    values = column.dropna()
    if values.dtype.kind not in "iuf" or values.nunique() <= MOST_LEVELS:
        return values.mode().iloc[0]
    course = _course(values, cohort.times[values.index]) if varies else None
    return course or float(values.median())


def _course(values: pd.Series, times: np.ndarray) -> Callable[[np.ndarray], np.ndarray] | None:
    """The values as a function of time, if they are one."""
    by_time = values.astype(float).groupby(times)
    lowest = by_time.min()
    highest = by_time.max()
    between_times = lowest.diff().abs().sum()
    within_times = (highest - lowest).sum()
    if between_times + within_times >= MOST_TRAVEL * (values.max() - values.min()):
        return None

    def course(time: np.ndarray) -> np.ndarray:
        return np.interp(time, lowest.index.to_numpy(), lowest.to_numpy())

    return course


def score_figures(
    fit: Result, profile: Mapping[str, object], times: np.ndarray
) -> Iterator[Figure]:
    """Mean scores by class or by onset, the links, and the probabilities of levels.

    Parameters
    ----------
    fit
        A fit or posterior.
    profile
        The covariates of the subject to show.
    times
        Where to evaluate the curves.

    Yields
    ------
    Figure
        For each marker, its mean; its link, unless that is the identity; and the probability of
        each level if it is ordinal, or of its ends if it is censored.
    """
    if not fit.model.links:
        return
    if fit.mixture.has_changepoint:
        onsets = [float(f"{time:.3g}") for time in np.quantile(times, ONSET_QUANTILES)]
        curve = functools.partial(predictions.score_curve, onset=onsets)
        given = ", given the time of onset"
    else:
        curve = functools.partial(predictions.score_curve, by_class=True)
        given = ", by class" if fit.mixture.n_classes > 1 else ""

    measurement = fit.mixture.measurement
    label = _time_label(fit)
    means = curve(fit, profile, times, draws=CURVE_DRAWS)
    for name in measurement.links:
        draw = functools.partial(_mean_scores, _of_marker(means, name), label, measurement, name)
        yield Figure(f"Mean {name}{given}", draw)

    for name, link in measurement.links.items():
        if not isinstance(link.continuous, Identity):
            table = predictions.link(fit, name, draws=CURVE_DRAWS)
            caption = f"From {name} to the latent process"
            if isinstance(link, Ordinal):
                caption = f"Thresholds between the levels of {name}"
            yield Figure(caption, functools.partial(links_of, fit, table))

    shown = {name: x for name, x in measurement.links.items() if isinstance(x, Ordinal | Censored)}
    if shown:
        levels = predictions.score_curve(fit, profile, times, by_level=True, draws=CURVE_DRAWS)
        for name, link in shown.items():
            draw = functools.partial(_curves_from_zero, _of_marker(levels, name), label, 1)
            yield Figure(f"Probability of {_levels_in_words(link)} of {name}", draw)


def _levels_in_words(link: Link) -> str:
    if not isinstance(link, Censored):
        return "each level"
    ends = {"the floor": link.low, "the ceiling": link.high}
    return " and ".join(words for words, end in ends.items() if end is not None)


def _of_marker(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table[table["marker"] == name] if "marker" in table else table


def _mean_scores(
    table: pd.DataFrame, xlabel: str, measurement: Measurement, name: str, *, ax: Axes
) -> None:
    plot.curves(table, ax, xlabel=xlabel)
    mark_levels(ax.yaxis, measurement.links[name], measurement.facts[name])


def event_figures(
    fit: Result, profile: Mapping[str, object], times: np.ndarray
) -> Iterator[Figure]:
    """Each transition's hazard, and the incidence of onset or else of the first cause.

    Parameters
    ----------
    fit
        A fit or posterior.
    profile
        The covariates of the subject to show.
    times
        Where to evaluate the hazards. The incidence starts once every class has been seen.

    Yields
    ------
    Figure
        One for each transition, and one for the incidence.
    """
    outcome = fit.mixture.columns.outcome
    if outcome is None:
        return
    by_class = fit.mixture.n_classes > 1
    label = _time_label(fit)

    for name in outcome.transitions:
        # The first time may be 0, where a hazard may be infinite.
        table = predictions.hazard(
            fit, profile, times[1:], name, by_class=by_class, draws=CURVE_DRAWS
        )
        # One class's soaring hazard, long after it has died out, would flatten the others.
        peak = table.groupby("time")["hazard"].median().max()
        top = min(HAZARD_HEADROOM * peak, _room_for(table, "hazard"))
        draw = functools.partial(_curves_from_zero, table, label, top)
        yield Figure(f"Hazard of {name.replace('_', ' ')}", draw)

    cause = ONSET if ONSET in outcome.exits else outcome.exits[0]
    start = _start_of_incidence(fit.sample)
    later = np.linspace(start, times[-1], len(times))
    table = predictions.incidence(
        fit, profile, later, start, cause, by_class=by_class, draws=CURVE_DRAWS
    )
    competing = "with the other causes competing" if len(outcome.exits) > 1 else "ignoring death"
    draw = functools.partial(_curves_from_zero, table, label, _room_for(table, "incidence"))
    yield Figure(f"Incidence of {cause} from {start:g}, {competing}", draw)


def _start_of_incidence(sample: Sample) -> float:
    """A round time by which every class has been seen healthy.

    An incidence rests on all the time since its start, so an earlier one would make the whole of
    some class's curve an extrapolation.
    """
    everyone = sample.seen.at_risk[HEALTHY]
    classes = [seen.at_risk[HEALTHY] for seen in sample.seen_by_class]
    # A class of hardly any subjects has seen nothing, whatever the start.
    followed = [everyone, *(times for times in classes if times.width > 0)]
    last_to_begin = max(times.low for times in followed)
    first_to_end = min(times.high for times in followed)

    step = 10.0 ** (math.floor(math.log10(everyone.width)) - 1)
    rounded = step * math.ceil(last_to_begin / step)
    return rounded if rounded < first_to_end else last_to_begin


def _room_for(table: pd.DataFrame, estimate: str) -> float:
    """The height of an axis that holds every curve and band."""
    return MARGIN * table["upper"].fillna(table[estimate]).max()


def _curves_from_zero(table: pd.DataFrame, xlabel: str, top: float, *, ax: Axes) -> None:
    plot.curves(table, ax, xlabel=xlabel)
    ax.set_ylim(0, top)


def residual_figures(fit: Result, cohort: Cohort) -> Iterator[Figure]:
    """Residuals against fitted values and against time.

    Parameters
    ----------
    fit
        A fit or posterior.
    cohort
        The one that was fitted. Of a large one, a sample is shown.

    Yields
    ------
    Figure
        One for each marker, and one of them all over time.
    """
    if not fit.model.links:
        return
    is_shown = np.random.default_rng(0).permutation(len(cohort)) < MOST_SUBJECTS
    shown = cohort.subset(is_shown)
    table = predictions.residuals(fit, shown, intervals=None, draws=RESIDUAL_DRAWS)

    for name in fit.model.links:  # each on its own axis, as their ranges differ
        caption = f"Residuals against fitted {name}, which tilt upwards even if the model holds"
        yield Figure(caption, functools.partial(plot.residuals, _of_marker(table, name)))
    against_time = functools.partial(plot.residuals, table, against="time", xlabel=_time_label(fit))
    yield Figure("Residuals over time", against_time)


def _time_label(fit: Result) -> str:
    return str(fit.mixture.columns.time or "time")
