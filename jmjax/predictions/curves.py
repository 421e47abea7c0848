"""Score curves, forecasts, fitted values and links."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.formulas import Source
from jmjax.data.outcomes import ONSET
from jmjax.errors import DataError, ModelError, suggestion
from jmjax.links import Identity
from jmjax.models.changepoint import ChangePointModel
from jmjax.models.mixture import Mixture
from jmjax.numerics.blocks import Rows
from jmjax.predictions import expected, extrapolation, inputs, new_subjects
from jmjax.predictions.intervals import Quantity, evaluate, mixture_of, tidy
from jmjax.predictions.probabilities import Histories
from jmjax.predictions.profiles import Grid, Profiles, refuse_chosen_codes
from jmjax.results.base import Result
from jmjax.results.seen import Seen


def score_curve(
    fit: Result,
    profiles: Profiles = None,
    times: Any = None,
    onset: Any = None,
    changepoint: Any = None,
    *,
    by_class: bool = False,
    healthy: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """The mean score on its raw scale, averaged over the noise through the inverse link.

    By default it is marginal: over all classes or change points, as if nobody left.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    profiles
        Covariates: a table, or values by column, such as ``{"CEP": [0, 1], "male": 0}``. A
        column that follows from time may be a function, such as ``lambda age: (age - 65) / 10``.
    times
        Where to evaluate. Leave it out if `profiles` has the time column.
    onset
        Condition on onset at these times, or at those in this column of `profiles`. Each curve
        stops at its onset.
    changepoint
        Condition on the change point, in the same way.
    by_class
        Give each class's curve.
    healthy
        Average over those alive and well at each time.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, ``mean``, ``lower``, ``upper`` and ``extrapolated``; also
        ``marker`` if there are several, and whichever of ``onset``, ``changepoint`` and
        ``class`` applies.
    """
    mixture = _with_markers(fit)
    classes = inputs.class_numbers(mixture, by_class)
    if sum([onset is not None, changepoint is not None, by_class, healthy]) > 1:
        raise ModelError("Choose only one of onset, changepoint, by_class and healthy.")
    if changepoint is not None and not isinstance(mixture.model, ChangePointModel):
        raise ModelError("A latent class model has no change point.")
    used = mixture.covariates_of(
        mixing=not by_class and changepoint is None,
        scores=True,
        transitions=mixture.exits if healthy or onset is not None else (),
    )
    grid = Grid(fit, profiles, used, onset=onset, changepoint=changepoint, time=times)
    for name, given in (("onset", onset), ("changepoint", changepoint)):
        if given is not None and (grid[name] <= 0).any():
            raise ModelError(f"{name} must be above 0.")
    if onset is not None:
        grid.table = grid.table[grid["time"] <= grid["onset"]]
        if not len(grid.table):
            raise ModelError("A curve stops at onset, and all the times are after it.")
    grid.table, marker = _for_each_marker(mixture, grid.table)

    time, source = grid["time"], grid.source
    arrays = mixture.subject_arrays(source) | {"time": inputs.as_rows(time)}
    arrays["target"] = expected.target_arrays(mixture, source, time, marker)
    quantity = expected.EACH_CLASS if by_class else expected.AVERAGED
    if changepoint is not None:
        arrays["at"] = inputs.as_rows(np.log(grid["changepoint"]))
    elif healthy:
        arrays["events"] = Histories(fit, 0).healthy(time)
    elif onset is not None and _has_closed_form(mixture.model):
        quantity, arrays["onset_time"] = expected.GIVEN_ONSET_EXACTLY, inputs.as_rows(grid["onset"])
    elif onset is not None:
        arrays["events"] = Histories(fit, 0).leaves_at(grid["onset"], ONSET)
    values = _scores(fit, quantity, inputs.without_visits(arrays, len(time)), marker, options)

    def unseen(seen: Seen) -> np.ndarray:
        beyond = extrapolation.unseen_visits(seen, marker, time)
        for name, given in (("onset", onset), ("changepoint", changepoint)):
            if given is not None:
                beyond |= extrapolation.unseen_follow_up(seen, grid[name])
        return beyond | extrapolation.unseen_covariates(seen, source, used)

    marks = extrapolation.by_profile(fit, unseen, by_class)
    return tidy(grid.table, "mean", values, **classes).assign(extrapolated=marks)


def forecast(
    fit: Result,
    visits: new_subjects.Subjects,
    times: Any,
    landmark: float | None = None,
    *,
    covariates: Mapping[str, Any] | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Each subject's expected scores at `times`, given their scores up to a landmark.

    The subject is taken to be alive and well at the landmark, which by default is their last
    score; one whose own outcome shows an event by a given landmark has no forecast.
    `covariates` gives any time-varying columns at those times, each as a value or as a
    function of time. Returns ``id``, ``time``, ``mean``, ``lower``, ``upper`` and
    ``extrapolated``. The interval is for the mean, and not for a single score.
    """
    mixture = _with_markers(fit)
    cohort = new_subjects.as_cohort(fit, visits)
    limit = np.inf if landmark is None else inputs.one_time(landmark, "landmark")
    well = np.full(len(cohort), limit)
    first_event = new_subjects.first_events(mixture, cohort)
    cohort, scores = new_subjects.known_by(fit, cohort, well)
    new_subjects.refuse_new_codes(fit, cohort, scores)
    if landmark is None:
        well = mixture.entry_times(np.zeros(len(cohort)))
        np.maximum.at(well, scores.subject, scores.time)
    table, subject = inputs.each_subject(cohort, time=inputs.times_of(times, "times"))
    table, marker = _for_each_marker(mixture, table)
    subject, time = subject.repeat(len(mixture.model.links)), table["time"].to_numpy()

    rows = inputs.for_subjects(mixture.history_rows(cohort, scores), subject)
    source = _at_times(mixture, cohort.subject_source.take(subject), time, covariates or {})
    chosen = mixture.covariates & set(covariates or {})
    refuse_chosen_codes(fit, source, chosen)
    if mixture.exits:
        rows.subject["events"] = Histories(fit, 0).healthy(well[subject])
    marks = extrapolation.unseen_histories(fit, cohort, scores, subject, rows.count)
    marks |= extrapolation.unseen_covariates(fit.sample.seen, source, chosen)
    marks |= extrapolation.unseen_by_own_class(
        fit, lambda seen: extrapolation.unseen_visits(seen, marker, time), rows
    )

    rows.subject["target"] = expected.target_arrays(mixture, source, time, marker)
    if getattr(mixture.model, "degree", None) == 1:  # a broken stick has a kink there too
        rows.subject["jump"] = inputs.as_rows(time.clip(1e-300))
    values = _scores(fit, expected.AVERAGED, rows, marker, options)
    if landmark is not None and mixture.exits:
        had_event = ~inputs.is_after(first_event, well)[subject]
        new_subjects.blank_after_events(values, had_event, cohort.ids[subject])
    return tidy(table, "mean", values).assign(extrapolated=marks)


def residuals(
    fit: Result, visits: new_subjects.Subjects | None = None, **options: Any
) -> pd.DataFrame:
    """Each score beside its fitted value, given all of the subject's data.

    ``fitted``, with ``lower`` and ``upper``, is on the raw scale. ``residual`` is on the link's
    scale, in standard deviations of the error; ``marginal_residual`` leaves the random effects in.
    """
    mixture = _with_markers(fit)
    cohort, rows = new_subjects.all_data(fit, visits)
    scores = cohort.scores(list(mixture.model.links))
    table = pd.DataFrame(
        {
            "id": cohort.ids[scores.subject],
            "time": scores.time,
            "marker": np.array(list(mixture.model.links))[scores.marker],
            "observed": scores.value,
        }
    )
    fitted = _scores(fit, expected.AVERAGED, rows, scores.marker, options, by_visit=True)
    no_limits = options | {"intervals": None}
    own, marginal = evaluate(fit, expected.RESIDUALS, rows, no_limits, by_visit=True)[0]
    return tidy(table, "fitted", fitted).assign(
        residual=own,
        marginal_residual=marginal,
        extrapolated=extrapolation.unseen_subjects(fit, cohort)[scores.subject],
    )


def link(
    fit: Result, marker: str | None = None, scores: Any = None, **options: Any
) -> pd.DataFrame:
    """The estimated link: each ``score``'s ``latent`` value, by default across its range."""
    mixture, tables = _with_markers(fit), []
    names = list(mixture.model.links)
    if marker is not None and marker not in names:
        raise ModelError(f"The model has no marker {marker!r}. {suggestion(marker, names)}")
    for name in names if marker is None else [marker]:
        at = _link_scores(mixture, name, scores)
        shared = {"designs": {name: expected.link_design(mixture, name, at)}}
        rows = inputs.without_visits({"one": np.ones((1, 1, 1))}, 1, shared)
        values = evaluate(fit, expected.LINK, rows, options)
        table = tidy(pd.DataFrame({"marker": [name]}), "latent", values, score=list(at))
        tables.append(table.assign(extrapolated=fit.sample.seen.excludes(name, table["score"])))
    return pd.concat(tables, ignore_index=True)


def _link_scores(mixture: Mixture, name: str, given: Any) -> np.ndarray:
    """The scores given, or else a grid over the marker's range or its usual values."""
    constants = mixture.measurement.constants[name]
    low, high = mixture.model.links[name].bounds(constants)
    if given is None and np.isinf(low):
        return constants["centre"] + constants["spread"] * np.linspace(-3, 3, 101)
    scores = np.linspace(low, high, 101) if given is None else inputs.times_of(given, "scores")
    if ((scores < low) | (scores > high)).any():
        raise DataError(f"The scores must be within the range of {name}, {low:g} to {high:g}.")
    return scores


def _scores(
    fit: Result,
    quantity: Quantity,
    rows: Rows,
    marker: np.ndarray,
    options: dict[str, Any],
    by_visit: bool = False,
) -> np.ndarray:
    """`evaluate` for expected scores, whose limits stay in their marker's range."""
    low, high = expected.score_bounds(fit.mixture)[:, marker]
    rows = replace(rows, shared=expected.score_grids(fit.mixture))
    return evaluate(fit, quantity, rows, options, (low, high), by_visit)


def _has_closed_form(model: Any) -> bool:
    """Whether the change point is log-normal given onset, and the scores are linear in the mean."""
    return isinstance(model, ChangePointModel) and model.link == Identity() and not model.hazards


def _with_markers(fit: Result) -> Mixture:
    mixture = mixture_of(fit)
    if not mixture.model.links:
        raise ModelError("This model has no marker, so it says nothing about scores.")
    return mixture


def _for_each_marker(mixture: Mixture, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    names = list(mixture.model.links)
    marker = np.tile(np.arange(len(names)), len(table))
    return inputs.crossed(table, **({"marker": names} if len(names) > 1 else {})), marker


def _at_times(
    mixture: Mixture, subjects: Source, time: np.ndarray, given: Mapping[str, Any]
) -> Source:
    columns: dict[Any, Callable[[np.ndarray], Any] | Any] = {mixture.columns.time: time, **given}

    def column(name: str) -> pd.Series:
        if name in columns:
            value = columns[name]
            return pd.Series(value(time) if callable(value) else value, range(len(time)), name=name)
        if name in mixture.time_varying:
            raise DataError(f"The column {name!r} varies in time. Give it in covariates=.")
        return subjects.column(name)

    return Source(column, subjects.ids)
