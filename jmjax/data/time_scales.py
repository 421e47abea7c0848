"""Signs that times do not mean what the model would take them to mean."""

import numpy as np
import pandas as pd

from jmjax.data.codes import Range
from jmjax.data.events import Events
from jmjax.errors import DataError

LEAST_SUBJECTS = 10  # with fewer, a pattern may be chance
OTHER_UNIT = 6.0  # the nearest units, years and months or weeks and days, differ by more
OTHER_ORIGIN = 3.0  # ages are at least this many times the years of a study
MANY = 0.2
MOST = 0.75
NEARLY_ALL = 0.95
LEAST_TO_CORRELATE = 30  # subjects, for a correlation to be more than chance
CORRELATED = 0.5  # the rank correlation of times that move together


def check_one_scale(name: str, times: np.ndarray, owner: np.ndarray, events: Events) -> None:
    """Refuse visits that are plainly not on the outcome's time scale.

    Parameters
    ----------
    name
        The visits' column of times.
    times, owner
        Each visit's time, and its subject's position.
    events
        Each subject's.
    """
    span = pd.Series(times).groupby(owner).agg(["min", "max"]).dropna()
    if span.empty:
        return
    events = events.take(span.index.to_numpy())
    first = span["min"].to_numpy()
    last = span["max"].to_numpy()
    if not (
        _other_origin(first, last, events)
        or _visits_start_after_end(first, last, events)
        or _visits_count_from_entry(first, last, events)
        or _other_unit(last, events)
    ):
        return
    raise DataError(
        f"The visits and the outcome seem to be on two time scales: {name!r} runs from "
        f"{first.min():g} to {last.max():g}, and follow-up from {events.entry.min():g} to "
        f"{events.end.max():g}. Put both on one scale and in one unit, such as age in years. If "
        f"they are, say so with Cohort(genuine={{{name!r}: True}})."
    )


def _other_origin(first: np.ndarray, last: np.ndarray, events: Events) -> bool:
    """Whether one side counts from birth or the calendar, and the other from entry."""
    followed = events.end - events.entry
    all_after = first > OTHER_ORIGIN * np.maximum(events.end, 0)
    all_before = (events.entry > OTHER_ORIGIN * np.abs(last)) & (events.entry - last > followed)
    if (all_after & (first > events.end)).mean() > 0.5 or all_before.mean() > 0.5:
        return True
    # With no entry column, ages at the end show as a long stretch in which nobody leaves.
    nobody_leaves = events.end.min() > events.end.max() / OTHER_ORIGIN
    long_after = 0 < OTHER_ORIGIN * last.max() < events.end.min()
    return len(last) >= LEAST_SUBJECTS and nobody_leaves and long_after and np.ptp(events.end) > 0


def _visits_start_after_end(first: np.ndarray, last: np.ndarray, events: Events) -> bool:
    """Whether visits are at young ages, say, and the outcome in years since entry."""
    if len(first) >= LEAST_SUBJECTS and (first > events.end).mean() > MOST:
        return True
    # Visits that last as long as follow-up stop with it, so many cannot lie wholly after it.
    wholly_after = (first > events.end) & (last > first)
    if len(first) < LEAST_TO_CORRELATE or wholly_after.mean() < MANY:
        return False
    return _rank_correlation(last - first, events.end - events.entry) > CORRELATED


def _visits_count_from_entry(first: np.ndarray, last: np.ndarray, events: Events) -> bool:
    """Whether the outcome is at young ages, say, and visits in years since entry.

    The last visit then moves with the length of follow-up, and never passes it.
    """
    followed = events.end - events.entry
    if len(last) < LEAST_TO_CORRELATE or (first < events.entry).mean() < MOST:
        return False
    if (last <= followed + 1e-6 * np.abs(events.end)).mean() < NEARLY_ALL:  # with rounding
        return False
    # A short wait for entry hardly changes the time from the last visit to the end.
    entry_matters = np.median(events.entry) > np.median(followed - last)
    return bool(entry_matters) and _rank_correlation(last, followed) > CORRELATED


def _other_unit(last: np.ndarray, events: Events) -> bool:
    """Whether one side is in years, say, and the other in months or days."""
    visited = last - events.entry
    followed = events.end - events.entry
    usable = (visited > 0) & (followed > 0)
    if usable.sum() < LEAST_SUBJECTS:
        return False
    visited = visited[usable]
    followed = followed[usable]
    # Visits may go on long after an event, so only the longest follow-up tells.
    if np.median(visited) > OTHER_UNIT * np.quantile(followed, MOST):
        return True
    # A short run of visits before a long follow-up is a real design, but in it the last visit
    # does not move with the end.
    if np.quantile(visited / followed, NEARLY_ALL) > 1 / OTHER_UNIT:
        return False
    return _rank_correlation(visited, followed) > CORRELATED


def _rank_correlation(one: np.ndarray, other: np.ndarray) -> float:
    """Spearman's, or NaN if either is constant."""
    return float(pd.DataFrame({"one": one, "other": other}).corr("spearman").iloc[0, 1])


def check_entry_not_forgotten(times: np.ndarray, owner: np.ndarray, events: Events) -> None:
    """Refuse an outcome with no entry, if nobody is seen until long after time 0.

    Parameters
    ----------
    times, owner
        Each visit's time, and its subject's position.
    events
        Each subject's.
    """
    if len(events.end) < LEAST_SUBJECTS:
        return
    first_seen = events.last_healthy.copy()
    np.fmin.at(first_seen, owner, times)
    earliest = first_seen.min()
    latest = events.end.max()
    usual_span = np.median(events.end - first_seen)
    longer_than_seen = len(times) > 0 and 0 < usual_span < earliest and earliest > latest / 10
    if earliest > latest / OTHER_ORIGIN or longer_than_seen:
        raise DataError(
            f"Nobody is seen before {earliest:g}, yet with no entry everyone counts as at risk "
            "from time 0, which would make the hazards too low. Give the outcome the column of "
            "entry times, as in entry='age_at_entry', or entry=0 if everyone was followed from 0."
        )


def check_model_scale(what: str, times: np.ndarray, seen: Range, remedy: str) -> None:
    """Refuse new times of which most are plainly not on the training data's scale.

    Parameters
    ----------
    what, remedy
        The words that start the error, and the sentence that ends it.
    times
        NaN where missing.
    seen
        The range of the training data's times.
    """
    times = times[~np.isnan(times)]
    if seen.low <= 0:
        times = times[times != 0]  # which is the same in every unit
    reach = (OTHER_ORIGIN - 1) * max(seen.width, abs(seen.high))
    floor = seen.low / OTHER_ORIGIN if seen.low > seen.width / 2 else seen.low - reach
    foreign = (times > seen.high + reach) | (times < floor)
    if foreign.any() and foreign.mean() >= 0.5:
        raise DataError(
            f"{what} seems to be on another time scale than the model: it runs from "
            f"{times.min():g} to {times.max():g}, and the model's data from {seen.low:g} to "
            f"{seen.high:g}. {remedy}"
        )
