"""Rewrite the designs of format 1, whose factors were Python, so that they predict as they did."""

import ast
import copy
import math
import re
from collections.abc import Iterable
from enum import Enum, auto
from typing import TYPE_CHECKING

from jmjax.data.formulas import Design
from jmjax.data.terms import tree
from jmjax.data.terms.expansion import parse
from jmjax.data.terms.functions import COMPARISONS, LEARNING
from jmjax.data.terms.levels import Level, places_among
from jmjax.data.terms.tree import LARGEST_WHOLE, Call, Column, Constant, Node, walk, written
from jmjax.errors import FileError, InputError

if TYPE_CHECKING:
    from formulaic import SimpleFormula
    from formulaic.parser.types import Factor

_LONGEST = 5000
_MOST_PRODUCTS = 50_000
_TEXT = r"""'[^']*'|"[^"]*\""""
_DOTTED = r"(?<![\w.])(?!np\.|contr\.)[^\W\d]\w*(?:\.[^\W_]\w*)+(?![\w.]|\s*[(\[])"
_BACKTICKS = "_backticks_"
_NUMPY_OWN = ("abs", "exp", "exp2", "log", "log2", "log10")
_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.UAdd: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Invert: "~",
    ast.Not: "!",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class _Kind(Enum):
    """The type that pandas gave a value, on which the meaning of its operators depended."""

    CONDITION = auto()
    WHOLE = auto()
    OTHER = auto()


def upgraded(design: Design) -> Design:
    """The design that gives the matrix and names which this one gave under jmjax 0.1.0.

    Nothing is evaluated. The result is still to be checked by `not_allowed`.
    """
    return _Rewrite(design).result()


def upgraded_formula(formula: str) -> str:
    """A formula of a model's description, in its own words wherever they still mean the same."""
    rewritten = _Description(Design(formula, (), {}, {}, {})).result().formula
    return formula if _are_alike(formula, rewritten) else rewritten


def _are_alike(formula: str, other: str) -> bool:
    try:
        return _meaning(formula) == _meaning(other)
    except InputError:
        return False


def _meaning(formula: str) -> tuple[bool, list[list[str]]]:
    """Whether there is an intercept, and each term's factors, with ``I(x)`` as ``{x}``."""

    def bare(node: Node) -> str:
        match node:
            case Call("I", (inside,)):
                return written(inside)
        return written(node)

    parsed = parse(formula)
    return parsed.intercept, [[bare(factor.node) for factor in term] for term in parsed.terms]


class _Rewrite:
    """A design that gives exactly the old numbers, even where they are not defined."""

    def __init__(self, design: Design) -> None:
        self.old = design
        self.state: dict[str, object] = {}
        self.categories: dict[str, list[Level]] = {}

    def result(self) -> Design:
        try:
            terms = [self.term(term.factors) for term in _terms(self.old.formula)]
        except Exception as error:  # formulaic's parser lets Python's own errors through
            raise FileError(
                f"The formula {self.old.formula!r} is not one that a saved model may hold: {error}"
            ) from None
        formula = " + ".join(terms if "1" in terms else ["0", *terms])
        return Design(formula, self.old.names, self.old.levels, self.state, self.categories)

    def term(self, factors: Iterable["Factor"]) -> str:
        variables = [x for x in factors if x.eval_method.value != "literal"]
        multiple = math.prod(float(x.expr) for x in factors if x not in variables)
        nodes = [self.factor(variable) for variable in variables]
        if multiple != 1:
            if self.old.categories:
                raise ValueError("it multiplies a term by a number, beside a category")
            nodes[0] = Call("I", (Call("*", (Constant(multiple), nodes[0])),))
        return ":".join(map(self.text, variables, nodes)) or "1"

    def text(self, factor: "Factor", node: Node) -> str:
        return written(node)

    def needs_numpy(self, operands: Iterable[Node]) -> bool:
        """Whether a function or comparison of these must be NumPy's, as it was."""
        return True

    def factor(self, factor: "Factor") -> Node:
        node: Node = Column(factor.expr)
        if factor.eval_method.value == "python":
            marked = re.sub(
                f"({_TEXT})|`([^`]*)`", lambda x: x[1] or f"{_BACKTICKS}({x[2]!r})", factor.expr
            )
            node = self.node(ast.parse(marked, mode="eval").body)
            if isinstance(node, Column) or tree.is_operator(node):
                node = Call("I", (node,))
        if factor.expr in self.old.categories:
            self.categories[written(node)] = self.old.categories[factor.expr]
        return node

    def node(self, old: ast.expr) -> Node:
        match old:
            case ast.Constant(int(value)) if value >= LARGEST_WHOLE:
                return Constant(float(value))
            case ast.Constant(bool() | int() | float() | str() | None as value):
                return Constant(value)
            case ast.Name(name):
                return Column(name)
            case ast.Attribute(ast.Name("np"), "pi"):
                return Constant(math.pi)
            case ast.Attribute(ast.Name("contr"), name):
                return Call(f"contr.{name}")
            case ast.List(cells) | ast.Tuple(cells):
                return Call(tree.LIST, tuple(map(self.node, cells)))
            case ast.UnaryOp(sign, operand):
                return _unary(_SIGNS[type(sign)], self.node(operand))
            case ast.BinOp(left, sign, right):
                return _binary(_SIGNS[type(sign)], self.node(left), self.node(right))
            case ast.Compare(left, [sign], [right]):
                return self.comparison(_SIGNS[type(sign)], self.node(left), self.node(right))
            case ast.Call(ast.Name(name), [ast.Constant(str(column))]) if name in ("Q", _BACKTICKS):
                return Column(column)
            case ast.Call(ast.Name() | ast.Attribute(ast.Name("np" | "contr"))):
                return self.call(old)
        raise ValueError(f"it uses {ast.unparse(old)}")

    def call(self, old: ast.Call) -> Node:
        function = ast.unparse(old.func)
        arguments = [self.node(argument) for argument in old.args]
        keywords = {str(keyword.arg): self.node(keyword.value) for keyword in old.keywords}
        if function == "exp10":
            return Call("^", (*arguments, Constant(10)))
        if function in _NUMPY_OWN and self.needs_numpy(arguments):
            function = f"np.{function}"
        if function == "C" and arguments[1:] and isinstance(arguments[1], Column):
            arguments[1] = Call(arguments[1].name)
        if function in ("cr", "cs", "cc") and not arguments[5:]:
            keywords.setdefault("constraints", Constant(None))
        if function in ("scale", "center") and "data" in keywords:
            keywords["x"] = keywords.pop("data")
        call = Call(function, tuple(arguments), keywords)
        if function in LEARNING and self.old.names:
            self.state[written(call)] = self.old.state[_state_key(old)]
        return call

    def comparison(self, sign: str, left: Node, right: Node) -> Node:
        # NumPy's comparisons are false on an undefined value, and never take "1" for 1.
        operations = {x.function for side in (left, right) for x in walk(side) if type(x) is Call}
        always_defined = operations <= {"+", "-", "*", "I"}
        for one, other in ((left, right), (right, left)):
            if isinstance(other, Constant) and self.only_resembles(one, other.value):
                return Call(sign, (one, Constant(math.inf)))
        of_text = any(isinstance(getattr(x, "value", 0), str) for x in (left, right))
        if always_defined or of_text or not self.needs_numpy((left, right)):
            return Call(sign, (left, right))
        return Call(f"np.{COMPARISONS[sign].__name__}", (left, right))

    def only_resembles(self, column: Node, value: tree.Scalar) -> bool:
        """Whether a value would now be taken for one of the column's, and then was not."""
        if not isinstance(column, Column) or not self.old.names:
            return False
        if column.name not in self.old.levels:
            return isinstance(value, str)
        levels = self.old.levels[column.name]
        return value not in levels and places_among([value], levels)[0] >= 0


class _Description(_Rewrite):
    """A formula to fit again, whose terms should keep their names."""

    def text(self, factor: "Factor", node: Node) -> str:
        for own_words in (factor.expr, f"{{{factor.expr}}}"):
            if _are_alike(own_words, written(node)):
                return own_words
        return written(node)

    def needs_numpy(self, operands: Iterable[Node]) -> bool:
        return any(_kind(operand) is _Kind.CONDITION for operand in operands)


def _unary(sign: str, operand: Node) -> Node:
    if _kind(operand) is _Kind.CONDITION:
        return operand if sign == "+" else Call("!", (operand,))
    if sign == "~":
        return Call("-", (Call("-", (operand,)), Constant(1)))
    return Call(sign, (operand,))


def _binary(sign: str, left: Node, right: Node) -> Node:
    kinds = {_kind(left), _kind(right)}
    if kinds == {_Kind.CONDITION}:
        sign = {"+": "|", "*": "&"}.get(sign, sign)
    elif kinds == {_Kind.WHOLE} and sign in ("&", "|"):
        return Call("bitwAnd" if sign == "&" else "bitwOr", (left, right))
    elif kinds == {_Kind.WHOLE, _Kind.CONDITION} and sign == "&":
        return Call("as.logical", (Call("bitwAnd", (left, right)),))
    return Call(sign, (left, right))


def _kind(node: Node) -> _Kind:
    if isinstance(node, Constant):
        return {bool: _Kind.CONDITION, int: _Kind.WHOLE}.get(type(node.value), _Kind.OTHER)
    if not isinstance(node, Call):
        return _Kind.OTHER
    tests = [f"np.{comparison.__name__}" for comparison in COMPARISONS.values()]
    if node.function in (*COMPARISONS, *tests, "&", "|", "!", "np.isin", "as.logical"):
        return _Kind.CONDITION
    keeps_type = node.function in ("I", "abs", "np.where", "np.abs", "np.maximum", "np.minimum")
    if not keeps_type and node.function not in ("+", "-", "*", "^", "//", "%", "bitwAnd", "bitwOr"):
        return _Kind.OTHER
    kinds = set(map(_kind, node.arguments[node.function == "np.where" :]))
    if _Kind.OTHER in kinds:
        return _Kind.OTHER
    return _Kind.CONDITION if keeps_type and kinds == {_Kind.CONDITION} else _Kind.WHOLE


def _state_key(call: ast.Call) -> str:
    """The key under which formulaic kept a call's state: backticked names made identifiers."""

    class Identifiers(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            match node:
                case ast.Call(ast.Name(function), [ast.Constant(str(name))]):
                    if function == _BACKTICKS:
                        return ast.Name(re.sub(r"^(?=\d)|\W", "_", name))
            return self.generic_visit(node)

    return ast.unparse(Identifiers().visit(copy.deepcopy(call)))


def _terms(formula: str) -> "SimpleFormula":
    """The terms as formulaic reads them, once it is known that reading is quick and harmless."""
    from formulaic import Formula, SimpleFormula
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos import tokenize

    if len(formula) > _LONGEST:
        raise ValueError("it is too long")
    text = re.sub(f"(`[^`]*`|{_TEXT})|{_DOTTED}", lambda x: x[1] or f"`{x[0]}`", formula)
    # formulaic evaluates the functions to the left of a tilde as it reads them.
    if any(x.kind is x.Kind.OPERATOR and "~" in x.token for x in list(tokenize(text))[1:]):
        raise ValueError("it has a left side")
    _most_terms(DefaultFormulaParser().get_ast(text))
    terms = Formula(text)
    if not isinstance(terms, SimpleFormula):
        raise ValueError("it has several parts")
    return terms


def _most_terms(node: object) -> float:
    """A bound on the terms that formulaic makes of a part of its tree. Too many are refused."""
    from formulaic.parser.types import ASTNode

    if not isinstance(node, ASTNode):
        return 1
    operands = list(node.args)
    sizes = [_most_terms(operand) for operand in operands]
    size = sum(sizes)
    if node.operator.symbol in ("**", "^"):
        size = max(sizes[0], 2.0) ** float(operands[1].token)
    elif node.operator.symbol in ("*", ":"):
        size = math.prod(sizes) + size * (node.operator.symbol == "*")
    if size > _MOST_PRODUCTS:
        raise ValueError("it has too many terms")
    return size
