"""The levels of categories: which a column has, their order, and which one a value means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from jmjax.data.columns import as_number, distinct, numbers, quoted, refuse

Level = str | int | float | bool

_NUMBER_OR_DATE = r"[-+]?\d[\d\s.]*,\d+|\d{1,4}[-/. ]?(\d\d?[-/.]|[a-z]{3}[-/ ]?)\d{2,4}\b.*"
_BLANKS = {"", ".", "na", "n/a", "nan", "<na>", "null"}
_BAND = re.compile(r"([(\[])([^,]+),([^,]+)([)\]])")
_TRUTHS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0}
# Unicode's default order of signs, which come before digits and letters.
_SIGNS = "\t\n _-,;:!?.'\"()[]{}@*/\\&#%`^°+±<=>|~≤≥$"
_LIGATURES = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d"})


class Use(Enum):
    """How a formula reads a column."""

    DECLARED = auto()  # only through factor() and its like, so it is a category whatever it holds
    ALONE = auto()  # as a factor of its own somewhere
    INSIDE = auto()  # only in arithmetic, comparisons and functions


def levels_of(column: pd.Series, ids: np.ndarray, use: Use, unused: bool) -> list[Level] | None:
    """A categorical column's levels, with the `unused` ones if asked; or None for numbers."""
    declared = use is Use.DECLARED
    if isinstance(column.dtype, pd.CategoricalDtype):
        present = column if unused else column.cat.remove_unused_categories()
        levels = merged(present.cat.categories.tolist())
        is_amount = use is Use.INSIDE and are_numbers(levels)
        return None if is_amount or (set(levels) <= {0, 1} and not declared) else levels
    if column.dtype.kind != "O":
        return _numeric_levels(column, ids, declared)
    codes, cells = distinct(column)
    if not any(isinstance(cell, str | pd.Interval) for cell in cells):
        return _numeric_levels(column, ids, declared)
    if not declared and np.isin([as_number(cell) for cell in cells], (0, 1)).all():
        return None
    _check_text(str(column.name), codes, cells, ids, declared)
    return merged(in_order(cells))


def _numeric_levels(column: pd.Series, ids: np.ndarray, declared: bool) -> list[Level] | None:
    values = numbers(column, ids)
    return [tidy(value) for value in np.sort(pd.unique(values)).tolist()] if declared else None


def _check_text(
    name: str, codes: np.ndarray, cells: Sequence[object], ids: np.ndarray, declared: bool
) -> None:
    """Refuse text that may not be the categories that it seems."""
    composed = pd.Series([_composed(str(cell)) for cell in cells], dtype=object)
    spellings = composed.str.strip().str.lower()
    values = np.array([as_number(cell) for cell in cells])
    # Numbers held as text may be amounts or labels, and a guess would change the model.
    numeric = ~np.isnan(values) | spellings.str.fullmatch(_NUMBER_OR_DATE).to_numpy(bool)
    if not declared and numeric.mean() >= 0.5:
        odd = np.isnan(values)[codes] | ~np.isnan(values).any()
        refuse(
            odd,
            ids,
            f"Column {name!r} holds text such as {quoted(cells, codes[odd])}, and looks like "
            "numbers or dates",
            f"Make it numeric, or write C({name}) if these are categories.",
        )
    kept = (
        pd.Series([_composed(_plain(cell)) for cell in cells], dtype=object).drop_duplicates().index
    )
    repeated = spellings[kept][spellings[kept].duplicated()]
    odd = spellings.isin({*_BLANKS, *repeated}).to_numpy()[codes]
    refuse(
        odd,
        ids,
        f"Column {name!r} has a blank category, or one spelt in two ways: "
        f"{quoted(cells, codes[odd])}",
        "Correct it, or make the column a pandas category if it is meant.",
    )


def merged(values: Iterable[object]) -> list[Level]:
    """Values as levels that a file can hold, with one for all Unicode forms of a text."""
    levels: dict[Level, Level] = {}
    for level in map(_plain, values):
        key = _composed(level)
        levels[key] = key if key in levels else level
    return list(levels.values())


def in_order(values: Sequence[Any]) -> list[object]:
    """Numbers and bands by size, and text as in a dictionary, which is how R sorts it."""
    if are_numbers(values) or all(isinstance(value, pd.Interval) for value in values):
        return sorted(values)
    return sorted(values, key=lambda value: _dictionary_key(str(value)))


def _dictionary_key(text: str) -> tuple[list[int], str, str]:
    """Letters decide first, then accents, then case, with the lower first."""
    decomposed = unicodedata.normalize("NFD", text)
    folded = decomposed.casefold()
    letters = [sign for sign in folded.translate(_LIGATURES) if not unicodedata.combining(sign)]
    ranks = [_SIGNS.index(sign) - len(_SIGNS) if sign in _SIGNS else ord(sign) for sign in letters]
    return ranks, folded, decomposed.swapcase()


def places_among(cells: Iterable[object], levels: Sequence[Level]) -> np.ndarray:
    """Each cell's place among the levels, or -1. So 1, 1.0 and "1" agree, unless two levels do."""
    exact = {_composed(level): place for place, level in enumerate(levels)}
    exact |= {level: place for place, level in enumerate(levels)}
    plain = [_plain(cell) for cell in cells]
    places = np.array([exact.get(cell, exact.get(_composed(cell), -1)) for cell in plain], int)
    if (places >= 0).all():
        return places

    alike: dict[Hashable, list[int]] = defaultdict(list)
    for place, level in enumerate(levels):
        alike[_meaning(level)].append(place)
    for row in np.flatnonzero(places < 0):
        meaning = _meaning(plain[row])
        if len(alike[meaning]) == 1:
            (place,) = alike[meaning]
            # Two texts, such as the diagnoses "250.0" and "250.00", are not one number.
            both_text = isinstance(plain[row], str) and isinstance(levels[place], str)
            places[row] = -1 if both_text and isinstance(meaning, float) else place
    return places


def are_numbers(levels: Iterable[object]) -> bool:
    """Whether every level is a number."""
    return all(isinstance(level, int | float) for level in levels)


def tidy(level: Level) -> Level:
    """A whole number without its decimal point."""
    return int(level) if isinstance(level, float) and level.is_integer() else level


def _plain(value: object) -> Level:
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if isinstance(value, str | int | float) else str(value)


def _composed(level: Level) -> Level:
    return unicodedata.normalize("NFC", level) if isinstance(level, str) else level


def _meaning(level: Level) -> Hashable:
    if isinstance(level, str) and (band := _BAND.fullmatch(level)):
        ends = (as_number(band[2]), as_number(band[3]))
        return level if np.isnan(ends).any() else (band[1], *ends, band[4])
    number = _TRUTHS.get(str(level), as_number(level))
    return level if np.isnan(number) else number
