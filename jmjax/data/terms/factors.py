"""The functions that make categories. Their arguments have R's names."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from jmjax.data.terms.levels import Level, merged, places_among, tidy
from jmjax.data.terms.values import (
    Category,
    State,
    Unseen,
    Value,
    as_array,
    count,
    shape_of,
    vector,
)

if TYPE_CHECKING:
    from formulaic.transforms.contrasts import Contrasts

_CODINGS = {"Treatment": "treatment", "Sum": "sum", "Helmert": "helmert", "Diff": "diff"}
CONTRASTS = {
    **_CODINGS,
    "Poly": "poly",
    **{f"contr.{name}": name for name in (*_CODINGS.values(), "poly", "SAS", "custom")},
}
_END_MARGIN = 0.001  # of the range, by which cut() moves its outer breaks past the data
_MOST_DIGITS = 17


def contrasts(name: str, /, *arguments: Value, **keywords: Value) -> "Contrasts":
    """One of formulaic's codings."""
    from formulaic.transforms import ContrastsRegistry

    if name == "treatment" and arguments and "base" in keywords:
        raise ValueError("to choose the reference, write relevel(factor(x), ref='level')")
    if name in ("sum", "poly") and arguments and not shape_of(arguments[0]):
        arguments = arguments[1:]  # R's number of levels, which the data give
    if "reference" in keywords:
        keywords["base"] = keywords.pop("reference")
    return getattr(ContrastsRegistry, name)(*arguments, **keywords)


def coded(
    data: Value,
    contrasts: "Contrasts | None" = None,
    *,
    levels: Value = None,
    spans_intercept: bool = True,
) -> Category:
    """``C()``: a category with chosen contrasts."""
    category = Category.of(data)
    if levels is not None:
        category = category.with_levels(_listed(levels))
    if isinstance(contrasts, list | dict):
        from formulaic.transforms import ContrastsRegistry

        contrasts = ContrastsRegistry.custom(contrasts)
    return replace(category, contrasts=contrasts, spans_intercept=bool(spans_intercept))


def factor(
    state: State, /, x: Value, levels: Value = None, labels: Value = None, *, ordered: bool = False
) -> Category:
    """``factor()``. Levels that share a label become one."""
    category = Category.of(x)
    if not state:
        found = category.used_levels() if levels is None else _listed(levels)
        if len(set(found)) < len(found):
            raise ValueError(f"a level is given twice in {found}")
        state["levels"] = [tidy(level) for level in found]
    category = category.with_levels(state["levels"])
    if labels is not None:
        category = _labelled(category, _listed(labels))
    return replace(category, contrasts=contrasts("poly") if ordered else None)


def as_factor(state: State, /, x: Value) -> Category:
    """``as.factor()``, which leaves a category as it is."""
    return x if isinstance(x, Category) else factor(state, x)


def relevel(state: State, /, x: Value, ref: Value) -> Category:
    """``relevel()``. As in R, a text names the reference and a number gives its place."""
    category = as_factor(state, x)
    is_name = isinstance(ref, str)
    place = places_among([ref], category.levels)[0] if is_name else count(ref, "ref") - 1
    if not 0 <= place < len(category.levels):
        raise ValueError(
            f"ref={ref!r} is not one of {category.levels}. A level goes in quotes, and a bare "
            "number is a place among them"
        )
    others = [*category.levels[:place], *category.levels[place + 1 :]]
    return category.with_levels([category.levels[place], *others])


def cut(
    state: State,
    /,
    x: Value,
    breaks: Value,
    labels: Value = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Category | np.ndarray:
    """``cut()``: bands between the breaks, or a number of bands of equal width."""
    values = vector(x)
    if not state:
        state["breaks"] = _breaks(values, vector(breaks)).tolist()
    edges = np.array(state["breaks"], float)
    bands = _bands(edges, count(dig_lab, "dig.lab"), right, include_lowest)

    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0]] = 0
        codes[values == edges[-1]] = len(bands) - 1
    outside = (codes < 0) | (codes >= len(bands))
    if outside.any():
        problem = f"the value {values[outside][0]:g}, which is outside {bands[0]} to {bands[-1]}"
        raise Unseen(outside, problem, "Use -Inf and Inf as breaks, or include.lowest=TRUE.")

    if isinstance(labels, bool | np.bool_) and not labels:
        return codes + 1
    category = Category(codes, bands, contrasts("poly") if ordered_result else None)
    return category if labels is None else _labelled(category, _listed(labels))


def as_character(x: Value) -> np.ndarray:
    """``as.character()``."""
    category = Category.of(x)
    return np.array([str(tidy(level)) for level in category.levels], object)[category.codes]


def _breaks(values: np.ndarray, breaks: np.ndarray) -> np.ndarray:
    if len(breaks) == 1:
        edges = np.linspace(values.min(), values.max(), count(breaks[0], "breaks") + 1)
        edges[[0, -1]] += np.array([-1, 1]) * _END_MARGIN * np.ptp(values)
    else:
        edges = np.sort(breaks)
    if len(edges) < 2 or not (np.diff(edges) > 0).all():
        raise ValueError("cut() needs breaks that differ from each other")
    return edges


def _bands(edges: np.ndarray, fewest_digits: int, right: bool, closed: bool) -> list[Level]:
    """The bands' names, with as many digits as tell the breaks apart."""
    for digits in range(min(fewest_digits, _MOST_DIGITS), _MOST_DIGITS + 1):
        ends = [f"{edge:.{digits}g}".replace("inf", "Inf") for edge in edges]
        if len(set(ends)) == len(ends):
            break
    form = "({},{}]" if right else "[{},{})"
    bands = [form.format(low, high) for low, high in itertools.pairwise(ends)]
    if closed:
        outer = 0 if right else -1
        bands[outer] = f"[{bands[outer][1:-1]}]"
    return list(bands)


def _listed(values: Value) -> list[Level]:
    return values if isinstance(values, list) else as_array(values).tolist()


def _labelled(category: Category, labels: list[Level]) -> Category:
    if len(labels) != len(category.levels):
        raise ValueError(f"{len(labels)} labels were given for {len(category.levels)} levels")
    levels = merged(labels)
    return replace(category, codes=places_among(labels, levels)[category.codes], levels=levels)
