"""The two kinds of outcome: which columns say what happened, and what they must satisfy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from jmjax.data.columns import (
    complete,
    decoded,
    holds,
    indicator,
    meaning,
    numbers,
    refuse,
    snapped,
)
from jmjax.data.events import Episodes, Events
from jmjax.errors import DataError, ModelError

ONSET = "onset"
DEATH = "death"
DEATH_AFTER_ONSET = "death_after_onset"
_LEAST_SUBJECTS = 10  # with fewer, a pattern may be chance
_NEARLY_ALL = 0.9

StatusCode = str | float | bool
Lookup = Callable[[str], pd.Series]


@dataclass(frozen=True)
class RightCensored:
    """One event time for each subject, perhaps with competing causes and delayed entry.

    Parameters
    ----------
    end
        Column with the time of the event, or of censoring.
    status
        Column with one of the codes in `causes` or `censored`: numbers, booleans or text.
    entry
        Column with the time of entry, or one time for everyone. With 0 or none, everyone is at
        risk from time 0, or from a baseline's first knot if that is later.
    causes
        Names by status code. Those who had any cause but ``"death"`` by entry are left out.
    censored
        The status code of the censored, or a list of them.
    """

    end: str
    status: str
    entry: str | float | None = None
    causes: Mapping[StatusCode, str] = field(default_factory=lambda: {1: ONSET})
    censored: Any = (0,)  # one code or several, which become a tuple

    def __post_init__(self) -> None:
        censored = tuple(self.censored) if is_list_like(self.censored) else (self.censored,)
        causes = self.causes if isinstance(self.causes, Mapping) else {}
        names = list(causes.values())
        codes = [*censored, *causes]
        if (
            not (names and censored and all(isinstance(name, str) for name in names))
            or len(set(names)) < len(names)
            or len(set(map(meaning, codes))) < len(codes)
        ):
            raise ModelError(
                f"causes must give each status code but censored={self.censored!r} a name of its "
                f"own, as in {{1: 'onset', 2: 'death'}}; got {self.causes!r}."
            )
        if DEATH_AFTER_ONSET in names:
            raise ModelError(f"{DEATH_AFTER_ONSET!r} is not a competing cause: use IllnessDeath.")
        object.__setattr__(self, "causes", dict(self.causes))
        object.__setattr__(self, "censored", censored)

    @property
    def exits(self) -> tuple[str, ...]:
        """The ways to leave the healthy state."""
        return tuple(self.causes.values())

    @property
    def transitions(self) -> tuple[str, ...]:
        """The transitions that need a hazard."""
        return self.exits

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold times."""
        return [name for name in (entry_column(self), self.end) if name is not None]

    @property
    def status_columns(self) -> list[str]:
        """The columns that say what happened."""
        return [self.status]

    def read(self, column: Lookup, ids: np.ndarray) -> tuple[Events, np.ndarray]:
        """Read and check the events.

        Parameters
        ----------
        column, ids
            The subjects' columns by name, and their ids.

        Returns
        -------
        events : Events
            Everyone's.
        prevalent : numpy.ndarray
            True for those already ill at entry.
        """
        entry, end = _entry_and_end(self, column, ids)
        cause_numbers = {code: number for number, code in enumerate(self.causes, 1)}
        cause = decoded(
            column(self.status),
            ids,
            dict.fromkeys(self.censored, 0) | cause_numbers,
            f"The status codes are censored={list(self.censored)} and causes={self.causes}: "
            "correct the value, or name it in one of those.",
        )
        ill = np.array([False, *(name != DEATH for name in self.exits)])[cause]
        prevalent = ill & (end <= entry) & (self.entry is not None or end == 0)
        _in_order(entry, end, ~prevalent, ids, _entry_label(self), self.end)
        return Events(entry, end, end, cause, end, np.zeros(len(end), bool)), prevalent

    def recorded_events(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Find the events that a table shows.

        Parameters
        ----------
        table
            Visits or subjects, which may lack the outcome's columns.

        Returns
        -------
        dict of str to numpy.ndarray
            By column of times, true on the rows where it holds an event's.
        """
        if self.status not in table or self.end not in table:
            return {}
        return {self.end: holds(table[self.status], self.causes)}

    def episodes(self, events: Events) -> dict[str, Episodes]:
        """Find the times at risk.

        Parameters
        ----------
        events
            From `read`.

        Returns
        -------
        dict of str to Episodes
            By transition.
        """
        return {
            name: Episodes(events.entry, events.end, events.cause == cause, events.span)
            for cause, name in enumerate(self.exits, 1)
        }


@dataclass(frozen=True)
class IllnessDeath:
    """Onset that is seen only at visits, and death before or after it.

    Parameters
    ----------
    last_healthy
        Column with the last time seen healthy; the entry time for those never seen again.
    diagnosis
        Column with the time of diagnosis. It equals `last_healthy` where onset is known exactly.
    end
        Column with the time of death, or of the last news.
    died
        Column with 1 for a death at `end`, and otherwise 0.
    entry
        Column with the time of entry, or one time for everyone. With 0 or none, everyone is at
        risk from time 0, or from a baseline's first knot if that is later.
    ill
        Column with 1 for the diagnosed. Without it, they are those with a `diagnosis`.
    """

    last_healthy: str
    diagnosis: str
    end: str
    died: str
    entry: str | float | None = None
    ill: str | None = None

    exits = (ONSET, DEATH)
    transitions = (ONSET, DEATH, DEATH_AFTER_ONSET)

    @property
    def time_columns(self) -> list[str]:
        """The columns that hold times."""
        names = (entry_column(self), self.last_healthy, self.diagnosis, self.end)
        return [name for name in names if name is not None]

    @property
    def status_columns(self) -> list[str]:
        """The columns that say what happened."""
        return [name for name in (self.died, self.ill) if name is not None]

    def read(self, column: Lookup, ids: np.ndarray) -> tuple[Events, np.ndarray]:
        """Read and check the events.

        Parameters
        ----------
        column, ids
            The subjects' columns by name, and their ids.

        Returns
        -------
        events : Events
            Everyone's.
        prevalent : numpy.ndarray
            True for those already ill at entry.
        """
        entry, end = _entry_and_end(self, column, ids)
        healthy = snapped(numbers(column(self.last_healthy), ids), end, entry)
        diagnosis = snapped(numbers(column(self.diagnosis), ids), end, healthy, entry)
        died = indicator(column(self.died), ids)
        ill = ~np.isnan(diagnosis) if self.ill is None else indicator(column(self.ill), ids)
        if self.ill is None:
            self._check_ill_not_forgotten(diagnosis, healthy, end, died)
        problem = f"Column {self.diagnosis!r} is missing though {self.ill!r} is 1"
        refuse(ill & np.isnan(diagnosis), ids, problem, "Fill in the time of diagnosis.")
        prevalent = ill & (diagnosis <= entry) & ~(healthy > entry)
        refuse(
            np.isnan(healthy) & ~prevalent,
            ids,
            f"Column {self.last_healthy!r} is missing",
            "For someone never seen after entry, it is the entry time.",
        )
        start = _entry_label(self)
        _in_order(entry, end, ~prevalent, ids, start, self.end)
        _in_order(entry, healthy, ~prevalent, ids, start, self.last_healthy)
        _in_order(healthy, diagnosis, ill & ~prevalent, ids, self.last_healthy, self.diagnosis)
        _in_order(diagnosis, end, ill, ids, self.diagnosis, self.end)
        _in_order(healthy, end, ~prevalent, ids, self.last_healthy, self.end)
        left = np.where(ill, diagnosis, end)
        return Events(entry, healthy, left, ill.astype(int), end, died), prevalent

    def _check_ill_not_forgotten(
        self, diagnosis: np.ndarray, healthy: np.ndarray, end: np.ndarray, died: np.ndarray
    ) -> None:
        """Many files fill in the healthy's diagnosis with their last news."""
        survivors = ~died if (~died).sum() >= _LEAST_SUBJECTS else np.ones(len(died), bool)
        filled = ~np.isnan(diagnosis[survivors])
        copied = ((diagnosis == healthy) | (diagnosis == end))[survivors]
        if len(filled) >= _LEAST_SUBJECTS and filled.mean() >= _NEARLY_ALL and copied.mean() > 0.5:
            raise DataError(
                f"Column {self.diagnosis!r} is filled in for nearly everyone alive, and mostly "
                f"equals {self.last_healthy!r} or {self.end!r}, so all of them would count as ill. "
                "Name the 0/1 column of the diagnosed, as in IllnessDeath(..., ill='dementia')."
            )

    def recorded_events(self, table: pd.DataFrame) -> dict[str, np.ndarray]:
        """Find the events that a table shows.

        Parameters
        ----------
        table
            Visits or subjects, which may lack the outcome's columns.

        Returns
        -------
        dict of str to numpy.ndarray
            By column of times, true on the rows where it holds an event's.
        """
        found = {}
        if self.diagnosis in table and self.ill is None:
            found[self.diagnosis] = table[self.diagnosis].notna().to_numpy()
        elif self.diagnosis in table and self.ill in table:
            found[self.diagnosis] = holds(table[self.ill], [1])
        if self.end in table and self.died in table:
            found[self.end] = holds(table[self.died], [1])
        return found

    def episodes(self, events: Events) -> dict[str, Episodes]:
        """Find the times at risk, with onset in the middle of its interval.

        Parameters
        ----------
        events
            From `read`.

        Returns
        -------
        dict of str to Episodes
            By transition.
        """
        ill = events.cause == 1
        left = np.where(ill, (events.last_healthy + events.left) / 2, events.end)
        return {
            ONSET: Episodes(events.entry, left, ill, events.span),
            DEATH: Episodes(events.entry, left, events.died & ~ill, events.span),
            DEATH_AFTER_ONSET: Episodes(left[ill], events.end[ill], events.died[ill], events.span),
        }


Outcome = RightCensored | IllnessDeath


def entry_column(outcome: Outcome | None) -> str | None:
    """Find the column of entry times.

    Parameters
    ----------
    outcome
        Of either kind, or none.

    Returns
    -------
    str or None
        Its name, if subjects have their own entry times.
    """
    if outcome is None or isinstance(outcome.entry, float | int | Real):
        return None
    return outcome.entry


def common_entry(outcome: Outcome | None) -> float:
    """Find everyone's time of entry, where there is no column of them.

    Parameters
    ----------
    outcome
        Of either kind, or none.

    Returns
    -------
    float
        The time given as `entry`, or else 0.
    """
    return float(outcome.entry) if outcome is not None and isinstance(outcome.entry, Real) else 0.0


def _entry_label(outcome: Outcome) -> str:
    return entry_column(outcome) or f"time {common_entry(outcome):g}"


def _entry_and_end(
    outcome: Outcome, column: Lookup, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    end = numbers(complete(column(outcome.end), ids), ids)
    name = entry_column(outcome)
    if name is None:
        if not np.isfinite(common_entry(outcome)):
            raise ModelError(f"entry must be a column or a finite time, not {outcome.entry!r}.")
        return np.full(len(end), common_entry(outcome)), end
    entry = numbers(complete(column(name), ids), ids)
    return entry, snapped(end, entry)


def _in_order(
    earlier: np.ndarray,
    later: np.ndarray,
    among: np.ndarray,
    ids: np.ndarray,
    first: str,
    second: str,
) -> None:
    refuse(among & (later < earlier), ids, f"{second!r} is before {first!r}", "Correct the times.")
