"""Signs that times do not mean what the model would take them to mean."""

import numpy as np
import pandas as pd

from jmjax.data.codes import Range
from jmjax.data.outcomes import Events
from jmjax.errors import DataError

LEAST_SUBJECTS = 10  # with fewer, a pattern may be chance
OTHER_UNIT = 6.0  # the nearest units, years and months or weeks and days, differ by more
OTHER_ORIGIN = 3.0  # ages are at least this many times the years of a study


def check_one_scale(name: str, times: np.ndarray, owner: np.ndarray, events: Events) -> None:
    """Refuse visits, in the column `name`, that are plainly not on the outcome's time scale."""
    span = pd.Series(times).groupby(owner).agg(["min", "max"]).dropna()
    events = events.take(span.index.to_numpy())
    first, last = span["min"].to_numpy(), span["max"].to_numpy()
    if not len(span) or not (_other_origin(first, last, events) or _other_unit(last, events)):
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


def _other_unit(last: np.ndarray, events: Events) -> bool:
    """Whether one side is in years, say, and the other in months or days."""
    visited, followed = last - events.entry, events.end - events.entry
    usable = (visited > 0) & (followed > 0)
    if usable.sum() < LEAST_SUBJECTS:
        return False
    visited, followed = visited[usable], followed[usable]
    # Visits may go on long after an event, so only the longest follow-up tells.
    if np.median(visited) > OTHER_UNIT * np.quantile(followed, 0.75):
        return True
    # A short run of visits before a long follow-up is a real design, but in it the last visit
    # does not move with the end.
    if np.quantile(visited / followed, 0.95) > 1 / OTHER_UNIT:
        return False
    ranks = pd.DataFrame({"visited": visited, "followed": followed}).corr("spearman")
    return bool(ranks.iloc[0, 1] > 0.5)


def check_entry_not_forgotten(times: np.ndarray, owner: np.ndarray, events: Events) -> None:
    """Refuse an outcome with no entry, if nobody is seen until long after time 0."""
    if len(events.end) < LEAST_SUBJECTS:
        return
    first_seen = events.last_healthy.copy()
    np.fmin.at(first_seen, owner, times)
    earliest, latest = first_seen.min(), events.end.max()
    usual_span = np.median(events.end - first_seen)
    longer_than_seen = len(times) > 0 and 0 < usual_span < earliest and earliest > latest / 10
    if earliest > latest / OTHER_ORIGIN or longer_than_seen:
        raise DataError(
            f"Nobody is seen before {earliest:g}, yet with no entry everyone counts as at risk "
            "from time 0, which would make the hazards too low. Give the outcome the column of "
            "entry times, as in entry='age_at_entry', or entry=0 if everyone was followed from 0."
        )


def check_model_scale(what: str, times: np.ndarray, seen: Range, remedy: str) -> None:
    """Refuse new times of which most are plainly not on the training data's scale."""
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
