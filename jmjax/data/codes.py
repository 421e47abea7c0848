"""Missing-value codes, such as 999 or -9, that stand among a column's real values.

A value is taken for one if it is a customary code, and lies so far beyond all the other values
that the tail of their distribution would hardly reach it.
"""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from jmjax.data.columns import refuse
from jmjax.errors import ModelError, first_few

# 99, 98, 97, 96, 88, 77 and 66, their longer forms such as 9997 or 995, and 99.9 or 888.8.
_LONG = np.array(
    [10**digits - less for digits in range(2, 10) for less in (1, 2, 3, 4)]
    + [10**digits - 5 for digits in range(3, 10)]
    + [int(digit * digits) for digits in range(2, 10) for digit in "678"]
    + [10**digits - less for digits in range(1, 6) for less in (0.1, 0.01)]
    + [888.8, 8888.8]
)
LONG_CODES = np.r_[_LONG, -_LONG, -9]
FIRST_OF_A_RUN = 95  # a code only where others follow it, as in 95 to 98 for a test not done
SHORT_CODES = np.r_[7, 8, 9, -np.arange(1, 9)]

TAIL = 10  # the outermost real values, whose spread says how far the tail reaches
LEAST_STEPS = 2.5  # a gap must be wider than this many of the gaps between real values
LEAST_TAIL_LENGTHS = 6.0  # an exponential tail passes this many of its means once in 400 times
PLAIN_RANGES = 3.0  # a gap of this many times the real values' range needs no other evidence
FAR_RANGES = 0.75  # a gap of this share of it will do for a long code, and in new data
LOW_RATIO = 5.0  # a 9 is a code below ages of 65, but a low score below ones of 24 to 30
MOST_GROWTH = 4.0  # the next visit or dose of a schedule is at most this many times the last
LEAST_PERIOD = 3  # of a schedule, as with visits at whole quarters of a year, counted in months
LEAST_PLAIN_CODE = 995  # from here on, one other value is enough to show a code up

Genuine = Mapping[str, Literal[True] | Collection[float]]


@dataclass(frozen=True)
class Range:
    """The lowest and the highest value seen."""

    low: float
    high: float

    @property
    def width(self) -> float:
        """The distance between them."""
        return self.high - self.low

    def excludes(self, values: ArrayLike) -> np.ndarray:
        """Find the values outside the range.

        Parameters
        ----------
        values
            Numbers.

        Returns
        -------
        numpy.ndarray
            True where a value lies outside, by more than rounding.
        """
        values = np.asarray(values, float)
        slack = 1e-9 * np.abs(values)
        return (values < self.low - slack) | (values > self.high + slack)


def checked_genuine(genuine: object) -> dict[str, Literal[True] | tuple[float, ...]]:
    """Check the values that the user vouches for.

    Parameters
    ----------
    genuine
        As given to `Cohort`.

    Returns
    -------
    dict
        By column, a tuple of the values, or True for all of them.
    """
    if genuine is None:
        return {}
    if hasattr(genuine, "items"):
        with contextlib.suppress(TypeError, ValueError):
            return {
                name: True if values is True else tuple(np.ravel(values).astype(float).tolist())
                for name, values in genuine.items()
            }
    raise ModelError(
        f"genuine must give values by column, as in {{'dose': [99]}}; got {genuine!r}."
    )


def refuse_codes(
    name: str, values: np.ndarray, ids: np.ndarray, genuine: Genuine, codes: np.ndarray
) -> None:
    """Raise if any of the codes found in a column is not vouched for.

    Parameters
    ----------
    name, values, ids
        The column, its values, and each one's subject.
    genuine
        The values that the user vouches for, by column.
    codes
        From `codes_among` or `codes_beyond`.
    """
    vouched = genuine.get(name, ())
    if vouched is True:
        return
    codes = codes[~_among(codes, np.array(list(vouched), float))]
    if not len(codes):
        return
    listed = first_few(f"{code:.10g}" for code in codes)
    refuse(
        np.isin(values, codes),
        ids,
        f"Column {name!r} has {listed}, far from its other values, like a code for missing",
        f"If so, blank it: table.replace({{{name!r}: [{listed}]}}, float('nan')), or "
        f"read_table(missing={{{name!r}: [{listed}]}}). If it is real, say so with "
        f"Cohort(genuine={{{name!r}: [{listed}]}}).",
    )


def codes_among(values: np.ndarray, short_codes: bool = True) -> np.ndarray:
    """Find the codes at either end of a column.

    Parameters
    ----------
    values
        Numbers, NaN where missing.
    short_codes
        Whether 7 to 9 and -1 to -8 can be codes. They cannot among times: a visit at 9 is usual.

    Returns
    -------
    numpy.ndarray
        The codes, in order.
    """
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    customary = _among(distinct, np.r_[LONG_CODES, SHORT_CODES] if short_codes else LONG_CODES)
    if len(distinct) < 2 or not (customary[0] or customary[-1]):
        return np.zeros(0)
    if len(distinct) == 2:
        return _code_beside_one_value(distinct, customary)
    customary[:-1] |= (distinct[:-1] == FIRST_OF_A_RUN) & customary[1:]
    # A code at one end widens the range against which the other end is judged.
    found = np.zeros(0)
    for side in (1, -1, 1):
        outwards = np.flatnonzero(~np.isin(distinct, found))[::side]
        n_codes = _count_codes(distinct[outwards], counts[outwards], customary[outwards])
        found = np.r_[found, distinct[outwards[len(outwards) - n_codes :]]]
    return np.sort(found)


def codes_beyond(values: np.ndarray, seen: Range, plain_only: bool = False) -> np.ndarray:
    """Find the codes among new values.

    Parameters
    ----------
    values
        Numbers, NaN where missing.
    seen
        The range of the training data.
    plain_only
        Find only the unmistakable ones, as for values that were chosen and not measured.

    Returns
    -------
    numpy.ndarray
        The codes, in order.
    """
    outside = np.unique(values[seen.excludes(values)])
    is_whole = seen.low % 1 == 0 and seen.high % 1 == 0
    short_codes = ([9] if plain_only else SHORT_CODES) if is_whole else []
    customary = _among(outside, np.r_[LONG_CODES, short_codes])
    customary[:-1] |= (outside[:-1] == FIRST_OF_A_RUN) & customary[1:]
    # The other new values may carry the range out to a value that looks like a code.
    real = np.r_[seen.low, seen.high, outside[~customary]]
    codes = outside[customary]
    gaps = np.array([np.abs(real - code).min() for code in codes])
    least_gap = (PLAIN_RANGES if plain_only else FAR_RANGES) * seen.width
    far = gaps > max(least_gap, LEAST_STEPS)
    far &= (codes < 0) | (codes > seen.high) | (seen.low > LOW_RATIO * codes)
    if plain_only:
        return codes[far]
    lone_negative = _among(codes, LONG_CODES) & (codes < 0) & (real.min() >= 0)
    return codes[far | lone_negative]


def _code_beside_one_value(pair: np.ndarray, customary: np.ndarray) -> np.ndarray:
    """Two values, such as 1 and 9, are mostly a recoding; but 0 and 999, or -99 and 0, are not."""
    is_plain = (pair >= LEAST_PLAIN_CODE) | (pair <= -99)
    is_far = np.abs(pair) > (PLAIN_RANGES + 1) * np.abs(pair[::-1])
    return pair[customary & is_plain & is_far]


def _count_codes(ordered: np.ndarray, counts: np.ndarray, customary: np.ndarray) -> int:
    """How many of the last values are codes, in a list that runs outwards to one end."""
    n_customary = int(np.cumprod(customary[::-1]).sum())
    for n_codes in range(min(n_customary, len(ordered) - 2), 0, -1):
        real = ordered[:-n_codes]
        code = ordered[-n_codes]
        if _stands_apart(code, counts[-n_codes:].sum(), real, counts[:-n_codes]):
            return n_codes
    return 0


def _stands_apart(code: float, n_coded: int, real: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the innermost code is too far from the `real` values, which run towards it."""
    if code < 0 <= real.min() and _is_lone_negative(code, n_coded, real, counts):
        return True
    gap = abs(code - real[-1])
    width = abs(real[-1] - real[0])
    steps = np.abs(np.diff(real[-TAIL:]))
    if gap <= LEAST_STEPS * steps.max():
        return False
    if _continues_a_schedule(code, real):
        return False
    if 0 < code < real[-1]:
        return real[-1] > LOW_RATIO * code and gap > width
    if counts.sum() <= TAIL:  # a few ages say little of how far the next may be
        return gap > PLAIN_RANGES * max(width, np.abs(real).max())
    if gap > PLAIN_RANGES * width:
        return True
    if _is_short(code) and len(real) <= TAIL and (steps != 1).any():  # as in doses of 0, 1, 3, 9
        return False
    if 60 < code < min(99, 1.25 * real[-1]) and n_coded < 3:  # as in one person aged 88
        return False
    outermost = np.repeat(real[-TAIL - 1 :], counts[-TAIL - 1 :].clip(max=TAIL + 1))[-TAIL - 1 :]
    tail_length = np.abs(outermost[1:] - outermost[0]).mean() + steps.min() / 2
    beyond_tail = n_coded * gap > LEAST_TAIL_LENGTHS * tail_length
    return beyond_tail or (not _is_short(code) and gap > FAR_RANGES * width)


def _continues_a_schedule(code: float, real: np.ndarray) -> bool:
    """Whether it follows planned values in their own steps, as month 96 follows 6, 12 and 24."""
    latest = real[-3:]
    if not real[-1] < code < 99 or code > MOST_GROWTH * real[-1] or (latest % 1).any():
        return False
    period = np.gcd.reduce(latest.astype(int))
    return bool(period >= LEAST_PERIOD and code % period == 0)


def _is_lone_negative(code: float, n_coded: int, real: np.ndarray, counts: np.ndarray) -> bool:
    """Whether a negative value cannot be the lower tail of values that are all 0 or more."""
    gap = real[-1] - code
    step = np.median(-np.diff(real[-TAIL:]))
    if not _is_short(code):
        return bool(gap > step)
    piled_up = n_coded > 3 * (counts[-3:].mean() + 1)
    return len(real) > TAIL and bool(gap > 2 * LEAST_STEPS * step or piled_up)


def _is_short(code: float) -> bool:
    return code in SHORT_CODES


def _among(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """`numpy.isin`, even for a 99.9 that was stored in single precision."""
    whole = np.isin(values, codes)
    return whole | np.isin(values, codes.astype(np.float32).astype(float))
