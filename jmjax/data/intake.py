"""The steps from linked tables to a cohort's records: read, check, and leave out who must go."""

from dataclasses import replace

import numpy as np

from jmjax.data.codes import Genuine, codes_among, refuse_codes
from jmjax.data.columns import complete, indicator, numbers, refuse, snapped
from jmjax.data.elapsed import count_years
from jmjax.data.outcomes import Events, IllnessDeath, Outcome, RightCensored
from jmjax.data.records import Records, Step
from jmjax.data.roles import Columns
from jmjax.data.tables import Tables
from jmjax.data.time_scales import check_one_scale


def read_times(tables: Tables, columns: Columns) -> Records:
    """Sort the visits in time, and find the columns that are constant within subjects."""
    if columns.time_zero is not None:
        timed = [] if columns.time is None or tables.visits.empty else [columns.time]
        if columns.outcome is not None:
            timed += columns.outcome.time_columns
        count_years(tables, columns.time_zero, timed, columns.day_first)
    given = Step("given", len(tables.ids), len(tables.owner))
    records = Records(tables, np.zeros(0), np.zeros(len(tables.ids), bool), (given,))
    if tables.visits.empty:
        return records

    time = columns.time
    times = numbers(tables.visits[time], tables.visit_ids)
    _refuse_time_codes(str(time), times, tables.visit_ids, columns.genuine)
    if tables.visits[time].dtype.kind not in "iuf":  # or a formula would see categories
        tables.visits[time] = times
    order = np.lexsort((times, tables.owner))
    visits = tables.visits.iloc[order].reset_index(drop=True)
    tables = tables._replace(visits=visits, owner=tables.owner[order])
    times = times[order]
    refuse(
        (np.diff(tables.owner) == 0) & (np.diff(times) == 0),
        tables.visit_ids[1:],
        f"The same visit is there twice: two rows have one {time!r}",
        "Keep one row for each visit, with a column for each marker.",
    )
    return replace(records, tables=tables.with_constants(), times=times)


def drop_missing(records: Records, name: str, columns: Columns) -> Records:
    """Leave out the visits that lack a value, or the subjects if it is one of theirs."""
    summary = records.tables.summary(name)
    is_gap = records.tables.by_visit(name).isna().to_numpy()
    varies = name == columns.time or (summary.disagrees & ~is_gap).any()
    subjects = None if varies else summary.values.isna().to_numpy()
    records = records.without(f"missing {name}", subjects=subjects, visits=is_gap)
    if summary.disagrees.any():  # what is left of the column may be constant
        records = replace(records, tables=records.tables.with_constants())
    return records


def read_events(
    records: Records, outcome: Outcome, columns: Columns, keep_late_scores: bool
) -> Records:
    """Read the outcome, and leave out the subjects and visits that no model can use."""
    # Before the rules below, which would leave out a diagnosis at -9 as an earlier illness.
    _refuse_outcome_codes(records.tables, outcome, columns.genuine)
    events, is_prevalent = outcome.read(records.tables.by_subject, records.tables.ids)
    is_censored = (events.cause == 0) & ~events.died
    is_unfollowed = events.end == events.entry
    exclusions = {
        "ill at or before entry": is_prevalent,
        "censored at entry": is_unfollowed & is_censored,
        # Some baselines have no density at time 0, and every model must see the same subjects.
        "dead at time 0": is_unfollowed & (events.end == 0),
    }
    records = replace(records, events=events)
    is_kept = np.ones(len(is_prevalent), bool)
    for reason, is_excluded in exclusions.items():
        records = records.without(reason, subjects=is_excluded[is_kept])
        is_kept &= ~is_excluded
    events = events.take(is_kept)

    time = str(columns.time)
    if columns.genuine.get(time) is not True:
        check_one_scale(time, records.times, records.tables.owner, events)
    return records if keep_late_scores else _without_late_visits(records, outcome, events)


def read_weights(records: Records, name: str) -> Records:
    """Read a column of sampling weights or of counts."""
    ids = records.tables.ids
    weights = numbers(complete(records.tables.by_subject(name), ids), ids)
    problem = f"Column {name!r} has a weight that is not positive"
    refuse(weights <= 0, ids, problem, "Remove those subjects instead.")
    return replace(records, weights=weights)


def _without_late_visits(records: Records, outcome: Outcome, events: Events) -> Records:
    owner = records.tables.owner
    left = events.left[owner]
    times = snapped(records.times, left)
    is_late = times > left
    if isinstance(outcome, RightCensored):
        # A case who was seen at the time of the event has kept the diagnosis visit.
        seen_then = np.bincount(owner, times == left, len(events.left)) > 0
        seen_later = np.bincount(owner, is_late, len(events.left)) > 0
        records = replace(records, has_visit_cut_off=(events.cause > 0) & seen_later & ~seen_then)
    return records.without("visit after diagnosis or end of follow-up", visits=is_late)


def _refuse_outcome_codes(tables: Tables, outcome: Outcome, genuine: Genuine) -> None:
    for name in outcome.time_columns:
        times = numbers(tables.by_subject(name), tables.ids)
        if isinstance(outcome, IllnessDeath) and name == outcome.diagnosis and outcome.ill:
            is_ill = indicator(tables.by_subject(outcome.ill), tables.ids)
            times = np.where(is_ill, times, np.nan)
        _refuse_time_codes(name, times, tables.ids, genuine)


def _refuse_time_codes(name: str, times: np.ndarray, ids: np.ndarray, genuine: Genuine) -> None:
    refuse_codes(name, times, ids, genuine, codes_among(times, short_codes=False))
