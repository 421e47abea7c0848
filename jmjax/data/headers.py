"""Which row of a text file or a spreadsheet names the columns, and which rows are not data."""

import re
from collections.abc import Iterable
from itertools import islice
from statistics import median
from typing import NamedTuple

import pandas as pd

from jmjax.data.file_options import ROW_NAMES
from jmjax.data.missing import USUAL_SPELLINGS
from jmjax.data.names import composed
from jmjax.data.numerals import NUMBER_OR_DATE
from jmjax.errors import FileError

ROWS_SAMPLED = 100

_TOTAL = re.compile(
    r"(grand )?(totals?|totaux|sum|somme|mean|average|moyenne)( général)? ?:?", re.I
)


class Row(NamedTuple):
    """A row's number in its file, counted from 1, and its cells as text."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells hold something."""
        return sum(map(bool, self.cells))

    @property
    def first_datum(self) -> str | None:
        """The first cell that is a number or a date, if any."""
        return next(filter(NUMBER_OR_DATE.fullmatch, self.cells), None)


def sampled(rows: Iterable[Row]) -> list[Row]:
    """The first rows that hold something, with no spaces around their cells."""
    stripped = (Row(row.number, [cell.strip() for cell in row.cells]) for row in rows)
    return list(islice((row for row in stripped if row.filled), ROWS_SAMPLED))


def find_header(rows: list[Row], header_row: int | None) -> Row:
    """The row that names the columns, among those `sampled` from `header_row` on."""
    if not rows:
        raise FileError("it is empty." if header_row is None else f"it has no row {header_row}.")
    if header_row is None:
        header = _below_titles(rows)
        _refuse_data_as_names(header)
        _refuse_units_row(header, [row for row in rows if row.number > header.number])
    elif rows[0].number == header_row:
        header = rows[0]
    else:
        raise FileError(f"row {header_row} is empty. header_row counts from 1.")
    return Row(header.number, [composed(name) for name in header.cells])


def widened(header: Row, rows: list[Row], may_have_row_names: bool) -> Row:
    """The header with an empty name for each extra cell that all the rows have for a reason."""
    names = header.cells
    width = len(rows[0].cells)
    if any(len(row.cells) != width for row in rows):
        return header
    if not any(names[width:]) and not any(any(row.cells[len(names) :]) for row in rows):
        return Row(header.number, (names + [""] * width)[:width])
    if width == len(names) + 1 and may_have_row_names:  # R's write.table gives them no heading
        return Row(header.number, ["", *names])
    return header


def name_columns(table: pd.DataFrame, header: Row) -> pd.DataFrame:
    """Name numbered columns after the header, and drop the empty ones that it does not name."""
    names = {place: name for place, name in enumerate(header.cells) if name and place in table}
    for place in table.columns.difference(list(names)):
        values = table[place].dropna()
        values = values[values != ""]
        if values.empty:
            continue
        if place > 0 or not values.is_unique:
            raise FileError(
                f"column {place + 1} holds {str(values.iloc[0])!r} but has no name in row "
                f"{header.number}. Name it, or pass header_row= if the names are in another row."
            )
        names[place] = ROW_NAMES
    return table[sorted(names)].rename(columns=names)


def refuse_totals_row(table: pd.DataFrame) -> None:
    """Refuse a last row of sums, which would be taken for a subject."""
    last_row = table.tail(ROWS_SAMPLED).dropna(how="all").tail(1).dropna(axis="columns")
    if last_row.empty:
        return
    label = last_row.iloc[0, 0]
    if _TOTAL.fullmatch(str(label)) and (table[last_row.columns[0]] == label).sum() == 1:
        raise FileError(f"its last row starts with {label!r}, like a row of totals. Remove it.")


def _below_titles(rows: list[Row]) -> Row:
    typical = median(row.filled for row in rows[len(rows) // 2 :])
    wide_enough = [row for row in rows if row.filled >= typical / 2]
    header = wide_enough[0]
    below = wide_enough[1:]
    if not any(row.first_datum for row in below):
        return header
    # A title of several cells gives way to a fuller row of names, or to one set apart from it.
    numbers = {row.number for row in rows}
    for row in below:
        is_set_apart = row.number - 1 not in numbers
        is_fuller = row.filled > header.filled or (is_set_apart and row.filled == header.filled)
        if is_fuller and not row.first_datum:
            header = row
        elif row.filled >= typical:
            break
    return header


def _refuse_data_as_names(header: Row) -> None:
    if header.first_datum:
        raise FileError(
            f"row {header.number} should name the columns, but holds {header.first_datum!r}. Add "
            f"a row of names, or give the row that has them, as in header_row={header.number}."
        )


def _refuse_units_row(header: Row, rows: list[Row]) -> None:
    """A second heading would be taken for a subject, and turn columns of numbers into text."""
    if not rows or rows[0].first_datum:
        return
    for first, *rest in zip(*(row.cells for row in rows), strict=False):
        below = [cell for cell in rest if cell and cell not in USUAL_SPELLINGS]
        is_heading = first and first not in USUAL_SPELLINGS
        if is_heading and below and all(map(NUMBER_OR_DATE.fullmatch, below)):
            raise FileError(
                f"row {rows[0].number} holds {first!r} above numbers, like a row of units or "
                f"labels. Remove it, or pass header_row={header.number} if it is data."
            )
