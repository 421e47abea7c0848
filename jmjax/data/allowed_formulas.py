"""The formulas that a file may hold. Others could reach Python's objects, and so run code."""

import inspect
import math
import operator

from jmjax.data.terms import tree
from jmjax.data.terms.expansion import parse
from jmjax.data.terms.functions import COMPARISONS, FUNCTIONS, LEARNING, parameter_name
from jmjax.data.terms.tree import Call, Constant, Node, ungrouped, walk
from jmjax.errors import LimitError, ModelError
from jmjax.limits import LIMITS

LONGEST = 50_000
HIGHEST_DEGREE = 100
_NUMPY = (
    "abs ceil clip cos exp exp2 expm1 floor hypot isin log log10 log1p log2 maximum minimum power "
    "round sign sin sqrt square tanh"
)
ALLOWED = frozenset(
    [
        *FUNCTIONS,
        *(f"np.{name}" for name in _NUMPY.split()),
        *(f"np.{comparison.__name__}" for comparison in COMPARISONS.values()),
    ]
)
_ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}
_TAKE_MATRICES = ("C", "contr.custom", "cr", "cs", "cc")


def not_allowed(formula: str) -> str | None:
    """Judge a formula by the very tree that would be evaluated. Nothing is run.

    Parameters
    ----------
    formula
        Its terms, as in R.

    Returns
    -------
    str or None
        The first part that a file may not hold, if any.
    """
    if len(formula) > LONGEST:
        return f"more than {LONGEST:,} characters"
    try:
        factors = parse(formula).factors
    except LimitError:
        return "too many terms"
    except ModelError as error:
        reason = str(error).removeprefix(f"The formula {formula!r} ").partition(": ")[2]
        return f"something that cannot be read ({reason.removesuffix('.')})"
    for factor in factors:
        numbers = _constant_numbers(factor.node)
        calls = (node for node in walk(factor.node) if isinstance(node, Call))
        if not all(_is_allowed(call, numbers) for call in calls):
            return factor.label
    return None


def _is_allowed(call: Call, numbers: dict[Node, float]) -> bool:
    if call.function not in ALLOWED:
        return False
    children = [ungrouped(child) for child in call.children]
    # Lists of lists would multiply the size of whatever they met in arithmetic.
    if any(map(_is_matrix, children)) and call.function not in _TAKE_MATRICES:
        return False
    if call.function in _ARITHMETIC:
        overflows = call in numbers and math.isnan(numbers[call])
        has_text = any(
            isinstance(child, Constant) and isinstance(child.value, str) for child in children
        )
        return not overflows and not has_text
    if call.function == ":":
        first = numbers.get(children[0], math.nan)
        last = numbers.get(children[1], math.nan)
        return abs(last - first) <= LIMITS["parameters"]
    return call.function not in LEARNING or _has_small_sizes(call, numbers)


def _is_matrix(node: Node) -> bool:
    if not isinstance(node, Call) or node.function != tree.LIST:
        return False
    inside = (part for cell in node.arguments for part in walk(cell))
    return any(isinstance(part, Call) and part.function == tree.LIST for part in inside)


def _has_small_sizes(call: Call, numbers: dict[Node, float]) -> bool:
    """Whether a basis has few columns, by numbers that are written out."""
    keywords = {parameter_name(name): value for name, value in call.keywords.items()}
    parameters = list(inspect.signature(LEARNING[call.function]).parameters)[1:]
    given = dict(zip(parameters, call.arguments, strict=False)) | keywords
    for name in ("df", "degree"):
        size = given.get(name, Constant(None))
        is_absent = isinstance(size, Constant) and size.value is None
        if not is_absent and not numbers.get(size, math.inf) <= HIGHEST_DEGREE:
            return False
    return "breaks" not in given or numbers.get(given["breaks"], 0) <= LIMITS["parameters"]


def _constant_numbers(root: Node) -> dict[Node, float]:
    """The parts that are plain arithmetic on numbers, and their values: NaN if they overflow."""
    numbers: dict[Node, float] = {}
    for node in reversed(list(walk(root))):  # so that operands come before their operator
        if isinstance(node, Constant) and isinstance(node.value, int | float):
            numbers[node] = float(node.value)
        elif isinstance(node, Call) and all(child in numbers for child in node.arguments):
            operands = [numbers[child] for child in node.arguments]
            if node.function == tree.GROUP:
                numbers[node] = operands[0]
            elif node.function in _ARITHMETIC:
                try:
                    left = operands[0] if len(operands) == 2 else 0.0  # -x is 0 - x
                    numbers[node] = _ARITHMETIC[node.function](left, operands[-1])
                except (ArithmeticError, ValueError):
                    numbers[node] = math.nan
    return numbers
