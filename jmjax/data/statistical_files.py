"""Stata, SPSS and SAS files. pyreadstat parses them; dates are counts with a format."""

import codecs
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from jmjax.data.file_options import Options
from jmjax.data.stored_columns import SECONDS_IN_A_DAY, StoredColumn, assemble, seconds_to
from jmjax.errors import FileError

ToSeconds = Callable[[np.ndarray], np.ndarray]
Parsed = TypeVar("Parsed")
Value = TypeVar("Value", bound=str | float)

_FROM_1960 = seconds_to("1960-01-01")
_FROM_1582 = seconds_to("1582-10-14")
_FARTHEST_MONTH = 1e6  # beyond the calendar, and within an integer
# The months that began after a leap second.
_LEAP_MONTHS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)

_STATA_FORMAT = re.compile(r"%-?(?:t([a-zC])|(d))")
_SPSS_DATE = re.compile(r"([AEJS]?DATE|QYR|MOYR|WKYR|DATETIME|YMDHMS)[0-9.]*")
_SAS_DATETIME = re.compile(
    r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|(E|B|IS)8601(D[NTXZ]|LX)"
    r"|NLDATM[A-Z]*|[A-Z]{3}DFDT)[0-9.]*"
)
_SAS_DATE = re.compile(
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(E|B|IS)8601DA|MONYY|YYMON|YEAR|QTRR?"
    r"|MONTH|MONNAME|DAY|DOWNAME|JULDAY|JULIAN|WEEK(DATE|DATX|DAY|U|V|W)|WORDDAT[EX]|NLDATE[A-Z]*"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|MINGUO|NENGO)[0-9.]*"
)


class _Format(NamedTuple):
    """pyreadstat's function, and what a column's name and display format say of its dates."""

    reader: str
    date_rule: Callable[[str, str], ToSeconds | None]


def read_statistical(pyreadstat: ModuleType, path: Path, options: Options) -> pd.DataFrame:
    """Read a Stata, SPSS or SAS file. The values that it declares missing are so."""
    file_format = FORMATS[path.suffix.lower()]
    read = partial(getattr(pyreadstat, file_format.reader), disable_datetime_conversion=True)
    table, metadata = _parse(read, path, options.encoding)
    formats = {name: metadata.original_variable_types.get(name) or "" for name in table}
    labels = metadata.variable_value_labels
    if file_format.date_rule is _sas_dates:
        labels = _catalogue_labels(pyreadstat, path, formats, options.encoding)

    encoding = options.encoding if _is_left_to_python(options.encoding) else None
    decode = partial(_decode, encoding)
    columns = []
    for name, values in table.items():
        if encoding and pd.api.types.infer_dtype(values) == "string":
            values = values.map({text: decode(text) for text in values.unique()})
        if metadata.readstat_variable_types[name] == "float":
            values = values.astype(np.float32)
        column = StoredColumn(
            name=decode(name),
            values=values,
            labels={decode(value): decode(text) for value, text in labels.get(name, {}).items()},
            to_seconds=file_format.date_rule(decode(name), formats[name]),
        )
        columns.append(column)
    return assemble(columns, options)


def _parse(read: Callable[..., Parsed], path: Path, encoding: str | None) -> Parsed:
    """pyreadstat lacks most of Python's encodings, so it hands over their bytes, as Latin-1."""
    if encoding is not None:
        encoding = "ISO-8859-1" if _is_left_to_python(encoding) else "UTF-8"
    try:
        return read(str(path), encoding=encoding)
    except Exception as error:
        if re.search("encoding|character set", str(error)):
            raise UnicodeError from error
        raise


def _is_left_to_python(encoding: str | None) -> bool:
    return encoding is not None and not codecs.lookup(encoding).name.startswith("utf-8")


def _decode(encoding: str | None, value: Value) -> Value | str:
    if encoding is None or not isinstance(value, str):
        return value
    return value.encode("latin-1").decode(encoding)


def _catalogue_labels(
    pyreadstat: ModuleType, path: Path, formats: Mapping[str, str], encoding: str | None
) -> dict[str, dict[float | str, str]]:
    """SAS keeps labels in a catalogue beside the data, under the name of each column's format."""
    places = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    catalogue = next(filter(Path.is_file, places), None)
    if catalogue is None or not any(formats.values()):
        return {}
    try:
        by_format = _parse(pyreadstat.read_sas7bcat, catalogue, encoding)[1].value_labels
    except pyreadstat.ReadstatError as error:
        raise FileError(
            f"its value labels, in {catalogue.name}, cannot be read ({error}). "
            "Move that file to another folder to do without them."
        ) from None
    labels = {_without_width(name): by_format[name] for name in by_format}
    return {name: labels.get(_without_width(display), {}) for name, display in formats.items()}


def _without_width(display: str) -> str:
    return display.rstrip("0123456789.").upper()


def _stata_dates(name: str, display: str) -> ToSeconds | None:
    """The letter after %t gives the unit; what follows only says how to print it."""
    found = _STATA_FORMAT.match(display)
    unit = "" if found is None else found[1] or found[2]
    if unit == "b":
        raise FileError(
            f"column {name!r} counts the days of a business calendar ({display}), which the file "
            "does not hold. Convert it in Stata with dofb()."
        )
    return _STATA_UNITS.get(unit)


def _spss_dates(name: str, display: str) -> ToSeconds | None:
    return (lambda seconds: seconds + _FROM_1582) if _SPSS_DATE.fullmatch(display.upper()) else None


def _sas_dates(name: str, display: str) -> ToSeconds | None:
    if _SAS_DATETIME.fullmatch(display.upper()):
        return lambda seconds: seconds + _FROM_1960
    return _days if _SAS_DATE.fullmatch(display.upper()) else None


def _days(days: np.ndarray) -> np.ndarray:
    return days * SECONDS_IN_A_DAY + _FROM_1960


def _months(months: np.ndarray) -> np.ndarray:
    """The start of each month counted from 1960."""
    whole = np.floor(months).clip(-_FARTHEST_MONTH, _FARTHEST_MONTH).astype(np.int64)
    starts = np.datetime64("1960-01") + whole.astype("timedelta64[M]")
    return starts.astype("datetime64[s]").astype(float)


def _weeks(weeks: np.ndarray) -> np.ndarray:
    """Every year of Stata's has 52 weeks, of which the first starts on 1 January."""
    years, week = np.divmod(np.floor(weeks), 52)
    return _months(12 * years) + 7 * SECONDS_IN_A_DAY * week


def _without_leap_seconds(milliseconds: np.ndarray) -> np.ndarray:
    seconds = milliseconds / 1000 + _FROM_1960
    months = [seconds_to(month) for month in _LEAP_MONTHS.split()]
    leaps = np.array(months) + np.arange(len(months))
    return seconds - np.searchsorted(leaps, seconds, side="right")


_STATA_UNITS: dict[str, ToSeconds] = {
    "c": lambda milliseconds: milliseconds / 1000 + _FROM_1960,
    "C": _without_leap_seconds,
    "d": _days,
    "w": _weeks,
    "m": _months,
    "q": lambda quarters: _months(3 * np.floor(quarters)),
    "h": lambda halves: _months(6 * np.floor(halves)),
    "y": lambda years: _months(12 * (np.floor(years) - 1960)),
}

FORMATS = {
    ".dta": _Format("read_dta", _stata_dates),
    ".sav": _Format("read_sav", _spss_dates),
    ".zsav": _Format("read_sav", _spss_dates),
    ".sas7bdat": _Format("read_sas7bdat", _sas_dates),
    ".xpt": _Format("read_xport", _sas_dates),
}
