"""One table from a file in any of the formats that cohorts are kept in."""

import codecs
import importlib
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data import cells
from jmjax.data.delimited import read_delimited
from jmjax.errors import FileError, LimitError, first_few, suggestion
from jmjax.limits import check_limit


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    text_columns: Collection[str] = (),
    missing: Collection[str] = cells.MISSING,
) -> pd.DataFrame:
    """Read a table from a text, Excel, Parquet, Stata, SPSS, SAS or R file.

    The extension gives the format. Options are needed only where the file is ambiguous, and the
    error then names the one to pass.

    Parameters
    ----------
    path
        A file on this computer.
    encoding
        Of a text, Stata, SPSS, SAS or R file. For text, UTF-8, UTF-16 and Windows-1252 are found.
    separator
        One character. ``" "`` stands for any run of spaces and tabs.
    decimal
        ``"."`` or ``","``. The other one then separates thousands.
    sheet
        The name of a sheet in a workbook, or of a data frame in an R file.
    header_row
        The line or row with the column names, counted from 1.
    text_columns
        Columns of a text or Excel file to keep as written, such as the ids 1.1 and 1.10.
    missing
        The text that means missing in a text or Excel file, besides an empty cell.

    Returns
    -------
    pandas.DataFrame
        Without empty rows. Whole numbers with none missing are int64, other numbers float64.
        Labelled values keep their codes, date cells are datetimes, and date text stays text.

    Raises
    ------
    FileError
        If the file is missing, empty, damaged or ambiguous.
    """
    path = Path(path).expanduser()
    options = cells.Options(
        encoding, separator, decimal, sheet, header_row, _listed(text_columns), _listed(missing)
    )
    try:
        size = path.stat().st_size
        check_limit("bytes in a file", size, "Keep only the columns and rows that the model needs.")
        _check_options(options)
        if path.is_dir() or size == 0:
            raise FileError("it is a folder." if path.is_dir() else "it is empty.")
        if path.suffix.lower() not in _READERS:
            raise FileError(f"its extension is not known. Save it as one of {', '.join(_READERS)}.")
        return _tidy(_READERS[path.suffix.lower()](path, options))
    except FileError as error:
        raise FileError(f"Cannot read {path}: {error}") from None
    except (FileNotFoundError, NotADirectoryError):
        raise FileError(f"Cannot read {path}: there is no such file. Check the path.") from None
    except PermissionError:
        raise FileError(f"Cannot read {path}: access is denied. Is it open in Excel?") from None
    except UnicodeError:
        raise FileError(
            f"Cannot read {path}: its text cannot be decoded. Pass its encoding, as in "
            "encoding='cp1252' or 'mac_roman', or give it the extension of its real format."
        ) from None
    except (LimitError, MemoryError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file, of any type.
        raise FileError(
            f"Cannot read {path}: it is damaged, or is not a {path.suffix} file "
            f"({str(error).strip() or type(error).__name__}). Save or export it again."
        ) from error


def _listed(values: Collection[str]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]


def _check_options(options: cells.Options) -> None:
    if options.decimal not in (None, ".", ","):
        raise FileError(f"decimal must be '.' or ',', not {options.decimal!r}.")
    if (separator := options.separator) is not None and len(separator.encode()) != 1:
        raise FileError(f"separator must be one character, such as ';', not {separator!r}.")
    if (row := options.header_row) is not None and (not isinstance(row, int) or row < 1):
        raise FileError(f"header_row must be a whole number, counted from 1, not {row!r}.")
    try:
        codecs.lookup(options.encoding or "utf-8")
    except LookupError:
        raise FileError(f"encoding {options.encoding!r} is unknown. Try 'cp1252'.") from None


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Remove what differs between formats: row numbers, empty rows and types of storage."""
    cells.check_names(table.columns)
    table = pd.DataFrame({str(name): _plain(column) for name, column in table.items()}, copy=False)
    table = table.dropna(how="all").reset_index(drop=True)
    if table.empty:
        raise FileError("it has no rows of data.")
    for name, column in table.items():
        if column.dtype == "boolean" and not column.hasnans:
            table[name] = column.astype(bool)
        elif column.dtype == float and _are_whole(column.to_numpy()):
            table[name] = column.astype(np.int64)
    if cells.ROW_NAMES in table and table[cells.ROW_NAMES].dtype == np.int64:
        del table[cells.ROW_NAMES]
    return table


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all() and np.abs(values).max() < 2**53)


def _plain(column: pd.Series) -> pd.Series:
    """The column in the one type that its kind of values gets."""
    match pd.api.types.infer_dtype(column):
        case "integer" if (column.dropna().abs() >= 2**53).any():
            return column.astype(object).astype(str).where(column.notna())
        case "integer" | "floating" | "mixed-integer-float" | "decimal" | "empty":
            # R's NA is a signalling NaN, which makes NumPy warn wherever it goes.
            return column.astype(float).mask(column.isna())
        case "boolean":
            return column.astype("boolean")
        case "date" | "datetime" | "datetime64":
            return pd.to_datetime(column).dt.as_unit("us")
        case "string":
            return column.astype(str).where(column.notna() & (column != ""))
    return column


def _optional(library: str) -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError:
        raise FileError(
            f'this format needs {library}. In your clone of jmjax, run: pip install ".[files]"'
        ) from None


def _choose(names: Collection[str], sheet: str | None, kind: str) -> str:
    """The one sheet or data frame to read."""
    if not names:
        raise FileError(f"it has no {kind} with data.")
    if sheet is None and len(names) > 1:
        raise FileError(
            f"it has more than one {kind}: {first_few(map(repr, names), 30)}. "
            f"Choose one, as in sheet={next(iter(names))!r}."
        )
    if sheet is not None and sheet not in names:
        raise FileError(f"it has no {kind} with data named {sheet!r}. {suggestion(sheet, names)}")
    return sheet or next(iter(names))


def _read_excel(path: Path, options: cells.Options) -> pd.DataFrame:
    rows = _sheet_rows(path, options.sheet)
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
    return cells.convert_cells(cells.name_columns(table, sample[header_row], header_row), options)


def _sheet_rows(path: Path, sheet: str | None) -> list[list[Any]]:
    """The values of one sheet, with each formula's saved result."""
    load = partial(_optional("openpyxl").load_workbook, path, read_only=True)
    with closing(load()) as workbook:
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Some programs record too small a size.
        filled = [
            worksheet.title
            for worksheet in workbook.worksheets
            if (sheet or worksheet.sheet_state == "visible")
            and any(value is not None for row in worksheet.values for value in row)
        ]
        sheet = _choose(filled, sheet, "sheet")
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


def _read_parquet(path: Path, options: cells.Options) -> pd.DataFrame:
    stored = _optional("pyarrow.parquet").read_table(path)
    # As floats, long ids would be rounded when some are missing.
    return _with_index_as_columns(stored.to_pandas(integer_object_nulls=True))


def _read_statistical(function: str, path: Path, options: cells.Options) -> pd.DataFrame:
    return getattr(_optional("pyreadstat"), function)(str(path), encoding=options.encoding)[0]


def _read_r(path: Path, options: cells.Options) -> pd.DataFrame:
    import rdata

    classes: dict[Any, Any] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _r_data_frame,
        "Date": partial(_r_times, 86_400),
        "POSIXct": partial(_r_times, 1),
        "integer64": _r_long_integers,
    }
    with warnings.catch_warnings():
        # Tibbles and labelled values lose only their class; text that cannot be decoded is a fault.
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "Exception while decoding")
        stored = rdata.parser.parse_file(path)
        try:
            content = rdata.conversion.convert(stored, classes, default_encoding=options.encoding)
        except (AssertionError, NotImplementedError):
            raise FileError(
                "it holds R objects that cannot be read, such as fitted models. "
                "Save the data frame alone, with saveRDS()."
            ) from None
        except UserWarning:
            raise UnicodeError from None
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): item for name, item in objects.items() if isinstance(item, pd.DataFrame)}
    return _with_index_as_columns(frames[_choose(frames, options.sheet, "data frame")])


def _r_data_frame(columns: Any, attributes: Mapping[str, Any]) -> pd.DataFrame:
    """Left alone, rdata keeps only the last of two columns with one name."""
    import rdata

    cells.check_names(pd.Index([str(name) for name in attributes["names"]]))
    return rdata.conversion.dataframe_constructor(columns, attributes)


def _r_times(seconds_in_unit: int, counts: np.ndarray, attributes: Mapping[str, Any]) -> Any:
    """R counts days or seconds from 1970 in UTC; the clock of the recorded zone is kept."""
    seconds = np.ma.filled(counts.astype(float), np.nan) * seconds_in_unit
    times = pd.DatetimeIndex(np.round(seconds * 1e6).astype("datetime64[us]"), tz="UTC")
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return times.tz_convert(zone).tz_localize(None).to_numpy()


def _r_long_integers(stored: np.ndarray, attributes: Mapping[str, Any]) -> Any:
    """data.table keeps long ids in the bits of floats, with the lowest integer as NA."""
    values = stored.astype(float).view(np.int64)
    return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)


def _with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Keep an index that says more than the row's number: it may be the id."""
    if table.index.names == [None]:
        if table.index.astype(str).str.isdigit().all():
            return table.reset_index(drop=True)
        table = table.rename_axis(cells.ROW_NAMES)
    is_copy = all(name in table for name in table.index.names)
    return table.reset_index(drop=is_copy)


_READERS: dict[str, Callable[[Path, cells.Options], pd.DataFrame]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm"], _read_excel),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    ".dta": partial(_read_statistical, "read_dta"),
    **dict.fromkeys([".sav", ".zsav"], partial(_read_statistical, "read_sav")),
    ".sas7bdat": partial(_read_statistical, "read_sas7bdat"),
    ".xpt": partial(_read_statistical, "read_xport"),
    **dict.fromkeys([".rda", ".rdata", ".rds"], _read_r),
}
