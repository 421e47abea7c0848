"""A cohort: checked subjects, their visits and their events."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import complete, differs, numbers, refuse, require
from jmjax.data.dates import parse_dates
from jmjax.data.formulas import Source
from jmjax.data.outcomes import Events, IllnessDeath, Outcome, RightCensored
from jmjax.errors import DataError, ModelError
from jmjax.limits import check_limit

DAYS_IN_A_YEAR = 365.25


@dataclass(frozen=True)
class Columns:
    """Which columns mean what. A fit keeps this, to read new subjects the same way."""

    id: str | None = None
    time: str | None = None
    outcome: Outcome | None = None
    time_zero: str | None = None
    day_first: bool | None = None


class Scores(NamedTuple):
    """Every score that is not missing, by subject and then by time."""

    visit: np.ndarray
    subject: np.ndarray
    time: np.ndarray
    marker: np.ndarray
    value: np.ndarray


class Cohort:
    """Subjects with repeated scores and an outcome, checked and ready for any model.

    Parameters
    ----------
    visits
        One row for each visit. Subject-level columns are repeated there, or given in `subjects`.
    subjects
        One row for each subject, which may include subjects who have no visit.
    id, time
        The columns with the subject's id and the time of the visit.
    outcome
        A `RightCensored` or an `IllnessDeath`, on the same time scale as the visits.
    drop_missing
        Columns in which a missing value leaves the subject out (the visit alone, if the column
        varies in time). Otherwise a missing covariate is an error.
    keep_late_scores
        Keep the visits after the end of follow-up, or after diagnosis.
    weights
        A column of positive subject weights. A weight of 2 counts the subject twice.
    time_zero
        A date column, such as birth. The time columns are then dates too, and become years
        since it.
    day_first
        Whether 01/02/2020 is 1 February, where the dates do not show it.

    Attributes
    ----------
    subjects, visits : pandas.DataFrame
        Those kept, sorted by id and time. The tables given are never changed.
    """

    def __init__(
        self,
        visits: pd.DataFrame | None = None,
        subjects: pd.DataFrame | None = None,
        *,
        id: str | None = None,
        time: str | None = None,
        outcome: Outcome | None = None,
        drop_missing: str | Sequence[str] = (),
        keep_late_scores: bool = False,
        weights: str | None = None,
        time_zero: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        if not isinstance(outcome, RightCensored | IllnessDeath | None):
            raise ModelError(f"outcome must be a RightCensored or an IllnessDeath: {outcome!r}.")
        self.columns = Columns(id, time, outcome, time_zero, day_first)
        self.events: Events | None = None
        self.weights: np.ndarray | None = None
        self._link(visits, subjects)
        self._read_times()
        self._flow = [("given", len(self), len(self.visits))]
        for name in [drop_missing] if isinstance(drop_missing, str) else drop_missing:
            self._drop_missing(name)
        if outcome is not None:
            self._read_events(outcome, keep_late_scores)
        if weights is not None:
            self.weights = numbers(complete(self.by_subject(weights), self.ids), self.ids)
            problem = f"Column {weights!r} has a weight that is not positive"
            refuse(self.weights <= 0, self.ids, problem, "Remove those subjects instead.")
        if not len(self):
            raise DataError(f"No subject is left:\n{self.flow()}")

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Cohort of {len(self):,} subjects and {len(self.visits):,} visits\n{self.flow()}"

    def flow(self) -> pd.DataFrame:
        """Subjects and visits: those given, those left out for each reason, and those kept."""
        steps = [*self._flow, ("kept", len(self), len(self.visits))]
        return pd.DataFrame(steps, columns=["step", "subjects", "visits"]).set_index("step")

    def by_subject(self, name: str) -> pd.Series:
        """A column that has one value for each subject."""
        require(name, [*self.subjects, *self.visits])
        if name in self._varying:
            problem = f"Column {name!r} varies within a subject, or is missing on only some rows"
            remedy = "It must have one value for each subject, the same on every row and table."
            refuse(self._varying[name], self.ids, problem, remedy)
        return self._first_values[name]

    def by_visit(self, name: str) -> pd.Series:
        """A column of either table, with a value for each visit."""
        if name in self.visits and name not in self._in_both:
            return self.visits[name]
        return self.by_subject(name).iloc[self.owner].reset_index(drop=True)

    @property
    def subject_source(self) -> Source:
        """The subjects, for building designs."""
        return Source(self.by_subject, self.ids)

    def visit_source(self, visits: np.ndarray) -> Source:
        """Some visits, for building designs."""
        return Source(self.by_visit, self.ids[self.owner]).take(visits)

    def scores(self, markers: Sequence[str]) -> Scores:
        """The markers' scores, one under another."""
        ids = self.ids[self.owner]
        values = np.reshape(
            [numbers(self.by_visit(x), ids) for x in markers], (len(markers), len(ids))
        )
        visit, marker = np.nonzero(~np.isnan(values.T))
        problem = f"Column {self.columns.time!r} is missing at a visit with a score"
        refuse(np.isnan(self.times[visit]), ids[visit], problem, "Fill in the time.")
        return Scores(visit, self.owner[visit], self.times[visit], marker, values[marker, visit])

    def subset(self, subjects: np.ndarray) -> "Cohort":
        """The cohort of the subjects where a boolean array, in `subjects`' order, is true."""
        chosen = copy.copy(self)
        chosen._flow = list(self._flow)
        chosen._leave_out("not selected", subjects=~np.asarray(subjects, bool))
        return chosen

    def resample(self, subjects: np.ndarray) -> "Cohort":
        """The cohort of the subjects at these positions, repeats included, numbered from 1."""
        counts = np.bincount(self.owner, minlength=len(self))
        first, counts = (counts.cumsum() - counts)[subjects], counts[subjects]
        owner = np.repeat(np.arange(len(subjects)), counts)
        other = copy.copy(self)
        other._keep(
            subjects, np.arange(len(owner)) + (first - counts.cumsum() + counts)[owner], owner
        )
        other.ids = np.arange(1, len(subjects) + 1)
        for table, rows in (
            (other.subjects, ...),
            (other._first_values, ...),
            (other.visits, owner),
        ):
            if self.columns.id in table:
                table[self.columns.id] = other.ids[rows]
        other._flow = [("given", len(other), len(owner))]
        return other

    def _link(self, visits: pd.DataFrame | None, subjects: pd.DataFrame | None) -> None:
        """Sort the subjects, and find each visit's."""
        id, time = self.columns.id, self.columns.time
        if visits is None and subjects is None:
            raise DataError("Give a table of visits, a table of subjects, or both.")
        if visits is not None and (id is None or time is None):
            raise DataError("Name the visits' id and time columns: Cohort(visits, id=, time=).")
        visits, subjects = _own_copy(visits, "visits", id), _own_copy(subjects, "subjects", id)
        if subjects is not None:
            labels = subjects.index if id is None else subjects[id]
            refuse(labels.duplicated(), labels, "subjects has an id twice", "Keep one row of each.")
            codes, ids = pd.factorize(labels, sort=True)
            subjects = subjects.iloc[np.argsort(codes)].reset_index(drop=True)
        elif visits is not None:
            ids = pd.factorize(visits[id], sort=True)[1]
        self.ids = np.asarray(ids)
        check_limit("subjects", len(self), "Fit a random sample of them.")
        self.subjects = pd.DataFrame({id: self.ids}) if subjects is None else subjects
        self.visits, self.owner = pd.DataFrame(), np.zeros(0, int)
        if visits is not None:
            require(str(time), visits)
            self.visits, self.owner = visits, pd.Index(self.ids).get_indexer(visits[id])
            problem = "visits has an id that subjects lacks"
            refuse(self.owner < 0, visits[id], problem, "Add the subject, or remove the visits.")
            most = int(np.bincount(self.owner).max())
            check_limit("visits of one subject", most, f"Check that {id!r} is the subjects' id.")
        self._in_both = set(self.visits) & set(self.subjects)

    def _read_times(self) -> None:
        """Sort the visits in time, and find the columns that are constant within subjects."""
        if self.columns.time_zero is not None:
            self._count_years(self.columns.time_zero)
        self.times = np.zeros(0)
        if len(self.visits):
            times = numbers(self.visits[self.columns.time], self.ids[self.owner])
            order = np.lexsort((times, self.owner))
            self.visits = self.visits.iloc[order].reset_index(drop=True)
            self.owner, self.times = self.owner[order], times[order]
            refuse(
                (np.diff(self.owner) == 0) & (np.diff(self.times) == 0),
                self.ids[self.owner[1:]],
                f"The same visit is there twice: two rows have one {self.columns.time!r}",
                "Keep one row for each visit, with a column for each marker.",
            )
        self._summarise_by_subject()
        constant = [name for name in self._first_values if name not in self._varying]
        self.subjects = self._first_values[list(dict.fromkeys([*self.subjects, *constant]))]

    def _summarise_by_subject(self) -> None:
        seen, first = np.unique(self.owner, return_index=True)
        extra = self.visits.iloc[first].set_axis(seen).reindex(range(len(self)))
        own = extra.drop(columns=list(self._in_both))
        self._first_values = pd.concat([self.subjects, own], axis=1)
        self._varying: dict[str, np.ndarray] = {}
        for name, column in self.visits.items():
            changed = differs(column, self._first_values[name].iloc[self.owner])
            if changed.any():
                self._varying[name] = np.bincount(self.owner[changed], minlength=len(self)) > 0

    def _count_years(self, origin: str) -> None:
        require(origin, [*self.subjects, *self.visits])
        time, outcome = self.columns.time, self.columns.outcome
        timed = {time, *(outcome.time_columns if outcome else [])} - {origin}
        tables = [self.subjects, self.visits]
        given = [(table, name) for table in tables for name in table if name in {origin, *timed}]
        labels = [
            f"{x} (visits)" if t is self.visits and x in self._in_both else x for t, x in given
        ]
        texts = {label: table[name] for label, (table, name) in zip(labels, given, strict=True)}
        dates = parse_dates(texts, self.columns.day_first)
        for label, (table, name) in zip(labels, given, strict=True):
            table[name] = dates[label]
        self._summarise_by_subject()
        zero = complete(self.by_subject(origin), self.ids).to_numpy()
        for table, name in given:
            if name in timed:
                elapsed = table[name] - (zero[self.owner] if table is self.visits else zero)
                table[name] = elapsed / pd.Timedelta(days=DAYS_IN_A_YEAR)
        if origin == time or (outcome and origin in outcome.time_columns):
            for table in tables:
                if origin in table:
                    table[origin] = 0.0

    def _drop_missing(self, name: str) -> None:
        require(name, [*self.subjects, *self.visits])
        self._leave_out(
            f"missing {name}",
            subjects=None if name in self._varying else self.by_subject(name).isna().to_numpy(),
            visits=self.by_visit(name).isna().to_numpy(),
        )
        if name in self._varying:  # what is left of it may be constant
            self._summarise_by_subject()

    def _read_events(self, outcome: Outcome, keep_late_scores: bool) -> None:
        self.events, prevalent = outcome.read(self.by_subject, self.ids)
        self._leave_out("ill at or before entry", subjects=prevalent)
        events = self.events
        unfollowed = (events.end == events.entry) & (events.cause == 0) & ~events.died
        self._leave_out("censored at entry", subjects=unfollowed)
        if not keep_late_scores:
            late = self.times > self.events.left[self.owner]
            self._leave_out("visit after diagnosis or end of follow-up", visits=late)

    def _leave_out(
        self, reason: str, subjects: np.ndarray | None = None, visits: np.ndarray | None = None
    ) -> None:
        kept = np.ones(len(self), bool) if subjects is None else ~subjects
        kept_visits = kept[self.owner] if visits is None else kept[self.owner] & ~visits
        if kept.all() and kept_visits.all():
            return
        self._flow.append((reason, int((~kept).sum()), int((~kept_visits).sum())))
        self._keep(kept, kept_visits, (np.cumsum(kept) - 1)[self.owner[kept_visits]])

    def _keep(self, subjects: np.ndarray, visits: np.ndarray, owner: np.ndarray) -> None:
        self.ids, self.times, self.owner = self.ids[subjects], self.times[visits], owner
        self.visits = self.visits.iloc[visits].reset_index(drop=True)
        self.subjects = self.subjects.iloc[subjects].reset_index(drop=True)
        self._first_values = self._first_values.iloc[subjects].reset_index(drop=True)
        self._varying = {name: flags[subjects] for name, flags in self._varying.items()}
        self.events = None if self.events is None else self.events.take(subjects)
        self.weights = None if self.weights is None else self.weights[subjects]


def _own_copy(table: pd.DataFrame | None, label: str, id: str | None) -> pd.DataFrame | None:
    if table is None:
        return None
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{label} must be a pandas DataFrame, not {type(table).__name__}. "
            "jm.read_table reads one from a file."
        )
    if not len(table):
        raise DataError(f"{label} has no rows.")
    if table.columns.has_duplicates:
        repeated = list(table.columns[table.columns.duplicated()])
        raise DataError(f"{label} has two columns called {repeated[0]!r}. Rename one.")
    if id is not None:
        require(id, table)
        if (missing := table[id].isna()).any():
            row = table.index[missing.to_numpy()][0]
            raise DataError(f"Column {id!r} is missing in row {row!r} of {label}. Fill in the id.")
    return table.reset_index(drop=True).copy()
