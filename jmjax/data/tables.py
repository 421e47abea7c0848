"""The user's two tables, copied and linked by id, with dates turned into years."""

from collections.abc import Collection, Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from jmjax.data.columns import as_pandas, differs, refusal, refuse
from jmjax.data.ids import find_subjects, places_of_ids, sorted_ids
from jmjax.data.names import matching, missing_column, respelt
from jmjax.errors import DataError
from jmjax.limits import check_limit

__all__ = ["DAYS_IN_A_YEAR", "Summary", "Tables", "link", "places_of_ids"]

DAYS_IN_A_YEAR = 365.25


class Summary(NamedTuple):
    """Each subject's value of a column, and for each visit whether it has another."""

    values: pd.Series
    disagrees: np.ndarray


class Tables(NamedTuple):
    """Subjects in the order of their `ids`, and visits with each one's subject in `owner`.

    `named` lists the columns that the cohort gives a role, such as time.
    """

    subjects: pd.DataFrame
    visits: pd.DataFrame
    ids: np.ndarray
    owner: np.ndarray
    named: Collection[str] = ()

    @property
    def visit_ids(self) -> np.ndarray:
        """The id of each visit's subject."""
        return self.ids[self.owner]

    def find(self, name: Hashable) -> Hashable | None:
        """The tables' own spelling of a column's name, or None if neither has it."""
        if is_hashable(name) and (name in self.subjects or name in self.visits):
            return name
        found = matching(name, [*self.subjects, *self.visits])
        # Beside a time called "age", "Age" is another column that is missing.
        return None if found in self.named else found

    def require(self, name: Hashable) -> Hashable:
        """The tables' own spelling of a column that one of them must have."""
        found = self.find(name)
        if found is None:
            raise missing_column(name, [*self.subjects, *self.visits])
        return found

    def varies(self, name: str) -> bool:
        """Whether a column changes from visit to visit."""
        return self.require(name) not in self.subjects

    def summary(self, name: Hashable) -> Summary:
        """Each subject's value of a column, and the visits that disagree with it."""
        name = self.require(name)
        if name not in self.visits:
            return Summary(self.subjects[name], np.zeros(len(self.owner), bool))
        column = self.visits[name]
        if name in self.subjects:
            values = self.subjects[name]
        else:
            known = np.flatnonzero(column.notna())
            last_known = np.full(len(self.ids), -1)
            last_known[self.owner[known]] = known
            values = column.reindex(last_known).reset_index(drop=True)
        return Summary(values, differs(column, values, self.owner))

    def by_subject(self, name: str) -> pd.Series:
        """A column that has one value for each subject."""
        summary = self.summary(name)
        if not summary.disagrees.any():
            return summary.values
        if self.varies(name):
            problem = f"Column {name!r} varies within a subject, or is missing on only some rows"
            remedy = "It must have one value for each subject, repeated on every row."
        else:
            problem = f"Column {name!r} differs between subjects and visits"
            remedy = "Rename it in one table, or drop it there."
        raise refusal(summary.disagrees, self.visit_ids, problem, remedy)

    def by_visit(self, name: str) -> pd.Series:
        """A column of either table, with a value for each visit."""
        if self.varies(name):
            return self.visits[self.require(name)]
        return self.by_subject(name).iloc[self.owner].reset_index(drop=True)

    def with_constants(self) -> "Tables":
        """The tables, with the subjects given the visits' columns that are constant within each."""
        summaries = (self.summary(name) for name in self.visits if name not in self.subjects)
        constant = [summary.values for summary in summaries if not summary.disagrees.any()]
        return self._replace(subjects=pd.concat([self.subjects, *constant], axis=1))


def link(
    visits: pd.DataFrame | None,
    subjects: pd.DataFrame | None,
    id: str | None,
    time: str | None,
    named: Collection[str],
) -> Tables:
    """Copy the tables with the `named` columns so spelt, sort the subjects, and link the visits."""
    if visits is None and subjects is None:
        raise DataError("Give a table of visits, a table of subjects, or both.")
    if visits is None:
        visits = pd.DataFrame()
        owner = np.zeros(0, int)
        visited = np.zeros(0)
    elif id is None or time is None:
        raise DataError(
            "Name the visits' id and time columns: Cohort(visits, id=, time=). For a table with "
            "one row for each subject, use Cohort(subjects=table)."
        )
    else:
        visits = _own_copy(visits, "visits", [id, time], named)
        owner, visited = sorted_ids(visits[id], "visits")
        most = np.bincount(owner).max()
        check_limit("visits of one subject", most, f"Check that {id!r} is the subjects' id.")

    if subjects is None:
        subjects = pd.Series(visited, name=id).to_frame()
        ids = visited
    else:
        subjects = _own_copy(subjects, "subjects", [] if id is None else [id], named)
        labels = _row_labels(subjects.index) if id is None else subjects[id]
        places, ids = sorted_ids(labels, "subjects")
        problem = f"Column {labels.name!r} of subjects has an id twice"
        refuse(np.bincount(places) > 1, ids, problem, "Keep one row of each.")
        subjects = subjects.iloc[np.argsort(places)]
        owner = find_subjects(visited, ids, id)[owner]
        if len(visits):  # the two tables may spell an id differently
            visits[id] = subjects[id].array.take(owner)
    check_limit("subjects", len(ids), "Fit a random sample of them.")
    return Tables(subjects.reset_index(drop=True), visits.reset_index(drop=True), ids, owner, named)


def _own_copy(given: object, label: str, needed: list[str], named: Collection[str]) -> pd.DataFrame:
    table = as_pandas(given)
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{label} must be a pandas DataFrame, or a polars or Arrow table, not "
            f"{type(table).__name__}. jm.read_table reads one from a file."
        )
    if not len(table):
        raise DataError(f"{label} has no rows.")
    if table.columns.nlevels > 1:
        raise DataError(f"{label} has several rows of column names. Give each column one name.")
    if table.columns.has_duplicates:
        repeated = table.columns[table.columns.duplicated()].tolist()
        raise DataError(f"{label} has two columns called {repeated[0]!r}. Rename one.")
    table = respelt(table, named).copy()
    table.columns = pd.Index(list(table.columns), dtype=object, tupleize_cols=False)
    levels = list(table.index.names)
    for name in needed:
        if is_hashable(name) and name in table:
            continue
        level = matching(name, levels)
        if level is None:
            raise missing_column(name, [*table, *(level for level in levels if level is not None)])
        table[name] = table.index.get_level_values(levels.index(level))
    return table


def _row_labels(index: pd.Index) -> pd.Series:
    """The ids of subjects with no id column: their index, unless that is a mere leftover."""
    if index.nlevels > 1 or (index.name is None and (index.has_duplicates or index.hasnans)):
        index = pd.RangeIndex(len(index))
    return index.to_series(name="index" if index.name is None else index.name)
