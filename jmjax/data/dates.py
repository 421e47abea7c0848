"""Dates as people write them, with the day/month order decided once for a whole table."""

import datetime
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jmjax.data.file_options import composed
from jmjax.errors import DataError

_MONTH_NAMES = (
    "jan january janv janvier",
    "feb february févr fév février",
    "mar march mars",
    "apr april avr avril",
    "may mai",
    "jun june juin",
    "jul july juil juillet",
    "aug august août",
    "sep sept september septembre",
    "oct october octobre",
    "nov november novembre",
    "dec december déc décembre",
)
_MONTHS = {
    name: str(month) for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()
}

_NAME, _YEAR = r"(?P<month>[a-zéû]+)\.?", r"(?P<year>\d{4}|\d\d)"
_LAYOUTS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>(?:1[89]|2[01])\d\d)(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]{_YEAR}",
    rf"(?P<day>\d\d?)[-/ ]?{_NAME}[-/ ]?{_YEAR}",
    rf"{_NAME} (?P<day>\d\d?),? {_YEAR}",
)
_TIME_OF_DAY = (
    r"(?:(?:,? |[t:])(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?)?"
)
_FIRST_YYYYMMDD = 1800_01_01
_NUMBER_FIELDS = ["year", "month", "day", "first", "second", "hours", "minutes", "seconds"]


def parse_dates(
    columns: dict[str, pd.Series], day_first: bool | None = None
) -> dict[str, pd.Series]:
    """Turn the date columns of one table into timezone-naive datetimes.

    Parameters
    ----------
    columns
        Series by column name. They hold datetimes, date objects, or text such as 2020-01-31,
        31/01/2020, 01/31/2020, 31.01.2020, 31JAN2020 or 31 Jan 2020, with or without a time of day.
        20200131 may be text or a number.
    day_first
        Whether 01/02/2020 is 1 February. By default, all the columns together must show it.

    Returns
    -------
    dict of str to pandas.Series
        ``datetime64[us]`` series on the original indexes. Missing and blank values are NaT.
        A time zone is dropped and the local time kept, so that no date moves to another day.

    Raises
    ------
    DataError
        For an order that cannot be told or that varies, a two-digit year, any other plain
        number, or text that is not a date.
    """
    parsed, codes, fields = {}, {}, {}
    for name, column in columns.items():
        if isinstance(column.array, pd.arrays.DatetimeArray):
            parsed[name] = column.dt.tz_localize(None).dt.as_unit("us")
        else:
            _refuse_single_precision(name, column)
            codes[name], distinct = pd.factorize(column)
            fields[name] = _split_fields(name, [str(value) for value in distinct])
            _refuse_half_converted(name, distinct, fields[name])
    if fields and day_first is None:
        day_first = _shows_day_first(pd.concat(fields))
    for name, its_fields in fields.items():
        dates = _assemble(name, its_fields, bool(day_first))
        # A missing value has the code -1, which picks the NaT at the end.
        values = np.append(dates, np.datetime64("NaT", "us"))[codes[name]]
        parsed[name] = pd.Series(values, index=columns[name].index, name=columns[name].name)
    return {name: parsed[name] for name in columns}


def _refuse_single_precision(name: str, column: pd.Series) -> None:
    """A float32 rounds 20200115 to 20200116."""
    is_single = getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32
    if is_single and (column >= _FIRST_YYYYMMDD).any():
        raise DataError(
            f"Column {name!r} holds dates such as {column.max():.0f} in single precision, which "
            "has rounded their days. Make it again from the source, as integers or as text."
        )


def _split_fields(name: str, values: list[str]) -> pd.DataFrame:
    """One row of numbers for each value; `first` and `second` are a day and a month, unordered."""
    tidied = [" ".join(composed(value).lower().split()) for value in values]
    text = pd.Series(tidied, values, dtype=object)
    unread, matches = text[text != ""], []
    for layout in _LAYOUTS:
        found = unread.str.extract(f"^{layout}{_TIME_OF_DAY}$").dropna(subset="year")
        matches.append(found)
        unread = unread.drop(found.index)
    found = pd.concat(matches)
    found = found[~found.index.duplicated()].reindex(text.index)
    found["month"] = found["month"].map(lambda month: _MONTHS.get(month, month))
    fields = found[_NUMBER_FIELDS].apply(pd.to_numeric, errors="coerce").astype(float)

    _refuse(
        name,
        pd.to_numeric(unread, errors="coerce").notna(),
        "a plain number, not a date. Times that are all numbers need no date to count from; "
        "convert day counts from Excel, SAS or Stata with pandas.to_datetime(unit='D', origin=...)",
    )
    _refuse(
        name,
        (text != "") & fields["month"].isna() & fields["first"].isna(),
        "not a date. Write it like 2020-01-31, or leave it empty if it is unknown",
    )
    _refuse(
        name,
        fields["year"] < 100,
        "a date with a two-digit year, so its century is unknown. Write years with four digits",
    )
    on_half_day_clock = fields["hours"] % 12 + 12 * (found["half"] == "pm")
    fields["hours"] = fields["hours"].where(found["half"].isna(), on_half_day_clock)
    return fields


def _refuse_half_converted(name: str, values: Iterable[object], fields: pd.DataFrame) -> None:
    """Excel set to the other order converts the dates that it can swap, and leaves the rest."""
    text = fields[["first", "second"]].dropna()
    dates = [value for value in values if isinstance(value, datetime.date)] if len(text) else []
    if dates and all(date.day <= 12 for date in dates) and (text.max(axis="columns") > 12).all():
        raise DataError(
            f"Column {name!r} holds dates such as {dates[0]:%Y-%m-%d} beside text such as "
            f"{text.index[0]!r}: a spreadsheet seems to have swapped days and months where it "
            "could. Read the file that the spreadsheet was made from."
        )


def _shows_day_first(fields: pd.DataFrame) -> bool:
    """The order shown by the dates that can be read only one way."""
    first, second = fields["first"], fields["second"]
    day_first = fields.index[(first > 12) & (second <= 12)]
    month_first = fields.index[(first <= 12) & (second > 12)]
    either = fields.index[(first <= 12) & (second <= 12) & (first != second)]
    if len(day_first) and len(month_first):
        (name, value), (other_name, other_value) = day_first[0], month_first[0]
        raise DataError(
            f"Column {name!r} holds {value!r}, with the day first, but column {other_name!r} holds "
            f"{other_value!r}, with the month first. Correct the dates to one order: "
            "day_first=True or day_first=False names one that does not follow it."
        )
    if len(either) and not len(day_first) and not len(month_first):
        name, value = either[0]
        raise DataError(
            f"Column {name!r} holds {value!r}, and no date shows whether the day or the month "
            "comes first. Pass day_first=True (day/month/year) or day_first=False (month/day/year)."
        )
    return len(day_first) > 0


def _assemble(name: str, fields: pd.DataFrame, day_first: bool) -> np.ndarray:
    """The datetime of each row of fields."""
    day, month = ("first", "second") if day_first else ("second", "first")
    days, months = fields["day"].fillna(fields[day]), fields["month"].fillna(fields[month])
    start = ((fields["year"] - 1970) * 12 + months - 1).to_numpy().astype("datetime64[M]")
    dates = start + (days - 1).to_numpy().astype("timedelta64[D]")
    overflows = dates.astype("datetime64[M]") != start
    impossible = fields["year"].notna() & (overflows | ~months.between(1, 12))
    _refuse(name, impossible & fields["first"].isna(), "not a day of the calendar. Correct it")
    _refuse(
        name,
        impossible,
        f"not a day of the calendar with the {'day' if day_first else 'month'} first. Correct it, "
        f"or pass day_first={not day_first} if all the dates are in the other order",
    )
    seconds = fields[["hours", "minutes", "seconds"]].fillna(0).to_numpy() @ [3600, 60, 1]
    return dates + np.round(seconds * 1e6).astype("timedelta64[us]")


def _refuse(name: str, is_faulty: pd.Series, fault: str) -> None:
    """Raise for the first faulty value; the values are the index."""
    if is_faulty.any():
        raise DataError(f"Column {name!r} holds {is_faulty.idxmax()!r}, which is {fault}.")
