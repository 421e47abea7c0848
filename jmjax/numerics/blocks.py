"""Ragged subjects, cut into blocks of a few fixed shapes so that compiled code is reused."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np

Tree = dict[str, Any]  # nested dictionaries of arrays


@dataclass(frozen=True)
class Tabulated:
    """Visit values that reach a block as a `Table`, so each distinct one is worked on once."""

    values: np.ndarray


class Table(NamedTuple):
    """A block's distinct values, and each visit's place among them."""

    levels: Any
    index: Any


@dataclass(frozen=True)
class Rows:
    """Arrays by subject ``[..., subject]``, by visit ``[..., visit]``, and for everyone.

    A subject's visits are ``first : first + count``. In a block the three trees are merged, and
    visit arrays become ``[..., visit, 1, subject]``, padded with zeros.
    """

    first: np.ndarray
    count: np.ndarray
    subject: Tree = field(default_factory=dict)
    visit: Tree = field(default_factory=dict)
    shared: Tree = field(default_factory=dict)


class Bucket(NamedTuple):
    """Blocks of one shape, stacked on a leading axis."""

    blocks: Tree
    subjects: np.ndarray  # [block, subject]: who is where, and -1 for padding

    def each(self) -> Iterator[Tree]:
        """The blocks, one at a time."""
        leaves, layout = jax.tree.flatten(self.blocks)
        return (jax.tree.unflatten(layout, block) for block in zip(*leaves, strict=True))


def cut(rows: Rows, slots: int, least_visits: int = 2, multiple: int = 1) -> list[Bucket]:
    """Blocks of about `slots` visit places each, with padding in proportion to the visits.

    Each bucket's number of blocks is a `multiple` of the number given.
    """
    padded = jax.tree.map(_with_zero_visit, rows.visit)
    waiting, buckets = np.argsort(-rows.count, kind="stable"), []
    while len(waiting):
        counts = rows.count[waiting]
        width = _round_up(max(counts[0], least_visits))
        waste = width * len(counts) - 3 * np.maximum(counts, least_visits).sum()
        taken = (counts * 4 > width).sum() if waste > slots else len(counts)
        size = 2 ** max(1, int(np.log2(slots / max(width, 8))))
        buckets.append(_gather(rows, padded, waiting[:taken], width, size, multiple))
        waiting = waiting[taken:]
    return buckets


def in_order(buckets: list[Bucket]) -> np.ndarray:
    """The index that puts the buckets' concatenated results back in the subjects' order."""
    subjects = np.concatenate([bucket.subjects.ravel() for bucket in buckets])
    return np.argsort(subjects, kind="stable")[(subjects < 0).sum() :]


def _round_up(count: int) -> int:
    """The next of 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, ..."""
    step = 2 ** max(0, int(count).bit_length() - 3)
    rounded = -(-int(count) // step)
    return step * (8 if rounded == 7 else rounded)


def _with_zero_visit(leaf: Any) -> Any:
    if isinstance(leaf, Tabulated):
        return Tabulated(_with_zero_visit(leaf.values))
    return np.concatenate([leaf, np.zeros((*leaf.shape[:-1], 1))], axis=-1)


def _gather(
    rows: Rows, visits: Tree, chosen: np.ndarray, width: int, size: int, multiple: int
) -> Bucket:
    spare = -len(chosen) % (size * multiple)
    filled = np.pad(chosen, (0, spare), mode="edge").reshape(-1, size)
    offsets = np.arange(width)[:, None, None]
    first, count = (x[filled][:, None, None] for x in (rows.first, rows.count))
    places = np.where(offsets < count, first + offsets, -1)  # [block, visit, 1, subject]

    def take(leaf: Any, index: np.ndarray) -> Any:
        if isinstance(leaf, Tabulated):
            return _tabulate(leaf.values[index])
        return np.ascontiguousarray(np.moveaxis(leaf[..., index], leaf.ndim - 1, 0), dtype=float)

    blocks = {
        **jax.tree.map(lambda leaf: take(leaf, filled), rows.subject),
        **jax.tree.map(lambda leaf: take(leaf, places), visits),
        **jax.tree.map(lambda x: np.broadcast_to(x, (len(filled), *np.shape(x))), rows.shared),
    }
    return Bucket(blocks, np.pad(chosen, (0, spare), constant_values=-1).reshape(-1, size))


def _tabulate(blocks: np.ndarray) -> Table:
    found = [np.unique(block, return_inverse=True) for block in blocks]
    size = 64 if max(len(levels) for levels, _ in found) <= 64 else blocks[0].size
    return Table(
        np.stack([np.pad(levels, (0, size - len(levels))) for levels, _ in found]),
        np.stack([index for _, index in found]).reshape(blocks.shape).astype(np.int32),
    )
