"""Text files with a separator. pandas parses them; what it would misread goes to `cells`."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data import cells
from jmjax.data.file_options import ROW_NAMES, USUAL_SPELLINGS, Options, composed
from jmjax.errors import FileError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# Given this decimal mark, pandas leaves every number that has a real one as text.
_NO_MARK = "\x01"


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    """Read a CSV, TSV or space-separated file."""
    content = as_utf8(path.read_bytes(), options.encoding)
    first_line = options.header_row or 1
    separator = options.separator or _find_separator(content, first_line)
    rows = dict(islice(_filled_rows(content, separator, first_line), cells.ROWS_SAMPLED))
    header_row = cells.find_header(rows, options.header_row)
    sample = {line: row for line, row in rows.items() if line > header_row}
    if not sample:
        raise FileError(f"it has no rows under the header in line {header_row}.")
    body = content.split(b"\n", min(sample) - 1)[-1]
    header = _fit_header(rows[header_row], list(sample.values()), separator, body)
    _check_widths(iter(sample.items()), len(header), separator)
    header = [composed(name) for name in header]
    options = options.for_header([header[0] or ROW_NAMES, *filter(None, header[1:])])
    names = [name or ROW_NAMES for name in header]
    codes = {name: options.codes(name, USUAL_SPELLINGS) for name in names}

    marks_seen = cells.decimal_marks(
        {
            name: [value for value in values if not codes[name].matches(value)]
            for name, *values in zip(names, *sample.values(), strict=True)
            if name not in options.text_columns
        }
    )
    try:
        table = _parse(body, names, separator, next(iter(marks_seen), _NO_MARK), options)
    except pd.errors.ParserError:
        _check_widths(_filled_rows(content, separator, min(sample)), len(header), separator)
        raise
    if _may_be_ragged(table, body, separator):
        _check_widths(_filled_rows(content, separator, min(sample)), len(header), separator)
    table = cells.name_columns(table, header, header_row)
    return cells.convert_cells(table, options, marks_seen, comma_separated=separator == ",")


def as_utf8(raw: bytes, encoding: str | None) -> bytes:
    """The file in UTF-8, with plain line ends."""
    import chardet

    # Among all code pages, a few French accents would be taken for Baltic or Thai.
    encoding = (
        encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    if encoding is None or "\0" in (text := raw.decode(encoding)):
        raise UnicodeError
    content = text.lstrip("\ufeff").rstrip("\r\n\x1a").encode()
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def _find_separator(content: bytes, first_line: int) -> str:
    import clevercsv

    lines = islice(filter(bytes.strip, islice(io.BytesIO(content), first_line - 1, None)), 40)
    dialect = clevercsv.Detector().detect(b"".join(lines).decode(), delimiters=list(",;\t| "))
    if dialect is None:
        raise FileError("its separator cannot be told. Pass it, as in separator=';'.")
    # A file of one column has no separator, and a tab splits none of its cells.
    return dialect.delimiter or "\t"


def _filled_rows(content: bytes, separator: str, start: int) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row that holds something, from line `start`."""
    lines: Iterator[str] = islice(io.TextIOWrapper(io.BytesIO(content), "utf-8"), start - 1, None)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = start
    try:
        for row in reader:
            if any(row := list(map(str.strip, row))):
                yield line, row
            line = start + reader.line_num
    except csv.Error as error:
        raise FileError(
            f"a quotation mark in line {line} is not closed at the end of its cell, with "
            f"{separator!r} as the separator. Correct the line, or pass another separator=."
        ) from error


def _fit_header(header: list[str], rows: list[list[str]], separator: str, body: bytes) -> list[str]:
    """The header with an empty name for each extra cell that all the rows have for a reason."""
    width = len(rows[0])
    if any(len(row) != width for row in rows):
        return header
    if not any(header[width:]) and not any(any(row[len(header) :]) for row in rows):
        return (header + [""] * width)[:width]
    # R's write.table gives row names no heading. Unquoted between commas, the extra cell may
    # as well come from a decimal comma.
    if width == len(header) + 1 and (separator != "," or body.startswith(b'"')):
        return ["", *header]
    return header


def _check_widths(rows: Iterator[tuple[int, list[str]]], width: int, separator: str) -> None:
    for line, row in rows:
        if len(row) != width:
            raise FileError(
                f"line {line}, which starts with {row[0][:40]!r}, has {len(row)} cells where "
                f"{width} are expected, with {separator!r} as the separator. Correct or remove "
                "the line, or pass separator= or header_row= if either was mistaken."
            )


def _may_be_ragged(table: pd.DataFrame, body: bytes, separator: str) -> bool:
    """Whether pandas may have padded a short row or joined two, as it does without a word."""
    if len(table) != body.count(b"\n") + 1:
        return True
    last = table.iloc[:, -1]
    if not (last.isna() | (last == "")).any():
        return False
    characters = np.frombuffer(body, np.uint8)
    separates = characters == ord(separator)
    if b'"' in body:
        separates &= ~np.logical_xor.accumulate(characters == ord('"'))
    return separator == " " or np.count_nonzero(separates) != len(table) * (table.shape[1] - 1)


def _has_leading_zeros(body: bytes, separator: str) -> bool:
    """Whether some cell is all digits and starts with a needless zero, as 007 does."""
    characters = np.frombuffer(b"\n%b\n" % body, np.uint8)
    edges = list(f'{separator}\n\t "'.encode())
    is_digit = characters - ord("0") < 10  # Lower bytes wrap round to high ones.
    starts = np.flatnonzero(~is_digit[:-2] & (characters[1:-1] == ord("0")) & is_digit[2:])
    ends = starts[np.isin(characters[starts], edges)] + 3
    while len(ends):
        if np.isin(characters[ends], edges).any():
            return True
        ends = ends[is_digit[ends]] + 1
    return False


def _parse(
    body: bytes, header: list[str], separator: str, decimal: str, options: Options
) -> pd.DataFrame:
    """Numbered columns: numbers where pandas can be trusted with them, and text elsewhere."""

    def read(**choices: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body),
            sep=r"\s+" if separator == " " else separator,
            names=range(len(header)),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            low_memory=False,
            **choices,
        )

    as_text = [position for position, name in enumerate(header) if name in options.text_columns]
    # Codes that are numbers are blanked later, once they are told from ids such as 009.
    words = {
        position: ["", *options.codes(name, USUAL_SPELLINGS).words]
        for position, name in enumerate(header)
        if position not in as_text
    }
    table = read(
        decimal=options.decimal or decimal,
        dtype=dict.fromkeys(as_text, object),
        na_values=words,
    )
    zero_padded = _has_leading_zeros(body, separator)
    maybe_codes = [
        position
        for position, column in table.items()
        if pd.api.types.infer_dtype(column) in ("integer", "floating")
        and (column.max() >= 1e15 or (zero_padded and not (column % 1 > 0).any()))
    ]
    if maybe_codes:
        table[maybe_codes] = read(usecols=maybe_codes, dtype=object)
    return table
