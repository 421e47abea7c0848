"""What text files and spreadsheets leave unsaid: which row is the header, what a cell means."""

import re
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.file_options import (
    ROW_NAMES,
    USUAL_SPELLINGS,
    MissingCodes,
    Options,
    composed,
    refuse_repeated,
)
from jmjax.data.numerals import AS_PYTHON_NUMBER, IDENTIFIER, NUMBER, OTHER_MARK, in_plain_digits
from jmjax.data.stored_columns import plain
from jmjax.errors import FileError

ROWS_SAMPLED = 100

_LOGICALS = {"true": True, "false": False, "vrai": True, "faux": False}
_NUMBER_OR_DATE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")
_TOTAL = re.compile(
    r"(grand )?(totals?|totaux|sum|somme|mean|average|moyenne)( général)? ?:?", re.I
)

Examples = dict[str, tuple[Hashable, str]]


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
        below = [value for value in rest if value and value not in USUAL_SPELLINGS]
        is_heading = first and first not in USUAL_SPELLINGS
        if is_heading and below and all(map(_NUMBER_OR_DATE.fullmatch, below)):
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


def decimal_marks(columns: dict[Any, list[Any]]) -> Examples:
    """For each decimal mark, a column and a number in it that only this mark can read."""
    examples: Examples = {}
    for name, values in columns.items():
        text = [value for value in values if isinstance(value, str)]
        if all(NUMBER["."].fullmatch(value) or NUMBER[","].fullmatch(value) for value in text):
            for mark, other in OTHER_MARK.items():
                if example := next((v for v in text if not NUMBER[other].fullmatch(v)), None):
                    examples.setdefault(mark, (name, example))
    return examples


def convert_cells(
    table: pd.DataFrame,
    options: Options,
    marks_seen: Examples | None = None,
    comma_separated: bool = False,
) -> pd.DataFrame:
    """Turn the columns that are still text into numbers or logicals where all their cells are."""
    refuse_repeated(table.columns)
    places = {}
    distinct = {}
    for name in table.select_dtypes(exclude=["number", "bool"]):
        places[name], values = pd.factorize(table[name])
        codes = options.codes(name, USUAL_SPELLINGS)
        distinct[name] = _cleaned(values.tolist(), codes, as_written=name in options.text_columns)
    to_convert = {name: distinct[name] for name in distinct if name not in options.text_columns}
    if options.missing is not None:
        to_convert = _without_usual_spellings(to_convert, options.missing)
    decimal = options.decimal or _find_decimal(to_convert, marks_seen or {}, comma_separated)
    for name, values in distinct.items():
        typed = _typed(to_convert[name], decimal) if name in to_convert else _as_text(values)
        column = plain(pd.Series(typed, dtype=typed.dtype))
        table[name] = column.array.take(places[name], allow_fill=True)
    for name in table:
        codes = options.codes(name)
        if codes.spellings:
            table[name] = codes.blank(table[name])
    _refuse_totals_row(table)
    return table


def _cleaned(values: list[Any], codes: MissingCodes, as_written: bool) -> list[Any]:
    """Distinct cells with None for those that are missing, and with their text in one form."""
    blank = {"", *codes.spellings}
    cleaned = []
    for value in values:
        if isinstance(value, str):
            value = value.strip()
            if not value.isascii():
                value = composed(value if as_written else in_plain_digits(value))
            is_missing = codes.matches(value) if codes.numbers else value in blank
        else:
            is_missing = value in codes.numbers and not isinstance(value, bool)
        cleaned.append(None if is_missing else value)
    return cleaned


def _without_usual_spellings(
    columns: dict[str, list[Any]], given: MissingCodes
) -> dict[str, list[Any]]:
    """Deal with an NA that the user's list leaves out, lest it turn numbers into a factor.

    Among numbers, dates or logicals it can only mean missing. Among text it may be North America,
    and is taken so unless the file uses it for missing too, or the list speaks only of numbers.
    """
    doubtful = set(USUAL_SPELLINGS if given.numbers and not given.words else ())
    among_text = {}
    result = dict(columns)
    for name, values in columns.items():
        usual = USUAL_SPELLINGS.intersection(values)
        if not usual:
            continue
        others = [value for value in values if value is not None and value not in usual]
        if others and all(map(_is_number_date_or_logical, others)):
            doubtful |= usual
            result[name] = [None if value in usual else value for value in values]
        else:
            among_text[name] = usual
    for name, usual in among_text.items():
        if doubtful.issuperset(value for value in columns[name] if value is not None):
            result[name] = [None] * len(columns[name])
        elif usual & doubtful:
            spelling = min(usual & doubtful)
            raise FileError(
                f"column {name!r} holds {spelling!r}, which missing= does not list. Add "
                f"{spelling!r} to it, or pass text_columns=[{name!r}] if that is a real value."
            )
    return result


def _is_number_date_or_logical(value: Any) -> bool:
    if not isinstance(value, str) or value.lower() in _LOGICALS:
        return True
    return any(pattern.fullmatch(value) for pattern in (_NUMBER_OR_DATE, *NUMBER.values()))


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
    doubtful = OTHER_MARK[decimal] if marks or comma_separated else ".,"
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
        NUMBER[decimal].fullmatch(value) and not IDENTIFIER.fullmatch(value)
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
        spelling = AS_PYTHON_NUMBER[decimal]
        return np.array([v.translate(spelling) if isinstance(v, str) else v for v in values], float)
    if pd.api.types.infer_dtype(present) in ("date", "datetime"):
        return np.array(values, dtype=object)
    return _as_text(values)


def _as_text(values: list[Any]) -> np.ndarray:
    return np.array([None if value is None else str(value) for value in values], dtype=object)
