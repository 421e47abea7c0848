"""What stands for a missing value in a file: the usual spellings, and the user's own codes."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jmjax.data import numerals
from jmjax.errors import FileError

# "None" is not here: it is a level of education or of treatment. ".A" to ".Z" are SAS and Stata's.
USUAL_SPELLINGS = frozenset(
    [
        *("NA", ".", "NaN", "nan", "N/A", "n/a", "#N/A", "NULL", "null"),
        *(f".{letter}" for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"),
    ]
)
_ISO_DAY = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?: 00:00:00)?")

MissingValues = str | float | Collection[str | float]


@dataclass(frozen=True)
class MissingCodes:
    """What stands for a missing value: text as it is spelt, and numbers however they are."""

    spellings: frozenset[str] = frozenset()
    numbers: frozenset[float] = frozenset()

    @classmethod
    def of(cls, given: Iterable[str]) -> Self:
        """The codes that a user gave."""
        spellings = frozenset(text.strip() for text in given)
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


def without_unlisted_spellings(
    columns: dict[str, list[object]], listed: MissingCodes
) -> dict[str, list[object]]:
    """Deal with an NA that the user's list leaves out, lest it turn numbers into a factor.

    Among numbers, dates or logicals it can only mean missing. Among text it may be North America,
    and is taken so unless the file uses it for missing too, or the list speaks only of numbers.
    """
    doubtful = set(USUAL_SPELLINGS if listed.numbers and not listed.words else ())
    among_text = {}
    result = dict(columns)
    for name, cells in columns.items():
        usual = USUAL_SPELLINGS.intersection(cells)
        if not usual:
            continue
        others = [cell for cell in cells if cell is not None and cell not in usual]
        if others and not any(map(_is_a_word, others)):
            doubtful |= usual
            result[name] = [None if cell in usual else cell for cell in cells]
        else:
            among_text[name] = usual

    for name, usual in among_text.items():
        if doubtful.issuperset(cell for cell in columns[name] if cell is not None):
            result[name] = [None] * len(columns[name])
        elif usual & doubtful:
            spelling = min(usual & doubtful)
            raise FileError(
                f"column {name!r} holds {spelling!r}, which missing= does not list. Add "
                f"{spelling!r} to it, or pass text_columns=[{name!r}] if that is a real value."
            )
    return result


def _is_a_word(cell: object) -> bool:
    """Whether a cell is neither a number, a date nor a logical."""
    if not isinstance(cell, str) or cell.lower() in numerals.LOGICALS:
        return False
    patterns = (numerals.NUMBER_OR_DATE, *numerals.NUMBER.values())
    return not any(pattern.fullmatch(cell) for pattern in patterns)
