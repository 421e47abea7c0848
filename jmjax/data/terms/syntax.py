"""Read a formula's tokens into a tree, with R's precedence. Nothing is run."""

import math
from dataclasses import replace

import numpy as np

from jmjax.data.terms import tree
from jmjax.data.terms.factors import CONTRASTS
from jmjax.data.terms.tokens import Token
from jmjax.data.terms.tree import COMPARISONS, INFIX, PREFIX, Call, Column, Constant, Node, Scalar

CONSTANTS: dict[str, Scalar] = {
    "TRUE": np.True_,
    "FALSE": np.False_,
    "True": True,
    "False": False,
    "NULL": None,
    "None": None,
    "Inf": math.inf,
    **{f"np.{name}": getattr(np, name) for name in ("pi", "e", "inf", "nan")},
}
_SWITCHES = (
    "raw simple intercept center scale right include.lowest labels ordered ordered_result na.rm"
)
_FUNCTION_PREFIXES = ("np.", "contr.", "as.", "is.")
_PACKAGES = ("base", "stats", "splines", "survival")
_END = Token("end", "", 0)
_REMEDIES = {
    "~": "Write only the terms, with no ~ after an outcome",
    "$": "Name the column alone, without its table and $",
    "&&": "Write & for &&",
    "||": "Write | for ||, and give random effects as random=",
    "=": "Write == to compare",
    **dict.fromkeys("\u2013\u2014\u2212", "Type a plain - for this dash"),
}
_USUAL_REMEDY = (
    "Put arithmetic inside I(), and odd column names inside backticks, as in I(`age at entry` - 65)"
)


class Unreadable(Exception):
    """What is wrong with a formula, and the remedy."""


def read(tokens: list[Token]) -> Node:
    """The tree of a formula, which may start with ``~``."""
    reader = _Reader(tokens)
    reader.accept("~")
    if reader.peek() is _END:
        return Constant(1)
    root = reader.expression()
    reader.expect("")
    return root


class _Reader:
    """Reads from left to right; an operator takes what binds more tightly than itself."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.place = 0

    def peek(self, ahead: int = 0) -> Token:
        place = self.place + ahead
        return self.tokens[place] if place < len(self.tokens) else _END

    def take(self) -> Token:
        token = self.peek()
        self.place += 1
        return token

    def accept(self, sign: str) -> bool:
        found = self.peek().text == sign
        if found:
            self.place += 1
        return found

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise _unexpected(self.peek())

    def expression(self, above: int = 0) -> Node:
        start = self.place
        node = self.operand()
        while True:
            node = replace(node, span=(start, self.place))
            sign = "^" if self.peek().text == "**" else self.peek().text
            binding = INFIX.get(sign, 0)
            if binding <= above:
                return node
            if sign in COMPARISONS and isinstance(node, Call) and node.function in COMPARISONS:
                raise Unreadable("comparisons cannot be chained. Write I(0 < x & x < 5)")
            self.take()
            right = self.expression(binding - 1 if sign == "^" else binding)
            node = Call(sign, (node, right))

    def operand(self) -> Node:
        if self.peek().text in PREFIX:
            sign = self.take().text
            return Call(sign, (self.expression(PREFIX[sign]),))
        node = self.atom()
        while True:
            if self.peek().kind == "name" and self.peek().text.startswith("."):
                node = self.member(node, self.take().text[1:])
            elif self.accept("["):
                node = Call(tree.INDEX, (node, self.index()))
            else:
                return node

    def atom(self) -> Node:
        token = self.take()
        if token.kind == "number":
            return Constant(_number(token.text))
        if token.kind == "text":
            return Constant(token.content)
        if token.kind == "backticked":
            return Column(token.content)
        if token.kind == "name":
            return self.named(token.text)
        if token.text == "[":
            return self.call(tree.LIST, "]")
        if token.text == "(":
            inside = self.call(tree.LIST, ")")
            is_tuple = len(inside.arguments) != 1 or self.peek(-2).text == ","
            return inside if is_tuple else replace(inside, function=tree.GROUP)
        if token.text == "{":
            return self.braces()
        raise _unexpected(token)

    def named(self, name: str) -> Node:
        if name in _PACKAGES and self.accept("::"):
            name = self.take().text
        if name == ".":
            raise Unreadable("a dot does not stand for the other columns. Name each of them")
        if name in CONSTANTS:
            return Constant(CONSTANTS[name])
        if self.peek().text not in ("(", "["):
            return Call(name) if name.startswith("contr.") and name in CONTRASTS else Column(name)
        column, dot, members = name.partition(".")
        if dot and not name.startswith(_FUNCTION_PREFIXES):
            return self.member(Column(column), members)
        if not self.accept("("):
            return Column(name)
        call = self.call(name, ")")
        if name == "Q":
            return _quoted_column(call)
        return _with_coding(call) if name == "C" else call

    def member(self, node: Node, path: str) -> Node:
        for name in path.split("."):
            node = Call(tree.ATTRIBUTE, (node, Constant(name)))
        if not self.accept("("):
            return node
        call = self.call(tree.METHOD, ")")
        return replace(call, arguments=(node, *call.arguments))

    def call(self, function: str, closing: str) -> Call:
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self.accept(closing):
            if function != tree.LIST and self.peek().kind == "name" and self.peek(1).text == "=":
                name = self.take().text
                self.take()
                if name in keywords:
                    raise Unreadable(f"{name}= is given twice. Remove one")
                keywords[name] = _switch(name, self.expression())
            else:
                arguments.append(self.expression())
            if self.peek().text != closing:
                self.expect(",")
        return Call(function, tuple(arguments), keywords)

    def index(self) -> Node:
        bounds: list[Node] = []
        while not bounds or self.accept(":"):
            is_open = self.peek().text in (":", "]")
            bounds.append(Constant(None) if is_open else self.expression(INFIX[":"]))
        self.expect("]")
        return Call(tree.SLICE, tuple(bounds)) if bounds[1:] else bounds[0]

    def braces(self) -> Node:
        if self.peek(1).text != ":":
            inside = self.expression()
            self.expect("}")
            return Call(tree.BRACES, (inside,))
        pairs: list[Node] = []
        while not self.accept("}"):
            key = self.expression(INFIX[":"])
            self.expect(":")
            pairs.append(Call(tree.LIST, (key, self.expression())))
            self.accept(",")
        return Call(tree.DICTIONARY, tuple(pairs))


def _number(text: str) -> int | float:
    value = float(text.removesuffix("L"))
    is_whole = not set(text) & set(".eE") and value < tree.LARGEST_WHOLE
    return int(value) if is_whole else value


def _switch(keyword: str, value: Node) -> Node:
    """In ``raw=T``, T is true even if a column has that name."""
    if isinstance(value, Column) and value.name in ("T", "F") and keyword in _SWITCHES.split():
        return Constant(np.bool_(value.name == "T"))
    return value


def _quoted_column(call: Call) -> Column:
    match call.children:
        case (Constant(str(name)),):
            return Column(name)
    raise Unreadable("Q() takes a column's name in quotes, as in Q('age')")


def _with_coding(call: Call) -> Call:
    """In ``C(site, Sum)`` and R's ``C(site, sum)``, the second name is not a column's."""
    match call.arguments:
        case (values, Column(name), *others):
            coding = Call(f"contr.{name}" if name.islower() or name == "SAS" else name)
            return replace(call, arguments=(values, coding, *others))
    return call


def _unexpected(token: Token) -> Unreadable:
    problem = "it ends too soon" if token is _END else f"{token.text} is not expected"
    return Unreadable(f"{problem}. {_REMEDIES.get(token.text, _USUAL_REMEDY)}")
