"""Parameters, on two scales.

The optimiser and the sampler move a vector ``theta`` that is unconstrained and scaled to the
data: its entries are of order 1 whatever the units, and 0 is a crude start. `Block`s turn it into
the arrays that a likelihood uses. `Group`s name the same arrays on the scale that a paper prints.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import jax
import numpy as np

from jmjax.errors import ModelError, first_few, suggestion
from jmjax.numerics.taylor import exp

Arrays = dict[str, Any]
Constraint = Literal["real", "positive", "nonnegative"]

# Squares, unlike exponentials, reach 0 at a point where the Hessian is still regular.
_FORWARD: dict[str, Any] = {"real": lambda x: x, "positive": exp, "nonnegative": lambda x: x * x}
_BACKWARD: dict[str, Any] = {"real": np.asarray, "positive": np.log, "nonnegative": np.sqrt}


@dataclass(frozen=True)
class Block:
    """An array ``constraint(offset + matrix @ own_theta)``; `matrix` is ``[*shape, n_free]``."""

    name: str
    matrix: np.ndarray
    offset: Any = 0.0
    constraint: Constraint = "real"


def each_free(name: str, size: Any, constraint: Constraint, free: Any = True) -> Block:
    """A block with one coordinate for each `free` entry, typically of `size`.

    Real entries start from 0 and others from their size, which is where those not free stay.
    """
    size = np.asarray(size, float)
    matrix = np.eye(size.size)[:, np.broadcast_to(free, size.shape).ravel()]
    matrix = matrix.reshape(*size.shape, matrix.shape[1])
    if constraint == "positive":
        return Block(name, matrix, np.log(size), constraint)
    root = _BACKWARD[constraint](size)
    return Block(name, matrix * root[..., None], root * (constraint != "real"), constraint)


def per_class(matrix: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Repeat ``matrix[row, free]`` over ``classes[class, copy]``, as ``[row, class, free]``."""
    shape = (len(matrix), len(classes), matrix.shape[1] * classes.shape[1])
    return np.kron(matrix, classes).reshape(shape)


def regression(whiten: np.ndarray, n_specific: int, n_classes: int) -> np.ndarray:
    """A block's matrix for coefficients of which the first `n_specific` differ by class."""
    specific = per_class(whiten[:, :n_specific], np.eye(n_classes))
    return np.dstack([specific, per_class(whiten[:, n_specific:], np.ones((n_classes, 1)))])


def class_labels(stem: str, n_classes: int, specific: bool = True) -> list[Any]:
    """A parameter's name in each class: ``stem[1]``, ``stem[2]``, or one name for all."""
    return [f"{stem}[{g + 1}]" if specific and n_classes > 1 else stem for g in range(n_classes)]


def whitening(moments: np.ndarray) -> np.ndarray:
    """The upper triangular T that makes ``design @ T`` orthonormal, from its second moments."""
    sizes = np.sqrt(np.diag(moments))
    return np.linalg.inv(np.linalg.cholesky(moments / np.outer(sizes, sizes)).T) / sizes[:, None]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Space:
    """All of a model's blocks, as one map from theta."""

    matrix: Any
    offset: Any
    layout: tuple[tuple[str, tuple[int, ...], Constraint], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Space":
        """Join blocks in order."""
        shapes = [block.matrix.shape[:-1] for block in blocks]
        offsets = [
            np.broadcast_to(b.offset, s).ravel() for b, s in zip(blocks, shapes, strict=True)
        ]
        matrix = np.zeros((sum(map(len, offsets)), sum(b.matrix.shape[-1] for b in blocks)))
        row = column = 0
        for block, offset in zip(blocks, offsets, strict=True):
            height, width = len(offset), block.matrix.shape[-1]
            matrix[row : row + height, column : column + width] = block.matrix.reshape(
                height, width
            )
            row, column = row + height, column + width
        layout = tuple((b.name, s, b.constraint) for b, s in zip(blocks, shapes, strict=True))
        return cls(matrix, np.concatenate(offsets), layout)

    @property
    def size(self) -> int:
        """The length of theta."""
        return self.matrix.shape[1]

    def parts(self) -> Iterator[tuple[str, Constraint, np.ndarray, np.ndarray]]:
        """Each block's name, constraint, and rows of the matrix and of the offset."""
        start = 0
        for name, shape, constraint in self.layout:
            rows = slice(start, start := start + int(np.prod(shape)))
            yield name, constraint, self.matrix[rows], self.offset[rows]

    def values(self, theta: Any) -> Arrays:
        """The blocks' arrays at theta."""
        flat, values, start = self.offset + self.matrix @ theta, {}, 0
        for name, shape, constraint in self.layout:
            stop = start + int(np.prod(shape))
            values[name], start = _FORWARD[constraint](flat[start:stop].reshape(shape)), stop
        return values

    def unsigned(self, theta: np.ndarray) -> np.ndarray:
        """Theta with each coordinate of a square on the side of its root where it starts."""
        squared = sum(x.any(0) * (kind == "nonnegative") for _, kind, x, _ in self.parts())
        return np.where(squared, np.abs(theta + 1) - 1, theta)

    def coordinates(self, values: Arrays) -> np.ndarray:
        """The theta that gives these arrays."""
        flat = [
            _BACKWARD[constraint](np.broadcast_to(values[name], shape)).ravel()
            for name, shape, constraint in self.layout
        ]
        sizes = np.linalg.norm(self.matrix, axis=1)
        used = sizes > 0
        target = (np.concatenate(flat) - self.offset)[used] / sizes[used]
        return np.linalg.lstsq(self.matrix[used] / sizes[used, None], target)[0]


@dataclass(frozen=True)
class Group:
    """The names of one natural-scale array's entries; None marks those `held` by convention."""

    key: str
    labels: Any
    constraint: Constraint | Literal["covariance"] = "real"
    held: float = 0.0
    by_class: bool = False  # the last axis runs over classes


class Naming:
    """The list of named parameters, and its match with the natural-scale arrays."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = sorted(groups, key=lambda group: group.key)
        self.labels = {group.key: np.array(group.labels, object) for group in self.groups}
        flat = [label for group in self.groups for label in self.labels[group.key].ravel()]
        self.constraints: dict[str, Constraint] = {}
        for group in groups:
            own = self._constraints(group)
            if repeated := own.keys() & self.constraints.keys():
                raise ModelError(
                    f"Two parameters would both be called {first_few(repeated)}. Rename the column."
                )
            self.constraints |= own
        self.names = tuple(self.constraints)
        places = {label: place for place, label in enumerate(flat)}
        self.index = np.array([places[name] for name in self.names])

    def _constraints(self, group: Group) -> dict[str, Constraint]:
        found: dict[str, Constraint] = {}
        for place, label in np.ndenumerate(self.labels[group.key]):
            if label is not None and group.constraint == "covariance":
                found[label] = "nonnegative" if place[0] == place[1] else "real"
            elif label is not None and group.constraint != "covariance":
                found[label] = group.constraint
        return found

    def check(self, values: Mapping[str, float]) -> None:
        """Refuse unknown names, and values outside their range."""
        for name, value in values.items():
            if name not in self.constraints:
                raise ModelError(f"No parameter is called {name!r}. {suggestion(name, self.names)}")
            constraint = self.constraints[name]
            number = np.asarray(value)  # which may come from JAX
            if number.ndim or number.dtype.kind not in "iuf" or not np.isfinite(number):
                raise ModelError(f"{name} must be a finite number, not {value!r}.")
            if constraint != "real" and (number < 0 or (number == 0 and constraint == "positive")):
                raise ModelError(f"{name} must be {constraint}, not {value}.")

    def arrays(self, values: Mapping[str, float]) -> Arrays:
        """The natural-scale arrays, from a value for every name."""
        self.check(values)
        if missing := [name for name in self.names if name not in values]:
            raise ModelError(f"No value was given for {first_few(missing, 30)}.")
        arrays = {}
        for group in self.groups:
            labels = self.labels[group.key]
            held = group.held * (np.eye(len(labels)) if group.constraint == "covariance" else 1)
            given = np.reshape([values.get(x, np.nan) for x in labels.ravel()], labels.shape)
            arrays[group.key] = np.where(np.isnan(given), held, given)
        return arrays
