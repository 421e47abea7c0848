"""The user's two tables, copied and linked by id, with dates turned into years."""

import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from jmjax.data.columns import as_number, as_pandas, differs, distinct, hashable, refuse
from jmjax.data.dates import parse_dates
from jmjax.data.names import matching, missing_column, respelt
from jmjax.errors import DataError, first_few
from jmjax.limits import check_limit

DAYS_IN_A_YEAR = 365.25
# Databases write an unknown date as a very late one, and spreadsheets as their day 0 or 1.
LATEST_DATE = pd.Timestamp("2900-01-01")
FIRST_DAYS = pd.date_range("1899-12-30", "1900-01-01")


class Tables(NamedTuple):
    """Subjects in the order of their `ids`, and visits with each one's subject in `owner`.

    `named` lists the columns that the cohort gives a role, such as time.
    """

    subjects: pd.DataFrame
    visits: pd.DataFrame
    ids: np.ndarray
    owner: np.ndarray
    named: Collection[str] = ()

    def find(self, name: Any) -> Any:
        """The tables' own spelling of a column's name, or None if neither has it."""
        found = matching(name, [*self.subjects, *self.visits])
        # Beside a time called "age", "Age" is another column that is missing.
        return None if found is None or (found != name and found in self.named) else found

    def require(self, name: Any) -> Any:
        """The tables' own spelling of a column that one of them must have."""
        found = self.find(name)
        if found is None:
            raise missing_column(name, [*self.subjects, *self.visits])
        return found

    def summary(self, name: str) -> tuple[pd.Series, np.ndarray]:
        """Each subject's value of a column, and the visits that disagree with it."""
        name = self.require(name)
        if name not in self.visits:
            return self.subjects[name], np.zeros(len(self.owner), bool)
        column = self.visits[name]
        if name in self.subjects:
            values = self.subjects[name]
        else:
            rows = np.full(len(self.ids), -1)
            known = np.flatnonzero(column.notna())
            rows[self.owner[known]] = known
            values = column.reindex(rows).reset_index(drop=True)
        return values, differs(column, values, self.owner)

    def by_subject(self, name: str) -> pd.Series:
        """A column that has one value for each subject."""
        values, changed = self.summary(name)
        if changed.any():
            problem = f"Column {name!r} varies within a subject, or is missing on only some rows"
            remedy = "It must have one value for each subject, repeated on every row."
            if self.find(name) in self.subjects:
                problem = f"Column {name!r} differs between subjects and visits"
                remedy = "Rename it in one table, or drop it there."
            refuse(changed, self.ids[self.owner], problem, remedy)
        return values

    def with_constants(self) -> pd.DataFrame:
        """The subjects, with the columns of the visits that are constant within each."""
        summaries = (self.summary(name) for name in self.visits if name not in self.subjects)
        constant = [values for values, changed in summaries if not changed.any()]
        return pd.concat([self.subjects, *constant], axis=1)


def link(
    visits: Any, subjects: Any, id: str | None, time: str | None, named: Collection[str]
) -> Tables:
    """Copy the tables with the `named` columns so spelt, sort the subjects, and link the visits."""
    if visits is None and subjects is None:
        raise DataError("Give a table of visits, a table of subjects, or both.")
    if visits is not None and (id is None or time is None):
        raise DataError(
            "Name the visits' id and time columns: Cohort(visits, id=, time=). For a table with "
            "one row for each subject, use Cohort(subjects=table)."
        )
    if visits is None:
        visits, owner, visited = pd.DataFrame(), np.zeros(0, int), np.zeros(0)
    else:
        visits = _own_copy(visits, "visits", [id, time], named)
        owner, visited = _sorted_ids(visits[id], "visits")
        most = np.bincount(owner).max()
        check_limit("visits of one subject", most, f"Check that {id!r} is the subjects' id.")

    if subjects is None:
        subjects, ids = pd.Series(visited, name=id).to_frame(), visited
    else:
        subjects = _own_copy(subjects, "subjects", [] if id is None else [id], named)
        labels = _row_labels(subjects.index) if id is None else subjects[id]
        places, ids = _sorted_ids(labels, "subjects")
        problem = f"Column {labels.name!r} of subjects has an id twice"
        refuse(np.bincount(places) > 1, ids, problem, "Keep one row of each.")
        subjects = subjects.iloc[np.argsort(places)]
        owner = _find(visited, ids, id)[owner]
        if len(visits):  # the two tables may spell an id differently
            visits[id] = subjects[id].array.take(owner)
    check_limit("subjects", len(ids), "Fit a random sample of them.")
    return Tables(subjects.reset_index(drop=True), visits.reset_index(drop=True), ids, owner, named)


def count_years(tables: Tables, origin: str, timed: list[Any], day_first: bool | None) -> None:
    """Replace the `timed` date columns, in the tables, by the years since the origin's date."""
    for name in (origin, *timed):
        tables.require(name)
    subjects, visits, owner = tables.subjects, tables.visits, tables.owner
    places: dict[Any, tuple[pd.DataFrame, Any]] = {}
    for table in (subjects, visits):
        for name in table.columns.intersection([origin, *timed]):
            places[f"{name} (visits)" if name in places else name] = table, name
    given = {label: hashable(table[name]) for label, (table, name) in places.items()}
    dates = parse_dates(given, day_first)
    for label, (table, name) in places.items():
        _refuse_placeholders(name, dates[label], tables.ids[owner if table is visits else ...])

    # Beside a diagnosis at midnight, that afternoon's visit would seem to come after it.
    times = [dates[label].dropna() for label, (_, name) in places.items() if name in timed]
    whole_days = any(len(x) and (x == x.dt.normalize()).all() for x in times)
    for label, (table, name) in places.items():
        table[name] = dates[label].dt.normalize() if whole_days else dates[label]
    zero = tables.by_subject(origin).to_numpy()
    for table, name in places.values():
        if name in timed:
            elapsed = table[name] - (zero[owner] if table is visits else zero)
            table[name] = elapsed / pd.Timedelta(days=DAYS_IN_A_YEAR)


def _refuse_placeholders(name: str, dates: pd.Series, ids: np.ndarray) -> None:
    """Refuse the dates that stand for an unknown one."""
    placeholder = dates >= LATEST_DATE
    first_days = dates.isin(FIRST_DAYS)
    if not (dates[~first_days].dt.year < 1910).any():
        placeholder |= first_days
    listed = first_few(str(date)[:10] for date in dates[placeholder].unique())
    problem = f"Column {name!r} has {listed}, like a code for an unknown date"
    refuse(placeholder, ids, problem, "Blank it, or correct it.")


def _own_copy(table: Any, label: str, needed: list[Any], named: Collection[str]) -> pd.DataFrame:
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise DataError(
            f"{label} must be a pandas DataFrame, or a polars or Arrow table, not "
            f" {type(table).__name__}. "
            "jm.read_table reads one from a file."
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
            raise missing_column(name, [*table, *(x for x in levels if x is not None)])
        table[name] = table.index.get_level_values(levels.index(level))
    return table


def _row_labels(index: pd.Index) -> pd.Series:
    """The ids of subjects with no id column: their index, unless that is a mere leftover."""
    if index.nlevels > 1 or (index.name is None and (index.has_duplicates or index.hasnans)):
        index = pd.RangeIndex(len(index))
    return index.to_series(name="index" if index.name is None else index.name)


def _sorted_ids(column: pd.Series, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct ids, and those in order."""
    where = f"Column {column.name!r} of {label}"
    codes, values = distinct(column)
    ids = pd.Index(values, tupleize_cols=False)
    missing = codes < 0
    if ids.dtype.kind == "f":
        problem = f"{where} has ids too long for its type of number, so some may have merged"
        digits = np.finfo(np.float32 if "32" in str(column.dtype) else float).nmant + 1
        refuse(abs(ids) >= 2**digits, ids, problem, "Read the ids as text.")
    elif ids.dtype.kind == "O":
        spelt = pd.Index(list(map(_as_text, values)), dtype=object)
        missing |= np.append(spelt == "", True)[codes]
        if (twice := spelt.duplicated(keep=False) & (spelt != "")).any():
            raise DataError(
                f"{where} has an id written in two ways: {first_few(map(repr, ids[twice]))}. "
                "Give the ids one type, with no spaces around them."
            )
    if missing.any():
        rows = first_few(column.index[missing])
        raise DataError(f"{where} is missing (rows {rows}). Fill in the id, or remove the rows.")
    try:
        order = ids.argsort()
    except TypeError:  # ids of several types
        order = np.argsort([str(x) for x in values])
    return np.argsort(order)[codes], ids.to_numpy()[order]


def _find(visited: np.ndarray, ids: np.ndarray, id: str | None) -> np.ndarray:
    """The place among the subjects of each id that has visits."""
    if not len(visited):
        return np.zeros(0, int)
    places = places_of_ids(visited, ids)
    problem = f"Column {id!r} of visits has an id that subjects lacks"
    refuse(places < 0, visited, problem, "Add the subject, or remove the visits.")
    shared = np.bincount(places)[places] > 1
    problem = f"Column {id!r} of visits has an id written in two ways"
    refuse(shared, visited, problem, "Write each id in one way.")
    return places


def places_of_ids(wanted: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each wanted id's place among distinct `ids`, and -1 where it has none.

    One table may hold as the number 7 what another holds as the text "7" or "007".
    """
    places = pd.Index(ids, dtype=object).get_indexer(pd.Index(wanted, dtype=object))
    lost = np.flatnonzero(places < 0)
    if not len(lost):
        return places
    by_text = {_as_text(id): place for place, id in enumerate(ids)}
    by_number: dict[float, list[int]] = {}
    for place, id in enumerate(ids):
        by_number.setdefault(as_number(id), []).append(place)
    for row in lost:
        id, number = wanted[row], as_number(wanted[row])
        # Two texts, such as "007" and "7", are two ids. Past 2**53, floats merge some.
        alike = by_number.get(number, []) if abs(number) < 2**53 else []
        if len(alike) == 1 and isinstance(ids[alike[0]], str) != isinstance(id, str):
            places[row] = alike[0]
        elif len(alike) <= 1:
            places[row] = by_text.get(_as_text(id), -1)
    return places


def _as_text(id: object) -> str:
    return unicodedata.normalize("NFC", str(id)).strip()
