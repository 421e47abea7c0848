"""What a part of a formula evaluates to, and R's arithmetic and logic on it.

A value is a scalar, a list, an array with one entry a row, a `Category`, or a basis of several
columns. A condition is an array of booleans, or of 0, 1 and NaN where some rows are undefined.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jmjax.data.columns import as_number
from jmjax.data.terms.levels import Level, are_numbers, in_order, merged, places_among
from jmjax.data.terms.tree import LARGEST_WHOLE
from jmjax.errors import first_few
from jmjax.limits import LIMITS

if TYPE_CHECKING:
    from formulaic.transforms.contrasts import Contrasts

# A formula can call NumPy and pandas, so a value may be anything, and each use checks its kind.
Value = object
State = dict[str, Any]  # what one call has learnt: empty at the fit, and frozen afterwards


class Unseen(Exception):
    """Some rows have a value that is not among a category's levels."""

    def __init__(self, rows: np.ndarray, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.rows = rows
        self.problem = problem
        self.remedy = remedy


@dataclass(frozen=True)
class Category:
    """Each row's place among some levels, and the contrasts to use if not treatment ones."""

    codes: np.ndarray
    levels: list[Level]
    contrasts: "Contrasts | None" = None
    spans_intercept: bool = True

    @classmethod
    def of(cls, value: Value) -> "Category":
        """A value as a category, whose levels are the values that it takes."""
        if isinstance(value, Category):
            return value
        codes, cells = pd.factorize(as_array(value))
        if (codes < 0).any():
            remedy = "Look for NA, a logarithm of 0 or less, or a division by 0."
            raise Unseen(codes < 0, "an undefined category", remedy)
        levels = merged(in_order(cells.tolist()))
        return cls(places_among(cells.tolist(), levels)[codes], levels)

    def with_levels(self, levels: list[Level]) -> "Category":
        """The same rows, among other levels."""
        if levels == self.levels:
            return replace(self, levels=levels)
        codes = places_among(self.levels, levels)[self.codes]
        unseen = codes < 0
        if unseen.any():
            values = first_few(repr(self.levels[code]) for code in pd.unique(self.codes[unseen]))
            remedy = f"The model knows {first_few(map(repr, levels), 20)}."
            raise Unseen(unseen, f"the unseen category {values}", remedy)
        return replace(self, codes=codes, levels=levels)

    def used_levels(self) -> list[Level]:
        """The levels that some row has."""
        return [self.levels[code] for code in np.flatnonzero(np.bincount(self.codes))]


def plain(value: Value) -> Value:
    """A category as an array of its rows' levels; any other value as it is."""
    if isinstance(value, Category):
        return np.array(value.levels, None if are_numbers(value.levels) else object)[value.codes]
    return value


def as_array(value: Value) -> np.ndarray:
    """A value as an array, with one entry if it is a scalar."""
    return np.atleast_1d(np.asarray(plain(value)))


def shape_of(value: Value) -> tuple[int, ...]:
    """The shape that a value has as an array."""
    return np.asarray(value).shape


def is_text(value: Value) -> bool:
    """Whether the value holds text."""
    if isinstance(value, Category):
        return not are_numbers(value.levels)
    return not isinstance(value, dict) and np.asarray(value).dtype.kind in "OUT"


def numeric(value: Value) -> np.ndarray:
    """A value as floats: a condition is 0 or 1, and a category of numbers is those numbers."""
    if isinstance(value, dict):
        raise ValueError("a spline cannot be used in arithmetic. Cross it with : or * instead")
    if is_text(value):
        raise ValueError("text is not a number. Compare it with == or %in%")
    values = np.asarray(plain(value), float)
    if values.ndim > 2:
        raise ValueError("a value has more than two dimensions")
    return values


def vector(value: Value) -> np.ndarray:
    """One number, or a list of them, as a flat array."""
    values = np.atleast_1d(numeric(value))
    if values.ndim > 1:
        raise ValueError("one column is needed, and several were given")
    return values


def count(value: Value, name: str) -> int:
    """A whole number that sets a size, and so must be small."""
    size = numeric(value)
    if size.ndim or not 0 <= size <= LIMITS["parameters"] or size % 1:
        raise ValueError(f"{name} must be one whole number, of at most {LIMITS['parameters']:,}")
    return int(size)


def arithmetic(operation: np.ufunc, *operands: Value) -> np.ndarray:
    """Work in floats, which cannot wrap round. Whole operands give a whole result if they can."""
    result = operation(*map(numeric, operands))
    are_whole = all(np.asarray(operand).dtype.kind in "biu" for operand in operands)
    if are_whole and operation is not np.divide and (np.abs(result) < LARGEST_WHOLE).all():
        whole = result.astype(np.int64)
        return whole if (whole == result).all() else result
    return result


def compare(operation: np.ufunc, left: Value, right: Value) -> np.ndarray:
    """A comparison, which is undefined where either side is."""
    if not is_text(left) and not is_text(right):
        left = numeric(left)
        right = numeric(right)
        return _condition(operation(left, right), np.isnan(left) | np.isnan(right))
    if operation not in (np.equal, np.not_equal):
        raise ValueError("text has no order. List the categories, as in x %in% c('II', 'III')")
    if isinstance(left, list) or isinstance(right, list):
        raise ValueError("== takes one value. For several, write x %in% c('a', 'b')")
    first = Category.of(left)
    second = Category.of(right)
    return operation(first.codes, places_among(second.levels, first.levels)[second.codes])


def is_in(value: Value, choices: Value) -> np.ndarray:
    """R's ``%in%``."""
    if not is_text(value) and not is_text(choices):
        return np.isin(numeric(value), numeric(choices))
    category = Category.of(value)
    cells = choices if isinstance(choices, list) else as_array(choices).tolist()
    return np.isin(category.codes, places_among(cells, category.levels))


def truth(value: Value) -> np.ndarray:
    """A value as a condition: any number but 0 is true."""
    if isinstance(value, np.ndarray) and value.dtype == bool:
        return value
    values = numeric(value)
    return _condition(values != 0, np.isnan(values))


def negation(value: Value) -> np.ndarray:
    """R's ``!``."""
    condition = truth(value)
    return ~condition if condition.dtype == bool else 1 - condition


def both(left: Value, right: Value) -> np.ndarray:
    """R's ``&``: false if either side is, even where the other is undefined."""
    left = truth(left)
    right = truth(right)
    possible = (left != 0) & (right != 0)
    return _condition(possible, possible & ((left != 1) | (right != 1)))


def either(left: Value, right: Value) -> np.ndarray:
    """R's ``|``."""
    return negation(both(negation(left), negation(right)))


def choose(test: Value, yes: Value, no: Value) -> np.ndarray:
    """R's ``ifelse``."""
    condition = truth(test)
    kind = object if is_text(yes) or is_text(no) else None
    chosen = np.where(condition == 1, np.asarray(plain(yes), kind), np.asarray(plain(no), kind))
    return chosen if condition.dtype == bool else np.where(np.isnan(condition), np.nan, chosen)


def as_numeric(x: Value) -> np.ndarray:
    """R's ``as.numeric``: a factor's places from 1, and the numbers that a text spells."""
    if isinstance(x, Category):
        return x.codes + 1.0
    if not is_text(x):
        return numeric(x)
    category = Category.of(x)
    return np.array([as_number(level) for level in category.levels])[category.codes]


def _condition(holds: np.ndarray, undefined: np.ndarray) -> np.ndarray:
    return np.where(undefined, np.nan, holds) if undefined.any() else holds
