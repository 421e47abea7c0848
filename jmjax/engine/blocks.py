"""Ragged subjects, cut into blocks of a few fixed shapes so that compiled code is reused."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from jmjax.numerics.arrays import Numbers, PyTree, Shared, Tabulated

SMALL_TABLE = 64  # distinct values, which is more than most tests have scores


class Table(NamedTuple):
    """A block's distinct values, and each visit's place among them."""

    levels: Numbers
    places: Numbers


class Edge(NamedTuple):
    """One end of each score's interval: each link's features of it, and 1 where there is one."""

    features: tuple[PyTree, ...]
    exists: Numbers


class Visits(NamedTuple):
    """Visits, with one row for each score.

    Attributes
    ----------
    designs
        The model's own record of a visit.
    markers
        ``[marker, visit]``: 1 where the row is of that marker. A padded row is of none.
    scores
        Each link's features of the exact scores. None for visits that are only predicted.
    lower, upper
        On the latent process, the ends of the other scores. None if every link is continuous.
    times
        With serial correlation, the time since the cohort's earliest visit.
    """

    designs: PyTree
    markers: Numbers
    scores: tuple[PyTree, ...] | None = None
    lower: Edge | None = None
    upper: Edge | None = None
    times: Numbers | None = None

    @property
    def is_interval(self) -> Numbers:
        """1 where a score is known only by its edges."""
        assert self.lower is not None and self.upper is not None
        return self.lower.exists + self.upper.exists - self.lower.exists * self.upper.exists


class Data(NamedTuple):
    """What the engine knows of some subjects.

    In `Rows`, the `visits` are ``[..., visit]`` and the rest ``[..., inner, 1, subject]``. In a
    block, visits too are ``[..., visit, 1, subject]``, padded with zeros.

    Attributes
    ----------
    covariates
        The model's own record of a subject.
    visits
        Their scores so far.
    events, entry
        The paths that agree with their outcome, and with their being healthy at entry.
    focus
        For subjects with no visit, a time before which nodes should be closest together.
    jump
        A time at which what is asked of a latent time jumps or has a kink.
    asked
        What a prediction needs of each row besides.
    shared
        What it needs that is the same for all rows.
    intervals
        In a block, those of the `visits` that are known only by their edges, if there are any.
        Each marker that has edges takes an equal stretch of them.
    """

    covariates: PyTree
    visits: Visits | None = None
    events: PyTree = None
    entry: PyTree = None
    focus: Numbers | None = None
    jump: Numbers | None = None
    asked: PyTree = None
    shared: PyTree = None
    intervals: Visits | None = None


@dataclass(frozen=True)
class Rows:
    """Subjects, or rows of predictions. One's visits are ``first : first + count``."""

    data: Data
    first: np.ndarray
    count: np.ndarray

    @classmethod
    def without_visits(cls, data: Data, n_rows: int) -> "Rows":
        """Rows that have no scores."""
        return cls(data, first=np.zeros(n_rows, int), count=np.zeros(n_rows, int))

    def having(self, **fields: PyTree) -> "Rows":
        """The rows with some more of `Data`'s fields."""
        return replace(self, data=self.data._replace(**fields))

    def take(self, rows: np.ndarray, count: np.ndarray | None = None) -> "Rows":
        """Some of the rows, repeats included, with their first `count` visits."""
        own = jax.tree.map(lambda array: array[..., rows], _by_subject(self.data))
        data = own._replace(visits=self.data.visits, shared=self.data.shared)
        return Rows(data, self.first[rows], self.count[rows] if count is None else count)


class Bucket(NamedTuple):
    """Blocks of one shape, stacked on a leading axis."""

    blocks: Data
    subjects: np.ndarray  # [block, subject]: who is where, and -1 for padding

    def each(self) -> Iterator[Data]:
        """The blocks, one at a time."""
        leaves, layout = jax.tree.flatten(self.blocks)
        return (jax.tree.unflatten(layout, block) for block in zip(*leaves, strict=True))


def by_row(values: Numbers) -> np.ndarray:
    """``[..., row]`` values, as `Data` holds them."""
    return np.asarray(values, float)[..., None, None, :]


def one_visit_each(visits: Visits) -> Visits:
    """Visits of which there is one for each row, as a block holds them."""
    return jax.tree.map(by_row, visits)


def on_inner_axis(features: PyTree) -> PyTree:
    """A link's features of some scores that all rows share, as a block holds them."""

    def place(leaf: np.ndarray | Tabulated | Shared) -> np.ndarray | Table:
        if isinstance(leaf, Tabulated):
            return Table(leaf.values, np.arange(len(leaf.values))[:, None, None])
        return np.full((1, 1, 1), leaf.value) if isinstance(leaf, Shared) else leaf[..., None, None]

    return jax.tree.map(place, features)


def cut(rows: Rows, slots: int, least_visits: int = 2, multiple: int = 1) -> list[Bucket]:
    """Blocks of about `slots` visit places each, with padding in proportion to the visits.

    Each bucket's number of blocks is a `multiple` of the number given.
    """
    padded = rows.having(visits=jax.tree.map(_with_zero_visit, rows.data.visits))
    n_intervals = sum((runs.count for runs in _intervals_of(padded)), 0 * rows.count)
    # Those with no interval need no nodes, which repays another shape if they are many.
    is_apart = (n_intervals == 0) & (4 * (n_intervals == 0).sum() > len(n_intervals))
    buckets = []
    for group in (np.flatnonzero(is_apart), np.flatnonzero(~is_apart)):
        waiting = group[np.argsort(-rows.count[group], kind="stable")]
        while len(waiting):
            counts = rows.count[waiting]
            width = _round_up(max(counts[0], least_visits))
            n_taken = _n_alike(counts, width, least_visits, slots, n_intervals[waiting].max() > 0)
            size = 2 ** max(1, int(np.log2(slots / max(width, 8))))
            buckets.append(_gather(padded, waiting[:n_taken], width, size, multiple))
            waiting = waiting[n_taken:]
    return buckets


def one_each(rows: Rows) -> Data:
    """A block for each subject, stacked in their order, all padded to the most visits."""
    padded = rows.having(visits=jax.tree.map(_with_zero_visit, rows.data.visits))
    everyone = np.arange(len(rows.count))
    return _gather(padded, everyone, width=max(rows.count.max(), 1), size=1, multiple=1).blocks


def in_order(buckets: list[Bucket]) -> np.ndarray:
    """The index that puts the buckets' concatenated results back in the subjects' order."""
    subjects = np.concatenate([bucket.subjects.ravel() for bucket in buckets])
    return np.argsort(subjects, kind="stable")[(subjects < 0).sum() :]


def _n_alike(counts: np.ndarray, width: int, least: int, slots: int, has_nodes: bool) -> int:
    """How many of these subjects, from the one with most visits, share a shape.

    Another shape must repay its compiling, which it does sooner where each place has many nodes.
    """
    places, used = width * len(counts), np.maximum(counts, least).sum()
    if has_nodes and places - 1.25 * used > 4 * slots:
        return max((counts * 1.6 > width).sum(), 1)
    return (counts * 4 > width).sum() if places - 3 * used > slots else len(counts)


def _by_subject(data: Data) -> Data:
    return data._replace(visits=None, shared=None)


def _round_up(count: int) -> int:
    """The next of 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, ..."""
    step = 2 ** max(0, int(count).bit_length() - 3)
    rounded = -(-int(count) // step)
    return step * (8 if rounded == 7 else rounded)


def _with_zero_visit(leaf: PyTree) -> PyTree:
    """The values with one more visit, which padding points at."""
    if isinstance(leaf, Shared):
        return leaf
    if isinstance(leaf, Tabulated):
        return Tabulated(_with_zero_visit(leaf.values))
    return np.concatenate([leaf, np.zeros((*leaf.shape[:-1], 1))], axis=-1)


@dataclass(frozen=True)
class _Ragged:
    """A row's visits are ``visit[first : first + count]``."""

    visit: np.ndarray
    first: np.ndarray
    count: np.ndarray

    def places(self, rows: np.ndarray, width: int) -> np.ndarray:
        return np.append(self.visit, -1)[_places(self.first[rows], self.count[rows], width)]


def _intervals_of(rows: Rows) -> list[_Ragged]:
    """For each marker that has edges, the scores that are known only by those."""
    visits = rows.data.visits
    if visits is None or visits.lower is None:
        return []
    each = []
    for is_own, features in zip(visits.markers, visits.lower.features, strict=True):
        if features is not None:
            visit = np.flatnonzero(visits.is_interval * is_own)
            first = np.searchsorted(visit, rows.first)
            each.append(
                _Ragged(visit, first, np.searchsorted(visit, rows.first + rows.count) - first)
            )
    return each


def _places(first: np.ndarray, count: np.ndarray, width: int) -> np.ndarray:
    """From ``[block, subject]`` runs to ``[block, visit, 1, subject]``, with -1 for padding."""
    offsets = np.arange(width)[:, None, None]
    return np.where(offsets < count[:, None, None], first[:, None, None] + offsets, -1)


def _gather(rows: Rows, chosen: np.ndarray, width: int, size: int, multiple: int) -> Bucket:
    n_spare = -len(chosen) % (size * multiple)
    filled = np.pad(chosen, (0, n_spare), mode="edge").reshape(-1, size)
    n_blocks = len(filled)
    places = _places(rows.first[filled], rows.count[filled], width)

    def take(leaf: PyTree, index: np.ndarray) -> np.ndarray | Table:
        if isinstance(leaf, Shared):
            return np.full((n_blocks, 1, 1, 1), leaf.value, float)
        if isinstance(leaf, Tabulated):
            return _tabulate(leaf.values[index])
        return np.ascontiguousarray(np.moveaxis(leaf[..., index], leaf.ndim - 1, 0), dtype=float)

    def repeat(leaf: np.ndarray) -> np.ndarray:
        return np.broadcast_to(leaf, (n_blocks, *np.shape(leaf)))

    blocks = jax.tree.map(lambda leaf: take(leaf, filled), _by_subject(rows.data))._replace(
        visits=jax.tree.map(lambda leaf: take(leaf, places), rows.data.visits),
        shared=jax.tree.map(repeat, rows.data.shared),
    )
    by_marker = _intervals_of(rows)
    if most := max((runs.count[chosen].max() for runs in by_marker), default=0):
        own_width = min(_round_up(max(most, 2)), width)
        own = np.hstack([runs.places(filled, own_width) for runs in by_marker])
        assert rows.data.visits is not None
        edges = rows.data.visits._replace(scores=None)
        blocks = blocks._replace(intervals=jax.tree.map(lambda leaf: take(leaf, own), edges))
    return Bucket(blocks, np.pad(chosen, (0, n_spare), constant_values=-1).reshape(-1, size))


def _tabulate(blocks: np.ndarray) -> Table:
    n_places = blocks[0].size
    if n_places <= SMALL_TABLE:  # there is nothing to gain
        index = np.arange(n_places, dtype=np.int32).reshape(blocks.shape[1:])
        return Table(blocks.reshape(len(blocks), -1), np.broadcast_to(index, blocks.shape))
    found = [np.unique(block, return_inverse=True) for block in blocks]
    size = SMALL_TABLE if max(len(levels) for levels, _ in found) <= SMALL_TABLE else n_places
    return Table(
        np.stack([np.pad(levels, (0, size - len(levels))) for levels, _ in found]),
        np.stack([index for _, index in found]).reshape(blocks.shape).astype(np.int32),
    )
