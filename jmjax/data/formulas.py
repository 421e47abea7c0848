"""Design matrices from formulas, frozen at the fit. The only module that imports formulaic."""

import ast
import functools
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jmjax.data.columns import as_number, complete, distinct, numbers, quoted, refuse
from jmjax.errors import DataError, ModelError, first_few

INTERCEPT = "intercept"
_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_DOTTED = r"(?<![\w.])(?!np\.|contr\.)[^\W\d]\w*(?:\.[^\W_]\w*)+(?![\w.]|\s*[(\[])"
_NUMBER_OR_DATE = r"[-+]?\d[\d\s.]*,\d+|\d{1,4}[-/. ]?(\d\d?[-/.]|[a-z]{3}[-/ ]?)\d{2,4}\b.*"
_BLANKS = {"", ".", "na", "n/a", "nan", "<na>", "null"}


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
        found = {
            name: _levels(complete(column(name), ids), ids, name in _declared_categories(formula))
            for name in columns_of(formula)
        }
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
        design._check_terms()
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
            places, cells = distinct(values)
            known = {level: code for code, level in enumerate(self.levels[name])}
            codes = np.array([known.get(cell, -1) for cell in cells], int)[places]
            refuse(
                codes < 0,
                ids,
                f"Column {name!r} has the unseen category {quoted(cells, places[codes < 0])}",
                f"The model knows {first_few(map(repr, known), 20)}.",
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

    def _check_terms(self) -> None:
        """Refuse terms that would vanish, or that could not be told apart by name."""
        if single := [factor for factor, levels in self.categories.items() if len(levels) < 2]:
            raise ModelError(
                f"In {self.formula!r}, these terms are constant, with one category: "
                f"{first_few(single, 100)}. Remove them."
            )
        if len(set(self.names)) < len(self.names):
            raise ModelError(f"Two terms have one name in {self.names}. Rename the column.")

    def _check_frozen(self, table: pd.DataFrame, values: np.ndarray) -> None:
        """Refuse a term whose value on one row depends on the other rows."""
        reaching = (ast.Call, ast.Subscript, ast.Attribute, ast.MatMult)
        nodes = [x for x in _nodes(self.formula) if isinstance(x, reaching)]
        if all(_is_call(x, "I") or _is_call(x, "Q") for x in nodes):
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
    return _expressions(_parse(formula))


@functools.cache
def columns_of(formula: str) -> tuple[str, ...]:
    """The columns that a formula reads."""
    return tuple(dict.fromkeys(_mentions(_nodes(formula)).values()))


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

    # In log(age.init), as R's users write it, the dot is part of a column's name.
    text = re.sub(f"({_QUOTED})|{_DOTTED}", lambda x: x[1] or f"`{x[0]}`", formula)
    try:
        parsed = Formula(text)
        simple = isinstance(parsed, SimpleFormula)
        nodes = [x for tree in _expressions(parsed) for x in ast.walk(tree)] if simple else []
        columns = set(_mentions(nodes).values())
    except Exception as error:  # formulaic's parser lets Python's own errors through
        reason = str(error).partition("\n")[0].rstrip(".")
        raise ModelError(
            f"The formula {formula!r} cannot be read: {reason}. Put arithmetic inside I(), and "
            "odd column names inside backticks, as in I(`age at entry` - 65). Rename a column "
            "that is called by a Python keyword, such as class."
        ) from None
    if not simple:
        raise ModelError(f"Write only the terms, with no ~ or |, in the formula {formula!r}.")
    if any(isinstance(node, ast.BitXor) for node in nodes):
        raise ModelError(f"In the formula {formula!r}, write a power as I(age**2), not with ^.")
    if not columns and any(str(term) != "1" for term in parsed):
        raise ModelError(f"The formula {formula!r} reads no column, so its terms are constant.")
    # Inside a call formulaic turns punctuation into _, and such names would share their state.
    plain = Counter(re.sub(r"\W", "_", name) for name in columns)
    alike = sorted(name for name in columns if plain[re.sub(r"\W", "_", name)] > 1)
    if alike and any(f.eval_method.value == "python" for term in parsed for f in term.factors):
        raise ModelError(f"The columns {first_few(alike)} differ only in punctuation. Rename one.")
    if lost := _lost_arithmetic(text, parsed):
        raise ModelError(
            f"In the formula {formula!r}, {lost} has no effect. Put arithmetic inside I(), as in "
            "I(age**2) or I(age - entry)."
        )
    return parsed


def _lost_arithmetic(text: str, parsed: Any) -> str | None:
    """What a formula drops without a word: both ``age**2`` and ``age - entry`` mean ``age``."""
    from formulaic.parser.algos import tokenize

    tokens = list(tokenize(text))
    for base, operator in itertools.pairwise(tokens):
        if operator.token in ("^", "**") and base.token != ")":
            return f"the power of {base.token}"
    used = {factor.expr for term in parsed for factor in term.factors}
    names = [x.token for x in tokens if x.kind is x.Kind.NAME]
    return next((name for name in names if name not in used), None)


def _expressions(parsed: Any) -> Iterator[ast.Expression]:
    for factor in (factor for term in parsed for factor in term.factors):
        code = f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr
        yield ast.parse(re.sub(r"`([^`]*)`", lambda name: f"Q({name[1]!r})", code), mode="eval")


def _nodes(formula: str) -> list[ast.AST]:
    return [node for tree in expressions(formula) for node in ast.walk(tree)]


def _is_call(node: ast.AST, function: str) -> bool:
    return isinstance(node, ast.Call) and ast.unparse(node.func) == function


def _mentions(nodes: list[ast.AST]) -> dict[ast.AST, str]:
    """The nodes that stand for a column, and its name."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    codings = [node for call in calls if _is_call(call, "C") for node in call.args[1:]]
    others = [*(call.func for call in calls), *codings]
    mentions: dict[ast.AST, str] = {
        call: str(ast.literal_eval(call.args[0])) for call in calls if _is_call(call, "Q")
    }
    names = (x for x in nodes if isinstance(x, ast.Name) and x not in others)
    return mentions | {x: x.id for x in names if x.id not in ("np", "contr")}


@functools.cache
def _declared_categories(formula: str) -> set[str]:
    """The columns that are read only as ``C(name)``."""
    nodes = _nodes(formula)
    wrapped = [x.args[:1] for x in nodes if isinstance(x, ast.Call) and _is_call(x, "C")]
    elsewhere = {name for node, name in _mentions(nodes).items() if [node] not in wrapped}
    return set(columns_of(formula)) - elsewhere


@functools.cache
def _transforms() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS, stateful_transform

    def bs(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        """Splines that go on past the training range, where predictions are marked as such."""
        return TRANSFORMS["bs"](x, *args, **{"extrapolation": "extend", **options}, _state=_state)

    return {"bs": stateful_transform(bs)}


def _levels(column: pd.Series, ids: Any, declared: bool) -> list[Any] | None:
    """A categorical column's levels, or None for numbers. It is `declared` one by ``C()``."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories.tolist()
        return None if set(levels) <= {0, 1} and not declared else levels
    codes, cells = distinct(column) if column.dtype.kind == "O" else (np.zeros(0, int), [])
    if not any(isinstance(cell, str) for cell in cells):
        values = numbers(column, ids)
        if not declared:
            return None
        return [int(x) if x.is_integer() else x for x in np.unique(values).tolist()]

    spellings = pd.Series([str(cell).strip().lower() for cell in cells], dtype=object)
    values = np.array([as_number(cell) for cell in cells])
    if not declared and np.isin(values, (0, 1)).all():
        return None
    # Numbers held as text may be amounts or labels, and a guess would change the model.
    numeric = ~np.isnan(values) | spellings.str.fullmatch(_NUMBER_OR_DATE).to_numpy(bool)
    if not declared and numeric.mean() >= 0.5:
        odd = np.isnan(values)[codes] | ~np.isnan(values).any()
        refuse(
            odd,
            ids,
            f"Column {column.name!r} holds text such as {quoted(cells, codes[odd])}, and looks "
            "like numbers or dates",
            f"Make it numeric, or write C({column.name}) if these are categories.",
        )
    odd = (spellings.isin(_BLANKS) | spellings.duplicated(keep=False)).to_numpy()[codes]
    refuse(
        odd,
        ids,
        f"Column {column.name!r} has a blank category, or one spelt in two ways: "
        f"{quoted(cells, codes[odd])}",
        "Correct it, or make the column a pandas category if it is meant.",
    )
    return sorted(cells, key=str)
