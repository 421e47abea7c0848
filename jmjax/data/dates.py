"""Dates as people write them. pandas reads them, with one order of day and month for a table."""

import contextlib
import datetime
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from jmjax.errors import DataError

# Month names become "m1" to "m12", so that no format depends on the computer's language.
_MONTH_NAMES = (
    "jan(uary|v|vier)? feb(ruary)?|fév(r|rier)? mar(ch|s)? apr(il)?|avr(il)? ma[yi] june?|juin "
    "july?|juil(let)? aug(ust)?|août sep(t|tember|tembre)? oct(ober|obre)? nov(ember|embre)? "
    "dec(ember)?|déc(embre)?"
)
_IN_ONE_FORM = {
    r"^(1[89]\d\d|2[01]\d\d)(\d\d)(\d\d)(\.0)?$": r"\1 \2 \3",
    **{
        rf"(?<![a-zéû])({names})(?![a-zéû])": f" m{month} "
        for month, names in enumerate(_MONTH_NAMES.split(), 1)
    },
    r"[-/., ]+": " ",
}
_SHAPE = r"\d{4} \d\d? \d\d?|(\d\d? m?|m\d\d? )\d\d? (\d{4}|\d\d)"
_PLAIN_FORMATS = ("%Y %m %d", "%d m%m %Y", "m%m %d %Y")
_TIME_OF_DAY = (
    r"(?:,? |[t:])(?P<hours>[01]?\d|2[0-3]):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?$"
)
_FIRST_YYYYMMDD = 1800_01_01


def parse_dates(
    columns: Mapping[str, pd.Series], day_first: bool | None = None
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
    parsed = {}
    places = {}
    readings = {}
    for name, column in columns.items():
        if isinstance(column.array, pd.arrays.DatetimeArray):
            parsed[name] = column.dt.tz_localize(None).dt.as_unit("us")
            continue
        _refuse_single_precision(name, column)
        places[name], distinct = pd.factorize(column)
        readings[name] = _read_both_ways(name, [str(value) for value in distinct])
        _refuse_half_converted(name, distinct, readings[name])

    if readings and day_first is None:
        day_first = _shows_day_first(pd.concat(readings))
    for name, both_ways in readings.items():
        dates = _in_order(name, both_ways, bool(day_first))
        values = dates.array.take(places[name], allow_fill=True)
        parsed[name] = pd.Series(values, columns[name].index, name=columns[name].name)
    return {name: parsed[name] for name in columns}


def _read_both_ways(name: str, values: list[str]) -> pd.DataFrame:
    """For each value, its date with the `day_first` and with the `month_first`, or NaT."""
    text = pd.Series(values, values, dtype=object)
    text = text.str.normalize("NFC").str.lower().str.replace(r"\s+", " ", regex=True).str.strip()
    places, distinct_days = pd.factorize(text.str.replace(_TIME_OF_DAY, "", regex=True))
    days = pd.Series(distinct_days, dtype=object)
    for pattern, replacement in _IN_ONE_FORM.items():
        days = days.str.replace(pattern, replacement, regex=True)
    days = days.str.strip().take(places).set_axis(text.index)

    is_unread = (text != "") & ~days.str.fullmatch(_SHAPE).astype(bool)
    _refuse(
        name,
        pd.to_numeric(text[is_unread], errors="coerce").notna(),
        "a plain number, not a date. Times that are all numbers need no date to count from; "
        "convert day counts from Excel, SAS or Stata with pandas.to_datetime(unit='D', origin=...)",
    )
    _refuse(name, is_unread, "not a date. Write it like 2020-01-31, or leave it empty if unknown")
    _refuse(
        name,
        (days != "") & ~days.str.contains(r"\d{4}").astype(bool),
        "a date with a two-digit year, so its century is unknown. Write years with four digits",
    )
    clock = _time_of_day(text)
    day_first = _to_datetime(days, ("%d %m %Y", *_PLAIN_FORMATS)) + clock
    month_first = _to_datetime(days, ("%m %d %Y", *_PLAIN_FORMATS)) + clock
    is_impossible = (days != "") & day_first.isna() & month_first.isna()
    _refuse(name, is_impossible, "not a day of the calendar. Correct it")
    return pd.DataFrame({"day_first": day_first, "month_first": month_first})


def _to_datetime(days: pd.Series, formats: Iterable[str]) -> pd.Series:
    """Each day in the one format that fits it, or NaT."""
    dates = np.full(len(days), np.datetime64("NaT", "us"))
    # pandas 2 stops at the year 2262, and databases write an unknown date as 9999-12-31.
    far = np.flatnonzero(days.str.contains(r"[3-9]\d{3}|2[2-9]\d\d|(?:0\d|1[0-6])\d\d"))
    for form in formats:
        unread = np.isnat(dates)
        dates[unread] = pd.to_datetime(days[unread], format=form, errors="coerce")
        for row in far:
            with contextlib.suppress(ValueError):
                dates[row] = datetime.datetime.strptime(days.iloc[row], form)
    return pd.Series(dates, days.index)


def _time_of_day(text: pd.Series) -> np.ndarray:
    clock = text.str.extract(_TIME_OF_DAY)
    fields = clock[["hours", "minutes", "seconds"]].astype(float).fillna(0)
    from_half_day = fields["hours"] % 12 + np.where(clock["half"] == "pm", 12, 0)
    hours = fields["hours"].where(clock["half"].isna(), from_half_day)
    seconds = 3600 * hours + 60 * fields["minutes"] + fields["seconds"]
    return np.round(seconds.to_numpy() * 1e6).astype("timedelta64[us]")


def _shows_day_first(readings: pd.DataFrame) -> bool:
    """The order shown by the dates that can be read only one way. The index is (column, value)."""
    is_read = readings.notna()
    day_first = readings.index[is_read["day_first"] & ~is_read["month_first"]]
    month_first = readings.index[is_read["month_first"] & ~is_read["day_first"]]
    either = readings.dropna().query("day_first != month_first").index
    holds = "{!r} holds {!r}".format
    if len(day_first) and len(month_first):
        raise DataError(
            f"Column {holds(*day_first[0])}, with the day first, but column "
            f"{holds(*month_first[0])}, with the month first. Correct the dates to one order: "
            "day_first=True or day_first=False names one that does not follow it."
        )
    if len(either) and not len(day_first) and not len(month_first):
        raise DataError(
            f"Column {holds(*either[0])}, and no date shows whether the day or the month comes "
            "first. Pass day_first=True (day/month/year) or day_first=False (month/day/year)."
        )
    return len(day_first) > 0


def _in_order(name: str, readings: pd.DataFrame, day_first: bool) -> pd.Series:
    first = "day" if day_first else "month"
    dates = readings[f"{first}_first"]
    _refuse(
        name,
        dates.isna() & readings.notna().any(axis="columns"),
        f"not a day of the calendar with the {first} first. Correct it, "
        f"or pass day_first={not day_first} if all the dates are in the other order",
    )
    return dates


def _refuse_single_precision(name: str, column: pd.Series) -> None:
    """A float32 rounds 20200115 to 20200116."""
    is_single = getattr(column.dtype, "numpy_dtype", column.dtype) == np.float32
    if is_single and (column >= _FIRST_YYYYMMDD).any():
        raise DataError(
            f"Column {name!r} holds dates such as {column.max():.0f} in single precision, which "
            "has rounded their days. Make it again from the source, as integers or as text."
        )


def _refuse_half_converted(name: str, values: Iterable[object], readings: pd.DataFrame) -> None:
    """Excel set to the other order converts the dates that it can swap, and leaves the rest."""
    dates = [value for value in values if isinstance(value, datetime.date)]
    if not dates or any(date.day > 12 for date in dates):
        return
    ordered = readings.dropna(how="all").query("day_first != month_first")
    if len(ordered) and ordered.isna().any(axis="columns").all():
        raise DataError(
            f"Column {name!r} holds dates such as {dates[0]:%Y-%m-%d} beside text such as "
            f"{ordered.index[0]!r}: a spreadsheet seems to have swapped days and months where it "
            "could. Read the file that the spreadsheet was made from."
        )


def _refuse(name: str, is_faulty: pd.Series, fault: str) -> None:
    """Raise for the first faulty value; the values are the index."""
    if is_faulty.any():
        raise DataError(f"Column {name!r} holds {is_faulty.idxmax()!r}, which is {fault}.")
