"""Checks on single columns, with errors that name the column, the subjects and the remedy."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jmjax.errors import DataError, first_few, suggestion


def refuse(bad: Any, ids: Any, problem: str, remedy: str) -> None:
    """Raise if any row is bad, naming its subject."""
    if np.any(bad):
        who = first_few(np.asarray(ids)[np.asarray(bad)])
        raise DataError(f"{problem} (subjects {who}). {remedy}")


def require(name: str, available: Iterable[Any]) -> None:
    """Raise unless the column exists."""
    if name not in (available := list(available)):
        raise DataError(f"There is no column {name!r}. {suggestion(name, available)}")


def numbers(column: pd.Series, ids: Any) -> np.ndarray:
    """The column as floats, NaN where missing. Text, dates and infinity are errors."""
    if column.dtype.kind in "mM":
        raise DataError(
            f"Column {column.name!r} holds dates or durations, where numbers are needed. To count "
            "years from a date column such as birth, name it in Cohort(time_zero=...)."
        )
    if column.dtype.kind not in "biuf":
        given = column.astype(object)
        column = pd.to_numeric(given, errors="coerce")
        text = (column.isna() & given.notna()).to_numpy()
        refuse(
            text,
            ids,
            f"Column {column.name!r} holds text such as {first_few(map(repr, given[text]), 3)}",
            "Correct it, or make it missing. For dates, give Cohort(time_zero=...).",
        )
    values = column.to_numpy(float, na_value=np.nan)
    refuse(np.isinf(values), ids, f"Column {column.name!r} is infinite", "Correct the value.")
    return values


def complete(column: pd.Series, ids: Any) -> pd.Series:
    """The column, which must have no missing value."""
    refuse(
        column.isna(),
        ids,
        f"Column {column.name!r} is missing",
        f"Fill it in, or leave those out with Cohort(drop_missing=[{column.name!r}]).",
    )
    return column


def indicator(column: pd.Series, ids: Any) -> np.ndarray:
    """A complete 0/1 column, as booleans."""
    values = numbers(complete(column, ids), ids)
    other = (values != 0) & (values != 1)
    problem = f"Column {column.name!r} has the unknown code {first_few(values[other])}"
    refuse(other, ids, problem, "It must be 0 or 1.")
    return values == 1


def differs(column: pd.Series, other: pd.Series) -> np.ndarray:
    """Where two columns of one length differ; two missing values agree."""
    if column.dtype.kind in "biuf" and other.dtype.kind in "biuf":
        left, right = (x.to_numpy(float, na_value=np.nan) for x in (column, other))
        return (left != right) & ~(np.isnan(left) & np.isnan(right))
    codes, _ = pd.factorize(np.concatenate([column.to_numpy(object), other.to_numpy(object)]))
    return codes[: len(column)] != codes[len(column) :]
