"""Design matrices from formulas, frozen at the fit. The only module that imports formulaic."""

import ast
import functools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import complete, numbers, refuse
from jmjax.errors import DataError, ModelError, first_few

INTERCEPT = "intercept"


class Source(NamedTuple):
    """Rows to build a design on: their columns by name, and each one's subject."""

    column: Callable[[str], pd.Series]
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "Source":
        """Some of the rows."""
        return Source(lambda name: self.column(name).iloc[rows], self.ids[rows])


@dataclass(frozen=True)
class Design:
    """A formula, with all that it learnt from the training data.

    `levels` lists each categorical column's values. `state` holds what transforms such as
    `center` or `bs` computed, and `categories` the levels of each categorical factor.
    """

    formula: str
    names: tuple[str, ...]
    levels: dict[str, list[Any]]
    state: dict[str, Any]
    categories: dict[str, list[Any]]

    @classmethod
    def learn(cls, formula: str, source: Source) -> tuple["Design", np.ndarray]:
        """Freeze a formula on training data; also returns their matrix."""
        column, ids = source
        found = {name: _levels(complete(column(name), ids), ids) for name in columns_of(formula)}
        design = cls(formula, (), {k: v for k, v in found.items() if v is not None}, {}, {})
        if not found:
            design = replace(design, names=(INTERCEPT,) * has_intercept(formula))
            return design, design.matrix(source)
        table = design._table(source)
        matrix = design._evaluate(table)
        learnt = matrix.model_spec
        design = replace(
            design,
            names=tuple(INTERCEPT if x == "Intercept" else x for x in learnt.column_names),
            state=dict(learnt.transform_state),
            categories={
                factor: list(state["categories"])
                for factor, (_, state) in learnt.encoder_state.items()
                if "categories" in state
            },
        )
        values = design._finite(matrix, ids)
        design._check_frozen(table, values)
        return design, values

    def matrix(self, source: Source) -> np.ndarray:
        """The design on any data, ``[term, row]``."""
        if not columns_of(self.formula) or not len(source.ids):
            return np.ones((len(self.names), len(source.ids)))
        return self._finite(self._evaluate(self._table(source)), source.ids)

    def _table(self, source: Source) -> pd.DataFrame:
        column, ids = source
        table = {}
        for name in columns_of(self.formula):
            values = complete(column(name), ids)
            if name not in self.levels:
                table[name] = numbers(values, ids)
                continue
            codes = pd.Index(self.levels[name]).get_indexer(values)
            refuse(
                codes < 0,
                ids,
                f"Column {name!r} has the unseen category {first_few(values[codes < 0])}",
                f"The model knows {first_few(self.levels[name], 20)}.",
            )
            table[name] = pd.Categorical.from_codes(codes, self.levels[name])
        return pd.DataFrame(table)

    def _evaluate(self, table: pd.DataFrame) -> Any:
        from formulaic import ModelSpec
        from formulaic.errors import DataMismatchWarning
        from formulaic.parser.types import Factor

        spec = ModelSpec(
            formula=_parse(self.formula),
            output="numpy",
            na_action="ignore",
            transform_state=dict(self.state),
            encoder_state={
                factor: (Factor.Kind.CATEGORICAL, {"categories": levels})
                for factor, levels in self.categories.items()
            },
        )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", DataMismatchWarning)
            try:
                return spec.get_model_matrix(table, context=_transforms())
            except DataMismatchWarning as mismatch:
                unseen = re.search(r"\{.*\}", str(mismatch))
                raise DataError(
                    f"The formula {self.formula!r} met an unseen category: "
                    f"{unseen[0] if unseen else mismatch}. The model knows {self.categories}."
                ) from None
            except Exception as error:  # a formula is Python, and can fail in any way
                raise ModelError(f"The formula {self.formula!r} failed: {error}") from error

    def _finite(self, matrix: Any, ids: Any) -> np.ndarray:
        values = np.array(matrix, float).T
        for name, row in zip(self.names, values, strict=True):
            remedy = "Look for a logarithm of 0 or less, or a division by 0."
            refuse(~np.isfinite(row), ids, f"The term {name} is not finite", remedy)
        return values

    def _check_frozen(self, table: pd.DataFrame, values: np.ndarray) -> None:
        """Refuse a term whose value on one row depends on the other rows."""
        nodes = (node for tree in expressions(self.formula) for node in ast.walk(tree))
        calls = [
            node for node in nodes if isinstance(node, ast.Call | ast.Subscript | ast.Attribute)
        ]
        if all(ast.unparse(call).startswith("I(") for call in calls):
            return
        for row in {*values.argmin(1), *values.argmax(1)}:
            alone = np.array(self._evaluate(table.iloc[[row]].reset_index(drop=True)), float)[0]
            moved = ~np.isclose(alone, values[:, row], rtol=1e-9, atol=1e-12)
            if moved.any():
                raise ModelError(
                    f"The term {first_few(np.array(self.names)[moved])} depends on the other rows, "
                    "so it would change on new subjects. Use center(), scale(), poly() or bs(), "
                    "which are frozen at the fit, or write the number into the formula."
                )


def has_intercept(formula: str) -> bool:
    """Whether the formula keeps its intercept."""
    return any(str(term) == "1" for term in _parse(formula))


def with_intercept(formula: str) -> str:
    """The formula with an intercept, so that its categories are coded against a reference."""
    return formula if has_intercept(formula) else f"{formula} + 1"


def expressions(formula: str) -> Iterator[ast.Expression]:
    """The formula's factors as Python, with quoted and plain column names as ``Q(name)``."""
    for factor in (factor for term in _parse(formula) for factor in term.factors):
        code = f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr
        yield ast.parse(re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", code), mode="eval")


@functools.cache
def columns_of(formula: str) -> tuple[str, ...]:
    """The columns that a formula reads."""
    nodes = [node for tree in expressions(formula) for node in ast.walk(tree)]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    codings = [node for call in calls if ast.unparse(call.func) == "C" for node in call.args[1:]]
    not_columns = [*(call.func for call in calls), *codings]
    named = [x.id for x in nodes if isinstance(x, ast.Name) and x not in not_columns]
    quoted = [ast.literal_eval(call.args[0]) for call in calls if ast.unparse(call.func) == "Q"]
    return tuple(name for name in dict.fromkeys(quoted + named) if name not in ("np", "contr"))


def check_independent(matrix: np.ndarray, names: Sequence[str], part: str) -> np.ndarray:
    """Refuse a constant or collinear term; returns the second moments of ``[term, row]``."""
    moments = matrix @ matrix.T / matrix.shape[1]
    sizes = np.sqrt(np.diag(moments))
    sizes[sizes == 0] = 1
    values, vectors = np.linalg.eigh(moments / np.outer(sizes, sizes))
    involved = np.abs(vectors[:, values < 1e-13]).max(1, initial=0) > 1e-5
    if involved.any():
        raise ModelError(
            f"In {part}, these terms are constant or collinear: "
            f"{first_few(np.array(names)[involved], 100)}. Remove one of them."
        )
    return moments


@functools.cache
def _parse(formula: str) -> Any:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    try:
        parsed = Formula(formula)
    except (FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ModelError(f"The formula {formula!r} cannot be read: {reason}") from None
    if not isinstance(parsed, SimpleFormula):
        raise ModelError(f"Write only the terms, with no ~ or |, in the formula {formula!r}.")
    return parsed


@functools.cache
def _transforms() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS, stateful_transform

    def bs(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        """Splines that go on past the training range, where predictions are marked as such."""
        return TRANSFORMS["bs"](x, *args, **{"extrapolation": "extend", **options}, _state=_state)

    return {"bs": stateful_transform(bs)}


def _levels(column: pd.Series, ids: Any) -> list[Any] | None:
    """A categorical column's levels, or None for numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories.tolist()
        return None if set(levels) <= {0, 1} else levels
    if column.dtype.kind != "O":
        return None
    # Text among numbers is a slip, which `numbers` reports, rather than a category.
    if pd.to_numeric(column, errors="coerce").notna().mean() >= 0.5:
        return None
    levels = sorted(column.unique().tolist(), key=str)
    spellings = pd.Series(levels).astype(str).str.strip().str.lower()
    refuse(
        column.isin(np.array(levels, object)[(spellings == "") | spellings.duplicated()]),
        ids,
        f"Column {column.name!r} has a blank category, or one spelt in two ways, among "
        f"{first_few(map(repr, levels), 10)}",
        "Correct it, or make the column a pandas category if they do differ.",
    )
    return levels
