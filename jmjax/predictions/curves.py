"""Expected scores: curves for profiles, and forecasts for subjects."""

from collections.abc import Mapping
from typing import Unpack

import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from jmjax.data.formulas import Source
from jmjax.data.outcomes import ONSET
from jmjax.engine.blocks import Rows, by_row
from jmjax.engine.expected_scores import expected_scores, score_rule
from jmjax.engine.integration import Engine
from jmjax.engine.quantities import Quantity
from jmjax.errors import DataError, ModelError, warn
from jmjax.models.mixture import Mixture
from jmjax.models.rows import history_rows, profile_rows, target_visits
from jmjax.predictions import extrapolation, inputs, levels, new_subjects
from jmjax.predictions.evaluation import Estimates, evaluate, tidy
from jmjax.predictions.histories import Histories
from jmjax.predictions.intervals import Bounds, mixture_of
from jmjax.predictions.options import Options
from jmjax.predictions.profiles import ProfileRows, Profiles, refuse_chosen_codes
from jmjax.predictions.targets import Target
from jmjax.results.base import Result
from jmjax.results.seen import Seen

GIVEN_ONSET_FINER = 2  # an onset pins the change point down, so its nodes must be closer


def score_curve(
    fit: Result,
    profiles: Profiles = None,
    times: ArrayLike | None = None,
    onset: ArrayLike | None = None,
    changepoint: ArrayLike | None = None,
    *,
    by_class: bool = False,
    healthy: bool = False,
    by_level: bool = False,
    **options: Unpack[Options],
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
    by_level
        Give the probability of each level of the discrete markers, and of any floor or ceiling,
        as ``level`` and ``probability`` in place of ``mean``.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        The profiles' columns, ``time``, ``mean``, ``lower``, ``upper`` and ``extrapolated``; also
        ``marker`` if there are several, and whichever of ``onset``, ``changepoint`` and
        ``class`` applies.
    """
    mixture = mixture_of(fit)
    inputs.require_markers(mixture)
    classes = inputs.class_numbers(mixture, by_class)
    if by_level:
        levels.require_levels(mixture)
    if sum([onset is not None, changepoint is not None, by_class, healthy]) > 1:
        raise ModelError("Choose only one of onset, changepoint, by_class and healthy.")
    if changepoint is not None:
        inputs.require_changepoint(mixture)
    used = mixture.covariates_of(
        mixing=not by_class and changepoint is None,
        scores=True,
        transitions=mixture.exits if healthy or onset is not None else (),
    )
    asked = ProfileRows(fit, profiles, used, onset=onset, changepoint=changepoint, time=times)
    conditions = {"onset": onset, "changepoint": changepoint}
    given = [name for name, values in conditions.items() if values is not None]
    for name in given:
        if (asked[name] <= 0).any():
            raise ModelError(f"{name} must be above 0.")
    if onset is not None:
        asked.table = asked.table[asked["time"] <= asked["onset"]]
        if not len(asked.table):
            raise ModelError("A curve stops at onset, and all the times are after it.")
    asked.table, marker = _for_each_marker(mixture, asked.table)

    time, source = asked["time"], asked.source
    target = Target(target_visits(mixture, source, time, marker))
    rows, finer = profile_rows(mixture, source, focus=time), 0
    if changepoint is not None:
        target = target._replace(log_changepoint=by_row(np.log(asked["changepoint"])))
    elif healthy:
        rows = rows.having(events=Histories(fit).healthy(time))
    elif onset is not None:
        rows = rows.having(events=Histories(fit).leaves_at(asked["onset"], ONSET))
        if mixture.has_changepoint:
            rows, finer = rows.having(jump=by_row(time.clip(1e-300))), GIVEN_ONSET_FINER
    rows = rows.having(asked=target)

    def unseen(seen: Seen) -> np.ndarray:
        beyond = extrapolation.unseen_visits(seen, marker, time)
        for name in given:
            beyond |= extrapolation.unseen_follow_up(seen, asked[name])
        return beyond | extrapolation.unseen_covariates(seen, source, used)

    marks = extrapolation.by_profile(fit, unseen, by_class)
    if by_level:
        table, place = levels.by_level(
            fit, asked.table, rows, marker, options, by_class=by_class, finer=finer
        )
        if by_class:
            place = place * mixture.n_classes + table["class"].to_numpy() - 1
        return table.assign(extrapolated=marks[place])
    quantity = EACH_CLASS if by_class else AVERAGED
    means = scores_of(fit, quantity, rows, marker, options, finer=finer)
    return tidy(asked.table, "mean", means, **classes).assign(extrapolated=marks)


def forecast(
    fit: Result,
    visits: new_subjects.Subjects,
    times: ArrayLike,
    landmark: float | None = None,
    *,
    covariates: Mapping[str, object] | None = None,
    by_level: bool = False,
    **options: Unpack[Options],
) -> pd.DataFrame:
    """Each subject's expected scores at later times, given their scores up to a landmark.

    Parameters
    ----------
    fit
        A `Fit` or a `Posterior`.
    visits
        A table of visits, or a `Cohort`.
    times
        Where to predict.
    landmark
        When the subjects are alive and well; by default, at their last score. One whose own
        outcome shows an event by a given landmark has no forecast.
    covariates
        Any time-varying columns at those times, each as a value or as a function of time.
    by_level
        Give the probability of each level of the discrete markers, and of any floor or ceiling,
        as ``level`` and ``probability`` in place of ``mean``.
    **options
        See `Intervals`.

    Returns
    -------
    pandas.DataFrame
        ``id``, ``time``, ``marker`` if there are several, ``mean``, ``lower``, ``upper`` and
        ``extrapolated``. The interval is for the mean, and not for a single score.
    """
    mixture = mixture_of(fit)
    inputs.require_markers(mixture)
    if by_level:
        levels.require_levels(mixture)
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
    subject = subject.repeat(len(mixture.model.links))
    time = table["time"].to_numpy()
    source = _at_times(mixture, cohort.subject_source.take(subject), time, covariates or {})
    chosen = mixture.covariates & set(covariates or {})
    refuse_chosen_codes(fit, source, chosen)
    rows = history_rows(mixture, cohort, scores).take(subject)
    if mixture.exits:
        rows = rows.having(events=Histories(fit).healthy(well[subject]))

    marks = extrapolation.unseen_histories(fit, cohort, scores, subject, rows.count)
    marks |= extrapolation.unseen_covariates(fit.sample.seen, source, chosen)
    marks |= extrapolation.unseen_by_own_class(
        fit, lambda seen: extrapolation.unseen_visits(seen, marker, time), rows
    )

    rows = rows.having(asked=Target(target_visits(mixture, source, time, marker)))
    if mixture.rule.has_kinks:  # and so one at the visit that is predicted
        rows = rows.having(jump=by_row(time.clip(1e-300)))
    if by_level:
        table, place = levels.by_level(fit, table, rows, marker, options)
        subject, marks = subject[place], marks[place]
    else:
        table = tidy(table, "mean", scores_of(fit, AVERAGED, rows, marker, options))
    if landmark is not None and mixture.exits:
        estimates = table.columns[-len(Estimates._fields) :]
        values = table[estimates].to_numpy(copy=True)
        had_event = ~inputs.is_after(first_event, well)[subject]
        new_subjects.blank_after_events(values.T, had_event, cohort.ids[subject])
        table[estimates] = values
    return table.assign(extrapolated=marks)


def scores_of(
    fit: Result,
    quantity: Quantity,
    rows: Rows,
    marker: np.ndarray,
    options: Mapping[str, object],
    *,
    by_visit: bool = False,
    finer: float = 0,
) -> Estimates:
    """`evaluate` for expected scores, whose limits stay in their marker's range."""
    measurement = fit.mixture.measurement
    rules = tuple(score_rule(link, measurement.facts[x]) for x, link in measurement.links.items())
    low, high = np.transpose([measurement.bounds(name) for name in measurement.links])[:, marker]
    rows, bounds = rows.having(shared=rules), Bounds(low, high)
    means = evaluate(fit, quantity, rows, options, bounds, by_visit=by_visit, finer=finer)
    has_open_end = np.isinf(low) | np.isinf(high)
    if fit.converged and np.isnan(means.value[:, has_open_end]).any():
        warn(
            "Some mean scores are blank: the link's curve levels off, and no finite score has "
            "the latent values beyond it. Give the link both its `stated_bounds`.",
            stacklevel=4,
        )
    return means


def _averaged(engine: Engine) -> Array:
    """Over the state, given any scores and events in the block."""
    target: Target = engine.block.asked
    components = target.components(engine)
    return expected_scores(engine, components, target.visits, engine.block.shared)[:, 0]


def _each_class(engine: Engine) -> Array:
    visits = engine.block.asked.visits
    return expected_scores(engine, engine.prior(), visits, engine.block.shared, by_class=True)


AVERAGED = Quantity(_averaged)
EACH_CLASS = Quantity(_each_class)


def _for_each_marker(mixture: Mixture, table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The table with a row for each marker, and each row's marker."""
    names = list(mixture.model.links)
    marker = np.tile(np.arange(len(names)), len(table))
    if len(names) == 1:
        return table.reset_index(drop=True), marker
    return inputs.crossed(table, marker=names), marker


def _at_times(
    mixture: Mixture, subjects: Source, time: np.ndarray, given: Mapping[str, object]
) -> Source:
    """The subjects' columns at other times."""
    columns = {str(mixture.columns.time): time, **given}

    def column(name: str) -> pd.Series:
        if name in columns:
            value = columns[name]
            return pd.Series(value(time) if callable(value) else value, range(len(time)), name=name)
        if name in mixture.time_varying:
            raise DataError(f"The column {name!r} varies in time. Give it in covariates=.")
        return subjects.column(name)

    return Source(column, subjects.ids)
