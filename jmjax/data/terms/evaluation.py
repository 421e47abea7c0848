"""Evaluate a formula's tree on some rows. Text is never handed to Python's interpreter."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd

from jmjax.data.terms import tree
from jmjax.data.terms.functions import FUNCTIONS, LEARNING, PYTHON, ROW_WISE, parameter_name
from jmjax.data.terms.levels import are_numbers
from jmjax.data.terms.tree import Call, Column, Constant, Node
from jmjax.data.terms.values import Category, State, Value, plain

CASTS = ("as.numeric", "as.double", "as.integer")


@dataclass(frozen=True)
class Evaluator:
    """Columns by name, and what each call has learnt, which it adds to while `learning`."""

    columns: dict[str, np.ndarray | Category]
    state: dict[str, State]
    learning: bool

    def on_row(self, row: int) -> "Evaluator":
        """The evaluator that one row would meet if it came alone, as new data."""
        columns = {name: _one_row(column, row) for name, column in self.columns.items()}
        return Evaluator(columns, self.state, learning=False)

    def value(self, node: Node) -> Value:
        """What a node evaluates to."""
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Column):
            return self.columns[node.name]
        assert isinstance(node, Call)
        arguments = list(map(self.value, node.arguments))
        keywords = {name: self.value(value) for name, value in node.keywords.items()}
        if node.function in ROW_WISE or node.function.startswith("np."):
            arguments = _aligned(arguments)
        if node.function not in FUNCTIONS:
            return _in_python(node.function, arguments, keywords)

        if node.function in CASTS and arguments and _is_numbered(node.arguments[0], arguments[0]):
            arguments[0] = plain(arguments[0])
        if node.function in LEARNING:
            key = tree.written(node)
            # A copy, since threads share a design.
            state = self.state.setdefault(key, {}) if self.learning else dict(self.state[key])
            arguments.insert(0, state)
        keywords = {parameter_name(name): value for name, value in keywords.items()}
        try:
            return FUNCTIONS[node.function](*arguments, **keywords)
        except TypeError as error:
            reason = str(error).rpartition("() ")[2]  # without the name that it has in Python
            raise ValueError(f"{node.function}() cannot take these arguments: {reason}") from error


def _one_row(column: np.ndarray | Category, row: int) -> np.ndarray | Category:
    if isinstance(column, Category):
        return Category(column.codes[[row]], column.levels)
    return column[[row]]


def _aligned(arguments: list[Value]) -> list[Value]:
    """Beside a matrix such as poly()'s, a column meets each of its columns, as in R."""
    if not any(isinstance(value, np.ndarray) and value.ndim == 2 for value in arguments):
        return arguments
    return [
        value[:, None] if isinstance(value, np.ndarray) and value.ndim == 1 else value
        for value in map(plain, arguments)
    ]


def _is_numbered(node: Node, value: Value) -> bool:
    """Whether it is a column of labelled numbers, which a cast leaves as those numbers."""
    is_column = isinstance(tree.ungrouped(node), Column)
    return is_column and isinstance(value, Category) and are_numbers(value.levels)


def _in_python(function: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    """Call a function of NumPy, or a method of a column, which is then a pandas Series."""
    arguments = [plain(argument) for argument in arguments]
    keywords = {name: plain(value) for name, value in keywords.items()}
    if function in PYTHON:
        if isinstance(arguments[0], np.ndarray) and arguments[0].ndim == 1:
            arguments[0] = pd.Series(arguments[0])
        result = PYTHON[function](*arguments, **keywords)
    else:
        result = attrgetter(function.removeprefix("np."))(np)(*arguments, **keywords)
    return result.to_numpy() if isinstance(result, pd.Series) else result
