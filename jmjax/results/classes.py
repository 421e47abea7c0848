"""How well a latent class model tells its classes apart."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd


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
        """Summarise ``[subject, class]`` probabilities."""
        count, logs = probabilities.shape[1], np.log(probabilities.clip(1e-300))
        members = (probabilities.argmax(1) == np.arange(count)[:, None]) * weights
        assigned = members.sum(1)
        means = members @ probabilities / np.where(assigned > 0, assigned, np.nan)[:, None]
        table = pd.DataFrame(
            {
                "assigned": (members > 0).sum(1),
                "share": assigned / weights.sum(),
                "expected": weights @ probabilities,
                **{f"probability_{g + 1}": means[:, g] for g in range(count)},
            },
            index=pd.RangeIndex(1, count + 1, name="class"),
        )
        pairs = itertools.combinations(range(count), 2)
        return cls(
            table=table,
            entropy=float(
                1 + weights @ (probabilities * logs).sum(1) / weights.sum() / np.log(count)
            ),
            uncertainty=float(-weights @ logs.max(1)),
            duplicates=tuple(
                (g + 1, h + 1) for g, h in pairs if (logs[:, g] - logs[:, h]).std() < 0.05
            ),
        )

    @property
    def problems(self) -> list[str]:
        """The classes that the data do not hold."""
        found = [
            f"Class {g} is empty: {expected:.1f} subjects expected, {assigned} assigned."
            for g, assigned, expected in self.table[["assigned", "expected"]].itertuples()
            if assigned == 0 or expected < 2
        ]
        found += [f"Classes {g} and {h} are duplicates." for g, h in self.duplicates]
        return [f"{problem} Fit fewer classes." for problem in found]

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.3f}'.format)}\nEntropy {self.entropy:.3f}"
