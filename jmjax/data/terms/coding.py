"""Turn evaluated factors into a design's columns, leaving out those that earlier terms span."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jmjax.data.terms.bases import Powers
from jmjax.data.terms.expansion import Factor, Formula, Term
from jmjax.data.terms.values import Category, Value, numeric, shape_of
from jmjax.limits import LIMITS, check_limit

INTERCEPT = "intercept"


class Named(NamedTuple):
    """Columns, and what each adds to its factor's name."""

    suffixes: list[str]
    columns: list[np.ndarray]


@dataclass(frozen=True)
class Variable:
    """An evaluated factor. A condition is a category of two levels, as in R."""

    value: Value
    is_condition: bool = False

    @property
    def spans_intercept(self) -> bool:
        """Whether a combination of its columns is constant."""
        return self.is_condition or getattr(self.value, "spans_intercept", False)

    @property
    def width(self) -> int:
        """Its number of columns, before one is left out."""
        if isinstance(self.value, Category):
            return len(self.value.levels)
        if isinstance(self.value, dict):
            return len(self.value)
        return 2 if self.is_condition else math.prod(shape_of(self.value)[1:])

    def coded(self, reduced: bool) -> Named:
        """Its columns; if `reduced`, without the one that an intercept makes needless."""
        if isinstance(self.value, Category):
            return _contrasts(self.value, reduced)
        if isinstance(self.value, dict):
            labels = list(self.value)[1 if reduced else 0 :]
            columns = [self.value[label] for label in labels]
            return Named([f"[{label}]" for label in labels], columns)
        values = numeric(self.value)
        if values.ndim > 1:
            first = 1 if isinstance(self.value, Powers) else 0
            return Named([f"[{first + place}]" for place in range(self.width)], list(values.T))
        if self.is_condition and not reduced:
            return Named(["[False]", "[True]"], [1 - values, values])
        return Named([""], [values])


class Part(NamedTuple):
    """A factor within a block of columns, and whether it is reduced there."""

    factor: Factor
    reduced: bool


Block = tuple[Part, ...]


def design_matrix(
    formula: Formula, variables: Mapping[Factor, Variable], rows: int
) -> tuple[tuple[str, ...], np.ndarray]:
    """The columns' names, and the matrix as ``[term, row]``."""
    blocks = _blocks(formula, variables)
    parts = {part for block in blocks for part in block}
    coded = {part: variables[part.factor].coded(part.reduced) for part in parts}

    names: list[str] = []
    products: list[list[np.ndarray]] = []
    if formula.intercept:
        names.append(INTERCEPT)
        products.append([np.ones(())])
    for block in blocks:
        choices = [
            [
                (part.factor.label + suffix, column)
                for suffix, column in zip(*coded[part], strict=True)
            ]
            for part in block
        ]
        for backwards in itertools.product(*reversed(choices)):  # the first factor varies fastest
            names.append(":".join(name for name, _ in reversed(backwards)))
            products.append([column for _, column in reversed(backwards)])

    matrix = np.empty((len(names), rows))
    for row, (first, *others) in zip(matrix, products, strict=True):
        row[:] = first
        for column in others:
            row *= column
    return tuple(names), matrix


def _blocks(formula: Formula, variables: Mapping[Factor, Variable]) -> list[Block]:
    """The blocks of columns of all terms. Too many columns are refused before any is made."""
    spanned: set[frozenset[Part]] = {frozenset()} if formula.intercept else set()
    size = int(formula.intercept)
    blocks: list[Block] = []
    for term in formula.terms:
        # With what it builds on, a term has a column for each combination of its factors' own.
        combinations = math.prod(variables[factor].width for factor in term)
        _check_size(combinations, term)
        pieces = [piece for piece in _pieces(term, variables) if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        for piece in pieces:
            size += math.prod(variables[part.factor].width - part.reduced for part in piece)
        _check_size(size, term)
        blocks += _merged(pieces)
    return blocks


def _check_size(size: int, term: Term) -> None:
    if size > LIMITS["parameters"]:
        name = ":".join(factor.label for factor in term)
        remedy = f"The term {name} takes the model there. Merge its categories, or remove it."
        check_limit("parameters", size, remedy)


def _pieces(term: Term, variables: Mapping[Factor, Variable]) -> Iterator[Block]:
    """A term's span, cut into pieces: each category is there as its contrasts, or is absent."""
    options: list[list[Part | None]] = []
    for factor in term:
        variable = variables[factor]
        if not variable.spans_intercept:
            options.append([Part(factor, False)])
        else:
            options.append([Part(factor, True), None] if variable.width > 1 else [None])
    for choice in itertools.product(*options):
        yield tuple(part for part in choice if part)


def _merged(pieces: list[Block]) -> list[Block]:
    """Join each piece to one that only lacks a category's contrasts, giving all its levels."""
    blocks: list[Block] = []
    for piece in sorted(pieces, key=len):
        parts = set(piece)
        for block in blocks:
            if len(block) + 1 != len(piece) or not parts.issuperset(block):
                continue
            (extra,) = parts.difference(block)
            if extra.reduced:
                joined = tuple(
                    Part(part.factor, False) if part == extra else part for part in piece
                )
                blocks = _merged([*(other for other in blocks if other is not block), joined])
                break
        else:
            blocks.append(piece)
    return blocks


def _contrasts(category: Category, reduced: bool) -> Named:
    levels = category.levels
    if category.contrasts is None:
        places = range(1 if reduced else 0, len(levels))
        prefix = "T." if reduced else ""
        suffixes = [f"[{prefix}{levels[place]}]" for place in places]
        return Named(suffixes, [category.codes == place for place in places])
    weights = np.asarray(category.contrasts.get_coding_matrix(levels, reduced), float)
    labels = category.contrasts.get_coding_column_names(levels, reduced)
    form = category.contrasts.get_factor_format(levels, reduced)
    suffixes = [form.format(name="", field=label) for label in labels]
    return Named(suffixes, [column[category.codes] for column in weights.T])
