"""Parameters, on two scales.

The optimiser and the sampler move a vector ``theta`` that is unconstrained and scaled to the
data: its entries are of order 1 whatever the units, and 0 is a crude start. `Segment`s turn it into
the arrays that a likelihood uses. `Group`s name the same arrays on the scale that a paper prints.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from jmjax.errors import ModelError, first_few, suggestion

A = TypeVar("A", np.ndarray, jax.Array)
Constraint: TypeAlias = Literal["real", "positive", "nonnegative"]
Layout: TypeAlias = tuple[tuple[str, tuple[int, ...], Constraint], ...]
Label: TypeAlias = str | None  # None for an entry that a convention holds


@dataclass(frozen=True)
class Parameter:
    """One parameter of a link or a baseline, declared once for fitting, priors and the summary.

    Parameters
    ----------
    name
        As the summary shows it, after ``link.`` or the transition's name.
    start
        A rough guess, which is also the centre of its default prior.
    positive
        Whether it must be above 0. It then moves on the log scale.
    size
        If it need not, a change in it that would plainly alter the fit.
    """

    name: str
    start: float
    positive: bool = False
    size: float = 1.0

    def __post_init__(self) -> None:
        if not (np.isfinite(self.start) and 0 < self.size < np.inf):
            raise ModelError(f"A parameter needs a finite start, and a size above 0: {self}.")
        if self.positive and self.start <= 0:
            raise ModelError(f"A positive parameter must start above 0: {self}.")

    @property
    def constraint(self) -> Constraint:
        """Its range."""
        return "positive" if self.positive else "real"


def constrained(constraint: Constraint, free: A) -> A:
    """From the real line to a range."""
    if constraint == "positive":
        return np.exp(free) if isinstance(free, np.ndarray) else jnp.exp(free)
    # A square, unlike an exponential, reaches 0 at a point where the Hessian is still regular.
    return free * free if constraint == "nonnegative" else free


def unconstrained(constraint: Constraint, value: ArrayLike) -> np.ndarray:
    """The inverse of `constrained`."""
    if constraint == "positive":
        return np.log(value)
    return np.sqrt(value) if constraint == "nonnegative" else np.asarray(value)


@dataclass(frozen=True)
class Segment:
    """An array ``constraint(offset + matrix @ own_theta)``; `matrix` is ``[*shape, n_free]``."""

    name: str
    matrix: np.ndarray
    offset: ArrayLike = 0.0
    constraint: Constraint = "real"


def each_free(
    name: str, size: ArrayLike, constraint: Constraint, free: ArrayLike = True
) -> Segment:
    """A segment with one coordinate for each `free` entry, typically of `size`.

    Real entries start from 0 and others from their size, which is where those not free stay.
    """
    sizes = np.asarray(size, float)
    matrix = np.eye(sizes.size)[:, np.broadcast_to(free, sizes.shape).ravel()]
    matrix = matrix.reshape(*sizes.shape, matrix.shape[1])
    if constraint == "positive":
        return Segment(name, matrix, np.log(sizes), constraint)
    root = unconstrained(constraint, sizes)
    offset = 0.0 if constraint == "real" else root
    return Segment(name, matrix * root[..., None], offset, constraint)


def declared(name: str, parameter: Parameter) -> Segment:
    """The segment of one declared parameter."""
    step = 1.0 if parameter.positive else parameter.size
    start = unconstrained(parameter.constraint, parameter.start)
    return Segment(name, np.array([step]), start, parameter.constraint)


def per_class(matrix: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Repeat ``matrix[row, free]`` over ``classes[class, copy]``, as ``[row, class, free]``."""
    shape = (len(matrix), len(classes), matrix.shape[1] * classes.shape[1])
    return np.kron(matrix, classes).reshape(shape)


def regression(whiten: np.ndarray, n_specific: int, n_classes: int) -> np.ndarray:
    """A segment's matrix for coefficients of which the first `n_specific` differ by class."""
    specific = per_class(whiten[:, :n_specific], np.eye(n_classes))
    common = per_class(whiten[:, n_specific:], np.ones((n_classes, 1)))
    return np.dstack([specific, common])


def class_labels(stem: str, n_classes: int, specific: bool = True) -> list[Label]:
    """A parameter's name in each class: ``stem[1]``, ``stem[2]``, or one name for all."""
    return [f"{stem}[{g + 1}]" if specific and n_classes > 1 else stem for g in range(n_classes)]


def whitening(moments: np.ndarray) -> np.ndarray:
    """The upper triangular T that makes ``design @ T`` orthonormal, from its second moments."""
    sizes = np.sqrt(np.diag(moments))
    factor = np.linalg.cholesky(moments / np.outer(sizes, sizes))
    return np.linalg.inv(factor.T) / sizes[:, None]


class SegmentRows(NamedTuple):
    """One segment's rows of a `Space`."""

    name: str
    constraint: Constraint
    matrix: np.ndarray
    offset: np.ndarray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Space:
    """All of a model's segments, as one map from theta. Their names hold none of the user's."""

    matrix: np.ndarray
    offset: np.ndarray
    layout: Layout = field(metadata={"static": True})

    @classmethod
    def of(cls, segments: Sequence[Segment]) -> "Space":
        """Join segments in order."""
        layout = tuple((x.name, x.matrix.shape[:-1], x.constraint) for x in segments)
        offsets = [np.broadcast_to(x.offset, x.matrix.shape[:-1]).ravel() for x in segments]
        n_free = sum(segment.matrix.shape[-1] for segment in segments)
        matrix = np.zeros((sum(map(len, offsets)), n_free))
        row = column = 0
        for segment, offset in zip(segments, offsets, strict=True):
            height, width = len(offset), segment.matrix.shape[-1]
            own = segment.matrix.reshape(height, width)
            matrix[row : row + height, column : column + width] = own
            row += height
            column += width
        return cls(matrix, np.concatenate(offsets), layout)

    @property
    def size(self) -> int:
        """The length of theta."""
        return self.matrix.shape[1]

    def parts(self) -> Iterator[SegmentRows]:
        """Each segment's rows of the matrix and of the offset."""
        for (name, _, constraint), rows in zip(self.layout, self._rows(), strict=True):
            yield SegmentRows(name, constraint, self.matrix[rows], self.offset[rows])

    def values(self, theta: A) -> dict[str, A]:
        """The segments' arrays at theta."""
        flat = self.matrix @ theta + self.offset
        return {
            name: constrained(constraint, flat[rows].reshape(shape))
            for (name, shape, constraint), rows in zip(self.layout, self._rows(), strict=True)
        }

    def unsigned(self, theta: np.ndarray) -> np.ndarray:
        """Theta with each coordinate of a square on the side of its root where it starts."""
        squares = [part.matrix.any(0) for part in self.parts() if part.constraint == "nonnegative"]
        return np.where(np.any(squares, axis=0), np.abs(theta + 1) - 1, theta)

    def coordinates(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        """The theta that gives these arrays."""
        flat = [
            unconstrained(constraint, np.broadcast_to(values[name], shape)).ravel()
            for name, shape, constraint in self.layout
        ]
        sizes = np.linalg.norm(self.matrix, axis=1)
        used = sizes > 0
        target = (np.concatenate(flat) - self.offset)[used] / sizes[used]
        return np.linalg.lstsq(self.matrix[used] / sizes[used, None], target)[0]

    def _rows(self) -> Iterator[slice]:
        start = 0
        for _, shape, _ in self.layout:
            stop = start + int(np.prod(shape))
            yield slice(start, stop)
            start = stop


@dataclass(frozen=True)
class Group:
    """The names of one natural-scale array's entries.

    Attributes
    ----------
    key
        The array's, which holds none of the user's names.
    labels
        Nested as the array is. None marks an entry that is `held` by convention.
    constraint
        Of all the entries, or of each row.
    by_class
        Whether the last axis runs over classes.
    """

    key: str
    labels: Label | Sequence[Label] | Sequence[Sequence[Label]] | np.ndarray
    constraint: Constraint | Literal["covariance"] | tuple[Constraint, ...] = "real"
    held: float = 0.0
    by_class: bool = False

    def constraint_at(self, place: tuple[int, ...]) -> Constraint:
        """The range of one entry."""
        if isinstance(self.constraint, tuple):
            return self.constraint[place[0]]
        if self.constraint == "covariance":
            return "nonnegative" if place[0] == place[1] else "real"
        return self.constraint


class Naming:
    """The list of named parameters, and its match with the natural-scale arrays."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self.groups = sorted(groups, key=lambda group: group.key)
        self.labels = {group.key: np.array(group.labels, object) for group in self.groups}
        self.constraints: dict[str, Constraint] = {}
        for group in groups:
            entries = np.ndenumerate(self.labels[group.key])
            own = {label: group.constraint_at(at) for at, label in entries if label is not None}
            if repeated := own.keys() & self.constraints.keys():
                raise ModelError(
                    f"Two parameters would both be called {first_few(repeated)}. Rename the column."
                )
            self.constraints |= own
        self.names = tuple(self.constraints)
        flat = [label for group in self.groups for label in self.labels[group.key].ravel()]
        places = {label: place for place, label in enumerate(flat)}
        self.index = np.array([places[name] for name in self.names])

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

    def arrays(self, values: Mapping[str, float]) -> dict[str, np.ndarray]:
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
