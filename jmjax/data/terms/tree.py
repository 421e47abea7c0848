"""A formula as a tree. As in R, an operator is a call whose function is named by its sign."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

Scalar = bool | np.bool_ | int | float | str | None
LARGEST_WHOLE = 2**53  # floats skip whole numbers from here on

# The functions that stand for brackets and for Python's own syntax.
GROUP = "()"
BRACES = "{}"
LIST = "[]"
DICTIONARY = "{:}"
ATTRIBUTE = "x.name"
METHOD = "x.method()"
INDEX = "x[]"
SLICE = "x[:]"

# How tightly each operator holds its operands: R's order, with Python's %, // and @ beside *.
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
INFIX = {
    "|": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/", "%", "//", "@"), 6),
    **dict.fromkeys(("%%", "%/%", "%in%"), 7),
    ":": 8,
    "^": 10,
}
PREFIX = {"!": 3, "+": 9, "-": 9, "~": 9}
_RESERVED = ("TRUE", "FALSE", "True", "False", "NULL", "None", "Inf", "NA", "T", "F", "pi")


@dataclass(frozen=True, eq=False)
class Node:
    """A part of a formula. `span` holds its first token, and the one after its last."""

    span: tuple[int, int] = field(default=(0, 0), kw_only=True)


@dataclass(frozen=True, eq=False)
class Constant(Node):
    """A number, a text, a truth value or nothing. R's TRUE is NumPy's, and True is Python's."""

    value: Scalar


@dataclass(frozen=True, eq=False)
class Column(Node):
    """A column of the table."""

    name: str


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function or an operator, and what it is given."""

    function: str
    arguments: tuple[Node, ...] = ()
    keywords: dict[str, Node] = field(default_factory=dict)

    @property
    def children(self) -> tuple[Node, ...]:
        """The arguments, named or not."""
        return (*self.arguments, *self.keywords.values())


def walk(root: Node) -> Iterator[Node]:
    """Every node, from left to right."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, Call):
            waiting.extend(reversed(node.children))


def ungrouped(node: Node) -> Node:
    """What stands inside any number of brackets."""
    while isinstance(node, Call) and node.function in (GROUP, BRACES):
        node = node.arguments[0]
    return node


def is_operator(node: Node) -> bool:
    """Whether the node is written with a sign."""
    return isinstance(node, Call) and (node.function in INFIX or node.function in PREFIX)


def written(node: Node) -> str:
    """One spelling for all ways to type a node. Saved designs use it as a key, so it is fixed."""
    node = ungrouped(node)
    if isinstance(node, Constant):
        return _written_constant(node.value)
    if isinstance(node, Column):
        return _written_name(node.name)
    assert isinstance(node, Call)
    parts = list(map(written, node.arguments))
    if is_operator(node):
        for place, argument in enumerate(node.arguments):
            if is_operator(ungrouped(argument)):
                parts[place] = f"({parts[place]})"
        return f" {node.function} ".join(parts) if parts[1:] else node.function + parts[0]
    parts += [f"{name}={written(value)}" for name, value in node.keywords.items()]
    listed = ", ".join(parts)
    return f"[{listed}]" if node.function == LIST else f"{node.function}({listed})"


def _written_name(name: str) -> str:
    if name.isascii() and name.isidentifier() and name not in _RESERVED:
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def _written_constant(value: Scalar) -> str:
    if isinstance(value, np.bool_):
        return str(value).upper()
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "Inf"
    return repr(value)
