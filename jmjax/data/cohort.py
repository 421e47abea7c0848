"""A cohort: checked subjects, their visits and their events."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.codes import Genuine, checked_genuine, codes_among, refuse_codes
from jmjax.data.columns import complete, indicator, numbers, refuse, snapped
from jmjax.data.formulas import Source
from jmjax.data.outcomes import Events, IllnessDeath, Outcome, RightCensored
from jmjax.data.tables import Tables, count_years, link
from jmjax.data.time_scales import check_one_scale
from jmjax.errors import DataError, ModelError
from jmjax.limits import check_limit


@dataclass(frozen=True)
class Columns:
    """Which columns mean what. A fit keeps this, to read new subjects the same way.

    `reading` holds the options of `read_table` that an analysis file gave.
    """

    id: str | None = None
    time: str | None = None
    outcome: Outcome | None = None
    time_zero: str | None = None
    day_first: bool | None = None
    genuine: Genuine = field(default_factory=dict)
    reading: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The columns that have a role."""
        outcome = [*self.outcome.time_columns, *self.outcome.status_columns] if self.outcome else []
        roles = (self.id, self.time, self.time_zero, *outcome)
        return [name for name in roles if isinstance(name, str)]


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
        A pandas, polars or Arrow table with one row for each visit. Subject-level columns are
        repeated there, or given in `subjects`.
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
        A column of positive sampling weights, in any unit.
    counts
        Instead, a column with the number of identical subjects that each one stands for.
    genuine
        By column, values that are real though they look like codes for missing, as in
        ``{"dose": [99]}``. True vouches for the whole column, and for a time's scale.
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
        counts: str | None = None,
        genuine: Mapping[str, Any] | None = None,
        time_zero: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        if not isinstance(outcome, RightCensored | IllnessDeath | None):
            raise ModelError(f"outcome must be a RightCensored or an IllnessDeath: {outcome!r}.")
        if weights is not None and counts is not None:
            raise ModelError("Give either sampling weights or counts of identical subjects.")
        self.columns = Columns(id, time, outcome, time_zero, day_first, checked_genuine(genuine))
        self.events: Events | None = None
        self.weights: np.ndarray | None = None
        self.weights_are_counts = counts is not None
        tables = link(visits, subjects, id, time, self.columns.names)
        self.subjects, self.visits = tables.subjects, tables.visits
        self.ids, self.owner = tables.ids, tables.owner
        self.has_visit_cut_off = np.zeros(len(self), bool)
        self._read_times()
        self._flow = [("given", len(self), len(self.visits))]
        if isinstance(drop_missing, str) or not isinstance(drop_missing, Iterable):
            drop_missing = [] if drop_missing is None else [drop_missing]
        for name in drop_missing:
            self._drop_missing(name)
        if time_zero is not None:
            complete(self.by_subject(time_zero), self.ids)
        if outcome is not None:
            self._read_events(outcome, keep_late_scores)
        if weights is not None or counts is not None:
            self._read_weights(counts if weights is None else weights)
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
        return self._tables.by_subject(name)

    def by_visit(self, name: str) -> pd.Series:
        """A column of either table, with a value for each visit."""
        if self.varies(name):
            return self.visits[self._tables.require(name)]
        return self.by_subject(name).iloc[self.owner].reset_index(drop=True)

    def has(self, name: str) -> bool:
        """Whether either table has the column."""
        return self._tables.find(name) is not None

    def check_distinct(self, names: Iterable[str]) -> None:
        """Refuse two names, such as X and x, for which there is only one column."""
        found = {name: self._tables.find(name) for name in names if self.has(name)}
        for name, column in found.items():
            if column != name and list(found.values()).count(column) > 1:
                raise DataError(f"There is no column {name!r}, apart from {column!r}.")

    def varies(self, name: str) -> bool:
        """Whether a column changes from visit to visit."""
        return self._tables.require(name) not in self.subjects

    def as_modelled(self, name: str, scores: Scores) -> tuple[pd.Series, np.ndarray]:
        """A covariate at each score if it varies, or else for each subject; and whose each is."""
        if self.varies(name):
            return self.by_visit(name).iloc[scores.visit], scores.subject
        return self.by_subject(name), np.arange(len(self))

    @property
    def has_sampling_weights(self) -> bool:
        """Whether subjects have weights that are not counts."""
        return self.weights is not None and not self.weights_are_counts

    @property
    def likelihood_weights(self) -> np.ndarray:
        """How much each subject counts: their count, or their weight scaled to a mean of 1."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights if self.weights_are_counts else self.weights / self.weights.mean()

    @property
    def variance_weights(self) -> np.ndarray:
        """How much each subject adds to the variance of a weighted sum."""
        return self.likelihood_weights ** (1 if self.weights_are_counts else 2)

    def as_counts(self) -> "Cohort":
        """The cohort, with any weights taken as counts of identical subjects."""
        counted = copy.copy(self)
        counted.weights_are_counts = self.weights is not None
        return counted if self.has_sampling_weights else self

    def expanded(self) -> "Cohort":
        """The cohort, with each subject who has a count repeated that many times."""
        if self.weights is None or not self.weights_are_counts:
            return self
        refuse(self.weights % 1 > 0, self.ids, "This needs whole counts", "Round them.")
        check_limit("subjects", self.weights.sum(), "If these are sampling weights, say so.")
        everyone = self.resample(np.repeat(np.arange(len(self)), self.weights.astype(int)))
        everyone.weights, everyone.weights_are_counts = None, False
        return everyone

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
        for name, own in zip(markers, values, strict=True):
            if self._tables.find(name) not in self.visits and not np.isnan(own).all():
                raise DataError(f"The marker {name!r} is a column of subjects. Move it to visits.")
        visit, marker = np.nonzero(~np.isnan(values.T))
        problem = f"Column {self.columns.time!r} is missing at a visit with a score"
        remedy = f"Fill it in, or give Cohort(drop_missing=[{self.columns.time!r}])."
        refuse(np.isnan(self.times[visit]), ids[visit], problem, remedy)
        return Scores(visit, self.owner[visit], self.times[visit], marker, values[marker, visit])

    def subset(self, subjects: np.ndarray) -> "Cohort":
        """The cohort of the subjects where a boolean array, in `subjects`' order, is true."""
        subjects = np.asarray(subjects)
        if subjects.dtype != bool or subjects.shape != (len(self),):
            raise DataError(
                f"subset needs True or False for each of the {len(self):,} subjects, as in "
                "cohort.subset(cohort.subjects['male'] == 1)."
            )
        chosen = copy.copy(self)
        chosen._flow = list(self._flow)
        chosen._leave_out("not selected", subjects=~subjects)
        return chosen

    def resample(self, subjects: np.ndarray) -> "Cohort":
        """The cohort of the subjects at these positions, repeats included, numbered from 1."""
        subjects = np.asarray(subjects)
        whole = subjects.dtype.kind in "iu" and subjects.ndim == 1
        if not whole or ((subjects < 0) | (subjects >= len(self))).any():
            raise DataError(f"resample needs a list of positions from 0 to {len(self) - 1}.")
        check_limit("subjects", len(subjects), "Draw fewer.")
        counts = np.bincount(self.owner, minlength=len(self))
        first, counts = (counts.cumsum() - counts)[subjects], counts[subjects]
        owner = np.repeat(np.arange(len(subjects)), counts)
        other = copy.copy(self)
        other._keep(
            subjects, np.arange(len(owner)) + (first - counts.cumsum() + counts)[owner], owner
        )
        other.ids = np.arange(1, len(subjects) + 1)
        for table, rows in ((other.subjects, ...), (other.visits, owner)):
            if self.columns.id in table:
                table[self.columns.id] = other.ids[rows]
        other._flow = [("given", len(other), len(owner))]
        return other

    @property
    def _tables(self) -> Tables:
        return Tables(self.subjects, self.visits, self.ids, self.owner, self.columns.names)

    def _read_times(self) -> None:
        """Sort the visits in time, and find the columns that are constant within subjects."""
        time, outcome, origin = self.columns.time, self.columns.outcome, self.columns.time_zero
        if origin is not None:
            timed = [time] * bool(len(self.visits)) + [*(outcome.time_columns if outcome else [])]
            count_years(self._tables, origin, timed, self.columns.day_first)
        self.times = np.zeros(0)
        if not len(self.visits):
            return
        times = numbers(self.visits[time], self.ids[self.owner])
        self._refuse_time_codes(str(time), times, self.ids[self.owner])
        if self.visits[time].dtype.kind not in "iuf":  # or a formula would see categories
            self.visits[time] = times
        order = np.lexsort((times, self.owner))
        self.visits = self.visits.iloc[order].reset_index(drop=True)
        self.owner, self.times = self.owner[order], times[order]
        refuse(
            (np.diff(self.owner) == 0) & (np.diff(self.times) == 0),
            self.ids[self.owner[1:]],
            f"The same visit is there twice: two rows have one {time!r}",
            "Keep one row for each visit, with a column for each marker.",
        )
        self.subjects = self._tables.with_constants()

    def _drop_missing(self, name: str) -> None:
        values, changed = self._tables.summary(name)
        gaps = self.by_visit(name).isna().to_numpy()
        varies = name == self.columns.time or (changed & ~gaps).any()
        self._leave_out(f"missing {name}", None if varies else values.isna().to_numpy(), gaps)
        if changed.any():  # what is left of it may be constant
            self.subjects = self._tables.with_constants()

    def _refuse_time_codes(self, name: str, times: np.ndarray, ids: np.ndarray) -> None:
        refuse_codes(name, times, ids, self.columns.genuine, codes_among(times, short_codes=False))

    def _read_weights(self, name: Any) -> None:
        self.weights = numbers(complete(self.by_subject(name), self.ids), self.ids)
        problem = f"Column {name!r} has a weight that is not positive"
        refuse(self.weights <= 0, self.ids, problem, "Remove those subjects instead.")

    def _read_events(self, outcome: Outcome, keep_late_scores: bool) -> None:
        # Before the rules below, which would leave out a diagnosis at -9 as an earlier illness.
        for name in outcome.time_columns:
            times = numbers(self.by_subject(name), self.ids)
            if isinstance(outcome, IllnessDeath) and name == outcome.diagnosis and outcome.ill:
                times = np.where(indicator(self.by_subject(outcome.ill), self.ids), times, np.nan)
            self._refuse_time_codes(name, times, self.ids)
        self.events, prevalent = outcome.read(self.by_subject, self.ids)
        self._leave_out("ill at or before entry", subjects=prevalent)

        events = self.events
        unfollowed = (events.end == events.entry) & (events.cause == 0) & ~events.died
        self._leave_out("censored at entry", subjects=unfollowed)
        # Some baselines have no density at time 0, and every model must see the same subjects.
        self._leave_out("dead at time 0", (self.events.end == 0) & (self.events.entry == 0))

        time = str(self.columns.time)
        if self.columns.genuine.get(time) is not True:
            check_one_scale(time, self.times, self.owner, self.events)
        if not keep_late_scores:
            self._leave_out_late_visits(self.events)

    def _leave_out_late_visits(self, events: Events) -> None:
        left = events.left[self.owner]
        late = snapped(self.times, left) > left
        if isinstance(self.columns.outcome, RightCensored):
            # A case who was seen at the time of the event has kept the diagnosis visit.
            seen_then = np.bincount(self.owner, snapped(self.times, left) == left, len(self)) > 0
            seen_later = np.bincount(self.owner, late, len(self)) > 0
            self.has_visit_cut_off = (events.cause > 0) & seen_later & ~seen_then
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
        self.events = None if self.events is None else self.events.take(subjects)
        self.weights = None if self.weights is None else self.weights[subjects]
        self.has_visit_cut_off = self.has_visit_cut_off[subjects]
