"""The options of `read_table`, and what they say of each column, whatever the format."""

import codecs
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from jmjax.data import numerals
from jmjax.errors import FileError, first_few, suggestion

# "None" is not here: it is a level of education or of treatment. ".A" to ".Z" are SAS and Stata's.
USUAL_SPELLINGS = frozenset(
    [
        *("NA", ".", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null"),
        *(f".{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
    ]
)
ROW_NAMES = "row_names"

_ISO_DAY = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?: 00:00:00)?")

MissingValues = str | float | Collection[str | float]


def composed(text: str) -> str:
    """The text with each accented letter as one character, however it was stored."""
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class MissingCodes:
    """What stands for a missing value: text as it is spelt, and numbers however they are."""

    spellings: frozenset[str] = frozenset()
    numbers: frozenset[float] = frozenset()

    @classmethod
    def of(cls, given: MissingValues) -> Self:
        """The codes that a user gave, as one value or several."""
        spellings = frozenset(text.strip() for text in _listed(given, "missing"))
        numbers = [number for text in spellings for number in numerals.readings(text)[:1]]
        return cls(spellings, frozenset(numbers))

    def __or__(self, other: "MissingCodes") -> "MissingCodes":
        return MissingCodes(self.spellings | other.spellings, self.numbers | other.numbers)

    @property
    def words(self) -> list[str]:
        """The spellings that are not numbers."""
        return [text for text in self.spellings if not (self.numbers and numerals.readings(text))]

    def matches(self, text: str) -> bool:
        """Whether a cell, with no spaces around it, is empty or is one of the codes."""
        if not text or text in self.spellings:
            return True
        if not self.numbers:
            return False
        readings = numerals.readings(text)
        return bool(readings) and self.numbers.issuperset(readings)

    def blank(self, column: pd.Series) -> pd.Series:
        """A column of numbers or datetimes without the codes; any other column as it is."""
        if self.numbers and column.dtype.kind in "iuf":
            precision = np.float32 if column.dtype == np.float32 else float
            return column.mask(column.isin(np.array(list(self.numbers), precision)))
        if column.dtype.kind == "M":
            days = [found[1] for found in map(_ISO_DAY.fullmatch, self.spellings) if found]
            if days:
                local = column.dt.tz_localize(None).to_numpy().astype("datetime64[D]")
                return column.mask(np.isin(local, np.array(days, "datetime64[D]")))
        return column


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
        text_columns: Collection[str] = (),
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
            by_column = {composed(str(name)): MissingCodes.of(missing[name]) for name in missing}
        elif missing is not None:
            everywhere = MissingCodes.of(missing)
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
