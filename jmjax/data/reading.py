"""One table from a file in any of the formats that cohorts are kept in."""

import importlib
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd

from jmjax.data import statistical_files
from jmjax.data.delimited import read_delimited
from jmjax.data.file_options import ROW_NAMES, Options, ReadingOptions
from jmjax.data.missing import MissingValues
from jmjax.data.r_files import read_r
from jmjax.data.stored_columns import LARGEST_EXACT_INTEGER, StoredColumn, assemble
from jmjax.data.workbooks import read_workbook
from jmjax.errors import FileError, LimitError
from jmjax.limits import check_limit


def read_table(
    path: str | os.PathLike[str],
    *,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    header_row: int | None = None,
    text_columns: str | Collection[str] = (),
    missing: MissingValues | Mapping[str, MissingValues] | None = None,
) -> pd.DataFrame:
    """Read a table from a text, Excel, Parquet, Stata, SPSS, SAS or R file.

    The extension gives the format. Options are needed only where the file is ambiguous, and the
    error then names the one to pass.

    Parameters
    ----------
    path
        A file on this computer.
    encoding
        By any of Python's names. For text files, UTF-8, UTF-16 and Windows-1252 are found.
    separator
        One character. ``" "`` stands for any run of spaces and tabs.
    decimal
        ``"."`` or ``","``. The other one then separates thousands.
    sheet
        The name of a sheet in a workbook, or of a data frame in an R file.
    header_row
        The line or row with the column names, counted from 1.
    text_columns
        Columns to keep as text, as written, such as the ids 1.1 and 1.10.
    missing
        The numbers or text that mean missing, besides an empty cell. A list holds for every
        column but the `text_columns`, and replaces the usual spellings of text and Excel files,
        such as NA. A mapping such as ``{"smoker": 9, "MMSE": [99, -9]}`` adds to those spellings,
        in the columns that it names.

    Returns
    -------
    pandas.DataFrame
        Without empty rows. Whole numbers with none missing are int64, other numbers float64.
        Date cells are datetimes, and date text stays text. Labelled values keep their codes: as
        a category if there are three or more, all labelled. One such as 99 = "refused" is missing.

    Raises
    ------
    FileError
        If the file is missing, empty, damaged or ambiguous.
    """
    options: ReadingOptions = {
        "encoding": encoding,
        "separator": separator,
        "decimal": decimal,
        "sheet": sheet,
        "header_row": header_row,
        "text_columns": text_columns,
        "missing": missing,
    }
    return _read(path, options, shared=False)


def read_with(path: str | os.PathLike[str], options: ReadingOptions) -> pd.DataFrame:
    """Read a table with options that serve several files.

    Parameters
    ----------
    path
        A file on this computer.
    options
        The keywords of `read_table`. Columns that they name and this file lacks are passed over,
        and so is `sheet` if the file holds one table.

    Returns
    -------
    pandas.DataFrame
        As from `read_table`.
    """
    return _read(path, options, shared=True)


def _read(path: str | os.PathLike[str], given: ReadingOptions, shared: bool) -> pd.DataFrame:
    path = Path(path).expanduser()
    try:
        options = Options.checked(shared=shared, **given)
    except FileError as error:
        raise FileError(f"Cannot read {path}: {error}") from None
    try:
        size = path.stat().st_size
        check_limit("bytes in a file", size, "Keep only the columns and rows that the model needs.")
        if path.is_dir():
            raise FileError("it is a folder.")
        if size == 0:
            raise FileError("it is empty.")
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


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Remove what differs between formats: row numbers, empty rows and types of storage."""
    if all(column.hasnans for _, column in table.items()):
        table = table.dropna(how="all")
    table = table.reset_index(drop=True)
    if table.empty:
        raise FileError("it has no rows of data.")
    table = pd.DataFrame({name: _narrowed(column) for name, column in table.items()}, copy=False)
    if ROW_NAMES in table and table[ROW_NAMES].dtype == np.int64:
        del table[ROW_NAMES]
    return table


def _narrowed(column: pd.Series) -> pd.Series:
    """Logicals and whole numbers in their own types, if none is missing."""
    if column.dtype == "boolean" and not column.hasnans:
        return column.astype(bool)
    if column.dtype == float and _are_whole(column.to_numpy()):
        return column.astype(np.int64)
    return column


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == values.round()).all() and np.abs(values).max() < LARGEST_EXACT_INTEGER)


def _optional(library: str) -> ModuleType:
    try:
        return importlib.import_module(library)
    except ImportError:
        raise FileError(
            f'this format needs {library}. In your clone of jmjax, run: pip install ".[files]"'
        ) from None


def _read_excel(path: Path, options: Options) -> pd.DataFrame:
    return read_workbook(_optional("openpyxl"), path, options)


def _read_statistical(path: Path, options: Options) -> pd.DataFrame:
    return statistical_files.read_statistical(_optional("pyreadstat"), path, options)


def _read_parquet(path: Path, options: Options) -> pd.DataFrame:
    stored = _optional("pyarrow.parquet").read_table(path)
    # As floats, long ids would be rounded when some are missing.
    table = _with_index_as_columns(stored.to_pandas(integer_object_nulls=True))
    columns = []
    for name, values in table.items():
        # Some databases export text as bytes.
        if options.encoding and pd.api.types.infer_dtype(values) == "bytes":
            values = values.str.decode(options.encoding)
        columns.append(StoredColumn(str(name), values))
    return assemble(columns, options)


def _with_index_as_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Keep an index that says more than the row's number: it may be the id."""
    if table.index.names == [None]:
        if table.index.astype(str).str.isdigit().all():
            return table.reset_index(drop=True)
        table = table.rename_axis(ROW_NAMES)
    is_copy = all(name in table for name in table.index.names)
    return table.reset_index(drop=is_copy)


_READERS: dict[str, Callable[[Path, Options], pd.DataFrame]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt", ".tab", ".dat"], read_delimited),
    **dict.fromkeys([".xlsx", ".xlsm"], _read_excel),
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys(statistical_files.FORMATS, _read_statistical),
    **dict.fromkeys([".rda", ".rdata", ".rds"], read_r),
}
