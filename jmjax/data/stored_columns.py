"""Columns from the formats that record types: Parquet, R, Stata, SPSS and SAS.

Each reader says what its file holds. The options, labels and dates are applied here, alike for all.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from jmjax.data.columns import hashable
from jmjax.data.file_options import Options, refuse_repeated
from jmjax.data.missing import MissingCodes
from jmjax.data.names import composed
from jmjax.data.value_labels import apply_labels, means_no_answer
from jmjax.errors import FileError

SECONDS_IN_A_DAY = 86_400
LARGEST_EXACT_INTEGER = 2**53
LARGEST_EXACT_SINGLE = 2**24


def seconds_to(day: str) -> float:
    """The seconds from 1970 to the start of a day."""
    return float(np.datetime64(day, "s").astype(np.int64))


_CALENDAR = (seconds_to("0001-01-01"), seconds_to("10000-01-01"))
_LIVING_MEMORY = (seconds_to("1850-01-01"), seconds_to("2150-01-01"))


@dataclass(frozen=True)
class StoredColumn:
    """A column as its file holds it.

    Numbers that stand for dates have `to_seconds`, which counts from 1970, and `zone` if that
    count is in UTC and the clock to show is another.
    """

    name: str
    values: pd.Series
    labels: Mapping[float | str, str] = field(default_factory=dict)
    to_seconds: Callable[[np.ndarray], np.ndarray] | None = None
    zone: str | None = None


def assemble(columns: Sequence[StoredColumn], options: Options) -> pd.DataFrame:
    """The table that the columns and the options make together."""
    columns = [replace(column, name=composed(column.name)) for column in columns]
    names = [column.name for column in columns]
    refuse_repeated(pd.Index(names))
    options = options.for_header(names)
    return pd.DataFrame({column.name: _convert(column, options) for column in columns}, copy=False)


def _convert(stored: StoredColumn, options: Options) -> pd.Series:
    codes = options.codes(stored.name)
    as_text = stored.name in options.text_columns
    column = plain(_widened(stored.values))
    if stored.labels:
        named = [
            value for value, label in stored.labels.items() if composed(label) in codes.spellings
        ]
        column = column.mask(column.isin(named))

    if stored.to_seconds is not None and column.dtype.kind == "f":
        column = _dates(column, stored, options)
    column = codes.blank(column)
    if column.dtype.kind == "f" and stored.labels and not as_text:
        column = apply_labels(column, _number_labels(stored))
    elif isinstance(column.dtype, pd.CategoricalDtype):
        column = _clean_levels(column, codes)
    elif infer_dtype(column) == "string":
        column = _map_distinct(column, lambda text: _clean(text, codes))
    return _map_distinct(hashable(column), _spelt) if as_text else column


def plain(column: pd.Series) -> pd.Series:
    """The column in the one type that its kind of values gets."""
    if column.dtype == np.float32:
        return column  # Only rounded whole numbers are left so, by `_widened`.
    match infer_dtype(column):
        case "integer" if (column.dropna().abs() >= LARGEST_EXACT_INTEGER).any():
            return column.astype(object).astype(str).where(column.notna())
        case "integer" | "floating" | "mixed-integer-float" | "decimal" | "empty":
            # R's NA is a signalling NaN, which makes NumPy warn wherever it goes.
            return column.astype(float).mask(column.isna())
        case "boolean":
            return column.astype("boolean")
        case "date" | "datetime" | "datetime64":
            return _datetimes(column)
        case "string":
            return column.astype(str).where(column.notna() & (column != ""))
    return column


def _datetimes(column: pd.Series) -> pd.Series:
    # Through pandas 2's nanoseconds, a date such as 9999-12-31 would overflow.
    if column.dtype == object:
        dates = column.astype(object).where(column.notna(), None).to_numpy()
        return pd.Series(dates.astype("datetime64[us]"), column.index)
    return pd.to_datetime(column).dt.as_unit("us")


def _widened(column: pd.Series) -> pd.Series:
    """Single-precision numbers as they were typed: 72.3, and not 72.30000305."""
    if getattr(column.dtype, "numpy_dtype", column.dtype) != np.float32:
        return column
    singles = column.to_numpy(np.float32, na_value=np.nan)
    places, values = pd.factorize(singles, use_na_sentinel=False)
    is_exact = ~(np.abs(values) >= LARGEST_EXACT_SINGLE)
    if not is_exact.all() and not (values > np.floor(values)).any():
        # Long ids and dates such as 20200131 have lost digits, which only their type still shows.
        return pd.Series(singles, column.index)
    return pd.Series(values.astype("S16").astype(float)[places], column.index)


def _number_labels(stored: StoredColumn) -> dict[float, str]:
    """The labels of numbers, without those of Stata's .a to .z and haven's tagged NAs."""
    return {
        value: composed(label)
        for value, label in stored.labels.items()
        if not isinstance(value, str) and not np.isnan(value)
    }


def _dates(column: pd.Series, stored: StoredColumn, options: Options) -> pd.Series:
    assert stored.to_seconds is not None
    column = options.missing_by_column.get(stored.name, MissingCodes()).blank(column)
    counts = column.to_numpy(float)
    seconds = stored.to_seconds(np.nan_to_num(counts, posinf=1e30, neginf=-1e30))
    # A code meant for every column spares real dates: Stata's day -9 is 23 December 1959.
    is_likely = (seconds >= _LIVING_MEMORY[0]) & (seconds < _LIVING_MEMORY[1])
    labels = _number_labels(stored)
    is_code = np.isin(counts, [*options.codes(stored.name).numbers, *labels]) & ~is_likely
    unanswered = [value for value, label in labels.items() if means_no_answer(label)]
    is_missing = np.isnan(counts) | is_code | np.isin(counts, unanswered)

    is_impossible = ~is_missing & ((seconds < _CALENDAR[0]) | (seconds >= _CALENDAR[1]))
    if is_impossible.any():
        count = f"{counts[is_impossible][0]:.15g}"
        raise FileError(
            f"column {stored.name!r} is marked as dates, but holds {count}, which is none. Correct "
            f"it, or pass missing={{{stored.name!r}: [{count!r}]}} if it stands for no date."
        )
    microseconds = np.round(np.where(is_missing, np.nan, seconds) * 1e6)
    dates = pd.Series(microseconds.astype("datetime64[us]"), column.index)
    if stored.zone is None:
        return dates
    try:
        return dates.dt.tz_localize("UTC").dt.tz_convert(stored.zone).dt.tz_localize(None)
    except (KeyError, ValueError):
        raise FileError(
            f"column {stored.name!r} has the unknown time zone {stored.zone!r}. "
            "Give it one such as 'Europe/Paris'."
        ) from None


def _clean(text: str, codes: MissingCodes) -> str | None:
    text = composed(text)
    return None if codes.matches(text.strip()) else text


def _clean_levels(column: pd.Series, codes: MissingCodes) -> pd.Series:
    """A factor without the levels that mean missing; the others keep their order."""
    levels = pd.Series(column.cat.categories)
    if infer_dtype(levels) == "string":
        levels = _map_distinct(levels, lambda text: _clean(text, codes))
    places = pd.factorize(codes.blank(levels))[0]
    kept = levels[places >= 0].drop_duplicates().tolist()
    # A missing value has the code -1, which picks the -1 at the end.
    renumbered = np.append(places, -1)[column.cat.codes]
    return pd.Series(pd.Categorical.from_codes(renumbered, kept, column.cat.ordered), column.index)


def _map_distinct(column: pd.Series, to_text: Callable[..., str | None]) -> pd.Series:
    """The text that a function gives for each cell, calling it once for each distinct value."""
    places, values = pd.factorize(column)
    text = pd.Series([to_text(value) for value in values.tolist()], dtype=object)
    return pd.Series(plain(text).array.take(places, allow_fill=True), column.index)


def _spelt(value: object) -> str:
    """A value as a text file would hold it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)
