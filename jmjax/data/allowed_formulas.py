"""The formulas that a saved model may hold. A formula is Python, so any other could run code."""

import ast
import re

from jmjax.data.formulas import expressions

_TRANSFORMS = "I Q C bs cc cr cs center scale standardize poly abs exp exp2 exp10 log log2 log10"
_CODINGS = "Treatment Sum Helmert Diff Poly"
_CONTRASTS = "treatment sum helmert diff poly SAS"
_NUMPY = (
    "abs ceil clip cos exp expm1 floor hypot isin log log10 log1p log2 maximum minimum power "
    "round sign sin sqrt square tanh where pi"
)
FUNCTIONS = frozenset(
    [*_TRANSFORMS.split(), *_CODINGS.split()]
    + [f"contr.{name}" for name in _CONTRASTS.split()]
    + [f"np.{name}" for name in _NUMPY.split()]
)
_STRUCTURE = (ast.Expression, ast.Name, ast.Load, ast.keyword, ast.List, ast.Tuple, ast.Compare)
_ARITHMETIC = (ast.BinOp, ast.UnaryOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.FloorDiv)
_OPERATORS = (ast.Mod, ast.BitAnd, ast.BitOr, ast.unaryop, ast.cmpop)
LONGEST, MOST_TERMS = 5000, 100


def not_allowed(formula: str) -> str | None:
    """The first part of a formula that is outside the allow-list, if any. It runs nothing."""
    # These could make the text below read differently here and in formulaic.
    quoted_names = "".join(re.findall(r"`[^`]*`", formula))
    if (
        len(formula) > LONGEST
        or re.search(r"[\\#\r\n]", formula)
        or re.search("['\"]", quoted_names)
    ):
        return "a backslash, #, line break or quote in a name, or its length"
    nodes = (node for tree in expressions(formula) for node in ast.walk(tree))
    return next((ast.unparse(x) or type(x).__name__ for x in nodes if not _is_allowed(x)), None)


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in FUNCTIONS
    if isinstance(node, ast.Call):
        name, sizes = (
            ast.unparse(node.func),
            [x.value for x in node.keywords if x.arg in ("df", "degree")],
        )
        sizes += node.args[1:2] if name in ("bs", "cc", "cr", "cs", "poly") else []
        return (
            name in FUNCTIONS and all(x.arg for x in node.keywords) and all(map(_is_small, sizes))
        )
    if isinstance(node, ast.BinOp):  # no huge power of whole numbers, or repeated text or list
        operands = node.left, node.right
        small = not isinstance(node.op, ast.Pow) or _is_small(node.right) or _is_column(node.right)
        nested = (
            isinstance(node.op, ast.Pow)
            and not any(map(_is_column, operands))
            and not _is_small(node.left)
        )
        return small and not nested and not any(map(_is_sequence, operands))
    return isinstance(node, (ast.Constant, *_STRUCTURE, *_ARITHMETIC, *_OPERATORS))


def _is_small(node: ast.AST) -> bool:
    node = node.operand if isinstance(node, ast.UnaryOp) else node
    return (
        isinstance(node, ast.Constant)
        and isinstance(node.value, int | float)
        and node.value <= MOST_TERMS
    )


def _is_column(node: ast.AST) -> bool:
    """Whether it depends on a column, which makes it floating-point arithmetic."""
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) == "Q" or any(map(_is_column, node.args))
    return isinstance(node, ast.Name) or any(map(_is_column, ast.iter_child_nodes(node)))


def _is_sequence(node: ast.AST) -> bool:
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "I":
        return any(map(_is_sequence, node.args))
    return isinstance(node, ast.List | ast.Tuple) or isinstance(
        getattr(node, "value", 0), str | bytes
    )
