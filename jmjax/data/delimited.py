"""Text files with a separator. pandas parses them; what it would misread goes to `cells`."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from jmjax.data import decimals, headers
from jmjax.data.cells import convert_cells
from jmjax.data.file_options import ROW_NAMES, Options
from jmjax.data.headers import Row
from jmjax.data.missing import USUAL_SPELLINGS
from jmjax.errors import FileError

# Among all code pages, a few French accents would be taken for Baltic or Thai.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = list(",;\t| ")
_LINES_FOR_SEPARATOR = 40
_NO_MARK = "\x01"  # with this decimal mark, pandas leaves every number that has a real one as text
_LONG_ID = 1e15  # a float cannot hold every number of 16 digits


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a CSV, TSV or space-separated file."""
    content = as_utf8(path.read_bytes(), options.encoding)
    first_line = options.header_row or 1
    separator = options.separator or _find_separator(content, first_line)
    first_rows = headers.sampled(_filled_rows(content, separator, first_line))
    header = headers.find_header(first_rows, options.header_row)
    sample = [row for row in first_rows if row.number > header.number]
    if not sample:
        raise FileError(f"it has no rows under the header in line {header.number}.")

    body = content.split(b"\n", sample[0].number - 1)[-1]
    # Unquoted between commas, an extra cell may as well come from a decimal comma.
    may_have_row_names = separator != "," or body.startswith(b'"')
    header = headers.widened(header, sample, may_have_row_names)
    names = [name or ROW_NAMES for name in header.cells]
    _check_widths(sample, len(names), separator)
    options = options.for_header([names[0], *filter(None, header.cells[1:])])
    marks = _marks_in_sample(sample, names, options)

    # The whole file is searched for these only if there is a doubt.
    misfits = _filled_rows(content, separator, sample[0].number, unless_width=len(names))
    decimal = options.decimal or next(iter(marks), _NO_MARK)
    try:
        table = _parse(body, names, separator, decimal, options)
    except pd.errors.ParserError:
        _check_widths(misfits, len(names), separator)
        raise
    if _may_be_ragged(table, body, separator):
        _check_widths(misfits, len(names), separator)
    table = headers.name_columns(table, header)
    return convert_cells(table, options, marks, comma_separated=separator == ",")


def as_utf8(raw: bytes, encoding: str | None) -> bytes:
    """Decode a text file.

    Parameters
    ----------
    raw, encoding
        A file's bytes, and their encoding if it is known.

    Returns
    -------
    bytes
        In UTF-8, with plain line ends.
    """
    import chardet

    if not encoding:
        found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)
        encoding = found["encoding"]
    if encoding is None or "\0" in (text := raw.decode(encoding)):
        raise UnicodeError
    content = text.lstrip("\ufeff").rstrip("\r\n\x1a").encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _find_separator(content: bytes, first_line: int) -> str:
    import clevercsv

    lines = islice(io.BytesIO(content), first_line - 1, None)
    sample = b"".join(islice((line for line in lines if line.strip()), _LINES_FOR_SEPARATOR))
    dialect = clevercsv.Detector().detect(sample.decode(), delimiters=_SEPARATORS)
    if dialect is None:
        raise FileError("its separator cannot be told. Pass it, as in separator=';'.")
    # A file of one column has no separator, and a tab splits none of its cells.
    return dialect.delimiter or "\t"


def _filled_rows(
    content: bytes, separator: str, start: int, unless_width: int = 0
) -> Iterator[Row]:
    """The rows that hold something, from line `start`, but for those of `unless_width` cells."""
    lines: Iterator[str] = islice(io.TextIOWrapper(io.BytesIO(content), "utf-8"), start - 1, None)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = start
    try:
        for cells in reader:
            if len(cells) != unless_width and any(map(str.strip, cells)):
                yield Row(line, cells)
            line = start + reader.line_num
    except csv.Error as error:
        raise FileError(
            f"a quotation mark in line {line} is not closed at the end of its cell, with "
            f"{separator!r} as the separator. Correct the line, or pass another separator=."
        ) from error


def _marks_in_sample(sample: list[Row], names: list[str], options: Options) -> decimals.Examples:
    columns = {}
    for name, *cells in zip(names, *(row.cells for row in sample), strict=True):
        codes = options.codes(name, USUAL_SPELLINGS)
        if name not in options.text_columns:
            columns[name] = [cell for cell in cells if not codes.matches(cell)]
    return decimals.marks_shown(columns)


def _parse(
    body: bytes, names: list[str], separator: str, decimal: str, options: Options
) -> pd.DataFrame:
    """Numbered columns: numbers where pandas can be trusted with them, and text elsewhere."""
    read = partial(
        pd.read_csv,
        sep=r"\s+" if separator == " " else separator,
        names=range(len(names)),
        index_col=False,
        skipinitialspace=True,
        keep_default_na=False,
        low_memory=False,
    )
    as_text = {place: object for place, name in enumerate(names) if name in options.text_columns}
    # Codes that are numbers are blanked later, once they are told from ids such as 009.
    blanks = {
        place: ["", *options.codes(name, USUAL_SPELLINGS).words]
        for place, name in enumerate(names)
        if place not in as_text
    }
    table = read(io.BytesIO(body), decimal=decimal, dtype=as_text, na_values=blanks)

    # A cell such as 007. The pattern starts with its zero, which makes the search quick.
    in_a_cell = rf'[^{re.escape(separator)}\n\t "]'
    zero_padded = re.search(rf"0[0-9](?<!{in_a_cell}..)[0-9]*+(?!{in_a_cell})".encode(), body)
    maybe_ids = [
        place
        for place, column in table.items()
        if pd.api.types.infer_dtype(column) in ("integer", "floating")
        and (column.max() >= _LONG_ID or (zero_padded and not (column % 1 > 0).any()))
    ]
    if maybe_ids:
        table[maybe_ids] = read(io.BytesIO(body), usecols=maybe_ids, dtype=object)
    return table


def _may_be_ragged(table: pd.DataFrame, body: bytes, separator: str) -> bool:
    """Whether pandas may have joined two rows or padded a short one, as it does without a word."""
    characters = np.frombuffer(body, np.uint8)
    if len(table) != np.count_nonzero(characters == ord("\n")) + 1:
        return True
    last = table.iloc[:, -1]
    if not (last.isna() | (last == "")).any():
        return False
    if separator == " ":
        return True
    separates = characters == ord(separator)
    if b'"' in body:
        is_quoted = np.logical_xor.accumulate(characters == ord('"'))
        separates &= ~is_quoted
    return np.count_nonzero(separates) != len(table) * (table.shape[1] - 1)


def _check_widths(rows: Iterable[Row], width: int, separator: str) -> None:
    for row in rows:
        if len(row.cells) != width:
            raise FileError(
                f"line {row.number}, which starts with {row.cells[0][:40]!r}, has {len(row.cells)} "
                f"cells where {width} are expected, with {separator!r} as the separator. Correct "
                "or remove the line, or pass separator= or header_row= if either was mistaken."
            )
