"""The types of arrays, and two marks for arrays that are on their way to compiled code."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import numpy as np

Numbers: TypeAlias = np.ndarray | jax.Array
PyTree: TypeAlias = Any  # JAX's word for arrays nested in records and tuples of any kind


@dataclass(frozen=True)
class Tabulated:
    """Values by visit, of which a costly function should take each distinct one only once."""

    values: np.ndarray


@dataclass(frozen=True)
class Shared:
    """One number among values by visit, which holds for every visit."""

    value: float


def even_batches(count: int, size: int) -> np.ndarray:
    """``[batch, size]`` rows, padded with the last, so that one compiled shape serves all."""
    padding = -count % size
    return np.arange(count + padding).clip(max=count - 1).reshape(-1, size)
