"""Sampling weights and counts of identical subjects, in one form."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Weights:
    """Each row is `copies` independent subjects, who each have the `sampling` weight."""

    sampling: np.ndarray
    copies: np.ndarray

    @classmethod
    def equal(cls, n_rows: int) -> "Weights":
        """One subject a row, all alike."""
        return cls(np.ones(n_rows), np.ones(n_rows))

    @property
    def mass(self) -> np.ndarray:
        """How much each row counts in an estimate."""
        return self.sampling * self.copies

    def take(self, rows: np.ndarray) -> "Weights":
        """The weights of some rows."""
        return Weights(self.sampling[rows], self.copies[rows])

    def count(self, rows: np.ndarray | slice = slice(None)) -> float:
        """The number of subjects in some rows: an integer, unless the counts have fractions."""
        total = float(self.copies[rows].sum())
        return int(total) if total.is_integer() else total

    def effective_size(self, factor: np.ndarray) -> float:
        """Kish's number of equal subjects that match these, with weights times `factor`."""
        weight = self.sampling * factor
        return float((self.copies * weight).sum() ** 2 / (self.copies * weight**2).sum())

    def standard_error(self, influence: np.ndarray) -> float:
        """The standard deviation of the subjects' influence over the root of their number."""
        n = self.copies.sum()
        return (
            float(np.sqrt((self.copies * influence**2).sum() / (n * (n - 1)))) if n > 1 else np.nan
        )
