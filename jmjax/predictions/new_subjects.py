"""Tables of subjects to predict for: read as the training data were, and checked against them."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine, Range, codes_among, codes_beyond, refuse_codes
from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import as_pandas, complete, numbers
from jmjax.data.dates import parse_dates
from jmjax.data.names import respelt
from jmjax.data.tables import DAYS_IN_A_YEAR
from jmjax.data.time_scales import check_model_scale
from jmjax.engine.blocks import Rows
from jmjax.errors import DataError, first_few, warn
from jmjax.models.binding import measured_values
from jmjax.models.markers import model_scores
from jmjax.models.mixture import Mixture
from jmjax.models.rows import cohort_rows, history_rows
from jmjax.predictions.inputs import is_after
from jmjax.results.base import Result

Subjects: TypeAlias = pd.DataFrame | Cohort
FIRST_COMPACT_DATE = 10_000_101  # numbers from here on are dates written as YYYYMMDD


def as_cohort(
    fit: Result,
    data: Subjects,
    subjects: pd.DataFrame | None = None,
    day_first: bool | None = None,
    genuine: Genuine | None = None,
) -> Cohort:
    """A cohort as it is, or a table of visits read as the training data were, with no outcome."""
    if isinstance(data, Cohort) and data is fit.cohort:
        return data
    if isinstance(data, Cohort):
        cohort, vouched = data, vouched_for(fit, data.columns.genuine)
    else:
        vouched = vouched_for(fit, genuine or {})
        cohort = _read(fit.mixture, as_pandas(data), subjects, day_first, vouched)
    time, seen = str(cohort.columns.time), Range(*fit.sample.time_range)
    if vouched.get(time) is not True:
        remedy = "Give the times in the model's unit, and from its origin."
        codes = codes_beyond(cohort.times, seen, plain_only=True)
        refuse_codes(time, cohort.times, cohort.ids[cohort.owner], vouched, codes)
        check_model_scale(f"Column {time!r}", cohort.times, seen, remedy)
    return cohort


def vouched_for(fit: Result, genuine: Genuine) -> Genuine:
    """The values vouched for, at the fit or now. A whole column was so only in the fit's data."""
    listed = {name: x for name, x in fit.mixture.columns.genuine.items() if x is not True}
    return listed | dict(genuine)


def _read(
    mixture: Mixture,
    table: pd.DataFrame,
    subjects: pd.DataFrame | None,
    day_first: bool | None,
    genuine: Genuine,
) -> Cohort:
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"Expected a table of visits or a Cohort, not {type(table).__name__}.")
    columns, markers = mixture.columns, list(mixture.model.links)
    table = respelt(table, [*columns.names, *markers, *mixture.covariates])
    absent = [name for name in markers if name not in table]
    if 0 < len(absent) < len(markers):
        warn(f"There is no column {absent[0]!r}, so it counts as missing.", stacklevel=4)
        table = table.assign(**dict.fromkeys(absent, np.nan))
    if not markers and columns.time not in table:
        return Cohort(subjects=table, id=columns.id, genuine=genuine)
    counted = columns.time in table and _is_counted(table[columns.time])
    return Cohort(
        table,
        subjects,
        id=columns.id,
        time=columns.time,
        time_zero=None if counted else columns.time_zero,
        day_first=columns.day_first if day_first is None else day_first,
        # A few patients' times say less of what is a code than the training data's range does.
        genuine={**genuine, str(columns.time): True},
    )


def _is_counted(column: pd.Series) -> bool:
    """Whether a column of times holds years already, and not dates."""
    return column.dtype.kind in "iuf" and not (column >= FIRST_COMPACT_DATE).all()


def subject_times(mixture: Mixture, cohort: Cohort, name: str) -> np.ndarray:
    """A subject-level column of times, which may hold dates if the training data did."""
    column = complete(cohort.by_subject(name), cohort.ids)
    return _on_time_scale(mixture, cohort, column, np.arange(len(cohort)))


def _on_time_scale(
    mixture: Mixture, cohort: Cohort, column: pd.Series, subject: np.ndarray
) -> np.ndarray:
    zero = mixture.columns.time_zero
    if zero is None or column.isna().all() or _is_counted(column.dropna()):
        return numbers(column, cohort.ids[subject])
    day_first = cohort.columns.day_first
    dates = parse_dates(
        {str(column.name): column, zero: cohort.by_subject(zero)},
        mixture.columns.day_first if day_first is None else day_first,
    )
    elapsed = dates[str(column.name)].to_numpy() - dates[zero].to_numpy()[subject]
    return elapsed / np.timedelta64(1, "D") / DAYS_IN_A_YEAR


def first_events(mixture: Mixture, cohort: Cohort) -> np.ndarray:
    """When each subject fell ill or died, as far as their own columns show; or else infinity."""
    if (events := cohort.events) is not None:
        return np.where((events.cause > 0) | events.died, events.left, np.inf)
    first = np.full(len(cohort), np.inf)
    if (outcome := mixture.columns.outcome) is None:
        return first
    # Row by row, since these columns may be filled in only as each visit comes.
    tables = ((cohort.visits, cohort.owner), (cohort.subjects, np.arange(len(cohort))))
    for table, subject in tables:
        table = respelt(table, mixture.columns.names)
        for name, happened in outcome.recorded_events(table).items():
            if happened.any():
                times = _on_time_scale(mixture, cohort, table[name][happened], subject[happened])
                np.fmin.at(first, subject[happened], times)
    return first


def blank_after_events(values: np.ndarray, had_event: np.ndarray, ids: np.ndarray) -> None:
    """Blank, in place, the ``[..., row]`` predictions for those who are not well at a landmark."""
    values[..., had_event] = np.nan
    if had_event.any():
        who = first_few(ids[had_event])
        warn(f"There is no prediction for those with an event by the landmark: {who}.", 3)


def known_by(fit: Result, cohort: Cohort, limit: np.ndarray) -> tuple[Cohort, Scores]:
    """What was known of each subject at a time, so that nothing later can change a prediction."""
    markers = list(fit.model.links)
    later = is_after(cohort.times, limit[cohort.owner])
    if later.any() and cohort.events is None:
        cohort = _without_later_visits(cohort, markers, later)
    scores = model_scores(fit.model, cohort)
    known = ~is_after(scores.time, limit[scores.subject])
    return cohort, Scores(*(column[known] for column in scores))


def _without_later_visits(cohort: Cohort, markers: list[str], later: np.ndarray) -> Cohort:
    """A subject's first row stays, with no scores, for the covariates."""
    columns, visits = cohort.columns, respelt(cohort.visits, markers).copy()
    for name in set(markers) & set(visits):
        visits[name] = visits[name].where(~later)
    repeated = [name for name in cohort.visits if name != columns.id]
    first = np.diff(cohort.owner, prepend=-1) > 0
    return Cohort(
        visits[first | ~later],
        cohort.subjects.drop(columns=repeated, errors="ignore"),
        id=columns.id,
        time=columns.time,
        genuine={**columns.genuine, str(columns.time): True},
    )


def refuse_new_codes(fit: Result, cohort: Cohort, scores: Scores) -> None:
    """Refuse codes for missing among new scores and covariates."""
    ranges, genuine = fit.sample.seen.values, vouched_for(fit, cohort.columns.genuine)
    for name, values, subject in measured_values(fit.mixture, cohort, scores):
        codes = codes_beyond(values, ranges[name]) if name in ranges else codes_among(values)
        refuse_codes(name, values, cohort.ids[subject], genuine, codes)


def all_data(fit: Result, data: Subjects | None) -> tuple[Cohort, Rows]:
    """The subjects' scores and, from a cohort that has them, their events."""
    mixture = fit.mixture
    cohort = fit.training_cohort() if data is None else as_cohort(fit, data)
    if cohort is not fit.cohort:
        refuse_new_codes(fit, cohort, model_scores(mixture.model, cohort))
    rows_of = history_rows if cohort.events is None else cohort_rows
    return cohort, rows_of(mixture, cohort)
