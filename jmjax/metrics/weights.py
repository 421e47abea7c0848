"""Sampling weights and counts of identical subjects, in one form."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Weights:
    """Each row is `counts` independent subjects, who each have the `sampling` weight.

    Attributes
    ----------
    n_rows
        How many rows there are.
    sampling, counts
        A value for each row, or None where it would be 1 for everyone.
    """

    n_rows: int
    sampling: np.ndarray | None = None
    counts: np.ndarray | None = None

    @property
    def copies(self) -> np.ndarray:
        """Each row's number of subjects."""
        return np.ones(self.n_rows) if self.counts is None else self.counts

    @property
    def mass(self) -> np.ndarray:
        """How much each row counts in an estimate."""
        return self.copies if self.sampling is None else self.repeated(self.sampling)

    def repeated(self, values: np.ndarray) -> np.ndarray:
        """Each row's sum of a value over its copies."""
        return values if self.counts is None else values * self.counts

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Values times the sampling weights, scaled to a mean of 1 among the subjects."""
        if self.sampling is None or not self.n_rows:
            return values
        return values * self.sampling / np.average(self.sampling, weights=self.counts)

    def take(self, rows: np.ndarray) -> "Weights":
        """The weights of the rows where a boolean array is true."""
        sampling = None if self.sampling is None else self.sampling[rows]
        counts = None if self.counts is None else self.counts[rows]
        return Weights(int(np.count_nonzero(rows)), sampling, counts)

    def count(self, rows: np.ndarray | None = None) -> float:
        """The number of subjects, or of those in some rows. It is an integer if it can be."""
        if self.counts is None:
            return self.n_rows if rows is None else int(np.count_nonzero(rows))
        total = float((self.counts if rows is None else self.counts[rows]).sum())
        return int(total) if total.is_integer() else total

    def effective_size(self, factor: np.ndarray) -> float:
        """Kish's number of equal subjects that match these, with weights times `factor`."""
        weight = self.weighted(factor)
        return float(self.repeated(weight).sum() ** 2 / self.repeated(weight * weight).sum())

    def standard_error(self, influence: np.ndarray) -> float:
        """The standard deviation of the subjects' influence over the root of their number."""
        n = self.count()
        if n <= 1:
            return np.nan
        return float(np.sqrt(self.repeated(influence**2).sum() / n / (n - 1)))
