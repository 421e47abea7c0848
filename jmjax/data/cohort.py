"""A cohort: checked subjects, their visits and their events."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmjax.data import intake
from jmjax.data.codes import checked_genuine
from jmjax.data.columns import complete, refuse
from jmjax.data.formulas import Source
from jmjax.data.names import composed
from jmjax.data.outcomes import IllnessDeath, Outcome, RightCensored
from jmjax.data.records import Records, Step
from jmjax.data.roles import Columns
from jmjax.data.scores import Scores, stack_scores
from jmjax.data.tables import Tables, link
from jmjax.errors import DataError, ModelError
from jmjax.limits import check_limit

__all__ = ["Cohort", "Columns", "Scores"]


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
    ids : numpy.ndarray
        Each subject's id.
    owner, times : numpy.ndarray
        Each visit's subject, as a position in `subjects`, and its time.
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
        genuine: Mapping[str, bool | float | Collection[float]] | None = None,
        time_zero: str | None = None,
        day_first: bool | None = None,
    ) -> None:
        if not isinstance(outcome, RightCensored | IllnessDeath | None):
            raise ModelError(f"outcome must be a RightCensored or an IllnessDeath: {outcome!r}.")
        if weights is not None and counts is not None:
            raise ModelError("Give either sampling weights or counts of identical subjects.")
        self.columns = Columns(id, time, outcome, time_zero, day_first, checked_genuine(genuine))
        self.weights_are_counts = counts is not None
        if isinstance(drop_missing, str) or not isinstance(drop_missing, Iterable):
            drop_missing = [] if drop_missing is None else [drop_missing]

        tables = link(visits, subjects, id, time, self.columns.names)
        records = intake.read_times(tables, self.columns)
        for name in drop_missing:
            records = intake.drop_missing(records, name, self.columns)
        if time_zero is not None:
            complete(records.tables.by_subject(time_zero), records.tables.ids)
        if outcome is not None:
            records = intake.read_events(records, outcome, self.columns, keep_late_scores)
        weight_column = counts if weights is None else weights
        if weight_column is not None:
            records = intake.read_weights(records, weight_column)
        self._hold(records)
        if not len(self):
            raise DataError(f"No subject is left:\n{self.flow()}")

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Cohort of {len(self):,} subjects and {len(self.visits):,} visits\n{self.flow()}"

    def flow(self) -> pd.DataFrame:
        """Count who was given, who was left out for each reason, and who is kept.

        Returns
        -------
        pandas.DataFrame
            A row for each step, with the columns ``subjects`` and ``visits``.
        """
        kept = Step("kept", len(self), len(self.visits))
        return pd.DataFrame([*self._flow, kept]).set_index("step")

    def by_subject(self, name: str) -> pd.Series:
        """Get a column that has one value for each subject.

        Parameters
        ----------
        name
            A column of either table. It is an error if it varies within a subject.

        Returns
        -------
        pandas.Series
            In the order of `subjects`.
        """
        return self._tables.by_subject(name)

    def by_visit(self, name: str) -> pd.Series:
        """Get a column with a value for each visit.

        Parameters
        ----------
        name
            A column of either table. A subject's value is repeated at each of their visits.

        Returns
        -------
        pandas.Series
            In the order of `visits`.
        """
        return self._tables.by_visit(name)

    def has(self, name: str) -> bool:
        """Tell whether there is such a column.

        Parameters
        ----------
        name
            A column's name, in any letter case if only one fits.

        Returns
        -------
        bool
            Whether either table has it.
        """
        return self._tables.find(name) is not None

    def check_distinct(self, names: Iterable[str]) -> None:
        """Refuse two names, such as X and x, for which there is only one column.

        Parameters
        ----------
        names
            All the names that a model uses. Two ways to store one accent are one name.
        """
        spellings: dict[object, dict[str, str]] = {}
        for name in filter(self.has, names):
            spellings.setdefault(self._tables.find(name), {})[composed(str(name))] = name
        for column, alike in spellings.items():
            if len(alike) > 1:
                other = next(name for name in alike.values() if name != column)
                raise DataError(f"There is no column {other!r}, apart from {column!r}.")

    def varies(self, name: str) -> bool:
        """Tell whether a column is time-varying.

        Parameters
        ----------
        name
            A column of either table.

        Returns
        -------
        bool
            Whether it changes from visit to visit for any subject.
        """
        return self._tables.varies(name)

    def as_modelled(self, name: str, scores: Scores) -> tuple[pd.Series, np.ndarray]:
        """Get the values of a covariate that a model sees.

        Parameters
        ----------
        name
            A column of either table.
        scores
            The model's scores.

        Returns
        -------
        values : pandas.Series
            One for each score if the column varies, or else one for each subject.
        subject : numpy.ndarray
            Whose each value is, as a position in `subjects`.
        """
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
        """Take any sampling weights as counts of identical subjects.

        Returns
        -------
        Cohort
            This one, if it has no sampling weights.
        """
        if not self.has_sampling_weights:
            return self
        counted = copy.copy(self)
        counted.weights_are_counts = True
        return counted

    def expanded(self) -> "Cohort":
        """Repeat each subject as many times as their count.

        Returns
        -------
        Cohort
            With no counts, and its subjects numbered from 1. This one, if it had no counts.
        """
        if self.weights is None or not self.weights_are_counts:
            return self
        refuse(self.weights % 1 > 0, self.ids, "This needs whole counts", "Round them.")
        check_limit("subjects", self.weights.sum(), "If these are sampling weights, say so.")
        everyone = self.resample(np.repeat(np.arange(len(self)), self.weights.astype(int)))
        everyone.weights = None
        everyone.weights_are_counts = False
        return everyone

    @property
    def subject_source(self) -> Source:
        """The subjects, for building designs."""
        return Source(self.by_subject, self.ids)

    def visit_source(self, visits: np.ndarray) -> Source:
        """Offer some visits for building designs.

        Parameters
        ----------
        visits
            Positions in `visits`, which may repeat.

        Returns
        -------
        Source
            Their columns by name, and their subjects' ids.
        """
        return Source(self.by_visit, self.ids[self.owner]).take(visits)

    def scores(
        self, markers: Sequence[str], levels: Mapping[str, Sequence[float | str]] | None = None
    ) -> Scores:
        """Put the markers' scores one under another.

        Parameters
        ----------
        markers
            Columns of `visits`.
        levels
            For markers that are not amounts, their levels in order. The scores are their places.

        Returns
        -------
        Scores
            Every score that is not missing, by subject and then by time.
        """
        return stack_scores(self._tables, markers, self.times, self.columns.time, levels or {})

    def subset(self, subjects: ArrayLike) -> "Cohort":
        """Choose some subjects.

        Parameters
        ----------
        subjects
            True or False for each row of `subjects`.

        Returns
        -------
        Cohort
            Those marked true, with their ids. Its flow counts the others as not selected.
        """
        is_chosen = np.asarray(subjects)
        if is_chosen.dtype != bool or is_chosen.shape != (len(self),):
            raise DataError(
                f"subset needs True or False for each of the {len(self):,} subjects, as in "
                "cohort.subset(cohort.subjects['male'] == 1)."
            )
        chosen = copy.copy(self)
        chosen._hold(self._records.without("not selected", subjects=~is_chosen))
        return chosen

    def resample(self, subjects: ArrayLike) -> "Cohort":
        """Draw subjects by position, as a bootstrap does.

        Parameters
        ----------
        subjects
            Positions in `subjects`, counted from 0, which may repeat.

        Returns
        -------
        Cohort
            A subject for each position, numbered from 1.
        """
        positions = np.asarray(subjects)
        are_whole = positions.dtype.kind in "iu" and positions.ndim == 1
        if not are_whole or ((positions < 0) | (positions >= len(self))).any():
            raise DataError(f"resample needs a list of positions from 0 to {len(self) - 1}.")
        check_limit("subjects", len(positions), "Draw fewer.")
        drawn = copy.copy(self)
        drawn._hold(self._records.repeated(positions, self.columns.id))
        return drawn

    @property
    def _tables(self) -> Tables:
        return Tables(self.subjects, self.visits, self.ids, self.owner, self.columns.names)

    @property
    def _records(self) -> Records:
        return Records(
            self._tables, self.times, self.has_visit_cut_off, self._flow, self.events, self.weights
        )

    def _hold(self, records: Records) -> None:
        self.subjects = records.tables.subjects
        self.visits = records.tables.visits
        self.ids = records.tables.ids
        self.owner = records.tables.owner
        self.times = records.times
        self.events = records.events
        self.weights = records.weights
        self.has_visit_cut_off = records.has_visit_cut_off
        self._flow = records.flow
