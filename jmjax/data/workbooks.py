"""Excel files. openpyxl parses them; what their cells leave unsaid goes to `cells`."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pandas as pd

from jmjax.data import headers
from jmjax.data.cells import convert_cells
from jmjax.data.file_options import Options
from jmjax.errors import FileError

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.worksheet.worksheet import Worksheet

_FORMULA = "f"  # openpyxl's types of cell
_NUMBER_OR_EMPTY = "n"


def read_workbook(openpyxl: ModuleType, path: Path, options: Options) -> pd.DataFrame:
    """Read one sheet of an Excel file."""
    rows = _sheet_rows(openpyxl, path, options)
    as_text = (
        headers.Row(number, ["" if value is None else str(value) for value in row])
        for number, row in enumerate(rows, 1)
        if number >= (options.header_row or 1)
    )
    header = headers.find_header(headers.sampled(as_text), options.header_row)
    width = max(map(len, rows))
    padded = [row + [None] * (width - len(row)) for row in rows[header.number :]]
    table = headers.name_columns(pd.DataFrame(padded, dtype=object), header)
    return convert_cells(table, options.for_header(list(table)))


def _sheet_rows(openpyxl: ModuleType, path: Path, options: Options) -> list[list[object]]:
    """The values of one sheet, with each formula's saved result."""
    rows: list[list[object]] = []
    formulas: set[str] = set()
    with closing(openpyxl.load_workbook(path, read_only=True)) as workbook:
        sheet = _choose_sheet(workbook, options)
        for row in workbook[sheet].rows:
            rows.append([cell.value for cell in row])
            formulas.update(cell.coordinate for cell in row if cell.data_type == _FORMULA)
    if formulas:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook:
            _fill_in_results(rows, formulas, workbook[sheet])
    return rows


def _choose_sheet(workbook: "Workbook", options: Options) -> str:
    for worksheet in workbook.worksheets:
        worksheet.reset_dimensions()  # Some programs record too small a size.
    filled = [
        worksheet.title
        for worksheet in workbook.worksheets
        if (options.sheet or worksheet.sheet_state == "visible")
        and any(value is not None for row in worksheet.values for value in row)
    ]
    if options.sheet is None and len(filled) > 1:
        filled = [title for title in filled if _holds_table(workbook[title])] or filled
    return options.choose_table(filled, "sheet")


def _fill_in_results(rows: list[list[object]], formulas: set[str], results: "Worksheet") -> None:
    results.reset_dimensions()
    for cell in (cell for row in results.rows for cell in row):
        if getattr(cell, "coordinate", None) not in formulas:
            continue
        if cell.value is None and cell.data_type == _NUMBER_OR_EMPTY:
            raise FileError(
                f"cell {cell.coordinate} is a formula with no saved result. "
                "Open the file in Excel and save it."
            )
        rows[cell.row - 1][cell.column - 1] = cell.value


def _holds_table(worksheet: "Worksheet") -> bool:
    """Whether two rows have several cells, unlike a sheet of notes."""
    wide_rows = (row for row in worksheet.values if len(row) - row.count(None) > 1)
    return len(list(islice(wide_rows, 2))) == 2
