"""The cells that pandas and openpyxl leave as text, turned into numbers, logicals or gaps."""

import numpy as np
import pandas as pd

from jmjax.data import decimals, numerals
from jmjax.data.file_options import Options, refuse_repeated
from jmjax.data.headers import refuse_totals_row
from jmjax.data.missing import USUAL_SPELLINGS, MissingCodes, without_unlisted_spellings
from jmjax.data.names import composed
from jmjax.data.numerals import LOGICALS
from jmjax.data.stored_columns import plain


def convert_cells(
    table: pd.DataFrame,
    options: Options,
    marks_seen: decimals.Examples | None = None,
    comma_separated: bool = False,
) -> pd.DataFrame:
    """Turn the columns that are still text into numbers or logicals where all their cells are."""
    refuse_repeated(table.columns)
    # Each distinct cell is looked at once, and then put back in all its places.
    places = {}
    as_written = {}
    to_convert = {}
    for name in table.select_dtypes(exclude=["number", "bool"]):
        places[name], distinct = pd.factorize(table[name])
        codes = options.codes(name, USUAL_SPELLINGS)
        if name in options.text_columns:
            as_written[name] = [_cleaned(cell, codes) for cell in distinct.tolist()]
        else:
            to_convert[name] = [_cleaned(cell, codes, digits=True) for cell in distinct.tolist()]

    if options.missing is not None:
        to_convert = without_unlisted_spellings(to_convert, options.missing)
    decimal = options.decimal or decimals.find_mark(to_convert, marks_seen or {}, comma_separated)
    converted = {name: _typed(cells, decimal) for name, cells in to_convert.items()}
    converted |= {name: _as_text(cells) for name, cells in as_written.items()}
    for name, values in converted.items():
        table[name] = plain(values).array.take(places[name], allow_fill=True)

    for name in table:
        codes = options.codes(name)
        if codes.spellings:
            table[name] = codes.blank(table[name])
    refuse_totals_row(table)
    return table


def _cleaned(cell: object, codes: MissingCodes, digits: bool = False) -> object:
    """A cell with its accents, and its `digits` if asked, in one form; None if it is missing."""
    if not isinstance(cell, str):
        return None if cell in codes.numbers and not isinstance(cell, bool) else cell
    text = cell.strip()
    if not text.isascii():
        text = composed(numerals.in_plain_digits(text) if digits else text)
    return None if codes.matches(text) else text


def _typed(cells: list[object], decimal: str) -> pd.Series:
    """Cells as logicals, numbers or dates if they all are, and otherwise as text."""
    present = [cell for cell in cells if cell is not None]
    if present and all(str(cell).lower() in LOGICALS for cell in present):
        return pd.Series([LOGICALS.get(str(cell).lower()) for cell in cells], dtype=object)
    if numerals.are_numbers(present, decimal):
        spelling = numerals.AS_PYTHON_NUMBER[decimal]
        spelt = [cell.translate(spelling) if isinstance(cell, str) else cell for cell in cells]
        return pd.Series(np.array(spelt, float))
    if pd.api.types.infer_dtype(present) in ("date", "datetime"):
        return pd.Series(cells, dtype=object)
    return _as_text(cells)


def _as_text(cells: list[object]) -> pd.Series:
    return pd.Series([None if cell is None else str(cell) for cell in cells], dtype=object)
