"""Dates as years since each subject's own time zero."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import hashable, refuse
from jmjax.data.dates import parse_dates
from jmjax.data.tables import DAYS_IN_A_YEAR, Tables
from jmjax.errors import first_few

# An unknown date is written as a very late one, or as the first or last day that a program has.
_LATEST_DATE = np.datetime64("2900-01-01")
_PLACEHOLDERS = np.array(
    [
        *("0001-01-01", "1582-10-14", "1753-01-01", "1800-01-01"),
        *("1899-12-30", "1899-12-31", "1900-01-01"),
        *("2099-01-01", "2099-12-31", "2100-01-01", "2100-12-31", "2199-12-31"),
    ],
    "datetime64[D]",
)
_NEAR = np.timedelta64(3652, "D")  # with another date within ten years, such a day may be real


class _DateColumn(NamedTuple):
    """A column of either table, and the subject of each of its rows."""

    table: pd.DataFrame
    name: str
    subject: np.ndarray


def count_years(tables: Tables, origin: str, timed: Sequence[str], day_first: bool | None) -> None:
    """Replace the `timed` date columns, in the tables, by the years since the origin's date."""
    columns = _date_columns(tables, [origin, *timed])
    given = {label: hashable(column.table[column.name]) for label, column in columns.items()}
    dates = parse_dates(given, day_first)
    for label, column in columns.items():
        _refuse_placeholders(column.name, dates[label], tables.ids[column.subject])

    # Beside a diagnosis at midnight, that afternoon's visit would seem to come after it.
    times = [dates[label] for label, column in columns.items() if column.name in timed]
    in_whole_days = any(map(_has_no_time_of_day, times))
    for label, column in columns.items():
        column.table[column.name] = dates[label].dt.normalize() if in_whole_days else dates[label]

    zero = tables.by_subject(origin).to_numpy()
    for column in columns.values():
        if column.name in timed:
            elapsed = column.table[column.name] - zero[column.subject]
            column.table[column.name] = elapsed / pd.Timedelta(days=DAYS_IN_A_YEAR)


def _date_columns(tables: Tables, names: list[str]) -> dict[str, _DateColumn]:
    """The named columns, by a label that tells apart one that is in both tables."""
    for name in names:
        tables.require(name)
    columns = {}
    for name in tables.subjects.columns.intersection(names):
        columns[name] = _DateColumn(tables.subjects, name, np.arange(len(tables.ids)))
    for name in tables.visits.columns.intersection(names):
        label = f"{name} (visits)" if name in columns else name
        columns[label] = _DateColumn(tables.visits, name, tables.owner)
    return columns


def _has_no_time_of_day(dates: pd.Series) -> bool:
    known = dates.dropna()
    return len(known) > 0 and bool((known == known.dt.normalize()).all())


def _refuse_placeholders(name: str, dates: pd.Series, ids: np.ndarray) -> None:
    """Refuse the dates that stand for an unknown one."""
    days = dates.to_numpy().astype("datetime64[D]")
    is_customary = np.isin(days, _PLACEHOLDERS)
    others = days[~is_customary]
    alone = [day for day in np.unique(days[is_customary]) if not (abs(others - day) < _NEAR).any()]
    is_placeholder = (days >= _LATEST_DATE) | np.isin(days, np.array(alone, days.dtype))
    listed = first_few(np.unique(days[is_placeholder]))
    problem = f"Column {name!r} has {listed}, like a code for an unknown date"
    refuse(is_placeholder, ids, problem, "Blank it, or correct it.")
