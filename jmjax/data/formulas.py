"""Design matrices from formulas, frozen at the fit. The language itself is in `terms`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import complete, distinct, numbers, quoted, refuse
from jmjax.data.terms.coding import INTERCEPT, Variable, design_matrix
from jmjax.data.terms.evaluation import Evaluator
from jmjax.data.terms.expansion import Factor, parse
from jmjax.data.terms.levels import Level, levels_of, places_among
from jmjax.data.terms.usage import depends_on_other_rows, read_by_place, uses_of, with_constants
from jmjax.data.terms.values import Category, Unseen, is_text, shape_of
from jmjax.errors import DataError, InputError, ModelError, first_few

__all__ = [
    "INTERCEPT",
    "Design",
    "Source",
    "check_independent",
    "columns_of",
    "has_intercept",
    "with_intercept",
]

CONDITIONS = "conditions"  # in a design's state, the factors that are true or false
_SINGULAR = 1e-13  # an eigenvalue of the terms' scaled moments that only rounding keeps from 0
_INVOLVED = 1e-5  # the least weight of a term in a combination that vanishes


class Source(NamedTuple):
    """Rows to build a design on: their columns by name, and each one's subject."""

    column: Callable[[str], pd.Series]
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "Source":
        """Choose some of the rows.

        Parameters
        ----------
        rows
            Their positions, or True for each.

        Returns
        -------
        Source
            Those rows.
        """
        return Source(lambda name: self.column(name).iloc[rows], self.ids[rows])


@dataclass(frozen=True)
class Design:
    """A formula, with all that it learnt from the training data.

    `levels` lists each categorical column's values. `state` holds what functions such as
    `center` or `ns` computed, and `categories` the levels of each categorical factor. All three
    are plain data, which is looked up and never evaluated.
    """

    formula: str
    names: tuple[str, ...]
    levels: dict[str, list[Level]]
    state: dict[str, Any]
    categories: dict[str, list[Level]]

    @classmethod
    def learn(cls, formula: str, source: Source) -> tuple["Design", np.ndarray]:
        """Freeze a formula on training data.

        Parameters
        ----------
        formula
            Its terms, as in R.
        source
            The training rows.

        Returns
        -------
        design : Design
            What new rows will be built with.
        matrix : numpy.ndarray
            The training rows', as ``[term, row]``.
        """
        formula = with_constants(formula, lambda name: _has_column(source, name))
        parsed = parse(formula)
        design = cls(formula, (), {}, {}, {})
        columns = {name: complete(source.column(name), source.ids) for name in parsed.columns}
        by_place = read_by_place(parsed)
        for name, use in uses_of(parsed).items():
            levels = levels_of(columns[name], source.ids, use, unused=name in by_place)
            if levels is not None:
                design.levels[name] = levels

        evaluator = design._evaluator(Source(columns.__getitem__, source.ids), learning=True)
        variables = design._variables(evaluator, source.ids)
        design._check_frozen(evaluator, variables)
        design._check_categories()
        names, matrix = design._matrix(variables, source.ids)
        if len(set(names)) < len(names):
            raise ModelError(f"Two terms have one name in {names}. Rename the column.")
        design = replace(design, names=names)
        return design, design._finite(matrix, source.ids)

    def matrix(self, source: Source) -> np.ndarray:
        """Build the design on any data.

        Parameters
        ----------
        source
            Rows with the formula's columns.

        Returns
        -------
        numpy.ndarray
            As ``[term, row]``.
        """
        if not columns_of(self.formula) or not len(source.ids):
            return np.ones((len(self.names), len(source.ids)))
        variables = self._variables(self._evaluator(source, learning=False), source.ids)
        _, matrix = self._matrix(variables, source.ids)
        return self._finite(matrix, source.ids)

    def _evaluator(self, source: Source, learning: bool) -> Evaluator:
        columns: dict[str, np.ndarray | Category] = {}
        for name in columns_of(self.formula):
            column = complete(source.column(name), source.ids)
            if name in self.levels:
                columns[name] = _category(name, column, source.ids, self.levels[name])
            else:
                values = numbers(column, source.ids).view()
                values.flags.writeable = False  # NumPy's out= could change the user's table
                columns[name] = values
        return Evaluator(columns, self.state, learning)

    def _variables(self, evaluator: Evaluator, ids: np.ndarray) -> dict[Factor, Variable]:
        variables = {}
        for factor in parse(self.formula).factors:
            with self._explaining():
                try:
                    variables[factor] = self._variable(factor, evaluator, len(ids))
                except Unseen as unseen:
                    problem = f"The term {factor.label} has {unseen.problem}"
                    refuse(np.broadcast_to(unseen.rows, len(ids)), ids, problem, unseen.remedy)
        return variables

    def _variable(self, factor: Factor, evaluator: Evaluator, rows: int) -> Variable:
        value = evaluator.value(factor.node)
        if not isinstance(value, Category | dict) and shape_of(value)[:1] != (rows,):
            raise ValueError(f"{factor.label} does not give one value for each row")
        if evaluator.learning:
            if isinstance(value, Category) or is_text(value):
                value = Category.of(value)
                self.categories[factor.key] = value.used_levels()
            elif isinstance(value, np.ndarray) and value.dtype == bool and value.ndim == 1:
                self.state.setdefault(CONDITIONS, []).append(factor.key)
        if factor.key in self.categories:
            return Variable(Category.of(value).with_levels(self.categories[factor.key]))
        return Variable(value, is_condition=factor.key in self.state.get(CONDITIONS, ()))

    def _matrix(
        self, variables: dict[Factor, Variable], ids: np.ndarray
    ) -> tuple[tuple[str, ...], np.ndarray]:
        with self._explaining():
            return design_matrix(parse(self.formula), variables, len(ids))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except InputError:
            raise
        except Exception as error:  # a formula can call NumPy and pandas, and fail in any way
            reason = str(error).rstrip(". ")
            raise ModelError(f"The formula {self.formula!r} failed: {reason}.") from error

    def _finite(self, matrix: np.ndarray, ids: np.ndarray) -> np.ndarray:
        for name, row in zip(self.names, matrix, strict=True):
            remedy = "Look for a logarithm of 0 or less, or a division by 0."
            refuse(~np.isfinite(row), ids, f"The term {name} is not finite", remedy)
        return matrix

    def _check_categories(self) -> None:
        """Refuse terms that would vanish."""
        single = [
            factor.label
            for factor in parse(self.formula).factors
            if factor.key in self.categories and len(self.categories[factor.key]) < 2
        ]
        if single:
            raise ModelError(
                f"In {self.formula!r}, these terms are constant, with one category: "
                f"{first_few(single, 100)}. Remove them."
            )

    def _check_frozen(self, evaluator: Evaluator, variables: dict[Factor, Variable]) -> None:
        """Refuse a term whose value on one row depends on the other rows."""
        for factor, variable in variables.items():
            with self._explaining():
                depends = depends_on_other_rows(factor.node, variable.value, evaluator)
            if depends:
                raise ModelError(
                    f"The term {factor.label} depends on the other rows, so it would change on "
                    "new subjects. Use mean(), center(), scale(), poly() or ns(), which are "
                    "frozen at the fit, or write the number into the formula."
                )


def has_intercept(formula: str) -> bool:
    """Tell whether a formula keeps its intercept.

    Parameters
    ----------
    formula
        Its terms, as in R.

    Returns
    -------
    bool
        False if ``0 +`` or ``- 1`` removes it.
    """
    return parse(formula).intercept


def with_intercept(formula: str) -> str:
    """Give a formula an intercept, so that its categories are coded against a reference.

    Parameters
    ----------
    formula
        Its terms, as in R.

    Returns
    -------
    str
        The formula, with ``+ 1`` if it had none.
    """
    return formula if has_intercept(formula) else f"{formula} + 1"


def columns_of(formula: str) -> tuple[str, ...]:
    """List the columns that a formula reads.

    Parameters
    ----------
    formula
        Its terms, as in R.

    Returns
    -------
    tuple of str
        Each name once, as the formula spells it.
    """
    return parse(formula).columns


def check_independent(matrix: np.ndarray, names: Sequence[str], part: str) -> np.ndarray:
    """Refuse a constant or collinear term.

    Parameters
    ----------
    matrix, names
        A design as ``[term, row]``, and its terms.
    part
        The part of the model, for the error.

    Returns
    -------
    numpy.ndarray
        The terms' second moments, as ``[term, term]``.
    """
    moments = matrix @ matrix.T / matrix.shape[1]
    sizes = np.sqrt(np.diag(moments))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh(moments / np.outer(sizes, sizes))
    null_space = vectors[:, values < _SINGULAR]
    involved = np.abs(null_space).max(1, initial=0) > _INVOLVED
    if involved.any():
        raise ModelError(
            f"In {part}, these terms are constant or collinear: "
            f"{first_few(np.array(names)[involved], 100)}. Remove one of them."
        )
    return moments


def _has_column(source: Source, name: str) -> bool:
    """Whether a column has this very name: a time called t must not pass for R's T."""
    try:
        return source.column(name).name == name
    except DataError as error:
        return "no column" not in str(error)  # any other fault is raised when it is read


def _category(name: str, column: pd.Series, ids: np.ndarray, levels: list[Level]) -> Category:
    places, cells = distinct(column)
    codes = places_among(cells, levels)[places]
    unseen = codes < 0
    if unseen.any():
        problem = f"Column {name!r} has the unseen category {quoted(cells, places[unseen])}"
        refuse(unseen, ids, problem, f"The model knows {first_few(map(repr, levels), 20)}.")
    return Category(codes, levels)
