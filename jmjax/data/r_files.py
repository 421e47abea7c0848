"""Data frames from R's files, each column by its class."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from jmjax.data.file_options import ROW_NAMES, Options
from jmjax.data.r_objects import RObject, load
from jmjax.data.stored_columns import SECONDS_IN_A_DAY, StoredColumn, assemble
from jmjax.errors import FileError

_VECTORS = ("LGL", "INT", "REAL", "CPLX", "STR")
_PLAIN_LISTS = {"AsIs", "list", "vctrs_list_of", "vctrs_vctr"}
# lubridate keeps most of these in attributes, so their numbers alone would mislead.
_NOT_THEIR_NUMBERS = {"Period", "Interval"}
_CLOCK_FIELDS = ("second", "minute", "hour", "day", "month", "years from 1900")


def read_r(path: Path, options: Options) -> pd.DataFrame:
    """Read the data frame of an .rds file, or one of those in a workspace or a list."""
    content = load(path, options.encoding)
    objects = {path.stem: content} if _is_frame(content) else content.members()
    frames = {name: item for name, item in objects.items() if _is_frame(item)}
    frame = frames[options.choose_table(frames, "data frame")]

    row_names = frame.text_attribute("row.names")
    columns = list(_frame_columns(frame, prefix=""))
    if not all(map(str.isdigit, row_names)) and ROW_NAMES not in frame.text_attribute("names"):
        columns.insert(0, StoredColumn(ROW_NAMES, pd.Series(row_names, dtype=object)))
    rows = _count_rows(frame)
    for column in columns:
        if len(column.values) != rows:
            raise _unconvertible(column.name, f"{len(column.values)} values for {rows} rows")
    return assemble(columns, options)


def _is_frame(item: RObject) -> bool:
    return item.kind == "VEC" and "data.frame" in item.classes


def _count_rows(frame: RObject) -> int:
    """R shortens the row names 1 to n into the pair NA, -n."""
    names = frame.attributes["row.names"]
    if names.kind == "INT" and len(numbers := names.array()) == 2 and np.isnan(numbers[0]):
        return int(abs(numbers[1]))
    return len(names.node.value)


def _unconvertible(name: str, content: str) -> FileError:
    return FileError(
        f"column {name!r} holds {content}, which cannot be converted. "
        "In R, make it numbers, text, a factor or dates, or drop it."
    )


def _frame_columns(frame: RObject, prefix: str) -> Iterator[StoredColumn]:
    names = frame.text_attribute("names")
    for position, item in enumerate(frame.items()):
        name = "".join(names[position : position + 1]) or f"V{position + 1}"
        yield from _columns(prefix + name, item)


def _columns(name: str, item: RObject) -> Iterator[StoredColumn]:
    """What one column becomes: a matrix or a frame gives several, named as write.csv would."""
    if _is_frame(item):
        yield from _frame_columns(item, prefix=f"{name}.")
        return
    column = _column(name, item)
    dimensions = item.attributes.get("dim")
    shape = [] if dimensions is None else [int(size) for size in dimensions.array()]
    if all(size == 1 for size in shape[1:]):
        yield column
        return
    if len(shape) > 2:
        raise _unconvertible(name, f"an array of {len(shape)} dimensions")
    rows, width = shape
    suffixes = [None] * width
    if "dimnames" in item.attributes:
        headings = item.attributes["dimnames"].items()[1]
        suffixes = headings.array().tolist() if headings.kind == "STR" else suffixes
    for position, suffix in enumerate(suffixes):
        values = column.values.iloc[position * rows : (position + 1) * rows]
        part = f"{name}.{suffix or position + 1}"
        yield replace(column, name=part, values=values.reset_index(drop=True))


def _column(name: str, item: RObject) -> StoredColumn:
    classes = set(item.classes)
    if "POSIXlt" in classes:
        return StoredColumn(name, _clock_seconds(item), to_seconds=lambda seconds: seconds)
    if item.kind == "VEC" and classes <= _PLAIN_LISTS:
        return _list_column(name, item)
    if item.kind not in _VECTORS or classes & _NOT_THEIR_NUMBERS:
        raise _unconvertible(name, _described(item))
    if "factor" in classes:
        return StoredColumn(name, _factor(item))
    if "integer64" in classes:
        return StoredColumn(name, _long_integers(item))

    array = item.array()
    values = pd.Series(array, dtype=array.dtype)
    values = values.mask(_is_declared_missing(values, item))
    if "Date" in classes or "dates" in classes:
        return StoredColumn(name, values, to_seconds=lambda days: days * SECONDS_IN_A_DAY)
    if "POSIXct" in classes:
        zone = "".join(item.text_attribute("tzone")[:1]) or None
        return StoredColumn(name, values, to_seconds=lambda seconds: seconds, zone=zone)
    if item.kind == "LGL":
        return StoredColumn(name, values.astype("boolean"))
    return StoredColumn(name, values, labels=_labels(item))


def _described(item: RObject) -> str:
    return f"R objects of class {item.classes[0]!r}" if item.classes else "nested R objects"


def _factor(item: RObject) -> pd.Series:
    # A level may be NA, and an NA value has the position -1, which picks the -1 at the end.
    places, levels = pd.factorize(item.attributes["levels"].array())
    positions = np.nan_to_num(item.array()).astype(int) - 1
    codes = np.append(places, -1)[positions]
    return pd.Series(pd.Categorical.from_codes(codes, levels, "ordered" in item.classes))


def _long_integers(item: RObject) -> pd.Series:
    """data.table keeps long ids in the bits of floats, with the lowest integer as NA."""
    values = item.node.value.astype(float).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min))


def _clock_seconds(item: RObject) -> pd.Series:
    """POSIXlt holds the fields of the local clock, which may overflow, as in 32 January."""
    fields = [field.array() for field in item.items()[: len(_CLOCK_FIELDS)]]
    rows = max(map(len, fields))
    clock = {
        name: np.resize(field, rows) for name, field in zip(_CLOCK_FIELDS, fields, strict=True)
    }
    months = (clock["years from 1900"] - 70) * 12 + clock["month"]
    first_day = np.nan_to_num(months).astype("datetime64[M]").astype("datetime64[D]").astype(float)
    midnight = (first_day + clock["day"] - 1) * SECONDS_IN_A_DAY
    seconds = midnight + clock["hour"] * 3600 + clock["minute"] * 60 + clock["second"]
    return pd.Series(seconds).mask(np.isnan(months))


def _list_column(name: str, item: RObject) -> StoredColumn:
    """An ordinary column if each cell holds one value of one class, and otherwise Python lists."""
    cells = item.items()
    filled = {row: cell for row, cell in enumerate(cells) if not _is_blank(cell)}
    for cell in filled.values():
        if cell.kind not in _VECTORS:
            raise _unconvertible(name, _described(cell))
    classes = {tuple(cell.classes) for cell in filled.values()}
    is_single = all(len(cell.node.value) == 1 for cell in filled.values())
    if any(classes) and (len(classes) > 1 or not is_single):
        raise _unconvertible(name, f"lists of class {max(classes)[0]!r}")

    contents: list[object] = [None] * len(cells)
    for row, cell in filled.items():
        values = _cell_values(name, cell)
        contents[row] = values[0] if is_single else values
    column = pd.Series(contents, dtype=object)
    if filled and is_single:
        return replace(_column(name, next(iter(filled.values()))), values=column)
    return StoredColumn(name, column)


def _is_blank(cell: RObject) -> bool:
    """Whether a cell of a list is NULL, empty or a bare NA."""
    if cell.kind == "LGL":
        return bool(np.isnan(cell.array()).all())
    return cell.kind == "NILVALUE" or (cell.kind in _VECTORS and len(cell.node.value) == 0)


def _cell_values(name: str, cell: RObject) -> list[object]:
    if cell.classes or cell.kind == "LGL":
        return _column(name, cell).values.tolist()
    return cell.array().tolist()


def _is_declared_missing(values: pd.Series, item: RObject) -> np.ndarray:
    """Where haven has kept SPSS's missing values and range as they were."""
    is_missing = np.zeros(len(values), bool)
    if "na_values" in item.attributes:
        is_missing |= values.isin(item.attributes["na_values"].array()).to_numpy()
    if "na_range" in item.attributes:
        is_missing |= values.between(*item.attributes["na_range"].array()).to_numpy()
    return is_missing


def _labels(item: RObject) -> dict[float | str, str]:
    """The value labels of haven, or of foreign: a vector of the values, named by their labels."""
    labelled = item.attributes.get("labels") or item.attributes.get("value.labels")
    if labelled is None or labelled.kind not in _VECTORS:
        return {}
    pairs = zip(labelled.array().tolist(), labelled.text_attribute("names"), strict=False)
    return {value: label for value, label in pairs if value is not None}
