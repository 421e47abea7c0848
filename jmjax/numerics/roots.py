"""Inverting increasing functions."""

from collections.abc import Callable
from typing import Any

import numpy as np


def bisect(increasing: Callable[[Any], Any], target: np.ndarray, low: Any, high: Any) -> np.ndarray:
    """Where an elementwise function reaches `target`; exactly `low` or `high` if it does not."""
    left, right = low, high = np.broadcast_arrays(low, high, target)[:2]
    for _ in range(44):
        middle = (left + right) / 2
        below = increasing(middle) < target
        left, right = np.where(below, middle, left), np.where(below, right, middle)
    return np.where(left == low, low, np.where(right == high, high, (left + right) / 2))
