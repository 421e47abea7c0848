"""Excel files. openpyxl parses them; what their cells leave unsaid goes to `cells`."""

from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import pandas as pd

from jmjax.data import cells
from jmjax.data.file_options import Options, composed
from jmjax.errors import FileError


def read_workbook(openpyxl: ModuleType, path: Path, options: Options) -> pd.DataFrame:
    """Read one sheet of an Excel file."""
    rows = _sheet_rows(openpyxl, path, options)
    filled = (
        (number, text)
        for number, row in enumerate(rows, 1)
        if number >= (options.header_row or 1)
        and any(text := ["" if value is None else str(value).strip() for value in row])
    )
    sample = dict(islice(filled, cells.ROWS_SAMPLED))
    header_row = cells.find_header(sample, options.header_row)
    width = max(map(len, rows))
    padded = [row + [None] * (width - len(row)) for row in rows[header_row:]]
    table = pd.DataFrame(padded, dtype=object)
    header = [composed(name) for name in sample[header_row]]
    table = cells.name_columns(table, header, header_row)
    return cells.convert_cells(table, options.for_header(list(table)))


def _sheet_rows(openpyxl: ModuleType, path: Path, options: Options) -> list[list[Any]]:
    """The values of one sheet, with each formula's saved result."""
    load = partial(openpyxl.load_workbook, path, read_only=True)
    with closing(load()) as workbook:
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
        sheet = options.choose_table(filled, "sheet")
        rows, formulas = [], set[str]()
        for row in workbook[sheet].rows:
            rows.append([cell.value for cell in row])
            formulas.update(cell.coordinate for cell in row if cell.data_type == "f")
    if formulas:
        with closing(load(data_only=True)) as workbook:
            workbook[sheet].reset_dimensions()
            for cell in (cell for row in workbook[sheet].rows for cell in row):
                if getattr(cell, "coordinate", None) not in formulas:
                    continue
                if cell.value is None and cell.data_type == "n":
                    raise FileError(
                        f"cell {cell.coordinate} is a formula with no saved result. "
                        "Open the file in Excel and save it."
                    )
                rows[cell.row - 1][cell.column - 1] = cell.value
    return rows


def _holds_table(worksheet: Any) -> bool:
    """Whether two rows have several cells, unlike a sheet of notes."""
    wide_rows = (row for row in worksheet.values if len(row) - row.count(None) > 1)
    return len(list(islice(wide_rows, 2))) == 2
