"""The options of `read_table`, and what they say of each column, whatever the format."""

import codecs
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self, TypedDict

import numpy as np
import pandas as pd

from jmjax.data.missing import MissingCodes, MissingValues
from jmjax.data.names import composed
from jmjax.errors import FileError, first_few, suggestion

ROW_NAMES = "row_names"


class ReadingOptions(TypedDict, total=False):
    """The keywords of `read_table`, as a user gives them."""

    encoding: str | None
    separator: str | None
    decimal: str | None
    sheet: str | None
    header_row: int | None
    text_columns: str | Collection[str]
    missing: MissingValues | Mapping[str, MissingValues] | None


@dataclass(frozen=True)
class Options:
    """The options of `read_table`.

    `missing` is None unless a list replaces the usual spellings. Options that are `shared`
    between files may name columns, or a sheet, that this one lacks.
    """

    encoding: str | None
    separator: str | None
    decimal: str | None
    sheet: str | None
    header_row: int | None
    text_columns: Collection[str]
    missing: MissingCodes | None
    missing_by_column: Mapping[str, MissingCodes]
    shared: bool

    @classmethod
    def checked(
        cls,
        *,
        shared: bool,
        encoding: str | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        sheet: str | None = None,
        header_row: int | None = None,
        text_columns: str | Collection[str] = (),
        missing: MissingValues | Mapping[str, MissingValues] | None = None,
    ) -> Self:
        """The options as a user gave them, refusing those that no file could take."""
        if decimal not in (None, ".", ","):
            raise FileError(f"decimal must be '.' or ',', not {decimal!r}.")
        if separator is not None and len(separator.encode()) != 1:
            raise FileError(f"separator must be one character, such as ';', not {separator!r}.")
        if header_row is not None and (not isinstance(header_row, int) or header_row < 1):
            raise FileError(
                f"header_row must be a whole number, counted from 1, not {header_row!r}."
            )
        try:
            codecs.lookup(encoding or "utf-8")
        except LookupError:
            raise FileError(f"encoding {encoding!r} is unknown. Try 'cp1252'.") from None

        everywhere = None
        by_column = {}
        if isinstance(missing, Mapping):
            for name, codes in missing.items():
                by_column[composed(str(name))] = MissingCodes.of(_listed(codes, "missing"))
        elif missing is not None:
            everywhere = MissingCodes.of(_listed(missing, "missing"))
        return cls(
            encoding=encoding,
            separator=separator,
            decimal=decimal,
            sheet=None if sheet is None else composed(str(sheet)),
            header_row=header_row,
            text_columns=_listed(text_columns, "text_columns"),
            missing=everywhere,
            missing_by_column=by_column,
            shared=shared,
        )

    def for_header(self, header: Collection[str]) -> Self:
        """The options with each column named as this header names it."""
        text_columns = [self._find(name, header, "text_columns") for name in self.text_columns]
        by_column: dict[str, MissingCodes] = {}
        for name, codes in self.missing_by_column.items():
            if (found := self._find(name, header, "missing")) is not None:
                by_column[found] = by_column.get(found, MissingCodes()) | codes
        return replace(
            self,
            text_columns=[name for name in text_columns if name is not None],
            missing_by_column=by_column,
        )

    def _find(self, name: str, header: Collection[str], option: str) -> str | None:
        if name in header:
            return name
        alike = {column for column in header if column.casefold() == name.casefold()}
        if len(alike) > 1:
            raise FileError(
                f"{option} names {name!r}, which could be any of "
                f"{first_few(map(repr, sorted(alike)))}. Write it as the file does."
            )
        if not alike and not self.shared:
            raise FileError(f"{option} names no column: {name!r}. {suggestion(name, header)}")
        return next(iter(alike), None)

    def codes(self, name: str, usual: frozenset[str] = frozenset()) -> MissingCodes:
        """What means missing in a column, in a format whose `usual` spellings are these."""
        own = self.missing_by_column.get(name, MissingCodes())
        if name in self.text_columns:
            return own
        return own | (self.missing or MissingCodes(usual))

    def choose_table(self, names: Collection[str], kind: str) -> str:
        """The one sheet or data frame to read."""
        if not names:
            raise FileError(f"it has no {kind} with data.")
        first = next(iter(names))
        if len(names) == 1 and (self.sheet is None or self.shared):
            return first
        if self.sheet is None:
            raise FileError(
                f"it has more than one {kind}: {first_few(map(repr, names), 30)}. "
                f"Choose one, as in sheet={first!r}."
            )
        for name in names:
            if composed(name) == self.sheet:
                return name
        raise FileError(
            f"it has no {kind} with data named {self.sheet!r}. {suggestion(self.sheet, names)}"
        )


def _listed(given: object, option: str) -> list[str]:
    """One value or several, as text."""
    values = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    listed = list(values)
    if isinstance(given, Mapping) or not all(map(pd.api.types.is_scalar, listed)):
        raise FileError(f"{option} takes a value or a list of values, not {given!r}.")
    return [composed(str(value)) for value in listed]


def refuse_repeated(names: pd.Index) -> None:
    """Refuse a column name that is there twice."""
    if names.has_duplicates:
        name = names[names.duplicated()][0]
        positions = " and ".join(str(position + 1) for position in np.flatnonzero(names == name))
        raise FileError(f"columns {positions} are both named {name!r}. Rename one in the file.")
