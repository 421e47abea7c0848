"""Who is in a simulated study, and when they are due to be seen, before anything happens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import ModelError


class Plan(NamedTuple):
    """By subject: covariates, entry and the end of follow-up. By visit: subject and time."""

    subjects: pd.DataFrame
    entry: np.ndarray
    end: np.ndarray
    owner: np.ndarray
    time: np.ndarray
    visits: pd.DataFrame  # any columns that vary in time

    def take(self, kept: np.ndarray) -> "Plan":
        """The plan for the subjects where `kept` is true."""
        due = kept[self.owner]
        return Plan(
            self.subjects[kept].reset_index(drop=True),
            self.entry[kept],
            self.end[kept],
            (np.cumsum(kept) - 1)[self.owner[due]],
            self.time[due],
            self.visits[due].reset_index(drop=True),
        )


def on_schedule(
    subjects: pd.DataFrame,
    entry: np.ndarray,
    schedule: Sequence[float],
    dropout: float | Sequence[float],
    follow_up: float | None,
    random: np.random.Generator,
) -> Plan:
    """Visits at set times after entry. Without `follow_up`, the last one attended is the end."""
    offsets, leaving = np.asarray(schedule, float), np.asarray(dropout, float)
    if offsets.ndim != 1 or not len(offsets) or (np.diff(offsets) <= 0).any() or offsets[0] < 0:
        raise ModelError(f"schedule must be increasing times since entry, not {schedule!r}.")
    if leaving.shape not in ((), (len(offsets) - 1,)) or ((leaving < 0) | (leaving > 1)).any():
        raise ModelError("dropout must be one probability, or one for each visit but the last.")
    if follow_up is not None and follow_up < offsets[-1]:
        raise ModelError(f"follow_up={follow_up} ends before the last visit, at {offsets[-1]:g}.")
    stays = random.random((len(entry), len(offsets) - 1)) >= leaving
    attends = np.c_[np.ones(len(entry), bool), stays].cumprod(1).astype(bool)
    owner, visit = np.nonzero(attends)
    end = entry + (offsets[attends.sum(1) - 1] if follow_up is None else follow_up)
    time = entry[owner] + offsets[visit]
    return Plan(subjects, entry, end, owner, time, pd.DataFrame(index=range(len(owner))))


def like(cohort: Cohort, varying: list[str], random: np.random.Generator) -> Plan:
    """A cohort's own subjects and visits, carried on past the events that cut them short.

    Those subjects' follow-up is drawn from the censored ones' who were followed for longer.
    Visits go on at the usual spacing, unless the model needs `varying` columns at them.
    """
    own = pd.DataFrame({name: cohort.by_visit(name) for name in varying}, range(len(cohort.times)))
    seen = ~np.isnan(cohort.times)
    owner, time, own = cohort.owner[seen], cohort.times[seen], own[seen].reset_index(drop=True)
    if cohort.events is None:
        return Plan(
            cohort.subjects, np.zeros(len(cohort)), np.full(len(cohort), np.inf), owner, time, own
        )

    events = cohort.events
    interval = hasattr(cohort.columns.outcome, "last_healthy")
    cut_short = events.died if interval else events.cause > 0
    end = events.entry + _beyond(events.end - events.entry, cut_short, random)
    end = np.where(cut_short, np.maximum(end, events.end), events.end)
    if interval:  # visits that led to a diagnosis, or to none, need not have a score
        known = np.r_[
            events.last_healthy, np.where(events.cause == 1, events.left, events.last_healthy)
        ]
        extra_owner, extra_time = np.tile(np.arange(len(cohort)), 2), known
    else:
        extra_owner, extra_time = owner[:0], time[:0]
    gaps = np.diff(time)[np.diff(owner) == 0]
    if interval and not len(gaps):
        gaps = (events.left - events.last_healthy)[events.cause == 1]
    if varying or not len(gaps) or np.median(gaps) <= 0:
        if varying:
            return Plan(cohort.subjects, events.entry, end, owner, time, own)
        gaps = np.array([np.inf])

    last, gap = events.entry.copy(), np.median(gaps)
    np.maximum.at(last, np.r_[owner, extra_owner], np.r_[time, extra_time])
    # Someone who had long stopped coming before the event would not have come back.
    interrupted = (cut_short | (events.cause > 0)) & (events.left - last < 1.5 * gap)
    more = np.where(interrupted, (end - last) // gap, 0).astype(int)
    added = np.repeat(np.arange(len(cohort)), more)
    steps = np.arange(len(added)) - (more.cumsum() - more)[added] + 1
    pairs = np.c_[
        np.r_[owner, extra_owner, added], np.r_[time, extra_time, last[added] + gap * steps]
    ]
    owner, time = np.unique(pairs, axis=0).T
    return Plan(
        cohort.subjects,
        events.entry,
        end,
        owner.astype(int),
        time,
        pd.DataFrame(index=range(len(time))),
    )


def _beyond(lengths: np.ndarray, cut_short: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draws from the Kaplan-Meier curve of censoring, given that it is past each length."""
    order = np.argsort(lengths, kind="stable")
    staying = np.cumprod(1 - ~cut_short[order] / np.arange(len(order), 0, -1))
    target = staying[np.argsort(order)] * random.random(len(order))
    return lengths[order][np.searchsorted(-staying, -target).clip(max=len(order) - 1)]
