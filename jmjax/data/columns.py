"""Checks on single columns, with errors that name the column, the subjects and the remedy."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_hashable

from jmjax.errors import DataError, first_few

HUGE = 1e30  # past any measurement, and below the missing codes of Stata and SPSS
_PLAIN = ("string", "categorical", "integer", "floating", "boolean", "date", "datetime")


def refuse(bad: Any, ids: Any, problem: str, remedy: str) -> None:
    """Raise if any row is bad, naming its subject."""
    if np.any(bad):
        who = first_few(np.asarray(ids)[np.asarray(bad)])
        raise DataError(f"{problem} (subjects {who}). {remedy}")


def as_pandas(table: Any) -> Any:
    """A polars or Arrow table as a pandas one. Anything else stays as it is."""
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return table
    table = table.collect() if hasattr(table, "collect") else table
    try:
        return table.to_pandas()
    except ImportError:
        raise DataError('polars needs pyarrow. In a clone: pip install ".[files]"') from None


def hashable(column: pd.Series) -> pd.Series:
    """The column, with cells such as lists as text, so that they can be compared and refused."""
    if column.dtype.kind != "O" or infer_dtype(column) in _PLAIN:
        return column
    cells = [x if is_hashable(x) else repr(x) for x in column]
    return pd.Series(cells, column.index, object, column.name)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the column's values, -1 where missing, and those values."""
    codes, values = pd.factorize(hashable(column))
    return codes, values.tolist()


def as_number(value: Any) -> float:
    """The number that one cell holds or spells, or else NaN."""
    if isinstance(value, np.datetime64 | np.timedelta64 | np.complexfloating) or "_" in str(value):
        return np.nan  # float() would take them
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
    except OverflowError:
        return np.inf


def numbers(column: pd.Series, ids: Any) -> np.ndarray:
    """The column as floats, NaN where missing. Text, dates and infinity are errors."""
    if column.dtype.kind in "mM" and column.notna().any():
        raise DataError(
            f"Column {column.name!r} holds dates or durations, where numbers are needed. To count "
            "years from a date column such as birth, name it in Cohort(time_zero=...)."
        )
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
    else:
        codes, cells = distinct(column)
        values = np.array([*map(as_number, cells), np.nan])[codes]
        text = np.isnan(values) & (codes >= 0)
        refuse(
            text,
            ids,
            f"Column {column.name!r} holds text such as {quoted(cells, codes[text])}",
            "Correct it, or make it missing. For dates, give Cohort(time_zero=...).",
        )
    problem = f"Column {column.name!r} is infinite, or past {HUGE:g}"
    refuse(np.abs(values) > HUGE, ids, problem, "Correct the value.")
    return values


def quoted(values: list[Any], codes: np.ndarray) -> str:
    """The first few of the `distinct` values with these codes, so that '1' differs from 1."""
    return first_few(repr(values[code]) for code in pd.unique(codes))


def complete(column: pd.Series, ids: Any) -> pd.Series:
    """The column, which must have no missing value."""
    refuse(
        column.isna(),
        ids,
        f"Column {column.name!r} is missing",
        f"Fill it in, or leave those out with Cohort(drop_missing=[{column.name!r}]).",
    )
    return column


def meaning(code: Any) -> float | str:
    """A code in the form in which 1, 1.0, True and "1" are the same."""
    number = as_number(code)
    return unicodedata.normalize("NFC", str(code)).strip() if np.isnan(number) else number


def holds(column: pd.Series, codes: Iterable[Any]) -> np.ndarray:
    """Where a column, which may have gaps, holds one of the codes."""
    places, values = distinct(column)
    wanted = set(map(meaning, codes))
    return np.array([*(meaning(value) in wanted for value in values), False])[places]


def decoded(column: pd.Series, ids: Any, known: dict[Any, int], remedy: str) -> np.ndarray:
    """What each row of a complete column of codes stands for, among those `known`."""
    codes, values = distinct(complete(column, ids))
    table = {meaning(code): result for code, result in known.items()}
    results = np.array([table.get(meaning(value), -1) for value in values], int)[codes]
    unknown = quoted(values, codes[results < 0])
    refuse(results < 0, ids, f"Column {column.name!r} has the unknown code {unknown}", remedy)
    return results


def indicator(column: pd.Series, ids: Any) -> np.ndarray:
    """A complete 0/1 column, as booleans."""
    remedy = "It must be 0 or 1, or boolean: recode it, as with .map({'no': 0, 'yes': 1})."
    return decoded(column, ids, {0: 0, 1: 1}, remedy) == 1


def differs(column: pd.Series, other: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Where a column differs from those rows of another; two missing values agree."""
    if column.dtype.kind in "biuf" and other.dtype.kind in "biuf":
        left, right = (x.to_numpy(float, na_value=np.nan) for x in (column, other))
        return (left != right[rows]) & ~(np.isnan(left) & np.isnan(right)[rows])
    both = [x if column.dtype == other.dtype else x.astype(object) for x in (column, other)]
    codes, _ = distinct(pd.concat(both, ignore_index=True))
    return codes[: len(column)] != codes[len(column) :][rows]


def snapped(times: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The times, made equal to any others that they miss only by single-precision rounding."""
    for other in others:
        times = np.where(np.abs(times - other) <= 2.0**-24 * np.abs(other), other, times)
    return times
