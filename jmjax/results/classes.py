"""How well a latent class model tells its classes apart."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEAST_PROBABILITY = 1e-300  # so that its log is finite
ALIKE = 0.05  # the spread over subjects of the log odds of two classes that are duplicates
FEWEST_EXPECTED = 2  # a class with fewer members is empty


@dataclass(frozen=True, repr=False)
class Classification:
    """Subjects assigned to their most probable class, given their scores and events.

    Attributes
    ----------
    table
        By class: the subjects ``assigned``, their ``share``, the ``expected`` number of members,
        and in ``probability_g`` the assigned subjects' mean probability of class g.
    entropy
        From 0 (no separation) to 1 (every subject certain).
    uncertainty
        Minus the summed log probabilities of the assigned classes; ICL is BIC plus twice this.
    duplicates
        Pairs of classes that no subject's data tell apart.
    """

    table: pd.DataFrame
    entropy: float
    uncertainty: float
    duplicates: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, probabilities: np.ndarray, weights: np.ndarray) -> "Classification":
        """Summarise the subjects' class probabilities.

        Parameters
        ----------
        probabilities
            ``[subject, class]``.
        weights
            Each subject's weight.

        Returns
        -------
        Classification
        """
        n_classes = probabilities.shape[1]
        logs = np.log(probabilities.clip(LEAST_PROBABILITY))
        members = (probabilities.argmax(axis=1) == np.arange(n_classes)[:, None]) * weights
        assigned = members.sum(axis=1)
        means = members @ probabilities / np.where(assigned > 0, assigned, np.nan)[:, None]
        table = pd.DataFrame(
            {
                "assigned": (members > 0).sum(axis=1),
                "share": assigned / weights.sum(),
                "expected": weights @ probabilities,
                **{f"probability_{g + 1}": means[:, g] for g in range(n_classes)},
            },
            index=pd.RangeIndex(1, n_classes + 1, name="class"),
        )
        mean_entropy = -weights @ (probabilities * logs).sum(axis=1) / weights.sum()
        duplicates = [
            (g + 1, h + 1)
            for g, h in itertools.combinations(range(n_classes), 2)
            if (logs[:, g] - logs[:, h]).std() < ALIKE
        ]
        return cls(
            table=table,
            entropy=float(1 - mean_entropy / np.log(n_classes)),
            uncertainty=float(-weights @ logs.max(axis=1)),
            duplicates=tuple(duplicates),
        )

    @property
    def problems(self) -> list[str]:
        """The classes that the data do not hold."""
        found = [
            f"Class {g} is empty: {expected:.1f} subjects expected, {assigned} assigned."
            for g, assigned, expected in self.table[["assigned", "expected"]].itertuples()
            if assigned == 0 or expected < FEWEST_EXPECTED
        ]
        found += [f"Classes {g} and {h} are duplicates." for g, h in self.duplicates]
        return [f"{problem} Fit fewer classes." for problem in found]

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.3f}'.format)}\nEntropy {self.entropy:.3f}"
