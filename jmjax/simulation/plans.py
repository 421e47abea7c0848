"""Who is in a simulated study, and when they are due to be seen, before anything happens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.data.events import Events
from jmjax.data.outcomes import IllnessDeath
from jmjax.errors import ModelError

LONGEST_ABSENCE = 1.5  # in usual gaps between visits; someone away for longer has left


class Plan(NamedTuple):
    """A study's design.

    Attributes
    ----------
    subjects, entry, end
        By subject: the covariates, and the start and end of follow-up.
    owner, time, visits
        By visit: its subject's position, its time, and any columns that vary in time.
    """

    subjects: pd.DataFrame
    entry: np.ndarray
    end: np.ndarray
    owner: np.ndarray
    time: np.ndarray
    visits: pd.DataFrame

    def take(self, kept: np.ndarray) -> "Plan":
        """Choose some subjects.

        Parameters
        ----------
        kept
            True or false for each subject.

        Returns
        -------
        Plan
            Theirs.
        """
        is_due = kept[self.owner]
        new_position = np.cumsum(kept) - 1
        return Plan(
            subjects=self.subjects[kept].reset_index(drop=True),
            entry=self.entry[kept],
            end=self.end[kept],
            owner=new_position[self.owner[is_due]],
            time=self.time[is_due],
            visits=self.visits[is_due].reset_index(drop=True),
        )


class _Visits(NamedTuple):
    owner: np.ndarray
    time: np.ndarray

    def joined(self, other: "_Visits") -> "_Visits":
        return _Visits(np.r_[self.owner, other.owner], np.r_[self.time, other.time])

    def distinct(self) -> "_Visits":
        """Each once, in order of subject and time."""
        pairs = np.unique(np.column_stack(self), axis=0)
        return _Visits(owner=pairs[:, 0].astype(int), time=pairs[:, 1])


def on_schedule(
    subjects: pd.DataFrame,
    entry: np.ndarray,
    schedule: Sequence[float],
    dropout: float | Sequence[float],
    follow_up: float | None,
    random: np.random.Generator,
) -> Plan:
    """Visits at set times after entry.

    Parameters
    ----------
    subjects, entry
        Each subject's covariates and time of entry.
    schedule
        The visits' times since entry.
    dropout
        The probability of leaving after each visit but the last.
    follow_up
        For how long events are known. If None, until the last visit attended.
    random
        Decides who leaves when.

    Returns
    -------
    Plan
    """
    offsets = np.asarray(schedule, float)
    leaving = np.asarray(dropout, float)
    if offsets.ndim != 1 or not len(offsets) or (np.diff(offsets) <= 0).any() or offsets[0] < 0:
        raise ModelError(f"schedule must be increasing times since entry, not {schedule!r}.")
    n_gaps = len(offsets) - 1
    if leaving.shape not in ((), (n_gaps,)) or ((leaving < 0) | (leaving > 1)).any():
        raise ModelError("dropout must be one probability, or one for each visit but the last.")
    if follow_up is not None and follow_up < offsets[-1]:
        raise ModelError(f"follow_up={follow_up} ends before the last visit, at {offsets[-1]:g}.")

    stays = random.random((len(entry), n_gaps)) >= leaving
    n_attended = 1 + stays.cumprod(axis=1).sum(axis=1)
    owner, visit = np.nonzero(np.arange(len(offsets)) < n_attended[:, None])
    followed = offsets[n_attended - 1] if follow_up is None else follow_up
    return Plan(
        subjects=subjects,
        entry=entry,
        end=entry + followed,
        owner=owner,
        time=entry[owner] + offsets[visit],
        visits=pd.DataFrame(index=range(len(owner))),
    )


def like(cohort: Cohort, varying: list[str], random: np.random.Generator) -> Plan:
    """A cohort's own subjects and visits, carried on past the events that cut them short.

    Parameters
    ----------
    cohort
        The one to imitate.
    varying
        The columns that the model needs at each visit. If there are any, no visit is added, since
        it would have no values for them. Otherwise visits go on at the usual spacing.
    random
        Draws the follow-up of those cut short, from that of the censored who stayed for longer.

    Returns
    -------
    Plan
    """
    is_timed = ~np.isnan(cohort.times)
    columns = {name: cohort.by_visit(name) for name in varying}
    table = pd.DataFrame(columns, index=range(len(cohort.times)))
    as_seen = Plan(
        subjects=cohort.subjects,
        entry=np.zeros(len(cohort)),
        end=np.full(len(cohort), np.inf),
        owner=cohort.owner[is_timed],
        time=cohort.times[is_timed],
        visits=table[is_timed].reset_index(drop=True),
    )
    events = cohort.events
    if events is None:
        return as_seen

    is_interval_censored = isinstance(cohort.columns.outcome, IllnessDeath)
    cut_short = events.died if is_interval_censored else events.cause > 0
    drawn_end = events.entry + _beyond(events.end - events.entry, cut_short, random)
    end = np.where(cut_short, np.maximum(drawn_end, events.end), events.end)
    plan = as_seen._replace(entry=events.entry, end=end)
    if varying:
        return plan

    visits = _Visits(plan.owner, plan.time)
    gap = _usual_gap(visits, events, is_interval_censored)
    if is_interval_censored:
        visits = visits.joined(_examinations(events))
    had_event = cut_short | (events.cause > 0)
    visits = visits.joined(_continued(visits, events, had_event, end=end, gap=gap)).distinct()
    no_columns = pd.DataFrame(index=range(len(visits.time)))
    return plan._replace(owner=visits.owner, time=visits.time, visits=no_columns)


def _usual_gap(visits: _Visits, events: Events, is_interval_censored: bool) -> float:
    """The median time between a subject's visits, or infinity if nobody came twice."""
    same_subject = np.diff(visits.owner) == 0
    gaps = np.diff(visits.time)[same_subject]
    if is_interval_censored and not len(gaps):
        gaps = (events.left - events.last_healthy)[events.cause == 1]
    median = np.median(gaps) if len(gaps) else 0.0
    return float(median) if median > 0 else np.inf


def _examinations(events: Events) -> _Visits:
    """The visits that led to a diagnosis, or to none. They need not have a score."""
    everyone = np.arange(len(events.entry))
    diagnosed = np.flatnonzero(events.cause == 1)
    last_healthy = _Visits(everyone, events.last_healthy)
    return last_healthy.joined(_Visits(diagnosed, events.left[diagnosed]))


def _continued(
    visits: _Visits, events: Events, had_event: np.ndarray, *, end: np.ndarray, gap: float
) -> _Visits:
    """The visits that those with an event would have gone on to have, `gap` apart until `end`."""
    last = events.entry.copy()
    np.maximum.at(last, visits.owner, visits.time)
    # Someone who had long stopped coming before the event would not have come back.
    was_interrupted = had_event & (events.left - last < LONGEST_ABSENCE * gap)
    time_left = (end - last).clip(min=0)  # a late score may lie past the end
    n_added = np.where(was_interrupted, time_left // gap, 0).astype(int)

    owner = np.repeat(np.arange(len(last)), n_added)
    first_added = n_added.cumsum() - n_added
    n_gaps = 1 + np.arange(len(owner)) - first_added[owner]
    return _Visits(owner, last[owner] + gap * n_gaps)


def _beyond(lengths: np.ndarray, cut_short: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws from the Kaplan-Meier curve of censoring, given that it is past each length."""
    order = np.argsort(lengths, kind="stable")
    is_censored = ~cut_short[order]
    n_at_risk = np.arange(len(order), 0, -1)
    uncensored = np.cumprod(1 - is_censored / n_at_risk)

    rank = np.argsort(order)
    target = uncensored[rank] * random.random(len(order))
    reached = np.searchsorted(-uncensored, -target).clip(max=len(order) - 1)
    return lengths[order][reached]
