"""Expand a formula into its terms, so that ``a * b`` is ``a + b + a:b``. Nothing is run."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

from jmjax.data.terms import tree
from jmjax.data.terms.functions import why_refused
from jmjax.data.terms.syntax import Unreadable, read
from jmjax.data.terms.tokens import label_of, tokens_of
from jmjax.data.terms.tree import Call, Column, Constant, Node, is_operator, ungrouped, walk
from jmjax.errors import LimitError, ModelError
from jmjax.limits import LIMITS

HIGHEST_ORDER = 10  # ten factors crossed with each other are already past the limit of parameters
MOST_WORK = 500_000  # factors handled while multiplying out, which bounds the time taken
_CROSSINGS = ("*", ":", "/", "%in%")
_INSIDE_I = "Put arithmetic inside I(), as in I(age^2) or I(age - entry)"


@dataclass(frozen=True)
class Factor:
    """One variable of a term, such as ``age`` or ``ns(age, 3)``. Its `key` identifies it."""

    key: str
    label: str = field(compare=False)
    node: Node = field(compare=False)


Term = tuple[Factor, ...]


@dataclass(frozen=True)
class Formula:
    """A formula's terms, lowest order first, and the factors and columns that they use."""

    intercept: bool
    terms: tuple[Term, ...]
    factors: tuple[Factor, ...]
    columns: tuple[str, ...]


@functools.lru_cache(maxsize=1024)
def parse(formula: str) -> Formula:
    """Read and expand a formula. All that checks or evaluates one starts from this result."""
    try:
        return _Expansion(formula).result()
    except Unreadable as error:
        raise ModelError(f"The formula {formula!r} cannot be read: {error}.") from None
    except (RecursionError, UnicodeError):
        raise ModelError(
            f"The formula {formula!r} cannot be read: it is nested too deeply, or holds a "
            "character that does not exist. Compute the term as a column."
        ) from None


class _Expansion:
    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.tokens = tokens_of(formula)
        self.intercept = True
        self.factors: dict[str, Factor] = {}
        self.work = 0

    def result(self) -> Formula:
        terms = sorted(self.sum(read(self.tokens), adding=True), key=len)
        used = dict.fromkeys(factor for term in terms for factor in term)
        for factor in self.factors.values():
            if factor not in used:
                raise Unreadable(f"{factor.label} has no effect. {_INSIDE_I}")
        nodes = (node for factor in used for node in walk(factor.node))
        columns = dict.fromkeys(node.name for node in nodes if isinstance(node, Column))
        return Formula(self.intercept, tuple(terms), tuple(used), tuple(columns))

    def sum(self, node: Node, adding: bool | None) -> list[Term]:
        """The terms of a sum that is added, removed, or (None) part of an interaction."""
        parts: list[tuple[str, Node]] = []
        while isinstance(node, Call) and node.function in ("+", "-") and node.arguments[1:]:
            parts.append((node.function, node.arguments[1]))
            node = node.arguments[0]
        parts.append(("+", node))

        terms: dict[frozenset[Factor], Term] = {}
        for sign, part in reversed(parts):
            while isinstance(part, Call) and part.function in ("+", "-"):
                sign = "+" if sign == part.function else "-"
                part = part.arguments[0]
            for term in self.part(part, None if adding is None else adding == (sign == "+")):
                if sign == "+":
                    terms.setdefault(frozenset(term), term)
                else:
                    terms.pop(frozenset(term), None)
            self.check_size(len(terms))
        return list(terms.values())

    def part(self, node: Node, adding: bool | None) -> list[Term]:
        match node:
            case Constant(0 | 1 as value) if adding is not None:
                self.intercept = adding == bool(value)
                return []
            case Constant():
                raise Unreadable(f"{self.label(node)} is not a term. {_INSIDE_I}")
            case Call(tree.GROUP, (inside,)):
                if is_operator(inside) and not _is_term_operator(inside):
                    return [(self.factor(inside, bare=True),)]
                return self.sum(inside, adding)
            case Call("^", (base, exponent)):
                return self.power(base, exponent)
            case Call(sign, (left, right)) if sign in _CROSSINGS:
                return self.crossed(sign, self.sum(left, None), self.sum(right, None))
            case Call(sign) if is_operator(node):
                _refuse_random_effect(node)
                raise Unreadable(f"{sign} does not join terms. Put it inside I(), as in I(x > 0)")
        return [(self.factor(ungrouped(node)),)]

    def crossed(self, sign: str, left: list[Term], right: list[Term]) -> list[Term]:
        if sign == ":":
            return self.product(left, right)
        if sign == "*":
            return self.distinct([*left, *right, *self.product(left, right)])
        if sign == "/":
            return self.distinct([*left, *self.product([_joined(left)], right)])
        return self.product([_joined(right)], left)

    def power(self, base: Node, exponent: Node) -> list[Term]:
        order = exponent.value if isinstance(exponent, Constant) else None
        first = self.sum(base, None)
        if len(first) < 2:
            raise Unreadable(f"the power of {self.label(base)} has no effect. {_INSIDE_I}")
        if not isinstance(order, int) or order < 1:
            raise Unreadable(f"the power of a sum of terms must be a whole number. {_INSIDE_I}")
        if order > HIGHEST_ORDER:
            raise self.too_large()
        terms = first
        for _ in range(order - 1):
            terms = self.product(terms, first)
        return terms

    def product(self, left: list[Term], right: list[Term]) -> list[Term]:
        self.work += sum(map(len, left)) * len(right) + sum(map(len, right)) * len(left)
        if self.work > MOST_WORK:
            raise self.too_large()
        return self.distinct(_joined([one, other]) for one in left for other in right)

    def distinct(self, terms: Iterable[Term]) -> list[Term]:
        found: dict[frozenset[Factor], Term] = {}
        for term in terms:
            found.setdefault(frozenset(term), term)
            self.check_size(len(found))
        return list(found.values())

    def factor(self, node: Node, bare: bool = False) -> Factor:
        if bare:
            _refuse_random_effect(node)
        key = tree.written(node)
        if key not in self.factors:
            for call in walk(node):
                if isinstance(call, Call) and (reason := why_refused(call.function)):
                    raise ModelError(f"The formula {self.formula!r} failed: {reason}.")
            if not any(isinstance(part, Column) for part in walk(node)):
                raise Unreadable(f"{self.label(node)} reads no column. {_INSIDE_I}")
            self.factors[key] = Factor(key, self.label(node), node)
        return self.factors[key]

    def label(self, node: Node) -> str:
        return label_of(self.formula, self.tokens[slice(*node.span)])

    def check_size(self, terms: int) -> None:
        if terms > LIMITS["parameters"]:
            raise self.too_large()

    def too_large(self) -> LimitError:
        return LimitError(
            f"The formula {self.formula!r} expands past the limit of {LIMITS['parameters']:,} "
            f"parameters, or of interactions of order {HIGHEST_ORDER}. Simplify the model."
        )


def _joined(terms: list[Term]) -> Term:
    return tuple(dict.fromkeys(factor for term in terms for factor in term))


def _is_term_operator(node: Node) -> bool:
    return isinstance(node, Call) and node.function in ("+", "-", "^", *_CROSSINGS)


def _refuse_random_effect(node: Node) -> None:
    if not isinstance(node, Call) or node.function != "|":
        return
    group = ungrouped(node.arguments[1])
    if not is_operator(group) or _is_term_operator(group):
        typed = tree.written(node)
        raise Unreadable(
            f"a random effect such as ({typed}) is not a term. Give each subject's random effects "
            "as random=, and enter a group such as a site as a factor. For 'or', write I(a | b)"
        )
