"""Checks on single columns, with errors that name the column, the subjects and the remedy."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype, is_hashable

from jmjax.data.names import composed
from jmjax.errors import DataError, first_few

Ids = Collection[object]  # each row's subject, to be named in an error

HUGE = 1e30  # past any measurement, and below the missing codes of Stata and SPSS
_SINGLE_ROUNDING = 2.0**-24
_PLAIN = ("string", "categorical", "integer", "floating", "boolean", "date", "datetime")


def refuse(bad: ArrayLike, ids: Ids, problem: str, remedy: str) -> None:
    """Raise if any row is bad, naming its subject.

    Parameters
    ----------
    bad, ids
        For each row, whether it is at fault, and its subject.
    problem, remedy
        What is wrong, with no full stop, and a sentence that says what to do.
    """
    if np.any(bad):
        raise refusal(bad, ids, problem, remedy)


def refusal(bad: ArrayLike, ids: Ids, problem: str, remedy: str) -> DataError:
    """The error that names the subjects of the bad rows."""
    who = first_few(np.asarray(ids)[np.asarray(bad)])
    return DataError(f"{problem} (subjects {who}). {remedy}")


def as_pandas(table: object) -> pd.DataFrame:
    """Convert a polars or Arrow table.

    Parameters
    ----------
    table
        What the user gave.

    Returns
    -------
    pandas.DataFrame
        The table. Anything else comes back as it is, for the caller to refuse.
    """
    if type(table).__module__.partition(".")[0] not in ("polars", "pyarrow"):
        return table
    if hasattr(table, "collect"):
        table = table.collect()
    try:
        return table.to_pandas() if hasattr(table, "to_pandas") else table
    except ImportError:
        raise DataError('polars needs pyarrow. In a clone: pip install ".[files]"') from None


def hashable(column: pd.Series) -> pd.Series:
    """The column, with cells such as lists as text, so that they can be compared and refused."""
    if column.dtype.kind != "O" or infer_dtype(column) in _PLAIN:
        return column
    cells = [cell if is_hashable(cell) else repr(cell) for cell in column]
    return pd.Series(cells, column.index, object, column.name)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[Hashable]]:
    """Number a column's distinct values.

    Parameters
    ----------
    column
        Of any type.

    Returns
    -------
    places : numpy.ndarray
        Each row's place among the values, -1 where missing.
    values : list
        In the order in which they first appear.
    """
    codes, values = pd.factorize(hashable(column))
    return codes, values.tolist()


def as_number(value: object) -> float:
    """The number that one cell holds or spells, or else NaN."""
    if isinstance(value, np.datetime64 | np.timedelta64 | np.complexfloating) or "_" in str(value):
        return np.nan  # float() would take them
    if not isinstance(value, str | bytes) and not hasattr(value, "__float__"):
        return np.nan
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan
    except OverflowError:
        return np.inf


def numbers(column: pd.Series, ids: Ids) -> np.ndarray:
    """Read a column as numbers. Other text, dates and infinity are errors.

    Parameters
    ----------
    column
        Numbers, or text that spells them.
    ids
        Each row's subject, for the error.

    Returns
    -------
    numpy.ndarray
        Floats, NaN where missing.
    """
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


def quoted(values: Sequence[object], codes: np.ndarray) -> str:
    """The first few of the `distinct` values with these codes, so that '1' differs from 1."""
    return first_few(repr(values[code]) for code in pd.unique(codes))


def complete(column: pd.Series, ids: Ids) -> pd.Series:
    """Refuse a column with a missing value.

    Parameters
    ----------
    column
        Of any type.
    ids
        Each row's subject, for the error.

    Returns
    -------
    pandas.Series
        The same column.
    """
    refuse(
        column.isna(),
        ids,
        f"Column {column.name!r} is missing",
        f"Fill it in, or leave those out with Cohort(drop_missing=[{column.name!r}]).",
    )
    return column


def meaning(code: object) -> float | str:
    """Put a code in the form in which 1, 1.0, True and "1" are the same.

    Parameters
    ----------
    code
        One cell of a column of codes.

    Returns
    -------
    float or str
        Its number if it spells one, or else its text.
    """
    number = as_number(code)
    return composed(str(code)).strip() if np.isnan(number) else number


def holds(column: pd.Series, codes: Iterable[object]) -> np.ndarray:
    """Find some codes in a column.

    Parameters
    ----------
    column
        It may have gaps.
    codes
        Compared by their `meaning`.

    Returns
    -------
    numpy.ndarray
        True on the rows that hold one.
    """
    places, values = distinct(column)
    wanted = set(map(meaning, codes))
    return np.array([*(meaning(value) in wanted for value in values), False])[places]


def decoded(column: pd.Series, ids: Ids, known: Mapping[Hashable, int], remedy: str) -> np.ndarray:
    """What each row of a complete column of codes stands for, among those `known`."""
    codes, values = distinct(complete(column, ids))
    table = {meaning(code): result for code, result in known.items()}
    results = np.array([table.get(meaning(value), -1) for value in values], int)[codes]
    unknown = quoted(values, codes[results < 0])
    refuse(results < 0, ids, f"Column {column.name!r} has the unknown code {unknown}", remedy)
    return results


def indicator(column: pd.Series, ids: Ids) -> np.ndarray:
    """A complete 0/1 column, as booleans."""
    remedy = "It must be 0 or 1, or boolean: recode it, as with .map({'no': 0, 'yes': 1})."
    return decoded(column, ids, {0: 0, 1: 1}, remedy) == 1


def differs(column: pd.Series, other: pd.Series, rows: np.ndarray) -> np.ndarray:
    """Where a column differs from those rows of another; two missing values agree."""
    if column.dtype.kind in "biuf" and other.dtype.kind in "biuf":
        left = column.to_numpy(float, na_value=np.nan)
        right = other.to_numpy(float, na_value=np.nan)[rows]
        return (left != right) & ~(np.isnan(left) & np.isnan(right))
    if column.dtype != other.dtype:
        column = column.astype(object)
        other = other.astype(object)
    codes, _ = distinct(pd.concat([column, other], ignore_index=True))
    return codes[: len(column)] != codes[len(column) :][rows]


def snapped(times: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The times, made equal to any others that they miss only by single-precision rounding."""
    for other in others:
        times = np.where(np.abs(times - other) <= _SINGLE_ROUNDING * np.abs(other), other, times)
    return times
