"""What a maximum likelihood fit and a posterior share."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from statistics import NormalDist
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from jmjax.data.cohort import Cohort
from jmjax.errors import DataError, InputError, ModelError
from jmjax.models.binding import check_cohort
from jmjax.models.mixture import Mixture
from jmjax.numerics.compiling import numerical
from jmjax.results import links_in_words
from jmjax.results.sample import Sample
from jmjax.results.saving.archive import write
from jmjax.results.saving.encoding import Fields
from jmjax.results.saving.natural import CurrentScale
from jmjax.results.saving.safety import check_can_save

LINE_WIDTH = 100
LEAST_P_SHOWN = 0.001


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(ABC):
    """A model with estimates. `cohort` is the training data, and None once saved and loaded."""

    mixture: Mixture
    sample: Sample
    cohort: Cohort | None

    _kinds: ClassVar[dict[str, type["Result"]]] = {}  # by their names in a saved file
    _kind: ClassVar[str]

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        if saved_as is not None:
            cls._kind = saved_as
            Result._kinds[saved_as] = cls

    @property
    def model(self) -> Any:
        """The model's description."""
        return self.mixture.model

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return self.sample.n_subjects

    @property
    @abstractmethod
    def converged(self) -> bool:
        """Whether the estimation passed its own checks."""

    @property
    @abstractmethod
    def params(self) -> pd.Series:
        """The estimates on the natural scale, by name."""

    @property
    @abstractmethod
    def problems(self) -> list[str]:
        """Reasons not to take the result at face value."""

    @property
    def notes(self) -> list[str]:
        """The problems, and whatever else a reader must know."""
        reason = self.why_scores_cannot_count
        unlinked = [f"Scores do not affect the risks, since {reason}."] if reason else []
        return self.problems + self._remarks() + links_in_words.risks(self.mixture) + unlinked

    @abstractmethod
    def _remarks(self) -> list[str]:
        """What a reader must know of the estimation, though it is no problem."""

    @abstractmethod
    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The table of estimates.

        Parameters
        ----------
        level
            The intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            A row for each parameter.
        """

    @abstractmethod
    def headline(self) -> list[str]:
        """How the estimation went.

        Returns
        -------
        list of str
            The lines that are printed above the table.
        """

    def training_cohort(self, cohort: Cohort | None = None) -> Cohort:
        """The cohort given, or else the one that was fitted.

        Parameters
        ----------
        cohort
            Any cohort. A loaded model needs one.

        Returns
        -------
        Cohort
            With its weights taken as counts, if the model took its own so.
        """
        cohort = self.cohort if cohort is None else cohort
        if cohort is None:
            raise DataError("A loaded model holds no subjects' data. Pass the cohort as well.")
        check_cohort(cohort)
        return self.sample.weighted_alike(cohort)

    def own_cohort(self, cohort: Cohort | None = None) -> Cohort:
        """The cohort that was fitted, where no other data will do.

        Parameters
        ----------
        cohort
            That cohort again, which a loaded model needs. Another is refused.

        Returns
        -------
        Cohort
            As from `training_cohort`.
        """
        own = self.training_cohort(cohort)
        # Unlike `was_fitted_to`, this lets the error through that names a missing column.
        if cohort is not None and not self.sample.is_of(self.mixture, own):
            raise DataError(
                "This is not the cohort that the model was fitted to: its scores, events, "
                "covariates or weights differ."
            )
        return own

    def was_fitted_to(self, cohort: Cohort) -> bool:
        """Whether a cohort has the scores, events, covariates and weights that were fitted.

        Parameters
        ----------
        cohort
            Its ids and the order of its rows do not count.

        Returns
        -------
        bool
            False, too, for a cohort that the model cannot read, such as one without its columns.
        """
        check_cohort(cohort)
        try:
            return self.sample.is_of(self.mixture, self.training_cohort(cohort))
        except InputError:
            return False

    @property
    def why_scores_cannot_count(self) -> str | None:
        """Why no score can change a risk, in a model of both where that is so."""
        if not (self.mixture.exits and self.model.links):
            return None
        return self.mixture.why_scores_cannot_count(getattr(self, "fixed", {}))

    @numerical
    def save(self, path: str | PathLike[str]) -> None:
        """Write one file that `jm.load` reads. It holds no subject's data or id.

        Parameters
        ----------
        path
            Exactly where to write. A file that is there is replaced whole, or not at all.
        """
        check_can_save(self.mixture)
        content = self._saved(CurrentScale(self.mixture))
        write(path, self._kind, self.mixture, self.summary()["estimate"].to_dict(), content)

    @abstractmethod
    def _saved(self, scale: CurrentScale) -> Mapping[str, object]:
        """What a file holds of this kind of result, in natural parameters."""

    @classmethod
    @abstractmethod
    def _restored(cls, scale: CurrentScale, content: Fields) -> Self:
        """The result whose `_saved` content this is."""

    def _opening(self) -> list[str]:
        choices = links_in_words.choices(self.mixture)
        return [self.model.title, *self.sample.describe(), *choices, *self.headline()]

    def __repr__(self) -> str:
        opening = "\n".join(self._opening())
        table = formatted(self.summary()).to_string(index_names=False)
        notes = "\n".join(
            textwrap.fill(f"- {note}", LINE_WIDTH, subsequent_indent="  ") for note in self.notes
        )
        return "\n\n".join(part for part in (opening, table, notes) if part)

    def _repr_html_(self) -> str:
        title, *lines = map(html.escape, self._opening())
        notes = "".join(f"<li>{html.escape(note)}</li>" for note in self.notes)
        table = formatted(self.summary()).to_html(index_names=False)
        return f"<p><b>{title}</b><br>{'<br>'.join(lines)}</p><ul>{notes}</ul>{table}"


def formatted(table: pd.DataFrame) -> pd.DataFrame:
    """A table of numbers as text, to four significant figures.

    Parameters
    ----------
    table
        A column called ``p`` holds p-values.

    Returns
    -------
    pandas.DataFrame
        With blanks for NaN.
    """
    texts = {name: [_as_text(value, name == "p") for value in table[name]] for name in table}
    return pd.DataFrame(texts, table.index)


def _as_text(value: object, is_p_value: bool) -> str:
    if not isinstance(value, float):
        return str(value)
    if np.isnan(value):
        return ""
    if is_p_value:
        return f"<{LEAST_P_SHOWN}" if value < LEAST_P_SHOWN else f"{value:.3f}"
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def normal_quantile(level: float) -> float:
    """The half-width of an interval.

    Parameters
    ----------
    level
        Its coverage, which is checked to be between 0 and 1.

    Returns
    -------
    float
        In standard errors.
    """
    if not 0 < level < 1:
        raise ModelError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    return NormalDist().inv_cdf((1 + level) / 2)
