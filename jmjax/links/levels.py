"""Scores that take only some values, each of which stands for all that are nearest it."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from jmjax.errors import ModelError
from jmjax.links.base import Ends


def checked(levels: object) -> tuple[float | str, ...]:
    """The levels that the user gave, as plain numbers and text."""
    is_list = isinstance(levels, Iterable) and not isinstance(levels, str | set | frozenset)
    given = [x.item() if isinstance(x, np.generic) else x for x in levels] if is_list else []  # type: ignore[attr-defined]
    are_plain = all(isinstance(x, str) or _is_number(x) for x in given)
    if not are_plain or len(given) < 2 or len(set(given)) < len(given):
        raise ModelError(
            f"levels must list two or more distinct values, from the lowest; got {levels!r}."
        )
    return tuple(given)


def are_amounts(levels: Sequence[float | str]) -> bool:
    """Whether they are increasing numbers."""
    return all(map(_is_number, levels)) and all(float(a) < float(b) for a, b in pairwise(levels))


def nearest(levels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The place of each score's nearest level."""
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, scores)


def ends(levels: np.ndarray, scores: np.ndarray) -> Ends:
    """Halfway to the neighbouring levels. The lowest and the highest take the tails."""
    cuts = np.r_[-np.inf, (levels[1:] + levels[:-1]) / 2, np.inf]
    place = nearest(levels, scores)
    return Ends(cuts[place], cuts[place + 1])


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and bool(np.isfinite(value))
