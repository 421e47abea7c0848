"""The ranges of the training data, beyond which a prediction is an extrapolation."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jmjax.data.codes import Range
from jmjax.data.cohort import Cohort, Scores
from jmjax.data.columns import distinct, meaning, numbers
from jmjax.models.mixture import Mixture

HEALTHY = "healthy"
ILL = "ill"
HALF_A_SUBJECT = 0.5  # a class has seen what this many of its members are expected to reach
FEWEST_MEMBERS = 3  # the ranges of a smaller class would give its members' rows away
DIGITS_OF_WIDTH = 4  # to which the ends of a range are rounded
NOTHING = Range(np.inf, -np.inf)


@dataclass(frozen=True)
class Seen:
    """What a cohort, or one of its classes, has shown the model.

    Attributes
    ----------
    values
        The range of each marker and numeric covariate.
    categories
        The values of each categorical covariate, as `meaning` writes them.
    visits
        By marker, the times of its scores.
    at_risk
        The times at which subjects were followed while ``"healthy"``, and while ``"ill"``.
    """

    values: dict[str, Range]
    categories: dict[str, list[float | str]]
    visits: dict[str, Range]
    at_risk: dict[str, Range]

    @classmethod
    def of(cls, mixture: Mixture, cohort: Cohort, scores: Scores, members: np.ndarray) -> "Seen":
        """The ranges of a group of subjects.

        Parameters
        ----------
        mixture, cohort, scores
            The model, its training data, and their scores of its markers.
        members
            Each subject's probability of being in the group.

        Returns
        -------
        Seen
        """
        values = {}
        visits = {}
        for number, marker in enumerate(mixture.model.links):
            own = scores.marker == number
            values[marker] = _range(scores.value[own], scores.subject[own], members)
            visits[marker] = _range(scores.time[own], scores.subject[own], members)

        categories = {}
        for name in sorted(mixture.covariates):
            column, subject = cohort.as_modelled(name, scores)
            if name in mixture.numeric_covariates:
                values[name] = _range(numbers(column, cohort.ids[subject]), subject, members)
            else:
                categories[name] = _categories(column, subject, members)

        at_risk = {}
        events = cohort.events
        if mixture.exits and events is not None:
            everyone = np.arange(len(cohort))
            followed = np.r_[mixture.entry_times(events.entry), events.left]
            at_risk[HEALTHY] = _range(followed, np.r_[everyone, everyone], members)
            ill = np.flatnonzero(events.cause == 1)
            if mixture.illness_death:
                followed = np.r_[events.last_healthy[ill], events.end[ill]]
                at_risk[ILL] = _range(followed, np.r_[ill, ill], members)
        return cls(values, categories, visits, at_risk)

    def excludes(self, name: str, column: pd.Series) -> np.ndarray:
        """Where a marker's or a covariate's values are ones that were not seen.

        Parameters
        ----------
        name, column
            The marker or covariate, and its values.

        Returns
        -------
        numpy.ndarray
            True or false for each row. A missing value is false.
        """
        places, cells = distinct(column)
        if name in self.categories:
            unseen = np.array([meaning(cell) not in self.categories[name] for cell in cells], bool)
        elif name in self.values:
            unseen = self.values[name].excludes(numbers(pd.Series(cells), cells))
        else:
            unseen = np.zeros(len(cells), bool)
        return np.append(unseen, False)[places]


def seen_by_class(
    mixture: Mixture, cohort: Cohort, scores: Scores, probabilities: np.ndarray
) -> tuple[Seen, ...]:
    """Each class's ranges, from the ``[subject, class]`` probabilities."""
    large_enough = probabilities.sum(axis=0) >= FEWEST_MEMBERS
    memberships = (probabilities * large_enough).T
    return tuple(Seen.of(mixture, cohort, scores, members) for members in memberships)


def _range(values: np.ndarray, subject: np.ndarray, members: np.ndarray) -> Range:
    """The range of a group's values, rounded outwards so that it repeats no one's exact value."""
    low = -_highest(-values, subject, members)
    high = _highest(values, subject, members)
    if not low < high:
        return Range(low, high) if low == high else NOTHING
    digits = DIGITS_OF_WIDTH - math.floor(math.log10(high - low))
    rounded_low = round(low, digits)
    rounded_high = round(high, digits)
    step = 10.0**-digits
    return Range(
        rounded_low - step * (rounded_low > low), rounded_high + step * (rounded_high < high)
    )


def _highest(values: np.ndarray, subject: np.ndarray, members: np.ndarray) -> float:
    """The highest value that half a member of the group is expected to have reached."""
    highest = np.full(len(members), -np.inf)
    np.maximum.at(highest, subject, values)
    # No one below the highest likely member can matter, which spares sorting them.
    floor = highest[members >= HALF_A_SUBJECT].max(initial=-np.inf)
    candidates = np.flatnonzero(highest > floor)
    descending = candidates[np.argsort(-highest[candidates])]
    reached = members[descending].cumsum() >= HALF_A_SUBJECT
    return float(highest[descending[reached.argmax()]] if reached.any() else floor)


def _categories(column: pd.Series, subject: np.ndarray, members: np.ndarray) -> list[float | str]:
    places, cells = distinct(column)
    pairs = np.unique(subject * len(cells) + places)
    expected = np.bincount(pairs % len(cells), members[pairs // len(cells)], len(cells))
    seen = [meaning(cell) for cell, n in zip(cells, expected, strict=True) if n >= HALF_A_SUBJECT]
    return sorted(seen, key=str)  # the order of the rows would show the first subject's
