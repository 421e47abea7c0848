"""Every function and operator that a formula can name, and those refused by name."""

import functools
from collections.abc import Callable
from functools import partial

import numpy as np

from jmjax.data.terms import bases, factors, tree, values
from jmjax.data.terms.values import State, Value, count, numeric, vector

Function = Callable[..., Value]
_ROUNDING_SLACK = 1e-10  # so that seq(0, 0.3, 0.1) reaches 0.3


def _of_numbers(function: Function) -> Function:
    return lambda x: function(numeric(x))


def _signed(unary: np.ufunc, binary: np.ufunc) -> Function:
    return lambda *operands: values.arithmetic(binary if operands[1:] else unary, *operands)


def _parallel(operation: np.ufunc) -> Function:
    return lambda *operands, na_rm=False: functools.reduce(operation, map(numeric, operands))


def _bitwise(operation: np.ufunc) -> Function:
    return lambda a, b: operation(numeric(a).astype(np.int64), numeric(b).astype(np.int64))


def _log(x: Value, base: Value = None) -> np.ndarray:
    if base is None:
        return np.log(numeric(x))
    # The ratio of two logarithms can miss a whole number, which floor() or == would show.
    for exact_base, logarithm in ((2, np.log2), (10, np.log10)):
        if np.all(numeric(base) == exact_base):
            return logarithm(numeric(x))
    return np.log(numeric(x)) / np.log(numeric(base))


def _round(x: Value, digits: Value = 0) -> np.ndarray:
    """The nearer of the two candidates, and the even one in a tie: 0.15 gives 0.1, as in R."""
    exact = numeric(x)
    unit = 10.0 ** numeric(digits)
    steps = np.floor(exact * unit)
    below = steps / unit
    above = np.ceil(exact * unit) / unit
    tie = exact - below == above - exact
    return np.where((exact - below < above - exact) | (tie & (steps % 2 == 0)), below, above)


def _combine(*parts: Value) -> list[Value]:
    return [cell for part in parts for cell in values.as_array(part).tolist()]


def _list(*cells: Value) -> list[Value]:
    return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]


def _sequence(from_: Value, to: Value, by: Value = None, length_out: Value = None) -> np.ndarray:
    start = numeric(from_).item()
    end = numeric(to).item()
    if length_out is not None:
        return np.linspace(start, end, count(length_out, "length.out"))
    step = np.copysign(1, end - start) if by is None else numeric(by).item()
    steps = count(np.floor((end - start) / step + _ROUNDING_SLACK), "the length of a sequence")
    return start + step * np.arange(steps + 1)


def _summary(statistic: Function) -> Function:
    """A statistic of the training rows, which new rows do not change."""

    def frozen(state: State, /, x: Value, *others: Value, na_rm: bool = False) -> np.ndarray:
        if others:
            raise ValueError("a summary takes one column. Row by row, write pmin() or pmax()")
        if not state:
            state["value"] = np.asarray(statistic(vector(x))).tolist()
        return numeric(state["value"])

    return frozen


def _quantile(
    state: State, /, x: Value, probs: Value = (0, 0.25, 0.5, 0.75, 1), *, na_rm: bool = False
) -> Value:
    return _summary(lambda rows: np.quantile(rows, numeric(probs)))(state, x)


def _ordered(state: State, /, x: Value, levels: Value = None, labels: Value = None) -> Value:
    return factors.factor(state, x, levels, labels, ordered=True)


_ARITHMETIC = {
    "*": np.multiply,
    "/": np.divide,
    **dict.fromkeys(("^", "pow"), np.power),
    **dict.fromkeys(("%", "%%"), np.mod),
    **dict.fromkeys(("//", "%/%"), np.floor_divide),
    "abs": np.abs,
}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_ELEMENTARY = "sqrt exp exp2 expm1 log2 log10 log1p floor trunc sign sin cos tan sinh cosh tanh"

# These work on each row alone.
ROW_WISE: dict[str, Function] = {
    **dict.fromkeys(("I", tree.GROUP, tree.BRACES), lambda x: x),
    "+": _signed(np.positive, np.add),
    "-": _signed(np.negative, np.subtract),
    **{sign: partial(values.arithmetic, operation) for sign, operation in _ARITHMETIC.items()},
    **{sign: partial(values.compare, operation) for sign, operation in COMPARISONS.items()},
    **dict.fromkeys(("!", "~"), values.negation),
    "&": values.both,
    "|": values.either,
    "xor": lambda x, y: values.compare(np.not_equal, values.truth(x), values.truth(y)),
    "bitwAnd": _bitwise(np.bitwise_and),
    "bitwOr": _bitwise(np.bitwise_or),
    **dict.fromkeys(("ifelse", "np.where"), values.choose),
    **{name: _of_numbers(getattr(np, name)) for name in _ELEMENTARY.split()},
    **{f"a{name}": _of_numbers(getattr(np, f"arc{name}")) for name in ("sin", "tan", "sinh")},
    "ceiling": _of_numbers(np.ceil),
    "exp10": _of_numbers(lambda x: 10.0**x),
    "plogis": _of_numbers(lambda x: 1 / (1 + np.exp(-x))),
    "qlogis": _of_numbers(lambda p: np.log(p / (1 - p))),
    "log": _log,
    "round": _round,
    "pmin": _parallel(np.minimum),
    "pmax": _parallel(np.maximum),
    "as.logical": values.truth,
    "as.character": factors.as_character,
    "C": factors.coded,
    **{name: partial(factors.contrasts, kind) for name, kind in factors.CONTRASTS.items()},
}
# These could be given a whole column to work on.
OTHERS: dict[str, Function] = {
    **dict.fromkeys(("as.numeric", "as.double"), values.as_numeric),
    "as.integer": lambda x: np.trunc(values.as_numeric(x)),
    "%in%": values.is_in,
    "c": _combine,
    tree.LIST: _list,
    **dict.fromkeys(("seq", ":"), _sequence),
}
# These are first given their `State`.
LEARNING: dict[str, Function] = {
    "factor": factors.factor,
    "as.factor": factors.as_factor,
    "ordered": _ordered,
    "relevel": factors.relevel,
    "cut": factors.cut,
    "ns": bases.ns,
    "bs": bases.bs,
    **dict.fromkeys(("cr", "cs"), partial(bases.cubic_spline, False)),
    "cc": partial(bases.cubic_spline, True),
    "poly": bases.poly,
    "scale": bases.scale,
    "center": bases.center,
    "standardize": bases.standardize,
    **{name: _summary(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": _summary(partial(np.std, ddof=1)),
    "var": _summary(partial(np.var, ddof=1)),
    "range": _summary(lambda x: [x.min(), x.max()]),
    "quantile": _quantile,
}
FUNCTIONS = ROW_WISE | OTHERS | LEARNING

# These reach Python's own objects, so a file may not hold them.
PYTHON: dict[str, Function] = {
    tree.ATTRIBUTE: getattr,
    tree.METHOD: lambda method, /, *arguments, **keywords: method(*arguments, **keywords),
    tree.INDEX: lambda container, index: container[index],
    tree.SLICE: slice,
    tree.DICTIONARY: lambda *pairs: dict(pairs),
    "@": np.matmul,
}

_REFUSED = {
    "strata": "Enter the column as a covariate, or fit each stratum apart",
    "cluster": "Subjects are taken as independent. Enter the group as a factor",
    "frailty": "Give each subject's random effects as random=, and enter a group as a factor",
    "offset": "Every term has a coefficient. Enter the column as a term",
    "s te ti t2 lo pspline rcs": "Write a spline of fixed size, such as ns(x, df=3)",
    "lag lead diff cumsum": "Compute it within each subject, as a column of the table",
    "tt": "Effects on a hazard are constant in time. Enter the column as a term",
    "Surv": "Give the events as Cohort(outcome=...), and write only the terms",
    "mixture": "Give the terms that differ between classes as by_class=",
    "cause": "Give each cause a hazard of its own, with its covariates",
    "contrast": "Give the terms that differ between markers as contrasts=",
    "interaction": "Cross the factors with * or :",
    "is.na": "Covariates cannot be missing. Fill the column in, and add the indicator as a column",
}
_REMEDIES = {name: remedy for names, remedy in _REFUSED.items() for name in names.split()}


def why_refused(function: str) -> str | None:
    """Why a formula cannot call a function, and the remedy; or None if it can."""
    if function in FUNCTIONS or function in PYTHON or function.startswith("np."):
        return None
    remedy = _REMEDIES.get(function, "Compute that term as a column of the table")
    return f"{function}() is not available. {remedy}"


def parameter_name(keyword: str) -> str:
    """The name in Python of one of R's arguments, such as ``Boundary.knots``."""
    return "from_" if keyword == "from" else keyword.replace(".", "_").lower()
