"""How a formula uses its names and its rows."""

from collections.abc import Callable, Collection, Iterator

import numpy as np

from jmjax.data.terms.evaluation import CASTS, Evaluator
from jmjax.data.terms.expansion import Formula, parse
from jmjax.data.terms.functions import LEARNING, ROW_WISE
from jmjax.data.terms.levels import Use
from jmjax.data.terms.tokens import tokens_of
from jmjax.data.terms.tree import Call, Column, Node, ungrouped, walk
from jmjax.data.terms.values import Category, Unseen, Value, as_array, numeric

_DECLARATIONS = ("C", "factor", "as.factor", "ordered", "relevel")
_R_CONSTANTS = {"T": "TRUE", "F": "FALSE", "pi": "np.pi", "NA": "np.nan"}
_MOST_ROWS_TRIED = 20


def with_constants(formula: str, has_column: Callable[[str], bool]) -> str:
    """The formula with T, F, pi and NA spelt out as constants, unless they are columns."""
    parsed = parse(formula)
    alone = {factor.node.name for factor in parsed.factors if isinstance(factor.node, Column)}
    doubtful = _R_CONSTANTS.keys() & set(parsed.columns) - alone
    constants = {name for name in doubtful if not has_column(name)}
    for token in reversed(tokens_of(formula) if constants else []):
        if token.text in constants:
            formula = formula[: token.start] + _R_CONSTANTS[token.text] + formula[token.end :]
    return formula


def uses_of(formula: Formula) -> dict[str, Use]:
    """How each column is read."""
    declared = set(_given_to(_DECLARATIONS, formula))
    alone = {_without_identity(factor.node) for factor in formula.factors}
    mentions: dict[str, list[Column]] = {name: [] for name in formula.columns}
    for factor in formula.factors:
        for node in walk(factor.node):
            if isinstance(node, Column):
                mentions[node.name].append(node)

    uses = {}
    for name, nodes in mentions.items():
        if declared.issuperset(nodes):
            uses[name] = Use.DECLARED
        elif declared.isdisjoint(nodes) and alone.isdisjoint(nodes):
            uses[name] = Use.INSIDE
        else:
            uses[name] = Use.ALONE
    return uses


def read_by_place(formula: Formula) -> set[str]:
    """The columns whose levels are counted, where a level that no row has still takes a place."""
    return {column.name for column in _given_to((*CASTS, "relevel"), formula)}


def depends_on_other_rows(node: Node, value: Value, evaluator: Evaluator) -> bool:
    """Whether a node's `value` changes when one of its extreme rows is evaluated alone."""
    calls = [part for part in walk(node) if isinstance(part, Call)]
    if all(map(_is_known_to_be_frozen, calls)):
        return False
    table = _as_table(value)
    ranks = value.codes[None] if isinstance(value, Category) else table
    extremes = np.unique([ranks.argmin(1), ranks.argmax(1)])
    for row in extremes[:_MOST_ROWS_TRIED]:
        try:
            alone = evaluator.on_row(row).value(node)
        except Unseen:
            return True
        if isinstance(value, Category):
            same = np.array_equal(_as_table(Category.of(alone))[:, 0], table[:, row])
        else:
            alone = _as_table(alone)[:, 0]
            same = np.allclose(alone, table[:, row], rtol=1e-9, atol=1e-12, equal_nan=True)
        if not same:
            return True
    return False


def _is_known_to_be_frozen(call: Call) -> bool:
    if call.function in ROW_WISE:
        return True
    settings = call.children[1:] if call.function in LEARNING else call.children
    return not any(isinstance(node, Column) for setting in settings for node in walk(setting))


def _as_table(value: Value) -> np.ndarray:
    """A value as ``[column, row]``."""
    if isinstance(value, Category):
        return as_array(value)[None]
    if isinstance(value, dict):
        return np.array(list(value.values()))
    return np.atleast_2d(numeric(value).T)


def _given_to(functions: Collection[str], formula: Formula) -> Iterator[Column]:
    """The mentions of a column as the first argument of one of the functions."""
    for factor in formula.factors:
        for call in walk(factor.node):
            if isinstance(call, Call) and call.function in functions and call.children:
                first = ungrouped(call.keywords.get("x", call.children[0]))
                if isinstance(first, Column):
                    yield first


def _without_identity(node: Node) -> Node:
    while isinstance(node, Call) and node.function == "I" and node.arguments:
        node = ungrouped(node.arguments[0])
    return node
