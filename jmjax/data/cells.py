"""What text files and spreadsheets leave unsaid: which row is the header, what a cell means."""

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jmjax.errors import FileError, suggestion

# "None" is not here: it is a level of education or of treatment. ".A" to ".Z" are SAS and Stata's.
MISSING = (
    *("NA", ".", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null"),
    *(f".{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
)
ROW_NAMES = "row_names"
ROWS_SAMPLED = 100

_LOGICALS = {"true": True, "false": False, "vrai": True, "faux": False}
_SPACERS = " \xa0\u202f'\u2019"
_OTHER_MARK = {".": ",", ",": "."}
_NUMBER = {
    mark: re.compile(
        rf"[-+\u2212]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_SPACERS}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?|[-+]?[Ii]nf"
    )
    for mark, other in _OTHER_MARK.items()
}
_AS_PYTHON_NUMBER = {
    mark: str.maketrans({mark: ".", "\u2212": "-"} | dict.fromkeys(other + _SPACERS))
    for mark, other in _OTHER_MARK.items()
}
# Read as numbers, ids with a leading zero or with more digits than a float holds could merge.
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")
_NUMBER_OR_DATE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")
_TOTAL = re.compile(
    r"(grand )?(totals?|totaux|sum|somme|mean|average|moyenne)( général)? ?:?", re.I
)

Examples = dict[str, tuple[Hashable, str]]


@dataclass(frozen=True)
class Options:
    """The options of `read_table`."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    sheet: str | None
    header_row: int | None
    text_columns: Collection[str]
    missing: Collection[str]


def find_header(rows: dict[int, list[str]], header_row: int | None) -> int:
    """The number of the row that names the columns, among the first filled rows by number."""
    if not rows:
        raise FileError("it is empty." if header_row is None else f"it has no row {header_row}.")
    if header_row is not None:
        if header_row not in rows:
            raise FileError(f"row {header_row} is empty. header_row counts from 1.")
        return header_row
    filled = {number: sum(map(bool, row)) for number, row in rows.items()}
    data = {number: next(filter(_NUMBER_OR_DATE.fullmatch, rows[number]), "") for number in rows}
    typical = np.median(list(filled.values())[len(rows) // 2 :])
    header, *below = (number for number in rows if filled[number] >= typical / 2)
    if any(data[number] for number in below):
        # A title of several cells gives way to a fuller row of names, or to one set apart from it.
        for number in below:
            if not data[number] and filled[number] + (number - 1 not in rows) > filled[header]:
                header = number
            elif filled[number] >= typical:
                break
    if data[header]:
        raise FileError(
            f"row {header} should name the columns, but holds {data[header]!r}. Add a row of "
            f"names, or give the row that has them, as in header_row={header}."
        )
    _refuse_units_row({number: row for number, row in rows.items() if number > header}, header)
    return header


def _refuse_units_row(rows: dict[int, list[str]], header: int) -> None:
    """A second heading would be taken for a subject, and turn columns of numbers into text."""
    if not rows or any(map(_NUMBER_OR_DATE.fullmatch, rows[min(rows)])):
        return
    for first, *rest in zip(*rows.values(), strict=False):
        below = [value for value in rest if value and value not in MISSING]
        if first and first not in MISSING and below and all(map(_NUMBER_OR_DATE.fullmatch, below)):
            raise FileError(
                f"row {min(rows)} holds {first!r} above numbers, like a row of units or labels. "
                f"Remove it, or pass header_row={header} if it is data."
            )


def name_columns(table: pd.DataFrame, header: Sequence[str], header_row: int) -> pd.DataFrame:
    """Name numbered columns after the header, and drop the empty ones that it does not name."""
    names: dict[int, str] = {}
    for position in table:
        name, column = "".join(header[position : position + 1]), table[position]
        if not name:
            values = column[column.notna() & (column != "")]
            if values.empty:
                continue
            if position > 0 or not values.is_unique:
                raise FileError(
                    f"column {position + 1} holds {str(values.iloc[0])!r} but has no name in row "
                    f"{header_row}. Name it, or pass header_row= if the names are in another row."
                )
        names[position] = name or ROW_NAMES
    return table[list(names)].set_axis(list(names.values()), axis="columns")


def check_names(names: pd.Index, text_columns: Iterable[str] = ()) -> None:
    """Refuse a name that is there twice, or is asked for and not there."""
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        positions = " and ".join(str(position + 1) for position in np.flatnonzero(names == name))
        raise FileError(f"columns {positions} are both named {name!r}. Rename one in the file.")
    for name in text_columns:
        if name not in names:
            raise FileError(f"text_columns names no column: {name!r}. {suggestion(name, names)}")


def decimal_marks(columns: dict[Any, list[Any]]) -> Examples:
    """For each decimal mark, a column and a number in it that only this mark can read."""
    examples: Examples = {}
    for name, values in columns.items():
        text = [value for value in values if isinstance(value, str)]
        if all(_NUMBER["."].fullmatch(value) or _NUMBER[","].fullmatch(value) for value in text):
            for mark, other in _OTHER_MARK.items():
                if example := next((v for v in text if not _NUMBER[other].fullmatch(v)), None):
                    examples.setdefault(mark, (name, example))
    return examples


def convert_cells(
    table: pd.DataFrame,
    options: Options,
    marks_seen: Examples | None = None,
    comma_separated: bool = False,
) -> pd.DataFrame:
    """Turn the columns that are still text into numbers or logicals where all their cells are."""
    check_names(table.columns, options.text_columns)
    codes, distinct = {}, {}
    for name in table.select_dtypes(exclude=["number", "bool"]):
        codes[name], values = pd.factorize(table[name])
        missing = {"", *(() if name in options.text_columns else options.missing)}
        stripped = (value.strip() if isinstance(value, str) else value for value in values.tolist())
        distinct[name] = [None if value in missing else value for value in stripped]
    to_convert = {name: distinct[name] for name in distinct if name not in options.text_columns}
    decimal = options.decimal or _find_decimal(to_convert, marks_seen or {}, comma_separated)
    for name, values in distinct.items():
        typed = _typed(values, decimal) if name in to_convert else _as_text(values)
        table[name] = pd.Series(typed).array.take(codes[name], allow_fill=True)
    _refuse_totals_row(table)
    return table


def _refuse_totals_row(table: pd.DataFrame) -> None:
    """A last row of sums would be taken for a subject."""
    last = table.tail(ROWS_SAMPLED).dropna(how="all").tail(1).dropna(axis="columns")
    if last.empty:
        return
    label = last.iloc[0, 0]
    if _TOTAL.fullmatch(str(label)) and (table[last.columns[0]] == label).sum() == 1:
        raise FileError(f"its last row starts with {label!r}, like a row of totals. Remove it.")


def _find_decimal(columns: dict[str, list[Any]], seen: Examples, comma_separated: bool) -> str:
    """The one decimal mark of a file, refusing numbers that could be read two ways."""
    remedy = "Pass decimal='.' or decimal=',' to say which mark is the decimal one."
    marks = decimal_marks(columns) | seen
    if len(marks) == 2:
        raise FileError(
            "column {!r} holds {!r} but column {!r} holds {!r}. ".format(*marks["."], *marks[","])
            + f"{remedy} Columns that use the other stay text."
        )
    decimal = next(iter(marks), ".")
    # Between commas a point is the decimal mark, unless the file shows otherwise.
    doubtful = _OTHER_MARK[decimal] if marks or comma_separated else ".,"
    if comma_separated and "." in marks:
        return decimal
    for name, values in columns.items():
        if _are_numbers(values, ".") and _are_numbers(values, ","):
            for value in values:
                if isinstance(value, str) and any(mark in value for mark in doubtful):
                    raise FileError(
                        f"column {name!r} holds {value!r}, which may have decimals or thousands. "
                        + remedy
                    )
    return decimal


def _are_numbers(values: list[Any], decimal: str) -> bool:
    return all(
        _NUMBER[decimal].fullmatch(value) and not _CODE.fullmatch(value)
        if isinstance(value, str)
        else value is None or isinstance(value, Real)
        for value in values
    )


def _typed(values: list[Any], decimal: str) -> np.ndarray:
    """Distinct cells as logicals, numbers or dates if they all are, and otherwise as text."""
    present = [value for value in values if value is not None]
    if present and all(str(value).lower() in _LOGICALS for value in present):
        return np.array([_LOGICALS.get(str(value).lower()) for value in values], dtype=object)
    if _are_numbers(values, decimal):
        spelling = _AS_PYTHON_NUMBER[decimal]
        return np.array([v.translate(spelling) if isinstance(v, str) else v for v in values], float)
    if pd.api.types.infer_dtype(present) in ("date", "datetime"):
        return np.array(values, dtype=object)
    return _as_text(values)


def _as_text(values: list[Any]) -> np.ndarray:
    return np.array([None if value is None else str(value) for value in values], dtype=object)
